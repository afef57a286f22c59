#include <utility>

#include "analysis/model/paces.h"
#include "analysis/rules/habits.h"
#include "analysis/rules/rule.h"
#include "analysis/rules/untraced_stall.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

std::optional<SlowSteps> find_slow_steps(const RankResult& rank) {
  if (rank.step_source == StepSource::none || std::ranges::none_of(rank.steps, &Step::slow))
    return std::nullopt;
  const Paces paces(rank.steps);
  SlowSteps found;
  std::int64_t steps = 0;
  for (const Step& step : rank.steps) {
    if (step.warmup || is_pause(rank, step)) continue;
    if (is_steady(rank, step)) merge(step.slow ? found.slow : found.usual, step);
    if (step.slow) found.listed.push_back(&step);
    found.lost += paces.excess(step);
    steps += step.count;
  }
  const Duration each = found.slow.mean_length() - found.usual.mean_length();
  if (found.slow.count == 0 || found.usual.count == 0 || each <= Duration{}) return std::nullopt;
  found.lost /= steps;
  found.period = period_of(found.listed);
  found.lost_to = growth(found.usual, found.slow);
  for (Duration& lost : found.lost_to.values)
    lost = scaled(std::max(lost, Duration{}), ratio(found.lost * rank.steady.count, each));
  return found;
}

/// Ranges decide where there are any, and then a read from the GPU that other steps do not make.
PauseReading read_pauses(const SlowSteps& steps, const Names& names) {
  Duration other_work{};
  for (const Share& share : steps.slow.shares)
    if (share.topic == Topic::stall_range &&
        contains_any(lowercase(names[share.name]), {"logging", "checkpoint", "save", "metrics"}))
      other_work += share.time;
  const Duration silent = steps.slow.idle[IdleCause::input];
  if (over_half(time_loading(steps.slow, names), silent)) return PauseReading::loader;
  if (over_half(other_work, silent)) return PauseReading::host_work;
  const auto read_back = [](const Step& sum) { return sum.tallies[Tally::to_host_bytes] / sum.count; };
  // A loader with too few workers stalls once in each round of them, and few loaders have more than this.
  constexpr std::int64_t kMostWorkers = 32;
  const std::vector<const Step*>& listed = steps.listed;
  const std::int64_t period = listed.size() == 2 ? listed[1]->index - listed[0]->index : steps.period;
  return period > kMostWorkers || (period > 0 && read_back(steps.slow) > 2 * read_back(steps.usual))
             ? PauseReading::perhaps_host_work
             : PauseReading::perhaps_loader;
}

}  // namespace

std::int64_t period_of(const std::vector<const Step*>& steps) {
  constexpr std::size_t kFewestForPeriod = 3;        // Any two steps are some distance apart.
  constexpr double kMostGaps = 0.8;                  // A period survives the odd extra or missing slow step.
  constexpr std::int64_t kStepsForEachMissed = 100;  // And a long one, the odd step that was not counted.
  if (steps.size() < kFewestForPeriod) return 0;
  std::vector<std::int64_t> gaps;
  for (std::size_t i = 1; i < steps.size(); ++i) gaps.push_back(steps[i]->index - steps[i - 1]->index);
  const std::int64_t usual = median(gaps);
  const auto near = std::ranges::count_if(
      gaps, [&](std::int64_t gap) { return std::abs(gap - usual) <= usual / kStepsForEachMissed; });
  return usual > 1 && static_cast<double>(near) / static_cast<double>(gaps.size()) >= kMostGaps ? usual : 0;
}

