// What the analysis concludes. Everything in report/ renders these.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/model/gpu_result.h"
#include "analysis/model/kernel_names.h"
#include "analysis/model/ledger.h"
#include "analysis/model/prediction.h"
#include "analysis/model/ranks_result.h"
#include "analysis/model/savings.h"
#include "analysis/model/site.h"
#include "trace/info.h"
#include "trace/statistics.h"
#include "trace/step.h"

namespace stepscope::analysis {

enum class FindingId : std::uint8_t;  // rules/list.h has the values.

struct Finding {
  FindingId id{};  ///< The verdict sets this, and `cost_per_day`. The rule sets the rest.
  /// What the remedy would give back in each step. Empty where that cannot be known.
  std::optional<Duration> recoverable;
  std::optional<double> speedup_ceiling, cost_per_day;
  /// The verdict's sentence when this finding sets the class: "the GPU waits for data for 41 ms of ...".
  std::string headline;
  std::string evidence, remedy;
  /// The class that this finding stands for; `unknown` if it can set none.
  StepClass step_class = StepClass::unknown;
  /// A step that shows it, on the clock of ranks[example_rank].
  std::optional<Interval> example;
  std::size_t example_rank = 0;
  bool in_every_step = true;  ///< Whether a typical step would do as its example.
  /// For what did not hold from the start: the index and the start of the step where it began.
  std::optional<std::pair<std::int64_t, Time>> onset;
  /// The finding that counts the same time and tells more of it. Views for people show the two as one.
  std::optional<FindingId> overlaps;
  std::vector<FindingId> replaces;  ///< Findings that this one explains, and that the verdict then drops.
  std::vector<Site> sites;          ///< The one to change first comes first.
  /// For a finding inside busy time: its remedy, the rates that its gain assumes, and how rough that is.
  KernelFix fix = KernelFix::none;
  std::string assumption;
  std::optional<std::pair<Duration, Duration>> recoverable_range;
  std::optional<Duration> time_left;  ///< Until memory that grows runs out.
  /// The verdict sets this. Empty with no gain or no steps, and where no replay reproduces the step.
  std::optional<Prediction> prediction;
};

struct KernelTotal {
  std::string name, short_name;
  KernelKind kind = KernelKind::other;
  std::int64_t launches = 0;
  Duration work{};
};

/// Of one rank, taken alone.
struct RankVerdict {
  /// The one step without which the class would be another.
  struct Outlier {
    Duration length{};
    StepClass class_without = StepClass::unknown;
  };

