#pragma once

#include <string>
#include <vector>

#include "analysis/model/gpu_result.h"
#include "trace/time.h"

namespace stepscope::analysis {

struct AnalysisOptions {
  /// The NVTX range that is one step. Empty finds the steps without help.
  std::string step_range;
  /// Kernels whose names hold one of these, in any case, are communication too.
  std::vector<std::string> communication_patterns;
  /// Files whose paths hold one of these are the user's own, wherever they are installed.
  std::vector<std::string> user_code;
  /// Only steps that lie within this part of the rank's own clock are kept.
  Interval part = kAllTime;
  EfficiencyOptions efficiency;
};

}  // namespace stepscope::analysis
