#include "analysis/fleet/running_totals.h"

namespace stepscope::analysis {
namespace {

/// Raises the counters' total to the target's. Each gets a part by how far it is behind.
template <class E>
void catch_up(PerEnum<E, double>& counters, const PerEnum<E, double>& target) {
  PerEnum<E, double> behind;
  for (const E key : all_of<E>()) behind[key] = std::max(target[key] - counters[key], 0.0);
  const double room = target.total() - counters.total(), all = behind.total();
  if (room <= 0 || all <= 0) return;
  for (const E key : all_of<E>()) counters[key] += behind[key] * room / all;
}

}  // namespace

void RunningTotals::add(const Step& step) {
  steps_.add({.start = step.start,
              .end = step.end,
              .length = step.length,
              .index = step.index,
              .count = step.count,
              .source = step.source,
              .measured = step.measured,
              .warmup = step.warmup,
              .slow = step.slow,
              .budget = step.budget,
              .idle = step.idle,
              .tallies = step.tallies,
              .counters = step.counters});
}

const GpuSeconds& RunningTotals::advance(const RankInfo& info, Time observed_from) {
  RankResult rank{.info = info, .names = no_names_, .steps = steps_.steps()};
  if (AgentStatus& agent = *rank.info.agent; !agent.finished && !agent.stall) agent.updated = Time{};
  RankTotals totals{.observed_from = observed_from};
  summarize_rank(rank, totals, {});

  PerEnum<TimePart, double> parts;
  for (const TimePart part : all_of<TimePart>()) parts[part] = to_seconds(rank.ledger.time[part]);
  const GpuTime time = gpu_time_of(rank);
  catch_up(counters_.parts, parts);
  catch_up(counters_.wasted, time.wasted);
  counters_.compute = std::max(counters_.compute, time.compute);
  return counters_;
}

}  // namespace stepscope::analysis
