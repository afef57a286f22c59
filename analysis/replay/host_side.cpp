#include "analysis/replay/host_side.h"

#include "analysis/replay/gpu_side.h"
#include "analysis/timeline/batch_copy.h"
#include "analysis/timeline/call_log.h"
#include "analysis/timeline/main_threads.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

/// The GPU's clock is fitted to the host's, so work can seem to end this long after the wait for it.
constexpr Duration kClockSlack = 20us;

/// Whether the queue may have been full, so that the length of the launch says nothing of its cost.
bool may_be_held_back(const LaunchedOps& ops, OpIndex i) {
  return ops.end_of(i - kLaunchQueueDepth / 2) > ops[i].launched + ops[i].launching;
}

/// The main threads make one chain of calls. The ops of the others are replayed, and their calls hold nothing
/// up.
class HostChain {
 public:
  HostChain(const StepView& view, const LaunchedOps& ops, const HostHabits& habits, KernelCatalog& kernels,
            Program& program)
      : view_(view), ops_(ops), habits_(habits), kernels_(kernels), program_(program) {
    for (std::size_t i = 0; i < ops.size(); ++i) main_.add(ops[i]);
  }

  void build() {
    program_.actions.reserve(ops_.size() + view_.calls.size() + 1);
    auto call = view_.calls.begin();
    for (; next_ < ops_.count(); ++next_) {
      const Work& op = ops_[next_];
      // Work that was queued before the recording began comes before every call.
      for (; op.has_launch && call != view_.calls.end() && call->when.start <= op.launched; ++call)
        add_call(*call);
      add_launch(op);
    }
    for (; call != view_.calls.end(); ++call) add_call(*call);
    if (view_.launched.end > now_) begin({view_.launched.end, view_.launched.end}, Action::Kind::wait);
  }

 private:
  void add_launch(const Work& op) {
    if (!op.has_launch || !op.opens_launch || !main_.holds(op.thread)) {
      if (!op.has_launch || main_.holds(op.thread)) last_launched_ = next_;
      program_.actions.push_back({.op = next_});
      return;
    }
    const Interval call{op.launched, op.launched + op.launching};
    Action& launch = begin(call, Action::Kind::launch);
    launch.op = last_launched_ = next_;
    if (!waits_for_its_copy(op)) {
      if (may_be_held_back(ops_, next_)) launch.cost = std::min(launch.cost, habits_.usual_launch);
      return;
    }
    launch.cost = {};
    const Duration own = call.end - std::max(call.start, ready_at(ops_, program_, next_)) - op.length();
    program_.actions.push_back({.cost = std::max(own, 0ns), .op = next_, .kind = Action::Kind::copy_wait});
    note_read(next_);
  }

  static bool waits_for_its_copy(const Work& op) {
    const Time returned = op.launched + op.launching;
    if (op.role != OpRole::host_copy || op.in_graph) return false;
    return (op.direction == CopyDirection::to_host && op.end <= returned) ||
           (op.launching > kLaunchLatency && op.start < returned);
  }

  void add_call(const HostCall& call) {
    if (!main_.holds(call.thread) || call.traits.kind == CallKind::ordering) return;
    // Another thread goes on launching meanwhile, so this call does not hold the chain up.
    if (next_ < ops_.count() && ops_[next_].launched < call.when.end && main_.holds(ops_[next_].thread))
      return;
    const bool waits = call.traits.kind == CallKind::wait;
    Action& action = begin(call.when, waits                                      ? Action::Kind::wait
                                      : call.traits.kind == CallKind::allocation ? Action::Kind::allocation
                                                                                 : Action::Kind::compilation);
    const Time over = call.when.end + kClockSlack;
    const bool drained = ops_.end_of(last_launched_) <= over;
    if (!waits && !(call.traits.frees_now && drained)) return;
    action.waits_for_all = call.traits.waits_for_device || call.traits.frees_now;
    action.op = call.traits.waits_for_stream && drained ? last_launched_ : ops_.last_done(next_, over);
    if (action.op != kNoOp && ops_.end_of(action.op) > call.when.start)
      action.cost = std::clamp(call.when.end - ops_.end_of(action.op), 0ns, action.cost);
    else if (!drained)
      action.op = kNoOp;  // It waited for nothing, so nothing shows what it would have waited for.
    if (!waits) return;
    // What is left is the time to wake up. More than this is a wait for something that was not recorded.
    action.cost = std::min(action.cost, kSilence);
    note_read(action.op);
  }

  void note_read(OpIndex op) {
    if (op >= 0 && program_.ops[op].to_host && ops_[op].bytes <= kSmallCopy)
      program_.ops[op].reads_value = true;
  }

  /// Appends the action for a call, with the time since the call before.
  Action& begin(Interval call, Action::Kind kind) {
    Interval lead_up{now_, std::max(now_, call.start)};
    const bool silent = lead_up.length() >= habits_.shortest_silence;
    const IdleCause cause = silent ? cause_of(lead_up) : IdleCause::launch;
    const Time done = ops_.end_of(last_launched_);
    const bool unseen_wait = habits_.waits_in_silence && cause == IdleCause::host &&
                             done - lead_up.start >= kSilence &&
                             Interval{done, done + kSilence}.holds(lead_up.end);
    if (unseen_wait) {
      program_.actions.push_back(
          {.cost = lead_up.end - done, .op = last_launched_, .kind = Action::Kind::wait});
      lead_up.start = lead_up.end;
    }
    now_ = std::max(lead_up.end, call.end);
    return program_.actions.emplace_back(
        Action{.lead_up = lead_up.length(), .cost = now_ - lead_up.end, .kind = kind, .lead_up_is = cause});
  }

  /// A silence that left the GPU idle has been given its cause. One that did not goes by the same sign.
  IdleCause cause_of(Interval silence) const {
    auto gap = std::ranges::partition_point(
        view_.gaps, [&](const IdleGap& one) { return one.when.end <= silence.start; });
    for (; gap != view_.gaps.end() && gap->when.start < silence.end; ++gap)
      if (gap->host == HostState::silence) return gap->cause;
    return batch_comes_next(ops_, next_, kernels_) ? IdleCause::input : IdleCause::host;
  }

  const StepView& view_;
  const LaunchedOps& ops_;
  const HostHabits& habits_;
  KernelCatalog& kernels_;
  Program& program_;
  MainThreads main_;
  /// The end of the chain so far. What the host did before a first step's length begins to count is start-up.
  Time now_ = begins_idle(view_) ? std::max(view_.launched.start, view_.when.start) : view_.launched.start;
  OpIndex next_ = 0, last_launched_ = -1;
};

}  // namespace

std::optional<Duration> usual_launch_of(const LaunchedOps& ops) {
  constexpr std::size_t kFewestLaunches = 8;
  std::vector<Duration> lengths;
  for (OpIndex i = 0; i < ops.count(); ++i)
    if (ops[i].has_launch && ops[i].opens_launch && !may_be_held_back(ops, i))
      lengths.push_back(ops[i].launching);
  return lengths.size() >= kFewestLaunches ? std::optional(median(std::move(lengths))) : std::nullopt;
}

bool begins_idle(const StepView& view) {
  return !view.bounds.follows_step && std::ranges::max(view.earlier_ops_end.values) <= view.launched.start;
}

void add_host_side(const StepView& view, const LaunchedOps& ops, const HostHabits& habits,
                   KernelCatalog& kernels, Program& program) {
  HostChain(view, ops, habits, kernels, program).build();
}

}  // namespace stepscope::analysis
