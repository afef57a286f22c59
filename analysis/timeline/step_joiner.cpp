#include "analysis/timeline/step_joiner.h"

#include "analysis/timeline/batch_copy.h"
#include "analysis/timeline/main_threads.h"

namespace stepscope::analysis {
namespace {

/// A checkpoint copies the model out, as several tensors or as one flat buffer. Logging copies far less.
constexpr std::int64_t kFewestCheckpointTensors = 4, kSmallestCheckpoint = 4 << 20;
constexpr std::int64_t kSmallestFlatCheckpoint = 256 << 20;

}  // namespace

StepView StepJoiner::take(const StepBounds& bounds, const LaunchOrder& launches) {
  StepView view = join(bounds);
  view.launches = &launches;
  view.range_index = &range_index_;
  view.others = &backlog_.others;
  view.ranges = {first_ending_from(backlog_.ranges, bounds.on_host.start),
                 first_ending_from(backlog_.ranges, std::max(bounds.on_host.start, bounds.on_host.end))};
  const auto first_from = [&](Time time) {
    return std::ranges::partition_point(std::as_const(backlog_.calls),
                                        [&](const HostCall& call) { return call.when.start < time; });
  };
  view.calls = {first_from(view.launched.start), first_from(view.launched.end)};
  return view;
}

Interval StepJoiner::launch_window(const StepView& view) {
  const Interval on_host = view.bounds.on_host;
  const bool is_step = view.bounds.source != StepSource::none;
  const Time start = view.bounds.follows_step ? launched_until_ : on_host.start;
  MainThreads main;
  for (const Work& op : view.ops) main.add(op);
  Time end = start, work_end = kMinTime;
  for (const Work& op : view.ops) {
    if (!op.computes()) continue;
    work_end = std::max(work_end, op.end);
    if (main.holds(op.thread) && (!is_step || op.launched < on_host.end))
      end = std::max(end, op.launched + op.launching);
  }
  // A lone step also holds what the host does after its last kernel.
  if (view.when.end > work_end && view.when.end + 1ns == on_host.end) end = on_host.end;
  launched_until_ = end;
  return {start, end};
}

StepView StepJoiner::join(const StepBounds& bounds) {
  if (!std::exchange(indexed_, true))
    for (const Range& range : backlog_.ranges) range_index_.add(range);
  std::deque<Work>& work = backlog_.work;
  const Time end = bounds.end, start = position_.value_or(work.empty() ? end : std::min(work[0].start, end));
  StepView view{.when = {start, end}, .bounds = bounds, .earlier_ops_end = ops_end_};
  gaps_.clear();
  host_spans_.clear();
  collectives_.clear();

  const auto first = work.begin() + static_cast<std::ptrdiff_t>(next_op_);
  auto op = first;
  for (Time busy_until = std::max(start, std::ranges::max(ops_end_.values));; ++op, ++next_op_) {
    // The last gap of a step is ended by an op of the next one, if by any.
    const bool exists = op != work.end(), inside = exists && op->start < end;
    if (const Interval gap{busy_until, inside ? op->start : end}; gap.end > gap.start) {
      view.has_hole |= exists && op->after_hole;
      split_gap(gap, exists ? op->gap_cause : IdleCause::unexplained, bounds.step_range);
    }
    if (!inside) break;
    join_op(*op);
    busy_until = std::max(busy_until, op->end);
    view.damaged |= op->damaged;
    view.ops_without_launch += op->has_launch ? 0 : 1;
  }
  for (auto& spans = backlog_.spans; !spans.empty() && spans.front().when.start < end; spans.pop_front()) {
    host_spans_.push_back(spans.front());
    if (spans.front().when.end > end) break;
  }

  position_ = end;
  view.ops = {first, op};
  view.launched = launch_window(view);
  view.gaps = gaps_;
  view.host_spans = host_spans_;
  view.collectives = collectives_;
  return view;
}

void StepJoiner::join_op(Work& op) {
  if (op.kind == OpKind::kernel) {
    if (kernels_.traits(op.name).heavy()) copies_out_ = bytes_out_ = 0;
    if (op.role == OpRole::communication) collective_join_.add_kernel(op, collectives_);
  } else if (op.kind == OpKind::copy && collective_join_.add_copy(op, collectives_)) {
    op.role = OpRole::communication;
  } else if (op.role == OpRole::host_copy && op.direction == CopyDirection::to_host) {
    ++copies_out_;
    bytes_out_ += static_cast<std::int64_t>(op.bytes);
  }
  ops_end_[op.role] = std::max(ops_end_[op.role], op.end);
}

/// `rest` is the cause of whatever the gap's parts leave over.
void StepJoiner::split_gap(Interval gap, IdleCause rest, NameId step_range) {
  for (auto& parts = backlog_.parts; !parts.empty() && parts.front().when.start < gap.end;
       parts.pop_front()) {
    const GapPart& part = parts.front();
    const Interval when{std::max(part.when.start, gap.start), std::min(part.when.end, gap.end)};
    if (when.end > when.start) {
      add_gap({{gap.start, when.start}, rest});
      add_gap(explain(part, when, step_range));
      gap.start = when.end;
    }
    if (part.when.end > gap.end) break;
  }
  add_gap({gap, rest});
}

IdleGap StepJoiner::explain(const GapPart& part, Interval when, NameId step_range) {
  IdleGap gap{.when = when, .host = part.host, .call = part.call, .kernel = part.kernel};
  switch (part.host) {
    case HostState::silence: gap.cause = batch_follows() ? IdleCause::input : IdleCause::host; break;
    case HostState::unseen: gap.cause = batch_follows() ? IdleCause::input : IdleCause::unexplained; break;
    case HostState::drain: gap.cause = IdleCause::sync; break;
    case HostState::allocation: gap.cause = IdleCause::allocator; break;
    case HostState::compilation: gap.cause = IdleCause::host; break;
    case HostState::staging: gap.cause = IdleCause::launch; break;
    case HostState::queue: gap.cause = IdleCause::queued; break;
    case HostState::other: break;
  }
  // One drain is in several parts where an allocation or a silence falls inside it.
  if (part.host == HostState::drain)
    gap.resumes_drain = std::exchange(last_drain_, part.called) == part.called;
  if (part.host == HostState::silence || part.host == HostState::drain) {
    // Everything lies in the step's own range, so that one says nothing.
    const auto telling = [&](NameId name) { return name != step_range; };
    // A silence before the first call, or after the last, has no middle of its own.
    const bool endless = part.when.start == kMinTime || part.when.end == kMaxTime;
    const Time called = endless ? when.start + when.length() / 2 : part.called;
    if (const Range* range = range_index_.innermost(part.thread, called, telling)) gap.range = range->name;
  }
  return gap;
}

void StepJoiner::add_gap(const IdleGap& gap) {
  if (gap.when.end <= gap.when.start) return;
  gaps_.push_back(gap);
  if (on_gap_) on_gap_(gap);
}

/// Whether the current gap is a wait for the batch that is copied at its end.
bool StepJoiner::batch_follows() const {
  const std::deque<Work>& work = backlog_.work;
  // A checkpoint is followed by the next batch too, but it begins by copying the model out.
  const bool saved =
      bytes_out_ >= (copies_out_ >= kFewestCheckpointTensors ? kSmallestCheckpoint : kSmallestFlatCheckpoint);
  if (saved || next_op_ == work.size()) return false;
  // So is a recompile, which ends by loading its code.
  for (const GapPart& part : backlog_.parts) {
    if (part.when.start >= work[next_op_].start) break;
    if (part.host == HostState::compilation) return false;
  }
  return batch_comes_next(work, next_op_, kernels_);
}

void StepJoiner::commit() {
  backlog_.work.erase(backlog_.work.begin(), backlog_.work.begin() + static_cast<std::ptrdiff_t>(next_op_));
  next_op_ = 0;
  // A blocking call ends one step and leaves the GPU idle in the next, which needs the samples inside it.
  const Time open_span = backlog_.spans.empty() ? kMaxTime : backlog_.spans.front().when.start;
  backlog_.others.forget_before(std::min(position_.value_or(kMinTime), open_span));
  for (auto& calls = backlog_.calls; !calls.empty() && calls.front().when.start < launched_until_;)
    calls.pop_front();
  range_index_.clear();
  indexed_ = false;
}

void StepJoiner::reset() {
  commit();
  backlog_ = {};
  position_.reset();
  launched_until_ = kMinTime;
  ops_end_.values.fill(kMinTime);
}

}  // namespace stepscope::analysis
