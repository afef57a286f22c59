#include "analysis/rules/slow_matrices.h"

namespace stepscope::analysis {
namespace {

/// Recordings from before the step pass have none of its tallies.
bool savings_were_measured(const KernelFacts& facts) {
  return std::ranges::any_of(all_of<KernelFix>(), [&](KernelFix fix) {
    return fix != KernelFix::none && measured_work(facts, fix).kernels > 0;
  });
}

std::string peaks_text(const KernelFacts& facts, const Speedups& rates) {
  const std::string tf32 = rates.tf32_tflops > 0 ? sformat(", {:.4g} in TF32", rates.tf32_tflops) : "";
  return sformat("{}: {:.4g} TFLOPS in {}{} and {:.4g} in fp32",
                 rates.model == facts.rank.info.gpu.name
                     ? "this GPU's published peaks"
                     : sformat("the peaks of the {}, since this GPU's are not known", rates.model),
                 rates.half_tflops, name_of(rates.half), tf32, rates.fp32_tflops);
}

}  // namespace

SlowMatrices slow_matrices(const KernelFacts& facts, KernelFix fix) {
  SlowMatrices slow{.speedups = speedups_on(facts.rank.info.gpu), .total = measured_work(facts, fix)};
  const bool measured = savings_were_measured(facts);
  PerEnum<Shortfall, const KernelWork*> busiest;
  for (const KernelWork& kernel : facts.kernels) {
    const Shortfall named = kernel_role(kernel.name, kernel.kind).shortfall;
    const TensorUse use = tensor_use(kernel.name, kernel.kind, kernel.limit);
    const Shortfall shortfall =
        named == Shortfall::none && use == TensorUse::missed ? Shortfall::plain : named;
    if (fix_for(shortfall) != fix) continue;
    const Duration saved = slow.speedups.saved(shortfall, kernel.steady.time, kernel.steady.count);
    slow.work[shortfall] += kernel.steady.time;
    slow.saved[shortfall] += saved;
    if (busiest[shortfall] == nullptr) busiest[shortfall] = &kernel;
    if (slow.saved[shortfall] > slow.saved[slow.chief]) slow.chief = shortfall;
    if (measured && shortfall == named) continue;
    slow.total.work += kernel.steady.time;
    slow.total.saved += saved;
    slow.total.kernels += kernel.steady.count;
  }
  slow.busiest = busiest[slow.chief];
  return slow;
}

std::string led_by(const SlowMatrices& slow) { return ", led by " + short_kernel_name(slow.busiest->name); }

std::string precision_assumption(const KernelFacts& facts, const SlowMatrices& slow) {
  constexpr PerEnum<Shortfall, std::string_view> kWhat{
      {"", "fp32 matrices", "fp32 convolutions and thin matrices", "TF32 kernels", "fp32 attention"}};
  std::string speedups;
  for (const Shortfall shortfall : all_of<Shortfall>())
    if (slow.saved[shortfall] > 0ns)
      speedups += sformat("{}{:.1f}x for {}", speedups.empty() ? "" : ", ", slow.speedups.of[shortfall],
                          kWhat[shortfall]);
  return sformat("Assumes {}, from {}.", speedups, peaks_text(facts, slow.speedups));
}

std::string half_precision_remedy(const KernelFacts& facts, const Speedups& speedups) {
  const Habits habits = habits_of(facts.rank);
  const MatrixWork used = matrix_work(facts.kernels, {TensorUse::used, TensorUse::unaligned});
  const bool mixed = used.half_precision_share >= kNotable, bf16 = speedups.half == Precision::bf16;
  return sformat("{} in {}{}{}",
                 mixed ? "Other matrices are in half precision already. Run these" : "Run them",
                 bf16 ? "bf16" : "float16", mixed ? "" : habits.if_pytorch(" (torch.autocast)"),
                 !bf16 && habits.trains && !mixed ? ", with loss scaling" : "");
}

}  // namespace stepscope::analysis
