#include "analysis/sites/barriers.h"

#include "trace/stack.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

bool meets_peers(const StackFrame& frame) {
  // Python 3.10 has no qualified names, and only Barrier has a method called _wait.
  return contains(lowercase(frame.function), "barrier") ||
         frame.file.ends_with("distributed/distributed_c10d.py") ||
         (frame.file.ends_with("/threading.py") && frame.function == "_wait");
}

bool idles_at_barrier(const Names& names, const StackShare& share) {
  using enum HostReason;
  return (share.occasion == Occasion::input || share.occasion == Occasion::host) &&
         (share.reason == lock || share.reason == network || share.reason == sleep) &&
         std::ranges::any_of(frames_of(names, share.stack), meets_peers);
}

}  // namespace

StackShares barrier_stacks(const RankResult& rank) {
  StackShares stacks = idle_stacks(rank.steady);
  std::erase_if(stacks, [&](const StackShare& share) { return !idles_at_barrier(*rank.names, share); });
  return stacks;
}

Duration time_at_barrier(const RankResult& rank, Occasion occasion) {
  return per_step(rank, time_of(stacks_at(barrier_stacks(rank), occasion)));
}

BarrierWait barrier_wait(const RankResult& rank) {
  const StackShares waits = barrier_stacks(rank);
  BarrierWait wait{.time = per_step(rank, time_of(waits))};
  for (const auto& [occasion, cause] :
       {std::pair{Occasion::input, IdleCause::input}, std::pair{Occasion::host, IdleCause::host}}) {
    const auto all = static_cast<double>(sample_count(stacks_at(rank.steady.stacks, occasion)));
    // Laplace's rule, so that a few samples which happen to agree do not pass for certainty.
    const double share = (static_cast<double>(sample_count(stacks_at(waits, occasion))) + 1) / (all + 2);
    const double idle_ms = to_ms(per_step(rank, rank.steady.idle[cause]));
    wait.variance += idle_ms * idle_ms * share * (1 - share) / (all + 1);
  }
  return wait;
}

}  // namespace stepscope::analysis
