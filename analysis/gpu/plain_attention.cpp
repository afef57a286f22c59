// Attention that writes its scores to memory: two matrix products, with a softmax among the light kernels
// between them. The backward pass has two products on each side.
#include "analysis/gpu/kernel_patterns.h"

namespace stepscope::analysis {
namespace {

using Kernels = std::span<const StreamKernel>;

bool is_light(const StreamKernel& kernel) {
  return kernel.role.eager() || kernel.role.form == KernelRole::Form::fused;
}
bool is_product(const StreamKernel& kernel) { return kernel.role.form == KernelRole::Form::matrix; }

struct Softmax {
  Duration time{};  ///< 0 if there is none, or if it belongs to a loss.
  bool backward = false;
};

/// One that is written by hand is an exponential, a sum and a division.
Softmax softmax_among(Kernels light) {
  using enum KernelRole::Does;
  Duration forward{}, backward{};
  for (std::size_t i = 0; i < light.size(); ++i) {
    const KernelRole::Does does = light[i].role.does;
    if (does == logarithm) return {};
    if (does == softmax) forward += light[i].length;
    if (does == softmax_backward) backward += light[i].length;
    if (does == divide && i >= 2 && light[i - 2].role.does == exponential)
      forward += light[i - 2].length + light[i].length;
  }
  // Only the loss has both directions with no product between them, unless a compiler recomputes the one.
  const bool compiled =
      std::ranges::any_of(light, [](const StreamKernel& kernel) { return !kernel.role.eager(); });
  if (forward > 0ns && backward > 0ns && !compiled) return {};
  return {forward + backward, backward > 0ns};
}

/// A product in 32 bits keeps the fix for its precision, since the fast fused kernels need 16 bits too.
void claim_product(const StreamKernel& product, bool merged, Duration softmax, const Speedups& speedups) {
  const KernelFix fix = product.saving->fix;
  if (fix == KernelFix::precision || fix == KernelFix::attention) return;
  const Duration unaligned = speedups.saved(product.role.shortfall, product.length);
  // It moves the scores once and the softmax twice, which bounds what it can lose to them.
  const Duration scores = std::min(scaled(product.length - unaligned, 1 - kFusedProducts), softmax);
  *product.saving = {unaligned + scores, KernelFix::attention, merged};
}

/// `first` and `last` are products with only light kernels between them.
void claim_attention(Kernels kernels, std::size_t first, std::size_t last, const Speedups& speedups) {
  // A softmax that is this much shorter than a product is not of that product's scores, as in a router.
  constexpr int kUnrelated = 8;
  const Kernels light = kernels.subspan(first + 1, last - first - 1);
  const Softmax softmax = softmax_among(light);
  if (softmax.time * kUnrelated <= std::max(kernels[first].length, kernels[last].length)) return;
  for (const StreamKernel& kernel : light) *kernel.saving = {kernel.length, KernelFix::attention, true};
  claim_product(kernels[first], false, softmax.time, speedups);
  claim_product(kernels[last], true, softmax.time, speedups);
  if (!softmax.backward) return;
  if (first > 0 && is_product(kernels[first - 1]))
    claim_product(kernels[first - 1], true, softmax.time, speedups);
  if (last + 1 < kernels.size() && is_product(kernels[last + 1]))
    claim_product(kernels[last + 1], true, softmax.time, speedups);
}

}  // namespace

void find_plain_attention(Kernels kernels, const Speedups& speedups) {
  std::size_t heavy = 0;  // The last kernel that was not light.
  for (std::size_t i = 1; i < kernels.size(); ++i) {
    if (is_light(kernels[i])) continue;
    if (i > heavy + 1 && is_product(kernels[i]) && is_product(kernels[heavy]))
      claim_attention(kernels, heavy, i, speedups);
    heavy = i;
  }
}

}  // namespace stepscope::analysis
