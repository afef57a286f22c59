// Tells whether a job loads its own batches or waits for workers.
#pragma once

#include "analysis/model/result.h"

namespace stepscope::analysis {

/// A replay takes a wait for data to last as long in a shorter step, as it does if the loop loads its own
/// batches. Workers load all the time, so if they fall behind, the wait only grows by what the step loses.
enum class Loader : std::uint8_t { unknown, in_the_loop, workers };

/// By the first site of `input_stall`, or else by PyTorch's ranges.
Loader loader_of(const RankResult& rank, const std::vector<Finding>& findings);

}  // namespace stepscope::analysis
