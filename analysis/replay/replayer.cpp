#include "analysis/replay/replayer.h"

#include <cmath>
#include <utility>

#include "analysis/replay/gpu_side.h"
#include "analysis/replay/host_side.h"
#include "analysis/replay/remedies.h"
#include "analysis/replay/simulation.h"
#include "analysis/rules/rule.h"
#include "analysis/timeline/call_log.h"

namespace stepscope::analysis {
namespace {

/// A burst ends with either. That covers a short recording, and a few rounds of a loader's workers.
constexpr std::int64_t kStepsInBurst = 32, kOpsInBurst = 1 << 15;
/// A replay costs several times what measuring a step does, so it rests this many times as long.
constexpr std::int64_t kRestForEachStep = 127;
/// A host is seldom more steps ahead than this, even where the queue would let it be.
constexpr std::size_t kMostStepsBefore = 8;
/// Lengths within a fourth root of two, or 19%, are alike.
constexpr double kKindsInADoubling = 4;
constexpr std::size_t kMostKinds = 256;

/// Tries each remedy that could make a finding, and combines the three that could give most back.
ReplayPlan plan_for(const Step& step) {
  constexpr std::size_t kMostCombined = 3;
  // A cause can be smaller in one step than in the mean that its finding rests on.
  const Duration least = scaled(step.length, kNotable / 2);
  ReplayPlan plan;
  std::array<std::pair<Duration, Remedies>, kMostCombined> top{};
  const auto offer = [&](std::optional<Remedy> remedy, Duration gain) {
    if (!remedy || gain <= least) return;
    plan.tried |= only(*remedy);
    auto& smallest = *std::ranges::min_element(top);
    smallest = std::max(smallest, {gain, only(*remedy)});
  };
  const PerEnum<StepClass, Duration> recoverable = recoverable_time(step);
  for (const StepClass cause : all_of<StepClass>()) offer(remedy_for(cause), recoverable[cause]);
  for (const KernelFix fix : all_of<KernelFix>())
    if (fix != KernelFix::none) offer(remedy_for(fix), step.time(tallies_of(fix).saved));
  for (const auto& [gain, remedy] : top) plan.combined |= remedy;
  return plan;
}

/// Replays the last of `programs` after the others. Unless the step began on an idle GPU, at least two come
/// before it, since a wait can be for the step before. The first stands in for any that are missing.
Step run_last(const std::deque<Program>& programs, bool from_idle, Remedies applied) {
  constexpr std::size_t kFewestRuns = 3;
  Simulation simulation;
  Step step;
  std::size_t runs = programs.size() < kFewestRuns && !from_idle ? kFewestRuns + 1 - programs.size() : 1;
  for (const Program& program : programs) {
    const Program changed = with_remedies(program, applied);
    for (; runs > 0; --runs) step = simulation.run(changed);
    runs = 1;
  }
  return step;
}

std::vector<Replay> run_plan(const std::deque<Program>& programs, bool from_idle, ReplayPlan plan) {
  std::vector<Replay> replays;
  const auto run = [&](Remedies applied) {
    const Step step = run_last(programs, from_idle, applied);
    const PerEnum<StepClass, Duration> lost = recoverable_time(step);
    const StepClass limit = lost.total() > 0ns ? largest(lost) : StepClass::gpu;
    merge(replays, {{plan, applied, limit, step.length, lost[limit]}});
  };
  run(0);
  for (Remedies subset = plan.combined; subset != 0; subset = (subset - 1) & plan.combined) run(subset);
  for (Remedies rest = plan.tried & ~plan.combined; rest != 0; rest &= rest - 1) run(rest & ~(rest - 1));
  return replays;
}

/// Without its launches, nothing shows what a step waits for. Work from before a capture waits for nothing,
/// and a graph's nodes wait for each other.
bool has_launches(const StepView& view) {
  constexpr std::ptrdiff_t kOpsForEachUnknown = 10;
  if (view.ops_without_launch == 0) return !view.ops.empty();
  const auto known =
      std::ranges::find_if(view.ops, [](const Work& op) { return op.has_launch || op.in_graph; });
  const auto unknown =
      std::count_if(known, view.ops.end(), [](const Work& op) { return !op.has_launch && !op.in_graph; });
  return unknown * kOpsForEachUnknown < view.ops.end() - known;
}

/// The silences are read as recoverable_time() reads them, so that a remedy removes what its finding counts.
HostHabits host_habits_of(const Step& step, Duration usual_launch) {
  const PerEnum<StepClass, Duration> recoverable = recoverable_time(step);
  const bool overhead = largest(recoverable) == StepClass::launch && recoverable[StepClass::host] == 0ns &&
                        step.idle[IdleCause::host] > 0ns;
  return {.usual_launch = usual_launch,
          .shortest_silence = overhead ? kFrameworkOverhead : kSilence,
          .waits_in_silence = over_half(step.time(Tally::unseen_wait_ns), step.idle[IdleCause::host])};
}

}  // namespace

void Replayer::replay(const StepView& view, Step& step) {
  if (step.length <= 0ns || !has_launches(view)) return;
  const ReplayPlan plan = plan_for(step);
  if (kinds_.size() == kMostKinds) kinds_.clear();
  Kind& kind = kinds_[{plan, static_cast<int>(kKindsInADoubling * std::log2(step.length.count()))}];
  if (takes_turn(view.ops.size()) || kind.burst < 0) {
    if (kind.burst != burst_) kind = {burst_};
    step.replays = replays_of(view, step, plan);
    merge(kind.replays, step.replays);
    if (!step.replays.empty()) kind.length += step.length;
  } else {
    recent_.clear();
    step.replays = kind.replays;
    scale(step.replays, ratio(step.length, kind.length));
  }
  if (!step.replays.empty()) step.tallies[Tally::replayed_ns] = step.length.count();
}

bool Replayer::takes_turn(std::size_t ops) {
  if (steps_to_rest_ > 0) {
    if (--steps_to_rest_ == 0) ++burst_;
    return false;
  }
  burst_ops_ += static_cast<std::int64_t>(ops);
  if (++burst_steps_ == kStepsInBurst || burst_ops_ >= kOpsInBurst) {
    steps_to_rest_ = kRestForEachStep * std::exchange(burst_steps_, 0);
    burst_ops_ = 0;
  }
  return true;
}

std::vector<Replay> Replayer::replays_of(const StepView& view, const Step& step, ReplayPlan plan) {
  const LaunchedOps ops(view);
  if (ops.size() == 0) return {};
  if (std::exchange(recent_end_, view.when.end) != view.when.start) recent_.clear();
  // A full queue's worth of ops is as far as the host can be ahead. Twice that gives it the time to get
  // there.
  const std::size_t useful = std::min(2 * std::size_t{kLaunchQueueDepth} / ops.size() + 1, kMostStepsBefore);
  while (recent_.size() > useful) recent_.pop_front();

  usual_launch_ = usual_launch_of(ops).value_or(usual_launch_);
  Program& program = recent_.emplace_back();
  add_gpu_side(view, ops, program);
  add_host_side(view, ops, host_habits_of(step, usual_launch_), kernels_, program);
  return run_plan(recent_, begins_idle(view), plan);
}

}  // namespace stepscope::analysis
