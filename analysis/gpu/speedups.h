// How much faster each kind of slow matrix kernel would run on one GPU, in 16 bits and with aligned sizes.
#pragma once

#include "analysis/gpu/kernel_roles.h"
#include "analysis/model/gpu_result.h"
#include "trace/info.h"

namespace stepscope::analysis {

/// What a kernel takes with next to no data. Neither less traffic nor faster arithmetic shortens this part.
inline constexpr Duration kEmptyKernel = 2us;

struct Speedups {
  /// The GPU whose peaks were used. For one that is not known, this is another of its generation.
  std::string model;
  Precision half = Precision::bf16;
  double half_tflops = 0, tf32_tflops = 0, fp32_tflops = 0;  ///< 0 where it lacks the type.
  PerEnum<Shortfall, double> of;                             ///< 1 where there is nothing to gain.

  /// What the remedy would take off `launches` kernels of this total length.
  Duration saved(Shortfall shortfall, Duration length, std::int64_t launches = 1) const {
    return scaled(std::max(length - launches * kEmptyKernel, Duration{}), 1 - 1 / of[shortfall]);
  }
};

Speedups speedups_on(const GpuInfo& gpu);

}  // namespace stepscope::analysis
