// Chains of eager kernels pass whole tensors to each other through memory.
#include "analysis/rules/words_for_fixes.h"

namespace stepscope::analysis {

std::optional<Finding> rules::unfused_kernels(const KernelFacts& facts) {
  const FixWork work = measured_work(facts, KernelFix::fusion);
  if (!worth_fixing(facts, work)) return std::nullopt;
  return fix_finding(
      facts, work,
      {.headline = "chains of small operators are not fused",
       .evidence = sformat("Chains of eager elementwise, copy and reduction kernels pass tensors on through "
                           "memory: {} take {}.",
                           kernels_text(facts, work, "kernel"), work_text(facts, work.work)),
       .remedy =
           habits_of(facts.rank).compiled
               ? "These run outside the compiled code. Compile their part too, and remove any graph breaks "
                 "(TORCH_LOGS=graph_breaks lists them)."
               : "Fuse them with torch.compile, or call fused operators in their place.",
       .assumption =
           sformat("Assumes that fusing neighbours saves the write and the read between them, {} of "
                   "their traffic, at the speed that these kernels reach now.",
                   percent_text(ratio(work.saved, work.work)))});
}

}  // namespace stepscope::analysis
