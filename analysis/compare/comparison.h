// What changed between two runs, and why.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/compare/profile.h"

namespace stepscope::analysis {

enum class Outcome : std::uint8_t {
  unknown,    ///< Too few steps to tell a change from noise.
  unchanged,  ///< No measurable change.
  faster,
  slower,
  not_comparable,  ///< The difference may be the recorders' own.
};
constexpr auto names_of(Outcome) {
  return std::to_array<std::string_view>({"unknown", "unchanged", "faster", "slower", "not_comparable"});
}

/// A time in each step, before and after.
struct Change {
  Duration before{}, after{};
  /// The true change lies within this of delta(), with 98% confidence. Empty if noise is unknown.
  std::optional<Duration> margin;
  Outcome outcome = Outcome::unknown;

  Duration delta() const { return after - before; }
  bool measurable() const { return outcome == Outcome::faster || outcome == Outcome::slower; }
};

/// A part of the budget or, in place of the idle part, a cause of idle time.
struct PartChange : Change {
  std::string name;  ///< A name_of(BudgetPart), a name_of(IdleCause) or "slow_steps".
  bool idle = false;
};

enum class KernelFate : std::uint8_t { grew, shrank, appeared, vanished };
constexpr auto names_of(KernelFate) {
  return std::to_array<std::string_view>({"grew", "shrank", "appeared", "vanished"});
}

/// A kernel's work and launches in each step.
struct KernelChange : Change {
  std::string name, short_name;
  KernelFate fate = KernelFate::grew;
  double launches_before = 0, launches_after = 0;
};

/// The time of a line, an operator or a module in each step.
struct PlaceChange : Change {
  PlaceProfile place;  ///< As the run after has it.
};

struct Comparison {
  RunProfile before, after;
  Outcome outcome = Outcome::unknown;
  std::string summary;  ///< It starts with the sides' problems, if any, and then the outcome.
  Change step;          ///< The mean step. Slow steps count only if their cost changed measurably.
  /// What a threshold judges: `step`, less the parts that are not comparable.
  Change judged;
  /// Their deltas add up to the step's. Empty unless both sides have a budget.
  std::vector<PartChange> parts;
  std::string cause;  ///< The part that explains most of a change, or "straggler". May be empty.
  std::vector<KernelChange> kernels;  ///< Measurable changes only, largest first.
  std::vector<PlaceChange> places;    ///< The same.
  std::vector<FindingProfile> resolved, introduced;
  std::vector<Warning> warnings;
};

Comparison compare_runs(RunProfile before, RunProfile after);

inline bool has_problems(const Comparison& runs) {
  return !runs.before.problems.empty() || !runs.after.problems.empty();
}

/// Why the comparison cannot vouch for the run after, as a clause. Empty if it can.
std::string doubt_about(const Comparison& runs);

/// Whether the step grew both measurably and by more than `percent`.
bool regressed(const Comparison& comparison, double percent);

}  // namespace stepscope::analysis
