// Attention runs as a matrix product, a softmax and another product, so its scores go through memory.
#include "analysis/gpu/kernel_patterns.h"
#include "analysis/rules/slow_matrices.h"

namespace stepscope::analysis {

std::optional<Finding> rules::unfused_attention(const KernelFacts& facts) {
  const FixWork work = measured_work(facts, KernelFix::attention);
  if (!worth_fixing(facts, work)) return std::nullopt;
  const Habits habits = habits_of(facts.rank);
  const bool in_32_bits =
      ratio(measured_work(facts, KernelFix::precision).work, work.work) >= kWorthMentioning;
  // PyTorch's own function falls back to these same kernels, so the job may well call it already.
  const std::string remedy =
      habits.pytorch()
          ? "If the model spells attention out, call scaled_dot_product_attention. If it calls that, "
            "find what rules out the fused kernels (torch.nn.attention.sdpa_kernel gives the reasons)."
      : habits.framework == Framework::xla
          ? "Use a fused kernel (in JAX, jax.nn.dot_product_attention with implementation='cudnn')."
          : "Use a fused kernel, such as FlashAttention or cuDNN's.";
  return fix_finding(
      facts, work,
      {.headline = "attention is not fused",
       .evidence =
           sformat("Attention runs as matrix, softmax, matrix, and sends its scores through memory: {} "
                   "take {}.",
                   kernels_text(facts, work, "kernel"), work_text(facts, work.work)),
       .remedy = remedy + (in_32_bits ? " The fast fused kernels need 16-bit inputs." : ""),
       .assumption =
           sformat("Assumes that the kernels between the products vanish, and that 16-bit products, "
                   "with no scores to move, take {} of their time at aligned sizes.",
                   percent_text(kFusedProducts))});
}

}  // namespace stepscope::analysis
