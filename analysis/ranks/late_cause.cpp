// A late rank's cause is the part of its step that most exceeds the same part of a punctual step.
#include "analysis/ranks/comparison.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

Duration time_in(const Step& sum, LateCause cause) {
  switch (cause) {
    case LateCause::input: return sum.idle[IdleCause::input];
    case LateCause::host: return sum.idle[IdleCause::host];
    case LateCause::launch: return sum.idle[IdleCause::launch];
    case LateCause::sync: return sum.idle[IdleCause::sync];
    case LateCause::allocator: return sum.idle[IdleCause::allocator];
    case LateCause::transfer: return sum.budget[BudgetPart::transfer];
    case LateCause::kernels:
    case LateCause::work: return sum.budget[BudgetPart::compute];
    case LateCause::unknown: break;
  }
  return sum.idle[IdleCause::queued] + sum.idle[IdleCause::unexplained];
}

/// What the cause takes in a mean step, less the wait for other ranks that looks like it.
Duration own_time_in(const JobResult& job, std::size_t index, LateCause cause) {
  const RankResult& rank = job.ranks[index];
  const Duration time = per_step(rank, time_in(rank.steady, cause));
  const IdleCauses& at_barrier = job.peers.ranks[index].at_barrier;
  if (cause == LateCause::input) return time - at_barrier[IdleCause::input];
  return cause == LateCause::host ? time - at_barrier[IdleCause::host] : time;
}

/// Samples are too few to show one step's wait, so a step is late if its cause is nearer to the rank's mean
/// than to its peers'.
void count_late_steps(Straggler& straggler, const RankResult& rank, Duration peers_time) {
  for (const Step& step : rank.steps) {
    if (!is_steady(rank, step)) continue;
    straggler.steps += step.count;
    if (time_in(step, straggler.cause) / step.count > (straggler.time + peers_time) / 2)
      straggler.late_steps += step.count;
  }
}

void explain(Straggler& straggler, const JobResult& job) {
  // Its peers are the punctual ranks of its stage or, if there are none, of the job.
  std::vector<std::size_t> stage, all;
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    const PeerRank& peer = job.peers.ranks[i];
    if (peer.straggles || peer.foreign || !job.ranks[i].step_time) continue;
    all.push_back(i);
    if (peer.stage == job.peers.ranks[straggler.index].stage) stage.push_back(i);
  }
  if (all.empty()) return;
  const std::size_t own = straggler.index;
  const auto usual = [&](auto measure) {
    std::vector<decltype(measure(own))> values;
    for (const std::size_t peer : stage.empty() ? all : stage) values.push_back(measure(peer));
    return median(std::move(values));
  };
  const auto time = [&](LateCause cause) {
    return [&job, cause](std::size_t index) { return own_time_in(job, index, cause); };
  };
  const auto kernels = [&](std::size_t index) {
    return per_step(job.ranks[index], job.ranks[index].steady.tallies[Tally::kernels]);
  };

  // Ranks that do the same work differ by a few kernels, such as those of rank 0's logging.
  constexpr double kMoreWork = 1.02;
  LateCause& cause = straggler.cause;
  cause = std::ranges::max(all_of<LateCause>(), {},
                           [&](LateCause one) { return time(one)(own) - usual(time(one)); });
  if (cause == LateCause::kernels && !stage.empty() && kernels(own) > kMoreWork * usual(kernels))
    cause = LateCause::work;
  straggler.time = time(cause)(own);
  straggler.peers_time = usual(time(cause));
  if (job.peers.gain_at_barrier) count_late_steps(straggler, job.ranks[own], *straggler.peers_time);
  for (const Counter counter : all_of<Counter>())
    straggler.peers_counters[counter] = usual(
        [&](std::size_t index) { return mean_of(job.ranks[index].steady.counters, counter).value_or(0); });
}

}  // namespace

void explain_stragglers(JobResult& job) {
  for (Straggler& straggler : job.peers.stragglers) explain(straggler, job);
}

LateSteps explain_late_steps(const JobResult& job) {
  constexpr double kLateStep = 0.05;  // Of the step. Less is within the jitter of a healthy job.
  Step late{.count = 0}, punctual{.count = 0};
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    for (std::size_t k = 0; k < job.ranks[i].steps.size(); ++k) {
      const Step& step = job.ranks[i].steps[k];
      const std::optional<float> late_ms = job.peers.ranks[i].steps[k].late_ms;
      if (!late_ms) continue;
      Step& sum = *late_ms > kLateStep * to_ms(step.mean_length()) ? late : punctual;
      sum.count += step.count;
      sum.budget += step.budget;
      sum.idle += step.idle;
    }
  }
  if (late.count == 0 || punctual.count == 0) return {};
  const auto excess = [&](LateCause one) {
    return time_in(late, one) / late.count - time_in(punctual, one) / punctual.count;
  };
  const LateCause cause = std::ranges::max(all_of<LateCause>(), {}, excess);
  return {cause, excess(cause)};
}

}  // namespace stepscope::analysis