PerEnum<StepClass, Duration> recoverable_time(const Step& step) {
  PerEnum<StepClass, Duration> time;
  if (!step.measured) {
    // The calls alone prove one thing: a host that hardly stops launching, while the GPU is mostly idle.
    // Both bars are strict, since NVML's figure is coarse and a full queue also keeps the host in launches.
    constexpr double kMostlyIdle = 0.5, kAlwaysLaunching = 0.75;
    const std::optional<float> percent = mean_of(step.counters, Counter::utilization);
    const double busy = percent.value_or(0) / 100.0;
    if (percent && busy < kMostlyIdle &&
        ratio(step.time(Tally::host_launch_ns), step.length) > kAlwaysLaunching)
      time[StepClass::launch] = step.time(Tally::host_launch_ns) - scaled(step.length, busy);
    return time;
  }
  // Launch gaps that another cause brought about go to that cause.
  const Duration refill = step.time(Tally::refill_ns), staging = step.time(Tally::staging_ns);
  time[StepClass::input] = step.idle[IdleCause::input];
  time[StepClass::host] = step.idle[IdleCause::host];
  time[StepClass::launch] = step.idle[IdleCause::launch] - refill - staging;
  time[StepClass::sync] = step.idle[IdleCause::sync];
  time[StepClass::transfer] = step.budget[BudgetPart::transfer] + staging;
  time[StepClass::allocator] = step.idle[IdleCause::allocator];
  time[StepClass::communication] = step.budget[BudgetPart::communication];
  time[time[StepClass::allocator] > time[StepClass::sync] ? StepClass::allocator : StepClass::sync] += refill;
  if (largest(time) == StepClass::launch &&
      time[StepClass::host] < kFrameworkOverhead * step.tallies[Tally::host_stalls])
    time[StepClass::launch] += std::exchange(time[StepClass::host], {});
  // CPU work can end just after the GPU's by chance, but hardly most of the time.
  if (const Duration waits = step.time(Tally::unseen_wait_ns);
      over_half(waits, time[StepClass::host]) && waits <= time[StepClass::host]) {
    time[StepClass::host] -= waits;
    time[StepClass::sync] += waits;
  }
  return time;
}

PerEnum<StepClass, Duration> growth(const Step& earlier, const Step& later) {
  PerEnum<StepClass, Duration> before = recoverable_time(earlier), after = recoverable_time(later);
  before[StepClass::gpu] = earlier.budget[BudgetPart::compute];
  after[StepClass::gpu] = later.budget[BudgetPart::compute];
  before[StepClass::unknown] = earlier.length - before.total();
  after[StepClass::unknown] = later.length - after.total();
  for (const StepClass step_class : all_of<StepClass>())
    after[step_class] = after[step_class] / later.count - before[step_class] / earlier.count;
  return after;
}

StepClass largest(const PerEnum<StepClass, Duration>& times) {
  return std::ranges::max(all_of<StepClass>(), {}, [&](StepClass step_class) { return times[step_class]; });
}

bool can_blame(const Step& sum, StepClass step_class, Duration lost) {
  // With no kernel at all, their records are more likely missing than the host is to blame.
  const bool no_kernel =
      sum.budget[BudgetPart::compute] + sum.budget[BudgetPart::communication] == Duration{};
  if (sum.measured && no_kernel && step_class != StepClass::transfer) return false;
  // With no loop, a silence may be a wait for work, and a loss shorter than this is not known to recur.
  constexpr Duration kLeastWithoutLoop = 5ms;
  return sum.source != StepSource::none ||
         (step_class != StepClass::input && step_class != StepClass::host && lost >= kLeastWithoutLoop);
}

std::optional<double> speedup_ceiling(Duration step, Duration recoverable) {
  return recoverable < step ? std::optional(ratio(step, step - recoverable)) : std::nullopt;
}

RankFacts::RankFacts(const RankResult& result) : rank(result), slow(find_slow_steps(result)) {
  blame_untraced_silence(*this);
  if (!slow) return;
  slow->reading = read_pauses(*slow, *rank.names);
  if (slow->reading < PauseReading::perhaps_host_work) return;
  const Duration pauses = std::min(slow->lost_to[StepClass::input], recoverable[StepClass::input]);
  recoverable[StepClass::input] -= pauses;
  recoverable[StepClass::host] += pauses;
  slow->lost_to[StepClass::host] += std::exchange(slow->lost_to[StepClass::input], {});
}

Duration JobFacts::moving_data() const {
  const Duration exposed = per_step(typical, typical.steady.budget[BudgetPart::communication]);
  return std::max(
      std::min(peers.ranks[job.typical_rank].transferring.value_or(exposed), exposed - for_stragglers), 0ns);
}

bool KernelFacts::matters(double work_share) const {
  // Tuning a kernel wins back only a part of its time, so it needs twice the share that a wait does.
  constexpr double kMuchOfTheWork = 2 * kMaterial;
  return work_share >= kMuchOfTheWork &&
         work_share * ratio(rank.steady.budget[BudgetPart::compute], rank.steady.length) >= kMaterial;
}

}  // namespace stepscope::analysis
