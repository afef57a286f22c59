#include "analysis/model/weighting.h"

#include <cmath>

namespace stepscope::analysis {
namespace {

/// Steps that are alike, and the sum of the steady ones among them.
struct Stratum {
  Step sample{.count = 0};
  std::int64_t count = 0;
  Duration time{};
};

/// A mean step should show what recurs, so it leaves out rare, long pauses. Nor can it hold slow steps that
/// are unlike any that was traced.
Duration shortest_pause(const RankResult& rank, const Paces& paces, std::int64_t unread_steps) {
  constexpr int kUnlikeFactor = 2;  // Steps with one cause seldom differ by more.
  if (std::ranges::none_of(rank.steps, [&](const Step& step) { return is_steady(rank, step) && !step.slow; }))
    return Duration::max();
  std::int64_t steps = unread_steps, long_ones = 0;
  Duration shortest = Duration::max();
  for (const Step& step : rank.steps) {
    steps += step.count;
    if (paces.excess(step) / step.count < kShortestPause) continue;
    long_ones += step.count;
    shortest = std::min(shortest, step.mean_length());
  }
  if (!are_rare(long_ones, steps)) shortest = Duration::max();
  if (!rank.steady.measured) return shortest;
  Duration longest_traced{};
  for (const Step& step : rank.steps)
    if (step.slow && step.measured && step.mean_length() < shortest)
      longest_traced = std::max(longest_traced, step.mean_length());
  return std::min(shortest, kUnlikeFactor * longest_traced);
}

void add_to(Step& sum, const Step& step, const Names& names) {
  constexpr std::size_t kMostShares = 4096;
  merge(sum, step);
  if (sum.shares.size() > 4 * kMostShares) trim(sum.shares, kMostShares, names);
}

/// Scales all but the count. The parts still add up.
void reweigh(Step& sum, double weight) {
  const auto weighted = [&](std::int64_t amount) {
    return std::llround(static_cast<double>(amount) * weight);
  };
  for (Duration& time : sum.budget.values) time = Duration{weighted(time.count())};
  for (Duration& time : sum.idle.values) time = Duration{weighted(time.count())};
  sum.budget[BudgetPart::idle] = sum.idle.total();
  sum.length = sum.budget.total();
  for (std::int64_t& amount : sum.tallies.values) amount = weighted(amount);
  scale(sum.replays, weight);
  for (Share& share : sum.shares) {
    share.count = weighted(share.count);
    share.time = Duration{weighted(share.time.count())};
  }
  // The number of samples is evidence, and stays as it is.
  for (StackShare& share : sum.stacks) share.time = Duration{weighted(share.time.count())};
}

/// The stratum whose traced steps are most like the steps of one that has none.
Stratum* stand_in(const Stratum& untraced, std::span<Stratum> strata) {
  // Tracing only lengthens a step, so untraced steps that take this much longer have a cause of their own.
  constexpr double kMostSlower = 1.1;
  Stratum* nearest = nullptr;
  double least = HUGE_VAL;
  for (Stratum& other : strata) {
    if (other.sample.count == 0) continue;
    const double slower = ratio(untraced.time / untraced.count, other.sample.mean_length());
    if (slower > kMostSlower || std::abs(slower - 1) >= least) continue;
    least = std::abs(slower - 1);
    nearest = &other;
  }
  return nearest;
}

/// Slow steps are weighted apart, since a window holds too few of them to show how often they come. But if
/// many are traced and none is seen between the windows, the calls do not show them.
bool weigh_slow_steps_apart(const RankResult& rank) {
  std::int64_t traced = 0;
  for (const Step& step : rank.steps) {
    if (!step.slow || is_pause(rank, step)) continue;
    if (!step.measured) return true;
    traced += step.count;
  }
  return traced < kFewestSteps;
}

bool is_sampled(const RankResult& rank) {
  return std::ranges::any_of(
      rank.steps, [&](const Step& step) { return step.measured != rank.steady.measured && !step.warmup; });
}

/// Gives the sum, and the time of the untraced steps that it does not stand for.
std::pair<Step, Duration> weighted_sum(const RankResult& rank, const Paces& paces, bool with_slow) {
  const bool sampled = is_sampled(rank);
  const bool slow_apart = sampled && weigh_slow_steps_apart(rank);
  std::vector<Stratum> strata(paces.size() + 1);
  Stratum& slow = strata.back();
  for (const Step& step : rank.steps) {
    if ((with_slow ? is_pause(rank, step) : step.slow) || (step.warmup && !is_steady(rank, step))) continue;
    Stratum& stratum = step.slow && slow_apart ? slow : strata[sampled ? paces.stretch_of(step) : 0];
    if (is_steady(rank, step)) add_to(stratum.sample, step, *rank.names);
    stratum.count += step.count;
    stratum.time += step.length;
  }

  // Slow steps differ much in length, so the traced ones stand for the time of all, and not for their number.
  if (slow.sample.count > 0) slow.count = std::llround(ratio(slow.time, slow.sample.mean_length()));
  Duration unlike{};
  std::int64_t traced = 0, stood_for = 0;
  for (const Stratum& stratum : strata) {
    traced += stratum.sample.count;
    Stratum* other = nullptr;
    if (stratum.sample.count == 0 && stratum.count > 0) {
      other = stand_in(stratum, std::span(strata).first(paces.size()));
      if (other == nullptr) unlike += stratum.time;
    }
    if (other != nullptr) other->count += stratum.count;
  }
  for (const Stratum& stratum : strata) stood_for += stratum.sample.count > 0 ? stratum.count : 0;

  Step sum{.count = 0};
  for (Stratum& stratum : strata) {
    if (stratum.sample.count == 0) continue;
    const double share = static_cast<double>(stratum.count) / static_cast<double>(stood_for);
    if (sampled)
      reweigh(stratum.sample,
              share * static_cast<double>(traced) / static_cast<double>(stratum.sample.count));
    add_to(sum, stratum.sample, *rank.names);
  }
  sum.slow = false;
  return {std::move(sum), unlike};
}

}  // namespace

Duration sum_steady_steps(RankResult& rank, const Paces& paces, std::int64_t unread_steps) {
  rank.ledger.pause_from = shortest_pause(rank, paces, unread_steps);
  auto [sum, unlike] = weighted_sum(rank, paces, true);
  rank.steady = std::move(sum);
  return unlike;
}

std::optional<Step> weighted_ordinary_steps(const RankResult& rank) {
  if (rank.step_source == StepSource::none || !rank.steady.measured || rank.steady.warmup ||
      !is_sampled(rank))
    return std::nullopt;
  Step sum = weighted_sum(rank, Paces(rank.steps), false).first;
  return sum.count > 0 ? std::optional(std::move(sum)) : std::nullopt;
}

}  // namespace stepscope::analysis
