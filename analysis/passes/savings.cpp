// Sums up what each change to the job would take off the step's kernels.
#include "analysis/passes/passes.h"

namespace stepscope::analysis {

void measure_savings(const StepView& view, Step& step) {
  auto op = view.ops.begin();
  for (const Saving& saving : view.savings) {
    const Duration length = (op++)->length();
    if (saving.fix == KernelFix::none) continue;
    const FixTallies tallies = tallies_of(saving.fix);
    step.tallies[tallies.work] += length.count();
    step.tallies[tallies.saved] += saving.time.count();
    ++step.tallies[tallies.kernels];
  }
}

}  // namespace stepscope::analysis
