#include "analysis/sites/barriers.h"

#include <cmath>

#include "analysis/sites/phases.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

bool meets_peers(const StackFrame& frame) {
  // Python 3.10 has no qualified names, and only Barrier has a method called _wait.
  return contains(lowercase(frame.function), "barrier") ||
         frame.file.ends_with("distributed/distributed_c10d.py") ||
         (frame.file.ends_with("/threading.py") && frame.function == "_wait");
}

/// A function further out than the user's innermost line may wait for anything, whatever it is called.
bool idles_at_barrier(const Names& names, const StackShare& share) {
  using enum HostReason;
  if (share.occasion != Occasion::input && share.occasion != Occasion::host) return false;
  if (share.reason != lock && share.reason != network && share.reason != sleep) return false;
  const std::vector<StackFrame> frames = frames_of(names, share.stack);
  const auto inner = std::span(frames).last(std::min(library_frames(frames).size() + 1, frames.size()));
  return phase_of(frames) == HostPhase::unknown && std::ranges::any_of(inner, meets_peers);
}

/// How many equal steps the idle time is spread over. One long stall among many short ones counts as one.
double steps_that_share(const RankResult& rank, IdleCause cause) {
  double squares = 0;
  for (const Step& step : rank.steps)
    if (is_steady(rank, step))
      squares +=
          std::pow(ratio(step.idle[cause], rank.steady.idle[cause]), 2) / static_cast<double>(step.count);
  return squares > 0 ? 1 / squares : 0;
}

/// The variance of a share that was seen in so many independent draws. By Laplace's rule, a few that happen
/// to agree do not pass for certainty.
double variance_of_share(double share, double draws) {
  const double likely = (share * draws + 1) / (draws + 2);
  return likely * (1 - likely) / (draws + 1);
}

}  // namespace

StackShares barrier_stacks(const RankResult& rank) {
  StackShares stacks = idle_stacks(rank.steady);
  std::erase_if(stacks, [&](const StackShare& share) { return !idles_at_barrier(*rank.names, share); });
  return stacks;
}

BarrierWait barrier_wait(const RankResult& rank) {
  const StackShares all = idle_stacks(rank.steady);
  BarrierWait wait;
  for (const auto& [occasion, cause] :
       {std::pair{Occasion::input, IdleCause::input}, std::pair{Occasion::host, IdleCause::host}}) {
    const std::span<const StackShare> stacks = stacks_at(all, occasion);
    const Duration idle = per_step(rank, rank.steady.idle[cause]);
    Duration unseen = idle;
    for (const StackShare& share : stacks) {
      if (node_of(*rank.names, share.stack)) unseen -= per_step(rank, share.time);
      if (idles_at_barrier(*rank.names, share)) wait.time[cause] += per_step(rank, share.time);
    }
    // A step's samples are not independent, since chance may decide who is late in that step.
    const double draws = std::min(static_cast<double>(sample_count(stacks)), steps_that_share(rank, cause));
    wait.variance += std::pow(to_ms(idle), 2) * variance_of_share(ratio(wait.time[cause], idle), draws) +
                     std::pow(to_ms(unseen), 2);
  }
  return wait;
}

}  // namespace stepscope::analysis
