// Ranks that meet on the host, at a barrier or in one of Gloo's collectives, show their waiting only in
// frames.
#pragma once

#include "analysis/sites/sites.h"

namespace stepscope::analysis {

/// The samples of the steady steps in which the rank waits for its peers, and so leaves its GPU idle. Their
/// time is that idle time.
StackShares barrier_stacks(const RankResult& rank);

/// That time in a mean step, as an estimate from samples.
struct BarrierWait {
  IdleCauses time;      ///< By the cause that the timeline took it for.
  double variance = 0;  ///< Of its total, in square milliseconds.
};
BarrierWait barrier_wait(const RankResult& rank);

}  // namespace stepscope::analysis
