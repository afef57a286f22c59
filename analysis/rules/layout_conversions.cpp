// Tensors are converted to channels last before convolutions, and back after them.
#include "analysis/rules/words_for_fixes.h"

namespace stepscope::analysis {

std::optional<Finding> rules::layout_conversions(const KernelFacts& facts) {
  const FixWork work = measured_work(facts, KernelFix::layout);
  if (!worth_fixing(facts, work)) return std::nullopt;
  return fix_finding(
      facts, work,
      {.headline = "tensors change their layout around convolutions",
       .evidence = sformat("Convolutions convert their tensors from channels first and back: {} take {}.",
                           kernels_text(facts, work, "kernel"), work_text(facts, work.work)),
       .remedy =
           sformat("Keep the weights and the activations in channels last from the input on{}.",
                   habits_of(facts.rank)
                       .if_pytorch(" (memory_format=torch.channels_last, or channels_last_3d for volumes)")),
       .assumption = "Assumes that the conversions vanish, and that the other kernels keep their speed."});
}

}  // namespace stepscope::analysis
