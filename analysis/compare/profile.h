// One side of a comparison: a job's steady step, in a few numbers. A baseline file holds exactly this.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/model/result.h"

namespace stepscope::analysis {

/// The first two fields of a baseline file.
inline constexpr std::string_view kBaselineKind = "stepscope baseline";
inline constexpr int kBaselineFormat = 1;

/// How a recording shows CUDA graphs. Tracing their nodes slows them, and tracing them whole hides their
/// kernels.
enum class GraphDetail : std::uint8_t { unknown, nodes, whole };
constexpr auto names_of(GraphDetail) {
  return std::to_array<std::string_view>({"unknown", "nodes", "whole"});
}

/// A time in each step, and how well the steps pin it down.
struct Estimate {
  Duration mean{};
  Duration error{};  ///< The standard error of the mean.
};

struct KernelProfile {
  std::string name;
  KernelKind kind = KernelKind::other;
  double launches = 0;  ///< In each step.
  Estimate work;
};

enum class PlaceKind : std::uint8_t { site, operation, module };
constexpr auto names_of(PlaceKind) {
  return std::to_array<std::string_view>({"sites", "operators", "modules"});
}

/// A line of the host's with the idle time that it causes, or an operator or a module with its work.
struct PlaceProfile {
  PlaceKind kind = PlaceKind::site;
  std::string name;  ///< For a line, its function.
  std::string file;
  int line = 0;
  Estimate time;
};

struct FindingProfile {
  std::string id;  ///< The name of a FindingId, unless a baseline of another version gave it.
  std::optional<Duration> recoverable;
  std::string evidence;
};

/// Why a side's figures may not stand for a run that went well.
enum class Problem : std::uint8_t { hung, crashed, stale, incomplete };
constexpr auto names_of(Problem) {
  return std::to_array<std::string_view>({"hung", "crashed", "stale", "incomplete"});
}

struct RunProblem {
  Problem kind = Problem::hung;
  std::string detail;  ///< A clause: "the job failed with status 1".
};

/// Times are means over the ordinary steps, which are neither warm-up nor slow, and over the ranks.
struct RunProfile {
  std::string label;  ///< How the user named it.
  Recorder recorder = Recorder::nsys;
  std::string gpu;  ///< Empty if the source does not say.
  int ranks = 1;
  StepClass step_class = StepClass::unknown;
  /// 0 if there is no loop: the times below are then those of the whole active span.
  std::int64_t steps = 0;
  /// How many independent observations stand behind each `error`. With fewer than 2, noise is unknown.
  std::int64_t samples = 0;
  Estimate step;
  std::optional<Duration> median_step;
  /// Slow steps are kept apart, since one checkpoint would drown a change in all the others.
  std::int64_t slow_steps = 0;
  Estimate slow_excess;  ///< What they add to the mean step.
  /// False where GPU work was not traced: there is a step time, and no budget or kernels.
  bool measured = true;
  PerEnum<BudgetPart, Estimate> budget;  ///< The means add up to the step's.
  PerEnum<IdleCause, Estimate> idle;     ///< The means add up to the budget's idle part.
  std::vector<KernelProfile> kernels;    ///< Most work first.
  Duration unlisted_work{};  ///< Of the small kernels that a summary or a baseline no longer names.
  std::vector<PlaceProfile> places;
  bool sampled = false;  ///< Whether the host's stacks were, so that a line which is not listed took no time.
  std::vector<FindingProfile> findings;
  bool counters = false;  ///< Whether hardware counters were sampled, which some findings need.
  GraphDetail graphs = GraphDetail::unknown;
  std::optional<double> tokens_per_second, mfu, sm_clock_mhz;
  /// What is missing from its recording, or wrong in it. A baseline keeps none.
  std::vector<Warning> damage;
  /// Those that only its files show. compare_runs() adds a hang, which is among the findings.
  std::vector<RunProblem> problems;
};

RunProfile profile_of(const JobResult& job, std::string label);

/// The times of one rank's steps, which may be thinned. It has no kernels if `names` is null. `weighted` is
/// from weighted_ordinary_steps().
RunProfile profile_of(const std::vector<Step>& steps, const Names* names,
                      const std::optional<Step>& weighted = {});

/// Whether there is a budget that adds up to the step. One in an edited baseline may not.
bool has_budget(const RunProfile& profile);

/// Whether recording slowed both by the same amount: one recorder, one mode, and graphs traced one way.
bool recorded_alike(const RunProfile& a, const RunProfile& b);

/// Whether `run` traced CUDA graphs whole and `other` did not, so that only `other` names all its kernels.
bool hides_more_kernels(const RunProfile& run, const RunProfile& other);

/// The share of a step that is exposed communication. Empty without a budget.
std::optional<double> communication_share(const RunProfile& profile);

/// Folds all but the `most` largest kernels into `unlisted_work`.
void keep_largest_kernels(RunProfile& profile, std::size_t most);

}  // namespace stepscope::analysis
