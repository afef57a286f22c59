// Finds runs of kernels that one kernel could replace. Each function takes the kernels of one stream in
// order, and sets the savings of those that it claims.
#pragma once

#include <span>

#include "analysis/gpu/speedups.h"

namespace stepscope::analysis {

struct StreamKernel {
  Duration length{};
  Saving* saving = nullptr;
  NameId name = kNoName;
  KernelRole role;

  bool claimed() const { return saving->fix != KernelFix::none; }
  /// The part of an eager kernel's length in which it moves data.
  Duration traffic() const { return std::max(length - kEmptyKernel, Duration{}); }
};

/// The share of their time that attention's own matrix products would take in a fused kernel. Unfused, each
/// waits for memory to take or give the scores.
inline constexpr double kFusedProducts = 0.5;
/// A matrix product, a softmax and another product; and the same backward. Call this first.
void find_plain_attention(std::span<const StreamKernel> kernels, const Speedups& speedups);

/// How many tensors a fused update moves: it reads the weights, the gradient and each state, and writes all
/// but the gradient.
inline constexpr int kFusedAdamTensors = 7, kFusedMomentumTensors = 5;
/// Its bytes a second, beside an elementwise kernel's. On an H100, PyTorch's fused Adam moves 2.2 TB/s in
/// bf16 and 2.65 in fp32, and elementwise kernels move 3.0.
inline constexpr double kFusedUpdatePace = 0.8;
/// The same few kernels for one tensor after another. `run` is all pointwise and unclaimed.
void find_tensor_loops(std::span<const StreamKernel> run);

/// Neighbours that pass a tensor on through memory. Call this last.
void find_fusible_chains(std::span<const StreamKernel> kernels);

}  // namespace stepscope::analysis
