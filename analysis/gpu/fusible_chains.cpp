// An eager kernel spends its time moving whole tensors, so its time divides among those that it reads and
// writes. Fusing it with the next one saves its write, and the next one's read. For example, `x.float()`,
// `pow(2)` and `mean()` move 2, 2 and 1 tensors, and fused they read only one.
#include "analysis/gpu/kernel_patterns.h"

namespace stepscope::analysis {
namespace {

Duration time_for_a_tensor(const StreamKernel& kernel) { return kernel.traffic() / kernel.role.tensors(); }

void fuse_neighbours(const StreamKernel& first, const StreamKernel& second) {
  // A cast doubles a tensor's bytes at most. What a kernel takes beyond that is for some other tensor.
  constexpr int kWidestCast = 2;
  // A further input is as often a tensor that the chain holds already as one that it must still read.
  constexpr double kOtherInputs = 0.5;
  const Duration written = time_for_a_tensor(first), read = time_for_a_tensor(second);
  const double reads = second.role.reads > 0 ? 1 + kOtherInputs * (second.role.reads - 1) : 0;
  first.saving->fix = KernelFix::fusion;
  first.saving->time += first.role.writes * std::min(written, kWidestCast * read);
  *second.saving = {scaled(std::min(read, kWidestCast * written), reads), KernelFix::fusion, true};
}

}  // namespace

void find_fusible_chains(std::span<const StreamKernel> kernels) {
  // A kernel this much shorter than the last works on a reduction's result, and the chain goes on past it.
  constexpr int kAside = 8;
  const StreamKernel* last = nullptr;
  for (const StreamKernel& kernel : kernels) {
    if (!kernel.role.eager() || kernel.claimed()) {
      last = nullptr;
    } else if (last != nullptr && kernel.traffic() * kAside < last->traffic()) {
      *kernel.saving = {0ns, KernelFix::fusion, true};
    } else {
      // The same kernel twice works on two tensors, and neither result feeds the other.
      const bool chained = last != nullptr && last->name != kernel.name;
      if (chained) fuse_neighbours(*last, kernel);
      // After a lone reduction, such as a bias's gradient, comes other work.
      last = chained || kernel.role.writes > 0 ? &kernel : nullptr;
    }
  }
}

}  // namespace stepscope::analysis
