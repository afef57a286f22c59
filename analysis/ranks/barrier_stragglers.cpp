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
  Duration step{}, wait{};
  double variance = 0;
};

/// Shortest wait first.
std::vector<RankAtBarrier> measure_barrier_waits(JobResult& job) {
  std::vector<RankAtBarrier> ranks;
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    const RankResult& rank = job.ranks[i];
    if (job.peers.ranks[i].foreign || !rank.step_time || !rank.steady.measured ||
        rank.steady.count < kFewestSteps || rank.steady.stacks.empty())
      continue;
    const BarrierWait wait = barrier_wait(rank);
    job.peers.ranks[i].at_barrier = wait.time;
    ranks.push_back({i, per_step(rank, rank.steady.length), wait.time.total(), wait.variance});
  }
  sort_by(ranks, &RankAtBarrier::wait);
  return ranks;
}

}  // namespace

void find_barrier_stragglers(JobResult& job) {
  if (job.ranks.size() < 2) return;
  const std::vector<RankAtBarrier> ranks = measure_barrier_waits(job);
  RankComparison& peers = job.peers;
  if (ranks.size() < 2 || peers.pipeline || !peers.stragglers.empty()) return;
  const RankAtBarrier& usual = ranks[ranks.size() / 2];
  Duration next_wait = usual.wait;  // Of the latest rank that is no straggler.
  for (const RankAtBarrier& rank : ranks) {
    const Duration late = usual.wait - rank.wait;
    const bool notable = ratio(late, usual.step) >= kLeastLateToBarrier;
    // A process that goes at a pace of its own, such as an evaluator, holds nobody up.
    if (notable && !under_half(std::chrono::abs(rank.step - usual.step), late)) continue;
    if (!notable || to_ms(late) < kErrorsAtBarrier * std::sqrt(usual.variance + rank.variance)) {
      next_wait = rank.wait;
      break;
    }
    peers.stragglers.push_back({.index = rank.index, .late = late});
  }
  if (peers.stragglers.empty()) return;
  const Duration gain = next_wait - (usual.wait - peers.stragglers.front().late);
  if (ratio(gain, usual.step) < kLeastLateToBarrier) return peers.stragglers.clear();
  peers.gain_at_barrier = gain;
  for (const Straggler& one : peers.stragglers) peers.ranks[one.index].straggles = true;
}

IdleCauses idle_for_stragglers(const JobResult& job, std::size_t index) {
  IdleCauses idle;
  const PeerRank& peer = job.peers.ranks[index];
  if (!job.peers.gain_at_barrier || peer.straggles) return idle;
  const RankResult& rank = job.ranks[index];
  for (const IdleCause cause : all_of<IdleCause>())
    if (over_half(peer.at_barrier[cause], per_step(rank, rank.steady.idle[cause])))
      idle[cause] = std::min(peer.at_barrier[cause], job.peers.stragglers.front().late - idle.total());
  return idle;
}

}  // namespace stepscope::analysis
