#include "agent/policy/host_load.h"

#include <vector>

#include "trace/statistics.h"

namespace stepscope::agent {
namespace {

/// Two seconds of even launching show a loop rather than start-up. Ten are enough to judge an uneven job.
constexpr std::size_t kSteadyTicks = 4, kMostTicks = 20;
/// A tick with fewer launches, or with this many times those of another, is no part of an even flow.
constexpr std::int64_t kLeastSteadyLaunches = 50;
constexpr double kMostSteadySpread = 1.5;
/// A GPU that NVML finds busy for this share of the time, in percent, has work queued for most of it.
constexpr float kQueuedUtilization = 70;
/// The first tick may have no reading yet. The readings of an uneven job swing, so it needs more of them.
constexpr std::size_t kReadingsIfSteady = kSteadyTicks - 1, kReadingsIfUneven = 2 * kSteadyTicks;

}  // namespace

void HostLoad::take(const LoadSample& sample) {
  const HostCounts &now = sample.host, &before = last_.host;
  const TickLoad tick{
      sample.now - last_.now,
      {now.records - before.records, now.launches - before.launches, now.setups - before.setups,
       now.launching - before.launching, now.blocked - before.blocked},
      sample.utilization};
  last_ = sample;
  unbroken_ = tick.host.launches > 0 && tick.host.setups == 0 ? unbroken_ + 1 : 0;
  if (tick.host.launches == 0 && sees_calls_) return;
  if (ticks_.size() == kMostTicks) ticks_.pop_back();
  ticks_.push_front(tick);
}

bool HostLoad::steady() const {
  if (unbroken_ < kSteadyTicks) return false;
  const auto [least, most] =
      std::ranges::minmax_element(ticks_.begin(), ticks_.begin() + kSteadyTicks, {},
                                  [](const TickLoad& tick) { return tick.host.launches; });
  return least->host.launches >= kLeastSteadyLaunches &&
         static_cast<double>(most->host.launches) <=
             kMostSteadySpread * static_cast<double>(least->host.launches);
}

bool HostLoad::gpu_busy() const {
  const bool even = steady();
  std::vector<float> readings;
  for (std::size_t index = 0; index < (even ? kSteadyTicks : ticks_.size()); ++index)
    if (ticks_[index].utilization) readings.push_back(*ticks_[index].utilization);
  return readings.size() >= (even ? kReadingsIfSteady : kReadingsIfUneven) &&
         median(readings) >= kQueuedUtilization;
}

bool HostLoad::host_mostly_waits() const {
  return steady() && std::all_of(ticks_.begin(), ticks_.begin() + kSteadyTicks, [](const TickLoad& tick) {
           return under_half(tick.host.launching, tick.length) || over_half(tick.host.blocked, tick.length);
         });
}

double HostLoad::records_per_launch() const {
  double records = 0, launches = 0;
  for (const TickLoad& tick : ticks_) {
    records += static_cast<double>(tick.host.records);
    launches += static_cast<double>(tick.host.launches);
  }
  return launches > 0 ? records / launches : 0;
}

}  // namespace stepscope::agent
