// Ranks that meet on the host come to their collectives together, however late one of them is. The rank that
// waits least at the barrier is then the one that the others wait for.
#include <cmath>

#include "analysis/ranks/comparison.h"
#include "analysis/sites/barriers.h"
#include "trace/sort.h"

namespace stepscope::analysis {
namespace {

/// Samples give the waits only roughly, so a rank must be late by this share of the step, and by this many
/// standard errors.
constexpr double kLeastLateToBarrier = 0.10, kErrorsAtBarrier = 4;

struct RankAtBarrier {
  std::size_t index = 0;
  Duration step{};
  BarrierWait wait;
};

}  // namespace

void find_barrier_stragglers(JobResult& job) {
  if (job.ranks.size() < 2 || job.peers.pipeline || !job.peers.stragglers.empty()) return;
  std::vector<RankAtBarrier> ranks;
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    const RankResult& rank = job.ranks[i];
    if (!job.peers.ranks[i].foreign && rank.step_time && rank.steady.measured &&
        rank.steady.count >= kFewestSteps && !rank.steady.stacks.empty())
      ranks.push_back({i, per_step(rank, rank.steady.length), barrier_wait(rank)});
  }
  if (ranks.size() < 2) return;
  sort_by(ranks, [](const RankAtBarrier& rank) { return rank.wait.time; });
  const RankAtBarrier& usual = ranks[ranks.size() / 2];
  for (const RankAtBarrier& rank : ranks) {
    const Duration late = usual.wait.time - rank.wait.time;
    // A process that goes at a pace of its own, such as an evaluator, holds nobody up.
    const bool in_step = under_half(std::chrono::abs(rank.step - usual.step), late);
    if (!in_step || ratio(late, usual.step) < kLeastLateToBarrier ||
        to_ms(late) < kErrorsAtBarrier * std::sqrt(usual.wait.variance + rank.wait.variance))
      continue;
    job.peers.stragglers.push_back({.index = rank.index, .late = late, .at_barrier = true});
    job.peers.ranks[rank.index].straggles = true;
  }
}

Duration gain_at_barrier(const JobResult& job) {
  Duration gain = job.peers.stragglers.front().late;
  const Duration own = barrier_wait(job.ranks[job.peers.stragglers.front().index]).time;
  for (std::size_t i = 0; i < job.ranks.size(); ++i)
    if (const Duration wait = barrier_wait(job.ranks[i]).time; !job.peers.ranks[i].straggles && wait > own)
      gain = std::min(gain, wait - own);
  return gain;
}

}  // namespace stepscope::analysis
