// Compares the ranks of a job with each other: whose clock is off, who waits for whom, and why.
#pragma once

#include "analysis/ranks/traffic.h"

namespace stepscope::analysis {

/// Fills in `job.peers`, but for its `imbalance`, and chooses the typical rank. The ranks must be numbered.
void compare_ranks(JobResult& job);

// Its stages, in order. Each has a file of its own.

/// Sets each peer's `shift`, `clock` and `foreign`.
void align_clocks(JobResult& job, const Traffic& traffic);
/// Sets `columns`, and gives each peer its `steps`, with no lateness yet. A step goes by its middle, so it
/// matters little where each rank draws the boundary, or which steps it lacks.
void line_up_steps(JobResult& job);
/// Sets `collectives`, and each peer's `waiting`, `transferring`, `arrivals` and `stage`.
void split_waiting(JobResult& job, const Traffic& traffic);
/// Sets `steps_compared`, each step's `late_ms`, and the `stragglers` without their causes.
void find_stragglers(JobResult& job);
/// Sets each rank's `at_barrier` by its samples and, if there are none yet, the `stragglers` that it shows.
void find_barrier_stragglers(JobResult& job);
/// Sets each straggler's cause, from how its mean step differs from its peers'.
void explain_stragglers(JobResult& job);

// What follows from the comparison.

/// How the steps in which a rank was late, whichever rank, differ from the rest.
struct LateSteps {
  LateCause cause = LateCause::unknown;
  /// How much longer that cause takes in them. Empty if none, or all, were late.
  std::optional<Duration> excess;
};
LateSteps explain_late_steps(const JobResult& job);

/// Waiting in a step, as a mean over the ranks that are not stragglers. Empty if no collectives were matched.
std::optional<Duration> mean_waiting(const JobResult& job);

/// How much shorter a `step` would be at the pace of the slowest rank that is not a straggler.
Duration gain_without_stragglers(const JobResult& job, Duration step);
/// The idle time in a rank's mean step that only looks like its own stall, and is a wait for the stragglers
/// at a barrier. A cause that is mostly the rank's own has none.
IdleCauses idle_for_stragglers(const JobResult& job, std::size_t index);

}  // namespace stepscope::analysis
