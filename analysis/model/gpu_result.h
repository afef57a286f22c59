// How well the GPU works while it is busy.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/counters.h"
#include "trace/efficiency_options.h"
#include "trace/records.h"

namespace stepscope::analysis {

/// Values of GpuInfo::compute_major.
inline constexpr int kVolta = 7, kAmpere = 8, kHopper = 9;

using stepscope::EfficiencyOptions, stepscope::Precision;

/// What is known of all the launches of one kernel.
struct KernelLimit {
  GpuLimit limit = GpuLimit::unknown;
  LaunchShape shape;  ///< The one that takes most of its time.
  /// The share of its time in which it, and all that ran beside it, had too few blocks for half of the SMs.
  double small_grid_share = 0;
  /// While it ran, over the samples that it filled. Empty if there were none.
  std::vector<CounterMean> counters;
  std::int64_t samples = 0;
  bool exclusive = false;  ///< Whether it had the GPU to itself in those samples.

  bool operator==(const KernelLimit&) const = default;
};

/// One rank's busiest kernels, by full name.
using KernelLimits = std::map<std::string, KernelLimit, std::less<>>;

/// The job's throughput. A figure is empty where its options or the step time are missing.
struct Efficiency {
  int gpus = 1;  ///< That the job's FLOPs are divided among.
  Precision dtype = Precision::bf16;
  std::optional<double> tokens_per_second;            ///< Of the whole job.
  std::optional<double> tflops_per_gpu, peak_tflops;  ///< Achieved, and the dense peak.
  std::optional<double> mfu;                          ///< From 0 to 1.
  std::optional<double> cost_per_day;                 ///< Of the whole job.
  bool flops_from_shapes = false;  ///< The FLOPs are counted from operators, and not given by the user.
  /// Why the options cannot be right, such as an MFU above 100%; one line. Usually empty.
  std::string input_error;
};

}  // namespace stepscope::analysis