  StepClass step_class = StepClass::unknown;
  GpuLimit gpu_limit = GpuLimit::unknown;
  std::vector<Finding> findings;  ///< Of the rules that take RankFacts, in no particular order.
  std::vector<StepClass> ruled_out;
  std::vector<std::string> not_measured;
  bool in_first_step = false;  ///< The recording ends before the job's first step does, so there is no class.
  std::optional<Outlier> outlier;
};

struct Verdict {
  StepClass step_class = StepClass::unknown;
  GpuLimit gpu_limit = GpuLimit::unknown;
  std::string summary;
  std::vector<Finding> findings;  ///< Largest gain first.
  /// Short noun phrases to show: "launch overhead", "how hard the kernels work".
  std::vector<std::string> ruled_out, not_measured;
  /// The first two or three findings, and what to expect with all of them fixed.
  std::vector<FindingId> fixed_together;
  std::optional<Prediction> together;
  /// The mean step by a replay with nothing changed, which shows how far the predictions can be trusted.
  std::optional<Duration> replayed_step;
};

/// What the passes keep of a rank besides its steps.
struct RankTotals {
  std::vector<Share> kernels;  ///< Every kernel in the recording, inside a step or not.
  KernelLimits limits;
  std::string step_marker;      ///< The range or kernel that ends a step.
  bool ends_in_flight = false;  ///< The recording ends while the host is launching, and not after a wait.
  Interval recorded{kMaxTime, kMinTime};  ///< From the first call or op to the last.
  Time observed_from{};                   ///< Later than 0 if the recording was put off.
  std::int64_t unread_steps =
      0;               ///< Those that a live view leaves out. They are taken to be like the others.
  StackShares stacks;  ///< Of start-up, and of a stall that has not ended.
  Losses losses;
  std::vector<Warning> warnings;
};

struct RankResult {
  int rank = 0;
  RankInfo info;
  std::shared_ptr<const Names> names;  ///< For every NameId below.
  StepSource step_source = StepSource::none;
  std::string step_marker;
  /// By start, warm-up included. With no loop these are slices of time, whose source is `none`.
  std::vector<Step> steps;
  /// The sum of the steps that the verdict rests on: measured ones after warm-up, if there are any.
  /// Its `count` is 0 if there are no steps at all. They are weighted to stand for the untraced ones too.
  Step steady{.count = 0};
  std::optional<Duration> step_time;  ///< The median after warm-up, traced or not; empty with no loop.
  Ledger ledger;
  std::vector<KernelTotal> kernels;  ///< Most work first.
  KernelLimits limits;
  StackShares stacks;                  ///< Of start-up, and of a stall that has not ended.
  std::vector<std::string> user_code;  ///< From the options.
  RankVerdict verdict;
  std::vector<Warning> warnings;
};

struct JobResult {
  std::vector<RankResult> ranks;  ///< By rank; never empty.
  std::size_t typical_rank = 0;   ///< The index of the rank whose budget the verdict shows.
  Verdict verdict;
  RankComparison peers;
  Efficiency efficiency;
  std::vector<Warning> warnings;
};

/// With fewer steps than this, what the job always does cannot be told from chance.
inline constexpr std::int64_t kFewestSteps = 3;

/// Whether a slow step is so rare, or so unlike any traced one, that no mean step holds a part of it.
inline bool is_pause(const RankResult& rank, const Step& step) {
  return step.slow && step.mean_length() >= rank.ledger.pause_from;
}

/// Whether a step is one of those that `rank.steady` sums.
inline bool is_steady(const RankResult& rank, const Step& step) {
  return step.source == rank.step_source && step.measured == rank.steady.measured &&
         step.warmup == rank.steady.warmup && !is_pause(rank, step);
}

/// What a `total` over the rank's steady steps comes to in one. With no loop, the whole span is the step.
inline Duration per_step(const RankResult& rank, Duration total) {
  return rank.step_source == StepSource::none ? total : total / std::max<std::int64_t>(rank.steady.count, 1);
}
inline double per_step(const RankResult& rank, std::int64_t total) {
  const std::int64_t steps = rank.step_source == StepSource::none ? 1 : rank.steady.count;
  return static_cast<double>(total) / static_cast<double>(std::max<std::int64_t>(steps, 1));
}

inline Duration time_in(const Step& step, Topic topic) {
  Duration total{};
  for (const Share& share : step.shares) total += share.topic == topic ? share.time : Duration{};
  return total;
}

/// Whether CUDA graphs were recorded whole, without their kernels.
inline bool has_whole_graphs(const Step& step) {
  // Of the compute time. Where every kernel is recorded, only those across a step's boundary are not counted.
  constexpr double kAllKernels = 0.9;
  return step.tallies[Tally::graph_launches] > 0 &&
         step.time(Tally::kernel_ns) < scaled(step.budget[BudgetPart::compute], kAllKernels);
}

/// Whether the recorded kernels do most of the step's work, so that figures about them can stand for the
/// step.
inline bool kernels_stand_for(const Step& step) {
  return over_half(step.time(Tally::kernel_ns), step.budget[BudgetPart::compute]);
}

inline bool has_stalled(const RankResult& rank) { return rank.info.agent && rank.info.agent->stall; }
inline Duration stalled_for(const AgentStatus& agent) {
  return std::max(agent.updated, agent.stall->noticed) - agent.stall->since;
}
inline bool lacks_ranks(const JobResult& job) { return job.peers.world_size > std::ssize(job.ranks); }

}  // namespace stepscope::analysis
