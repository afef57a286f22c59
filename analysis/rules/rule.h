// What a rule is given. A rule is a pure function that takes one kind of facts, and may return a finding.
#pragma once

#include "analysis/gpu/busiest_kernels.h"
#include "analysis/gpu/counter_limits.h"
#include "analysis/model/options.h"
#include "analysis/ranks/comparison.h"
#include "analysis/rules/finding_id.h"
#include "trace/text.h"

namespace stepscope::analysis {

/// A cause sets the class at this share of the time. A lower bar would raise alarms on jobs that are fine.
inline constexpr double kMaterial = 0.10;
/// Beside a cause that sets the class, another is worth a finding at this share.
inline constexpr double kNotable = 0.05;
/// Every kernel leaves a small gap before the next, so a healthy job of short kernels has queued gaps too.
inline constexpr double kMuchQueued = 3 * kMaterial;
/// Ranks never arrive together, so waiting with no one rank to blame needs this share to be worth a finding.
inline constexpr double kLeastImbalance = 0.10;
/// Bytes read back from the GPU in a step. Losses and metrics are far smaller; outputs and weights are not.
inline constexpr double kLargeReadBack = 4 << 20;
/// Between the launches of a launch-bound job, silences this short are the framework's overhead too.
inline constexpr Duration kFrameworkOverhead = 3ms;

/// How much of a step, or of a sum of steps, each remedy would give back, by the class of its cause.
PerEnum<StepClass, Duration> recoverable_time(const Step& step);
/// By class, how much more a step of `later` spends than one of `earlier`. Compute counts as StepClass::gpu.
PerEnum<StepClass, Duration> growth(const Step& earlier, const Step& later);
StepClass largest(const PerEnum<StepClass, Duration>& times);
/// Whether these steps are evidence enough to put `lost` down to the cause of `step_class`.
bool can_blame(const Step& sum, StepClass step_class, Duration lost);
/// T / (T - R), or nothing where the whole step would be recovered.
std::optional<double> speedup_ceiling(Duration step, Duration recoverable);
/// Whether most of the queued gaps are longer than those that the GPU leaves between any two kernels.
inline bool mostly_held(const Step& sum) {
  return over_half(sum.time(Tally::held_ns), sum.idle[IdleCause::queued]);
}

/// What a silence is that only some steps have, and that a batch follows as it would follow anything.
enum class PauseReading : std::uint8_t { loader, perhaps_loader, perhaps_host_work, host_work };

/// The steps that are far slower than their neighbours, but for those that are pauses.
struct SlowSteps {
  Step usual{.count = 0}, slow{.count = 0};  ///< The sums of the other steady steps, and of these.
  std::vector<const Step*> listed;           ///< The untraced ones too.
  std::int64_t period = 0;                   ///< The distance that most of them keep; 0 if there is none.
  PerEnum<StepClass, Duration> lost_to;  ///< By cause, what they add to RankFacts::sum beyond usual steps.
  Duration lost{};                       ///< What they add to a mean step.
  PauseReading reading = PauseReading::perhaps_loader;
};

/// The distance in steps that most of these keep; 0 if there is none.
std::int64_t period_of(const std::vector<const Step*>& steps);

/// One rank, taken alone. It has at least one step, and its class is set.
struct RankFacts {
  explicit RankFacts(const RankResult& result);

  const RankResult& rank;
  const Step& sum = rank.steady;  ///< Of the steps that the verdict rests on. per_step() gives a mean.
  bool loop = rank.step_source != StepSource::none;
  PerEnum<StepClass, Duration> recoverable = recoverable_time(sum);  ///< In all of `sum`.
  std::optional<SlowSteps> slow;
};

/// All the ranks, compared with each other. Each rank has its class, and the job does not yet.
struct JobFacts {
  const JobResult& job;
  const RankComparison& peers = job.peers;
  const RankResult& typical = job.ranks[job.typical_rank];
  Duration step = per_step(typical, typical.steady.length);
  /// A punctual rank's waiting in collectives in each step, and the part of it that is for the stragglers.
  std::optional<Duration> waiting = mean_waiting(job);
  Duration for_stragglers =
      peers.stragglers.empty() || peers.gain_at_barrier ? Duration{} : peers.stragglers.front().late;
  Duration other_waiting = waiting.value_or(Duration{}) - for_stragglers;

  double share(Duration in_a_step) const { return ratio(in_a_step, step); }
  /// The typical rank's exposed communication in each step, less what is known to be waiting.
  Duration moving_data() const;
};

/// The kernels of the rank that stands for the job, once the job's class is set.
struct KernelFacts {
  const RankResult& rank;
  const AnalysisOptions& options;
  bool limit_matters = false;  ///< False while the GPU mostly waits, when lazy kernels are only a symptom.
  std::vector<CounterMean> counters = steady_counters(rank.steps);
  std::vector<KernelWork> kernels = steady_kernels(rank);

  /// Whether kernels with this share of the work are worth a finding.
  bool matters(double work_share) const;
};

namespace rules {
#define RULE(id, Facts, needs) std::optional<Finding> id(const Facts& facts);
#include "analysis/rules/list.h"
#undef RULE
}  // namespace rules

}  // namespace stepscope::analysis
