// What a kernel's name says of the arithmetic that it does, and of its place among its neighbours.
#pragma once

#include "analysis/model/kernel_names.h"
#include "analysis/model/savings.h"

namespace stepscope::analysis {

/// How a matrix, convolution or attention kernel falls short of the tensor cores' 16-bit rate.
enum class Shortfall : std::uint8_t {
  none,
  plain,           ///< A large matrix product on the plain arithmetic units.
  plain_and_thin,  ///< The same for a convolution or a thin matrix, which does less with each byte.
  tf32,
  fp32_attention,
  two_byte_loads,  ///< An odd size, in a 16-bit type.
  narrow_loads,    ///< Any other size that misses the alignment.
};
constexpr auto names_of(Shortfall) {
  return std::to_array<std::string_view>(
      {"none", "plain", "plain_and_thin", "tf32", "fp32_attention", "two_byte_loads", "narrow_loads"});
}

constexpr KernelFix fix_for(Shortfall shortfall) {
  return shortfall == Shortfall::none             ? KernelFix::none
         : shortfall >= Shortfall::two_byte_loads ? KernelFix::alignment
                                                  : KernelFix::precision;
}

struct KernelRole {
  enum class Form : std::uint8_t {
    other,
    matrix,
    pointwise,  ///< One of PyTorch's eager elementwise operators, casts and copies.
    reduction,  ///< One of its eager reductions.
    fused,      ///< Such work from a compiler, or written by hand.
    layout,     ///< Converts between channels first and channels last.
  };
  /// The operations by which a softmax, a loss and an optimizer are known.
  enum class Does : std::uint8_t {
    other,
    softmax,
    softmax_backward,
    logarithm,
    exponential,
    divide,
    root,
    add_or_scale
  };

  Form form = Form::other;
  Does does = Does::other;
  Shortfall shortfall = Shortfall::none;
  std::uint8_t reads = 1, writes = 1;  ///< How many whole tensors an eager kernel moves.

  bool eager() const { return form == Form::pointwise || form == Form::reduction; }
  int tensors() const { return reads + writes; }
};

/// By the naming of cuBLAS, cuDNN, CUTLASS, PyTorch, Triton and XLA.
KernelRole kernel_role(std::string_view name, KernelKind kind);

}  // namespace stepscope::analysis
