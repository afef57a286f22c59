// The kernels that take the time of the steady steps, and what their names and shapes say of them.
#pragma once

#include <optional>
#include <string_view>

#include "analysis/model/result.h"
#include "trace/info.h"
#include "trace/records.h"

namespace stepscope::analysis {

/// One kernel's part in the steady steps.
struct KernelWork {
  std::string_view name;
  KernelKind kind = KernelKind::other;
  std::int64_t launches = 0;
  double share = 0;                    ///< Of the work of all kernels but communication.
  const KernelLimit* limit = nullptr;  ///< Null where only stored steps were read.
  Share steady;                        ///< Its launches and its work in the steady steps.
};

/// The busiest kernels after warm-up, most work first, without communication. They point into `rank`.
std::vector<KernelWork> steady_kernels(const RankResult& rank);

/// The busiest kernel that has the rank's limit, or else the busiest of all.
std::optional<KernelWork> key_kernel(const RankResult& rank);

/// The rank whose limit stands for the job's: the typical one, unless only another has counters.
const RankResult& limit_rank(const JobResult& job);

/// Whether the kernels' limit is the user's next question, given the job's class. While something else keeps
/// the GPU waiting, small or lazy kernels are a symptom.
bool limit_matters(const RankResult& rank, StepClass step_class);

// matrix_kernels.cpp: whether a matrix or convolution kernel uses the tensor cores.

/// `unaligned` is on the tensor cores, but with the narrow loads that odd sizes force.
enum class TensorUse : std::uint8_t { unknown, used, unaligned, missed };
constexpr auto names_of(TensorUse) {
  return std::to_array<std::string_view>({"unknown", "used", "unaligned", "missed"});
}

/// By the naming of cuBLAS, cuDNN, CUTLASS and MAGMA. `unknown` for all else, and for work that tensor cores
/// would not speed up, such as matrix-vector products and depthwise convolutions.
TensorUse tensor_use(std::string_view name);

/// As above, but where `sampled` has enough samples they decide. That covers Triton and XLA, whose names say
/// nothing of the instructions. `sampled` may be null.
TensorUse tensor_use(std::string_view name, KernelKind kind, const KernelLimit* sampled);

/// Whether the name shows operands of 16 bits or fewer.
bool half_precision(std::string_view name);

/// The kernels that use the tensor cores in one of some ways, taken together.
struct MatrixWork {
  double share = 0, half_precision_share = 0;  ///< Of the work of all kernels.

  bool mostly_half_precision() const { return over_half(half_precision_share, share); }
};
MatrixWork matrix_work(const std::vector<KernelWork>& kernels, std::initializer_list<TensorUse> uses);

// occupancy.cpp: how many of an SM's warps a launch can keep resident.

/// `block_size`: the blocks are so small that the SM runs out of block slots, or do not divide its warps.
enum class OccupancyCap : std::uint8_t { none, block_size, registers, shared_memory };
constexpr auto names_of(OccupancyCap) {
  return std::to_array<std::string_view>({"none", "block_size", "registers", "shared_memory"});
}

struct Occupancy {
  int blocks_per_sm = 0;
  double share = 0;  ///< Of the SM's warps.
  OccupancyCap cap = OccupancyCap::none;
};

/// Assumes the default split of L1 and shared memory. Empty if the GPU or the shape is not known well enough.
std::optional<Occupancy> theoretical_occupancy(const GpuInfo& gpu, const LaunchShape& shape);

}  // namespace stepscope::analysis
