#include "agent/collectors/host/sampling_rate.h"

namespace stepscope::agent {
namespace {

/// The sampler's share of a core, in budgets: left to itself, and when the user names a rate.
constexpr double kSamplingAllowance = 0.35, kAllowanceForARate = 5;
/// When its savings run low, it slows down until it spends this much of what it earns.
constexpr double kSpentWhileSaving = 0.75;
/// About 200 samples. It starts with these, so that a job of a few seconds has enough.
constexpr Duration kMostSavings = 40ms;
constexpr Duration kBurstPeriod = 10ms, kUsualPeriod = 50ms, kSilentPeriod = 500ms,
                   kLongestSamplingPeriod = 5s;
/// Long enough to meet a stall that comes once a step several times.
constexpr Duration kBurstLength = 500ms;
/// With this many samples, a line's share of a stall is known to about a tenth.
constexpr int kSamplesToName = 25;
/// The mean cost follows a change within about this many rounds.
constexpr int kRoundsInMeanCost = 16;

}  // namespace

SamplingRate::SamplingRate(std::optional<double> hertz, double budget)
    : hertz_(hertz),
      allowance_(budget * (hertz ? kAllowanceForARate : kSamplingAllowance)),
      savings_(kMostSavings) {}

void SamplingRate::spend(Duration passed, Duration cpu) {
  savings_ = std::min(savings_ + scaled(passed, allowance_) - cpu, kMostSavings);
  cost_ += (cpu - cost_) / kRoundsInMeanCost;
  burst_left_ = std::max(burst_left_ - passed, Duration{});
}

/// The frames that two samples share have probably stood between them. Mostly that is just the job's loop.
void SamplingRate::observe(const PythonStack& before, const PythonStack& now) {
  std::uint64_t place = 0;
  for (std::size_t depth = 0; depth < std::min(before.size(), now.size()); ++depth) {
    if (before[depth].hash() != now[depth].hash()) break;
    place = mixed(place, now[depth].hash());
  }
  if (places_.add(place) < kSamplesToName) start_burst();
}

void SamplingRate::start_burst() { burst_left_ = kBurstLength; }

Duration SamplingRate::period(bool silent) const {
  const bool bursts = burst_left_ > Duration{};
  const Duration wanted = hertz_   ? scaled(1s, 1 / *hertz_)
                          : bursts ? kBurstPeriod
                          : silent ? kSilentPeriod
                                   : kUsualPeriod;
  // Half of the savings are kept for bursts.
  if (savings_ > (bursts ? Duration{} : kMostSavings / 2)) return wanted;
  // A debt is paid off before the next round, since the mean cost is slow to follow a sudden rise.
  const double affordable =
      ratio(std::max(cost_, -savings_), kLongestSamplingPeriod) / (kSpentWhileSaving * allowance_);
  return std::max(wanted, scaled(kLongestSamplingPeriod, std::min(affordable, 1.0)));
}

}  // namespace stepscope::agent
