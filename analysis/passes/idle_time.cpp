// Sums up the GPU's idle time by cause, and by the calls, kernels and ranges that were involved.
#include "analysis/passes/passes.h"

namespace stepscope::analysis {

void measure_idle_time(const StepView& view, Step& step) {
  for (const IdleGap& gap : view.gaps) {
    const Duration length = gap.when.length();
    const std::int64_t count = gap.resumes_drain ? 0 : 1;
    const auto note = [&](Topic topic, NameId name) {
      if (name != kNoName) step.shares.push_back({topic, name, count, length});
    };
    step.idle[gap.cause] += length;
    if (gap.cause == IdleCause::input) ++step.tallies[Tally::input_stalls];
    switch (gap.host) {
      case HostState::silence:
        if (gap.cause == IdleCause::host) ++step.tallies[Tally::host_stalls];
        note(Topic::stall_range, gap.range);
        if (gap.cause == IdleCause::input) note(Topic::input_range, gap.range);
        break;
      case HostState::drain:
        step.tallies[Tally::drains] += count;
        note(Topic::sync_call, gap.call);
        note(Topic::sync_kernel, gap.kernel);
        note(Topic::sync_range, gap.range);
        break;
      case HostState::allocation: note(Topic::allocator_call, gap.call); break;
      case HostState::compilation: note(Topic::compile_call, gap.call); break;
      case HostState::staging: step.tallies[Tally::staging_ns] += length.count(); break;
      case HostState::unseen:
        if (gap.cause == IdleCause::input) step.tallies[Tally::inferred_input_ns] += length.count();
        break;
      default: break;
    }
  }
}

}  // namespace stepscope::analysis
