// How fast a GPU can compute and move data: on paper, and in a well-tuned kernel.
#pragma once

#include <optional>
#include <string_view>

#include "analysis/model/gpu_result.h"
#include "trace/info.h"

namespace stepscope::analysis {

/// One GPU's dense peak. Empty if the model is not known, or has no hardware for `dtype`.
std::optional<double> peak_tflops(std::string_view gpu_name, Precision dtype);

/// The bandwidth of its memory, as recorded or else as published. Empty if neither is known.
std::optional<double> peak_bytes_per_second(const GpuInfo& gpu);

/// The shares of those peaks that large library kernels reach. docs/reference/counters.md has the sources.
inline constexpr double kReachableArithmetic = 0.75, kReachableBandwidth = 0.85;

inline std::optional<double> reachable_tflops(const GpuInfo& gpu, Precision dtype) {
  const std::optional<double> peak = peak_tflops(gpu.name, dtype);
  return peak ? std::optional(*peak * kReachableArithmetic) : std::nullopt;
}

inline std::optional<double> reachable_bytes_per_second(const GpuInfo& gpu) {
  const std::optional<double> peak = peak_bytes_per_second(gpu);
  return peak ? std::optional(*peak * kReachableBandwidth) : std::nullopt;
}

}  // namespace stepscope::analysis
