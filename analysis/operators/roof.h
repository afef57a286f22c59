// The rates that bound an operator on one GPU.
#pragma once

#include "analysis/model/gpu_result.h"

namespace stepscope::analysis {

/// 0 stands for a rate that is not known.
struct RoofRate {
  double peak = 0;       ///< By the data sheet.
  double reachable = 0;  ///< By a well-tuned kernel.
};

struct Roof {
  PerEnum<Precision, RoofRate> flops_per_second;
  RoofRate bytes_per_second;
};

}  // namespace stepscope::analysis
