// The optimizer runs several kernels for each tensor, where one could update them all.
#include "analysis/gpu/kernel_patterns.h"
#include "analysis/rules/words_for_fixes.h"

namespace stepscope::analysis {

std::optional<Finding> rules::unfused_optimizer(const KernelFacts& facts) {
  const FixWork work = measured_work(facts, KernelFix::optimizer);
  if (!worth_fixing(facts, work)) return std::nullopt;
  return fix_finding(
      facts, work,
      {.headline = "the optimizer runs tensor by tensor",
       .evidence = sformat("The optimizer updates one tensor at a time: {} take {}.",
                           kernels_text(facts, work, "kernel"), work_text(facts, work.work)),
       .remedy = "Give the optimizer fused=True or, if it has no such option, compile its step.",
       .assumption =
           sformat("Assumes that a fused update moves each weight's bytes {} times for Adam and {} for "
                   "SGD, at {} of these kernels' bandwidth, as PyTorch's does on an H100.",
                   kFusedAdamTensors, kFusedMomentumTensors, percent_text(kFusedUpdatePace))});
}

}  // namespace stepscope::analysis
