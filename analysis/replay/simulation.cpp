#include "analysis/replay/simulation.h"

namespace stepscope::analysis {
namespace {

/// What neither kernels nor the host account for is copies and collectives, as far as there are any.
void divide_busy_time(const Program& program, Step& step) {
  PerEnum<OpRole, Duration> work;
  for (const ProgramOp& op : program.ops) work[op.role] += op.length;
  const Duration copies = work[OpRole::host_copy] + work[OpRole::other_transfer];
  const Duration moving = copies + work[OpRole::communication];
  const Duration exposed = std::clamp(step.length - step.idle.total() - work[OpRole::compute], 0ns, moving);
  step.budget[BudgetPart::transfer] = scaled(exposed, ratio(copies, moving));
  step.budget[BudgetPart::communication] = exposed - step.budget[BudgetPart::transfer];
}

}  // namespace

Step Simulation::run(const Program& program) {
  step_ = {.start = gpu_free_, .source = StepSource::period};
  first_op_ = std::ssize(ends_);
  std::vector<Time*> streams;
  streams.reserve(program.streams.size());
  for (const std::uint32_t id : program.streams) streams.push_back(&stream_free_[id]);

  for (const Action& action : program.actions) {
    const bool starved =
        spend(action.lead_up, action.lead_up_is == IdleCause::launch ? launching() : action.lead_up_is);
    if (starved && action.lead_up_is == IdleCause::host) ++step_.tallies[Tally::host_stalls];
    if (action.kind == Action::Kind::launch)
      launch(action, program, *streams[program.ops[action.op].stream]);
    else
      call(action);
  }

  // Only a lone step has work of the host after its last op.
  gpu_free_ = std::max(gpu_free_, host_);
  step_.length = gpu_free_ - step_.start;
  divide_busy_time(program, step_);
  if (step_.idle[IdleCause::sync] + step_.idle[IdleCause::allocator] > 0ns)
    step_.tallies[Tally::refill_ns] =
        std::min(step_.time(Tally::host_wait_ns), step_.idle[IdleCause::launch]).count();
  return step_;
}

void Simulation::launch(const Action& action, const Program& program, Time& stream_free) {
  const ProgramOp& op = program.ops[action.op];
  spend(action.cost, launching());
  drained_ = false;
  if (!op.in_graph) host_ = std::max(host_, end_of(action.op - program.queue_depth));
  Time start = std::max(stream_free, end_of(op.after));
  if (!op.removed) {
    start =
        std::max(start + (op.in_graph ? program.node_gap : program.op_gap), host_ + program.launch_latency);
    if (op.role == OpRole::communication) start += program.collective_delay;
  }
  stream_free = start + op.length;
  ends_.push_back(stream_free);
  gpu_free_ = std::max(gpu_free_, stream_free);
}

void Simulation::call(const Action& action) {
  if (action.kind == Action::Kind::compilation) {
    spend(action.cost, IdleCause::host);
    return;
  }
  const Time before = host_;
  const bool allocates = action.kind == Action::Kind::allocation;
  host_ = std::max(host_, action.waits_for_all ? gpu_free_ : end_of(action.op));
  spend(action.cost, allocates ? IdleCause::allocator : IdleCause::sync);
  step_.tallies[Tally::host_wait_ns] += (host_ - before).count();
  drained_ |= !allocates && (action.op != kNoOp || action.waits_for_all);
}

/// The host works. Returns whether the GPU runs out of work meanwhile.
bool Simulation::spend(Duration time, IdleCause cause) {
  host_ += time;
  const Duration idle = std::clamp(host_ - gpu_free_, 0ns, time);
  step_.idle[cause] += idle;
  return idle > 0ns;
}

}  // namespace stepscope::analysis
