#include "analysis/rules/bars.h"

namespace stepscope::analysis {

Step as_blamed(Step steps, const PerEnum<StepClass, Duration>& recoverable) {
  if (!steps.measured) return steps;
  steps.idle[IdleCause::input] = recoverable[StepClass::input];
  steps.idle[IdleCause::host] = recoverable[StepClass::host];
  steps.idle[IdleCause::launch] = recoverable[StepClass::launch];
  steps.idle[IdleCause::sync] = recoverable[StepClass::sync];
  steps.idle[IdleCause::allocator] = recoverable[StepClass::allocator];
  steps.budget[BudgetPart::transfer] = recoverable[StepClass::transfer];
  steps.budget[BudgetPart::idle] = steps.idle.total();
  return steps;
}

Duration time_without_calls(const RankFacts& facts) {
  return facts.recoverable[StepClass::input] +
         std::max(facts.recoverable[StepClass::host] - time_in(facts.sum, Topic::compile_call), 0ns);
}

Bars bars_of(const RankResult& rank) {
  Bars bars;
  if (rank.steady.count == 0 || !rank.steady.measured) return bars;
  const RankFacts facts(rank);
  const Step sum = as_blamed(facts.sum, facts.recoverable);
  for (const BarName name : all_of<BarName>()) {
    if (const auto part = parse_enum<BudgetPart>(name_of(name)))
      bars[name] = per_step(rank, sum.budget[*part]);
    if (const auto cause = parse_enum<IdleCause>(name_of(name)))
      bars[name] = per_step(rank, sum.idle[*cause]);
  }
  if (!facts.loop) {
    bars[BarName::no_calls] = time_without_calls(facts);
    bars[BarName::host] += bars[BarName::input] - bars[BarName::no_calls];
    bars[BarName::input] = {};
  }
  return bars;
}

Bars bars_of(const JobResult& job) {
  const JobFacts facts{job};
  Bars bars = bars_of(facts.typical);
  const Duration exposed = bars[BarName::communication];
  bars[BarName::communication] = facts.moving_data();
  bars[BarName::straggler] = std::min(facts.for_stragglers, exposed);
  bars[BarName::waiting] = exposed - bars[BarName::communication] - bars[BarName::straggler];
  const IdleCauses at_barrier = idle_for_stragglers(job, job.typical_rank);
  for (const auto& [cause, bar] :
       {std::pair{IdleCause::input, BarName::input}, std::pair{IdleCause::host, BarName::host}}) {
    const Duration moved = std::min(at_barrier[cause], bars[bar]);
    bars[bar] -= moved;
    bars[BarName::straggler] += moved;
  }
  return bars;
}

}  // namespace stepscope::analysis
