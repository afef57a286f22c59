// The GPU runs kernels faster than the host launches them.
#include "analysis/rules/words.h"

namespace stepscope::analysis {
namespace {

std::string launch_remedy(const RankFacts& facts) {
  const Habits habits = habits_of(facts.rank);
  if (!facts.loop && facts.sum.tallies[Tally::graph_launches] == 0)
    return "If this work repeats, and is not the job's start-up, replay it as a CUDA graph or fuse its "
           "kernels.";
  if (facts.sum.tallies[Tally::graph_launches] > 0)
    return sformat(
        "CUDA graphs are in use but leave gaps: capture more of the step in each{}, or use a larger batch.",
        habits.compiled ? habits.if_pytorch(" (remove graph breaks)") : "");
  if (habits.framework == Framework::xla)
    return "Put more of the step, or several steps, into one compiled function, or use a larger batch.";
  const std::string advice =
      habits.compiled
          ? sformat("The kernels are compiled already. Replay them as a CUDA graph{}, or use a larger batch.",
                    habits.if_pytorch(" (mode=\"reduce-overhead\")"))
          : sformat("Replay the step as a CUDA graph, fuse kernels{}, or use a larger batch.",
                    habits.if_pytorch(" (torch.compile with mode=\"reduce-overhead\" does both)"));
  // One or two, for the batch and the loss, can stay outside the graph.
  constexpr double kDrainsAtTheEnds = 3;
  return per_step(facts.rank, facts.sum.tallies[Tally::drains]) > kDrainsAtTheEnds
             ? advice + " A graph cannot hold the step's blocking calls, so remove those first."
             : advice;
}

/// The least of the GPU's wait that lies in launches which were held up, and so are left out of their pace.
Duration wait_in_slow_launches(const RankFacts& facts) {
  const Step& sum = facts.sum;
  // A graph's launch is always slow, and without kernels a held launch is one that found the queue full.
  if (!sum.measured || sum.tallies[Tally::graph_launches] > 0) return 0ns;
  return std::min(facts.recoverable[StepClass::launch], sum.idle[IdleCause::launch]) -
         sum.time(Tally::host_launch_ns);
}

Finding slow_launches_finding(const RankFacts& facts, Duration wait) {
  return cause_finding(
      facts, StepClass::launch, "waits for launches",
      sformat("For at least {} {}, the host is held up inside launches that take far longer than usual, as "
              "one does that first loads its kernel.",
              time_text(facts, wait), per_text(facts.rank)),
      !facts.loop || may_be_warming_up(facts)
          ? std::string(kRecordLater)
          : recompile_advice(facts.rank) + " If not, check that the job has enough CPU cores.");
}

}  // namespace

std::optional<Finding> rules::launch_overhead(const RankFacts& facts) {
  if (!worth_a_finding(facts, StepClass::launch)) return std::nullopt;
  if (const Duration wait = wait_in_slow_launches(facts);
      over_half(wait, facts.recoverable[StepClass::launch]))
    return slow_launches_finding(facts, wait);
  const Step& sum = facts.sum;
  const std::int64_t launches = std::max<std::int64_t>(sum.tallies[Tally::launches], 1);
  std::string evidence =
      sformat("The host makes {} {}, one every {}", mean_count_text(facts, launches, "launch", "launches"),
              per_text(facts.rank), duration_text(sum.time(Tally::host_launch_ns) / launches));
  if (!sum.measured)
    evidence += sformat(", and the GPU is busy {} of the time",
                        percent_text(mean_of(sum.counters, Counter::utilization).value_or(0) / 100.0));
  else if (const std::int64_t kernels = sum.tallies[Tally::kernels]; kernels > 0)
    evidence +=
        sformat("; a kernel runs for {} on average", duration_text(sum.time(Tally::kernel_ns) / kernels));
  return cause_finding(facts, StepClass::launch, "waits for launches", evidence + ".",
                       optimizer_advice(facts.rank) + launch_remedy(facts));
}

}  // namespace stepscope::analysis
