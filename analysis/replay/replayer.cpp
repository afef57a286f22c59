#include "analysis/replay/replayer.h"

#include <cmath>

#include "analysis/replay/gpu_side.h"
#include "analysis/replay/host_side.h"
#include "analysis/replay/remedies.h"
#include "analysis/replay/simulation.h"
#include "analysis/rules/rule.h"
#include "analysis/timeline/call_log.h"

namespace stepscope::analysis {
namespace {

/// Every step of a short recording is replayed, unless the steps are so large that this would show in the
/// cost.
constexpr std::int64_t kFirstSteps = 16, kOpsOfFirstSteps = 1 << 15;
/// A replay costs a few times what measuring a step does, so one step in this many adds a few percent to
/// that.
constexpr std::int64_t kStepsForEachReplay = 64;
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

std::vector<Replay> run_plan(const Program& program, ReplayPlan plan) {
  std::vector<Replay> replays;
  const auto run = [&](Remedies applied) {
    const Step step = simulate(with_remedies(program, applied));
    const PerEnum<StepClass, Duration> lost = recoverable_time(step);
    const StepClass limit = lost.total() > 0ns ? largest(lost) : StepClass::gpu;
    merge(replays, {{plan, applied, limit, step.length, lost[limit]}});
  };
  run(0);
  for (Remedies subset = plan.combined; subset != 0; subset = (subset - 1) & plan.combined) run(subset);
  for (Remedies rest = plan.tried & ~plan.combined; rest != 0; rest &= rest - 1) run(rest & ~(rest - 1));
  return replays;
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
  // Without its launches, nothing shows what a step waits for.
  constexpr std::size_t kOpsForEachUnknown = 10;
  if (view.ops_without_launch * kOpsForEachUnknown > view.ops.size() || step.length <= 0ns) return;
  const ReplayPlan plan = plan_for(step);
  if (kinds_.size() == kMostKinds) kinds_.clear();
  Kind& kind = kinds_[{plan, static_cast<int>(kKindsInADoubling * std::log2(step.length.count()))}];
  const bool among_first = kind.steps < kFirstSteps && kind.steps * std::ssize(view.ops) < kOpsOfFirstSteps;
  if (among_first || kind.steps % kStepsForEachReplay == 0) {
    kind.replays = replays_of(view, step, plan);
    kind.length = step.length;
  }
  ++kind.steps;
  if (kind.replays.empty()) return;
  step.replays = kind.replays;
  scale(step.replays, ratio(step.length, kind.length));
  step.tallies[Tally::replayed_ns] = step.length.count();
}

std::vector<Replay> Replayer::replays_of(const StepView& view, const Step& step, ReplayPlan plan) {
  const LaunchedOps ops(view);
  if (ops.size() == 0) return {};
  usual_launch_ = usual_launch_of(ops).value_or(usual_launch_);
  Program program;
  add_gpu_side(view, ops, program);
  add_host_side(view, ops, host_habits_of(step, usual_launch_), kernels_, program);
  return run_plan(program, plan);
}

}  // namespace stepscope::analysis
