// What the findings inside busy time share: their gain, their bar, their range and their place in the code.
#pragma once

#include "analysis/rules/words.h"

namespace stepscope::analysis {

/// The kernels of one fix, in all of the steady steps.
struct FixWork {
  KernelFix fix = KernelFix::none;
  Duration work{}, saved{};
  std::int64_t kernels = 0;
};

/// As the step pass measured it.
FixWork measured_work(const KernelFacts& facts, KernelFix fix);

/// "785 ms a step (88% of kernel time)".
std::string work_text(const KernelFacts& facts, Duration work);
/// "1,024 kernels": how many there are in a step.
std::string kernels_text(const KernelFacts& facts, const FixWork& work, std::string_view noun);

/// Whether the fix would give back a material share of the step.
bool worth_fixing(const KernelFacts& facts, const FixWork& work);
/// Completes a finding that has its words. Its `headline` is only the fault: "attention is not fused".
Finding fix_finding(const KernelFacts& facts, const FixWork& work, Finding words);

}  // namespace stepscope::analysis
