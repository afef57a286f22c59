// The step passes. docs/internals/adding-a-pass.md says how to add one.
#pragma once

#include "analysis/timeline/step_view.h"

// A pass measures one thing about a step, and adds its numbers to `step`. It keeps no state and writes no
// sentences. Passes run in this order, so each may read what those above it have measured.
#define STEPSCOPE_STEP_PASSES(PASS) \
  PASS(measure_budget)              \
  PASS(measure_idle_time)           \
  PASS(measure_host_time)           \
  PASS(measure_held_work)           \
  PASS(measure_unseen_waits)        \
  PASS(measure_blocking_uploads)    \
  PASS(measure_side_copies)         \
  PASS(measure_job_step)            \
  PASS(measure_launches)            \
  PASS(measure_kernels)             \
  PASS(measure_savings)             \
  PASS(measure_operators)           \
  PASS(measure_copies)              \
  PASS(measure_collectives)         \
  PASS(measure_ranges)              \
  PASS(measure_stacks)

namespace stepscope::analysis {

#define STEPSCOPE_DECLARE_PASS(name) void name(const StepView& view, Step& step);
STEPSCOPE_STEP_PASSES(STEPSCOPE_DECLARE_PASS)

/// Runs every pass.
inline Step measure_step(const StepView& view) {
  Step step{.start = view.when.start, .end = view.when.end, .length = view.when.length()};
  step.source = view.bounds.source;
#define STEPSCOPE_RUN_PASS(name) name(view, step);
  STEPSCOPE_STEP_PASSES(STEPSCOPE_RUN_PASS)
  normalize(step.shares);
  return step;
}

}  // namespace stepscope::analysis
