#include "analysis/replay/remedies.h"

#include "analysis/replay/rates.h"

namespace stepscope::analysis {
namespace {

/// Leaves an op that takes no time, so that whatever waited for it still waits for the work before it.
void remove_op(ProgramOp& op) {
  op.length = {};
  op.removed = true;
}

/// The host's work towards a call goes with the call, unless it is a silence, which is other work.
void remove_call(Action& action) {
  action.cost = {};
  if (action.lead_up_is == IdleCause::launch) action.lead_up = {};
}

void stop_waiting(Action& action) {
  action.op = kNoOp;
  action.waits_for_all = false;
  action.cost = {};
}

bool is_launch(const Action& action) { return action.kind == Action::Kind::launch; }
bool is_wait(const Action& action) {
  return action.kind == Action::Kind::wait || action.kind == Action::Kind::copy_wait;
}

/// The op of an action, in this step or the one before.
ProgramOp& op_of(Program& program, OpIndex op) {
  return program.ops[op >= 0 ? op : op + std::ssize(program.ops)];
}

void remove_silences(Program& program, IdleCause cause) {
  for (Action& action : program.actions)
    if (action.lead_up_is == cause) action.lead_up = {};
}

void remove_calls(Program& program, Action::Kind kind) {
  for (Action& action : program.actions)
    if (action.kind == kind) stop_waiting(action);
}

/// As CUDA graphs. The blocking calls and the silences stay between them.
void launch_as_graphs(Program& program) {
  for (Action& action : program.actions)
    if (is_launch(action)) remove_call(action);
  program.op_gap = std::min(program.op_gap, kGraphNodeGap);
}

/// The values stay on the GPU, so the copies that read them go too.
void remove_waits(Program& program) {
  for (Action& action : program.actions) {
    const bool reads = action.op != kNoOp && op_of(program, action.op).reads_value;
    if (reads && (is_launch(action) || is_wait(action))) remove_call(action);
    if (is_wait(action)) stop_waiting(action);
  }
  for (ProgramOp& op : program.ops)
    if (op.reads_value) remove_op(op);
}

/// Copies are pinned and run a step apart from their kernels, and the GPU works in place.
void overlap_copies(Program& program) {
  const auto moves = [](const ProgramOp& op) { return op.role == OpRole::host_copy && !op.reads_value; };
  for (Action& action : program.actions) {
    if (action.op == kNoOp || !moves(op_of(program, action.op))) continue;
    if (is_launch(action)) action.cost = std::min(action.cost, kUsualLaunch);
    if (is_wait(action) && !action.waits_for_all) stop_waiting(action);
  }
  for (ProgramOp& op : program.ops) {
    if (op.after != kNoOp && moves(op_of(program, op.after))) op.after = kNoOp;
    if (op.role == OpRole::other_transfer) remove_op(op);
    if (!moves(op)) continue;
    op.length = op.pinned_length;
    op.after = kNoOp;
    op.stream = static_cast<std::uint8_t>(program.streams.size() + (op.to_host ? 1 : 0));
  }
  program.streams.insert(program.streams.end(), {UINT32_MAX, UINT32_MAX - 1});
}

void remove_communication(Program& program) {
  for (ProgramOp& op : program.ops)
    if (op.role == OpRole::communication) remove_op(op);
}

void shorten_kernels(Program& program, Remedies remedies) {
  for (Action& action : program.actions) {
    if (!is_launch(action)) continue;
    ProgramOp& op = program.ops[action.op];
    const std::optional<Remedy> remedy = remedy_for(op.saving.fix);
    if (!remedy || !has(remedies, *remedy)) continue;
    op.length = std::max(op.length - op.saving.time, 0ns);
    op.removed = op.saving.merged;
    if (op.removed && !op.in_graph) remove_call(action);
  }
}

}  // namespace

std::optional<Remedy> remedy_for(StepClass cause) {
  switch (cause) {
    case StepClass::input: return Remedy::input;
    case StepClass::host: return Remedy::host;
    case StepClass::launch: return Remedy::launch;
    case StepClass::sync: return Remedy::sync;
    case StepClass::transfer: return Remedy::transfer;
    case StepClass::allocator: return Remedy::allocator;
    case StepClass::communication: return Remedy::communication;
    default: return std::nullopt;
  }
}

std::optional<Remedy> remedy_for(KernelFix fix) {
  constexpr PerEnum<KernelFix, std::optional<Remedy>> kRemedies{
      {std::nullopt, Remedy::precision, Remedy::alignment, Remedy::fusion, Remedy::attention,
       Remedy::optimizer, Remedy::layout}};
  return kRemedies[fix];
}

Program with_remedies(Program program, Remedies remedies) {
  shorten_kernels(program, remedies);
  if (has(remedies, Remedy::input)) remove_silences(program, IdleCause::input);
  if (has(remedies, Remedy::host)) {
    remove_silences(program, IdleCause::host);
    remove_calls(program, Action::Kind::compilation);
  }
  if (has(remedies, Remedy::launch)) launch_as_graphs(program);
  if (has(remedies, Remedy::sync)) remove_waits(program);
  if (has(remedies, Remedy::transfer)) overlap_copies(program);
  if (has(remedies, Remedy::allocator)) remove_calls(program, Action::Kind::allocation);
  if (has(remedies, Remedy::communication)) remove_communication(program);
  return program;
}

}  // namespace stepscope::analysis
