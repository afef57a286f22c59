// Matrix and convolution kernels use the tensor cores, but in TF32, at half of their 16-bit rate.
#include "analysis/rules/slow_matrices.h"

namespace stepscope::analysis {

std::optional<Finding> rules::tf32_matrices(const KernelFacts& facts) {
  const SlowMatrices slow = slow_matrices(facts, KernelFix::precision);
  if (slow.chief != Shortfall::tf32 || !worth_fixing(facts, slow.total)) return std::nullopt;
  return fix_finding(facts, slow.total,
                     {.headline = "matrix kernels run in TF32",
                      .evidence = sformat("Matrix kernels in 32 bits, chiefly TF32, take {}{}.",
                                          work_text(facts, slow.total.work), led_by(slow)),
                      .remedy = half_precision_remedy(facts, slow.speedups) + ".",
                      .assumption = precision_assumption(facts, slow)});
}

}  // namespace stepscope::analysis
