// Sums up a step's kernels by the operator and by the module that launched them.
#include <cmath>

#include "analysis/operators/operator_calls.h"
#include "analysis/operators/totals.h"
#include "analysis/passes/passes.h"

namespace stepscope::analysis {
namespace {

void add_module_shares(const StepView& view, Step& step) {
  for (std::size_t i = 0; i < view.ops.size(); ++i) {
    const Work& op = view.ops[static_cast<std::ptrdiff_t>(i)];
    const LaunchOrigin* origin = op.kind == OpKind::kernel ? view.operators->origin_of(op) : nullptr;
    if (origin == nullptr) continue;
    const auto add = [&](Topic topic, NameId name, Duration time) {
      if (name != kNoName) step.shares.push_back({topic, name, 1, time});
    };
    add(Topic::module, origin->module, op.length());
    if (view.savings.empty() || view.savings[i].fix == KernelFix::none) continue;
    add(topics_of(view.savings[i].fix).module, origin->module, view.savings[i].time);
    add(topics_of(view.savings[i].fix).line, origin->line, view.savings[i].time);
  }
}

/// A trace can open while the GPU still runs the step before, whose launches it lacks. That is the same
/// model's work, so if it is the smaller part, it is taken to compute at the rate of the rest. It is no
/// operator's.
void add_inherited_flops(const StepView& view, double flops, Step& step) {
  Duration inherited{};
  for (const Work& op : view.ops)
    if (!op.has_launch && op.kind == OpKind::kernel && view.operators->kernels().traits(op.name).heavy())
      inherited += op.length();
  const Duration shaped = step.time(Tally::shaped_matrix_ns);
  if (inherited == 0ns || inherited > shaped) return;
  step.shares.push_back(
      {Topic::operator_flops, kNoName, std::llround(flops * ratio(inherited, shaped) / 1e3), inherited});
  step.tallies[Tally::shaped_matrix_ns] += inherited.count();
}

}  // namespace

void measure_operators(const StepView& view, Step& step) {
  if (view.operators == nullptr) return;
  add_module_shares(view, step);
  double flops = 0;
  for (const OperatorCall& call : operator_calls(view)) {
    const auto add = [&](Topic topic, std::int64_t count) {
      step.shares.push_back({topic, call.origin.name, count, call.work});
    };
    const OperatorCost& cost = call.origin.cost;
    add(Topic::operator_work, 1);
    if (cost.flops > 0) add(Topic::operator_flops, std::llround(cost.flops / 1e3));
    if (cost.bytes > 0) add(Topic::operator_bytes, std::llround(cost.bytes / 1e3));
    if (call.reachable) add(Topic::operator_slack, (call.work - *call.reachable).count());
    if (cost.flops > 0) step.tallies[Tally::shaped_matrix_ns] += call.matrix_work.count();
    flops += cost.flops;
  }
  add_inherited_flops(view, flops, step);
}

}  // namespace stepscope::analysis
