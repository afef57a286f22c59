// A step's kernels, gathered by the call of an operator that launched them.
#pragma once

#include "analysis/operators/operator_log.h"

namespace stepscope::analysis {

struct OperatorCall {
  LaunchOrigin origin;
  Duration work{};
  Duration matrix_work{};  ///< The part of that in matrix, convolution and attention kernels.
  /// How long it would take at reachable rates; never longer than it did. Empty without shapes or the rates.
  std::optional<Duration> reachable;
};

/// Each kernel counts once, for the innermost operator around its launch. Copies and memsets do not count.
std::vector<OperatorCall> operator_calls(const StepView& view);

}  // namespace stepscope::analysis
