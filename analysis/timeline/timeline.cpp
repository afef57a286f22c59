#include "analysis/timeline/timeline.h"

#include <cstdlib>

#include "analysis/timeline/idle_causes.h"

namespace stepscope::analysis {
namespace {

/// A hole is a gap in which recording was off. Switching tracing off and on is not quicker than this.
constexpr Duration kShortestHole = 10ms;
/// A few launches can fail or go to another GPU, but so many without work show that records are missing.
constexpr int kFewestLaunchesInHole = 32;
/// Polling also uses up correlation ids, so a hole must skip many, and at a fair part of their usual pace.
constexpr std::int64_t kFewestIdsInHole = 1000;
constexpr double kLeastPaceInHole = 0.25;
/// Smaller copies carry scalars, not batches.
constexpr std::uint64_t kSmallestBatch = 256;
/// Contention can make a graph's node a few times slower, but not this many times the longest node.
constexpr int kImpossiblyLonger = 20;
/// Tracing stops once, so after this many launches in a row with late nodes the job has a larger graph.
constexpr int kMostLateLaunches = 2;

std::int64_t id_distance(const GpuOp& from, const GpuOp& to) {
  return std::abs(std::int64_t{static_cast<std::int32_t>(to.correlation - from.correlation)});
}

OpRole role_of(const GpuOp& op, KernelCatalog& kernels) {
  if (op.kind == OpKind::kernel && kernels.kind(op.name) == KernelKind::communication)
    return OpRole::communication;
  if (op.kind == OpKind::kernel || op.kind == OpKind::graph) return OpRole::compute;
  const bool crosses = op.direction == CopyDirection::to_device || op.direction == CopyDirection::to_host;
  return op.kind == OpKind::copy && crosses ? OpRole::host_copy : OpRole::other_transfer;
}

}  // namespace

void Timeline::add(const GpuOp& op, Backlog& backlog) {
  CallLog::Match match = calls_.find(op.correlation);
  const bool wrong_id = op.graph_node && correct_graph_launch(op, match);
  Work& work = backlog.work.emplace_back(Work{.launched = last_launched_.value_or(op.start),
                                              .start = op.start,
                                              .end = op.end,
                                              .bytes = op.bytes,
                                              .name = op.name,
                                              .stream = op.stream,
                                              .kind = op.kind,
                                              .role = role_of(op, kernels_),
                                              .direction = op.direction,
                                              .memory = op.memory});
  work.wrong_id = wrong_id;
  work.in_graph = op.graph_node || op.kind == OpKind::graph;
  work.opens_launch = !work.in_graph || op.correlation != last_.correlation;
  work.brings_data = op.direction == CopyDirection::to_device && op.bytes >= kSmallestBatch;
  if (match.number) {
    const LoggedCall& launch = calls_[*match.number];
    work.has_launch = true;
    work.launched = launch.start;
    work.launching = launch.end - launch.start;
    work.thread = launch.thread;
    work.in_graph |= launch.kind == CallKind::graph_launch;
    work.opens_launch = !launch.matched;
    work.after_wait = launch.after_wait && !launch.matched;
    last_launched_ = launch.start;
    ++ops_with_launch_;
  }

  saw_copy_ |= op.kind == OpKind::copy;
  if (busy_until_ && op.start > *busy_until_) {
    const Interval gap{*busy_until_, op.start};
    // One launch queues all of a graph's nodes, whether or not it was recorded.
    const bool inside_graph = op.graph_node && op.correlation != 0 && op.correlation == last_.correlation &&
                              (!wrong_id || gap.length() <= kLaunchLatency);
    GapExplanation explanation{.cause = inside_graph && !match.ambiguous ? IdleCause::queued
                                                                         : IdleCause::unexplained};
    const std::size_t parts = backlog.parts.size();
    // A corrected launch accounts only for the gap before its first node.
    if (match.number && (!wrong_id || work.opens_launch))
      explanation = explain_gap(calls_, *match.number, gap, op, last_kernel_, backlog.parts);
    else if (calls_.count() == 0 && gap.length() >= kSilence && !inside_graph)
      backlog.parts.push_back({gap, HostState::unseen});
    if (explanation.copy_inside && !saw_copy_) {
      // The file may lack its copies, and then this may have been no gap at all.
      backlog.parts.resize(parts);
      explanation.cause = IdleCause::unexplained;
    }
    work.gap_cause = explanation.cause;
    work.after_hole = gap.length() >= kShortestHole &&
                      (match.ambiguous || last_ambiguous_ ||
                       explanation.launches_inside >= kFewestLaunchesInHole || ids_ran_on(op, gap.length()));
  } else if (ops_ == 0 && match.number) {
    // A step's range may have opened long before this, the first op of all.
    const GapExplanation before =
        explain_gap(calls_, *match.number, {kMinTime, op.start}, op, kNoName, backlog.parts);
    if (before.launches_inside == 0) work.gap_cause = before.cause;
  }
  work.damaged = op.graph_node && work.role != OpRole::communication && ends_impossibly_late(op);

  if (match.number) calls_[*match.number].matched = true;
  if (op.kind == OpKind::kernel) last_kernel_ = op.name;
  if (ops_++ == 0) first_ = op;
  last_ = op;
  last_ambiguous_ = match.ambiguous;
  busy_until_ = std::max(busy_until_.value_or(op.end), op.end);
}

void Timeline::finish(Backlog& backlog) const {
  if (!busy_until_ || ops_with_launch_ == 0) return;
  Time active_until = *busy_until_;
  std::uint8_t thread = 0;
  const auto silent_until = [&](Time end) {
    if (end - active_until < kSilence) return;
    backlog.parts.push_back({.when = {active_until, end},
                             .host = HostState::silence,
                             .thread = thread,
                             .called = active_until + (end - active_until) / 2});
  };
  for (std::int64_t number = calls_.oldest(); number < calls_.count(); ++number) {
    const LoggedCall& call = calls_[number];
    if (!calls_.launches_kernels(call.thread)) continue;
    silent_until(call.start);
    active_until = std::max(active_until, call.end);
    thread = call.thread;
  }
  silent_until(kMaxTime);
}

/// Before CUPTI 13.1 Update 1, a graph's nodes can carry the id of some other launch once tracing has been
/// switched off and on. Such a node would seem to have been queued all along, however long the host took.
/// Returns whether the id is wrong. `match` then becomes the true launch, or none if the timing shows none.
bool Timeline::correct_graph_launch(const GpuOp& op, CallLog::Match& match) {
  if (match.ambiguous || op.correlation == 0) return false;
  const Interval gap{busy_until_.value_or(op.start), op.start};
  const bool seems_queued = !match.number || calls_[*match.number].end <= gap.start;
  if (gap.length() > kLaunchLatency && seems_queued) {
    if (const auto launch = calls_.graph_launch_that_ends(gap)) {
      wrong_id_ = op.correlation;
      true_launch_ = launch;
    }
  }
  // Work that was launched before tracing stopped cannot be what runs after it has started again.
  if (op.correlation == id_before_hole_ && op.correlation != wrong_id_) {
    wrong_id_ = op.correlation;
    true_launch_.reset();
  }
  if (op.correlation != wrong_id_) return false;
  match.number = true_launch_ >= calls_.oldest() ? true_launch_ : std::nullopt;
  return true;
}

/// Correlation ids count every call, recorded or not. If they kept their pace through a gap, the job did too.
bool Timeline::ids_ran_on(const GpuOp& op, Duration gap) const {
  const std::int64_t skipped = id_distance(last_, op);
  const double usual = static_cast<double>(id_distance(first_, op)) * ratio(gap, op.start - first_.start);
  return skipped >= kFewestIdsInHole && static_cast<double>(skipped) >= usual * kLeastPaceInHole;
}

/// When tracing stops during a graph launch, its nodes get the time of a later flush as their end. A graph
/// does the same work every time, so such a node takes far longer than any in earlier launches.
bool Timeline::ends_impossibly_late(const GpuOp& op) {
  if (op.correlation != graph_launch_) {
    graph_launch_ = op.correlation;
    late_launches_ = graph_launches_ > 1 && longest_in_launch_ > late_node_ ? late_launches_ + 1 : 0;
    if (late_launches_ == 0 || late_launches_ > kMostLateLaunches)
      late_node_ = std::max({late_node_, kShortestHole, kImpossiblyLonger * longest_in_launch_});
    longest_in_launch_ = {};
    ++graph_launches_;
  }
  longest_in_launch_ = std::max(longest_in_launch_, op.end - op.start);
  return graph_launches_ > 1 && op.end - op.start > late_node_;
}

}  // namespace stepscope::analysis
