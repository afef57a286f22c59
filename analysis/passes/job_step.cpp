// Gives a step the number and the tokens that the job put on its range.
#include "analysis/passes/passes.h"

namespace stepscope::analysis {

void measure_job_step(const StepView& view, Step& step) {
  if (view.bounds.step_range == kNoName) return;
  // An earlier range of the family launched nothing, so the last one is the step.
  for (const Range& range : view.ranges)
    if (range.name == view.bounds.step_range) step.take(range.mark);
}

}  // namespace stepscope::analysis
