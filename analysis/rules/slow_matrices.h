// The matrix, convolution and attention kernels that a lower precision or aligned sizes would speed up.
#pragma once

#include "analysis/gpu/speedups.h"
#include "analysis/rules/words_for_fixes.h"

namespace stepscope::analysis {

struct SlowMatrices {
  Speedups speedups;
  FixWork total;
  PerEnum<Shortfall, Duration> work, saved;  ///< By the kernels' names, whichever fix has claimed them.
  Shortfall chief = Shortfall::none;         ///< The one that loses most.
  const KernelWork* busiest = nullptr;       ///< Of those with that shortfall; null if it is `none`.
};
/// Adds to the pass's figures the kernels that only the counters give away, and steps stored without them.
SlowMatrices slow_matrices(const KernelFacts& facts, KernelFix fix);

/// ", led by ampere_sgemm_128x64_nn".
std::string led_by(const SlowMatrices& slow);
/// The speed-ups that the gain assumes, and the peaks that they come from.
std::string precision_assumption(const KernelFacts& facts, const SlowMatrices& slow);
/// "Run them in bf16 (torch.autocast)", with no full stop.
std::string half_precision_remedy(const KernelFacts& facts, const Speedups& speedups);

}  // namespace stepscope::analysis
