// Matrix, convolution or attention kernels run in fp32 on a GPU that has tensor cores.
#include "analysis/rules/slow_matrices.h"

namespace stepscope::analysis {
namespace {

std::string fp32_evidence(const KernelFacts& facts, const SlowMatrices& slow) {
  const bool attention = slow.chief == Shortfall::fp32_attention;
  const Duration chief =
      attention ? slow.work[slow.chief] : slow.work[Shortfall::plain] + slow.work[Shortfall::plain_and_thin];
  const Duration rest = slow.work.total() - chief;
  const std::string others = ratio(rest, slow.work.total()) < kNotable
                                 ? ""
                                 : sformat(" Other {} in 32 bits take {}.",
                                           attention ? "matrix kernels" : "matrix and attention kernels",
                                           duration_text(per_step(facts.rank, rest)));
  return sformat(
      "{} {}{}.{}",
      attention ? "Attention kernels in fp32 take" : "Matrix kernels that do not use the tensor cores take",
      work_text(facts, chief), led_by(slow), others);
}

std::string fp32_remedy(const KernelFacts& facts, const SlowMatrices& slow) {
  const std::string in_half = half_precision_remedy(facts, slow.speedups);
  if (slow.chief == Shortfall::fp32_attention) return in_half + ": the fast attention kernels need 16 bits.";
  // Before Ampere, only aligned sizes reach the tensor cores at all.
  if (matrix_work(facts.kernels, {TensorUse::missed}).mostly_half_precision())
    return std::string(kAlignShapes);
  const bool tf32_helps =
      slow.speedups.tf32_tflops > slow.speedups.fp32_tflops && slow.busiest->kind == KernelKind::matrix;
  const bool tf32_allowed = std::ranges::any_of(facts.kernels, [](const KernelWork& kernel) {
    return kernel.kind == KernelKind::matrix &&
           kernel_role(kernel.name, kernel.kind).shortfall == Shortfall::tf32;
  });
  if (!tf32_helps || tf32_allowed) return in_half + ".";
  return sformat("{} or, for a part of the gain, allow TF32{}.", in_half,
                 habits_of(facts.rank).if_pytorch(": torch.set_float32_matmul_precision('high')"));
}

}  // namespace

std::optional<Finding> rules::tensor_cores_unused(const KernelFacts& facts) {
  const SlowMatrices slow = slow_matrices(facts, KernelFix::precision);
  if (slow.chief == Shortfall::none || slow.chief == Shortfall::tf32 || !worth_fixing(facts, slow.total))
    return std::nullopt;
  const bool attention = slow.chief == Shortfall::fp32_attention;
  return fix_finding(
      facts, slow.total,
      {.headline = attention ? "attention runs in fp32" : "matrix kernels miss the tensor cores",
       .evidence = fp32_evidence(facts, slow),
       .remedy = fp32_remedy(facts, slow),
       .replaces = {FindingId::compute_limit, FindingId::tensor_cores_underused},
       .assumption = precision_assumption(facts, slow)});
}

}  // namespace stepscope::analysis
