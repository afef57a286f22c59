// Matrix kernels use the tensor cores, but with the narrow loads that odd sizes force.
#include "analysis/rules/slow_matrices.h"

namespace stepscope::analysis {

std::optional<Finding> rules::unaligned_shapes(const KernelFacts& facts) {
  const SlowMatrices slow = slow_matrices(facts, KernelFix::alignment);
  if (slow.chief == Shortfall::none || !worth_fixing(facts, slow.total)) return std::nullopt;
  return fix_finding(facts, slow.total,
                     {.headline = "matrix sizes miss the tensor cores' alignment",
                      .evidence = sformat("Slow variants of matrix kernels, for unaligned sizes, take {}{}.",
                                          work_text(facts, slow.total.work), led_by(slow)),
                      .remedy = std::string(kAlignShapes),
                      .assumption = sformat(
                          "Assumes that aligned kernels are {:.1f}x as fast, a rule of thumb for loads this "
                          "narrow on this generation of GPU.",
                          slow.speedups.of[slow.chief])});
}

}  // namespace stepscope::analysis
