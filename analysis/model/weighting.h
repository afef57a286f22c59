// Makes the traced steps stand for the whole run.
//
// Kernels may be traced in short windows, or only once the job has slowed, so the traced steps are no fair
// sample. Each is weighted by the number of steps that ran at its pace. If 100 of 4,000 steps of 33 ms were
// traced, and all 1,000 of 48 ms, a quick one counts 40 times as much as a slow one.
#pragma once

#include "analysis/model/paces.h"
#include "analysis/model/result.h"

namespace stepscope::analysis {

/// A slow step that loses this much is a pause if such steps are rare. Jitter, logging and garbage collection
/// take less.
inline constexpr Duration kShortestPause = 1s;

constexpr bool are_rare(std::int64_t pauses, std::int64_t steps) {
  // A loader that cannot keep up stalls once in each round of its workers, which is far more often than this.
  constexpr std::int64_t kStepsForEachPause = 100;
  return pauses * kStepsForEachPause <= steps;
}

/// Sets Ledger::pause_from, and then sums `rank.steady`, whose flags say which steps count. Returns the time
/// of the untraced steps that no traced one stands for.
Duration sum_steady_steps(RankResult& rank, const Paces& paces, std::int64_t unread_steps);

/// The same sum without the slow steps. Empty unless some steps after warm-up were traced and others were
/// not.
std::optional<Step> weighted_ordinary_steps(const RankResult& rank);

}  // namespace stepscope::analysis
