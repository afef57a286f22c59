// The GPU waits while the host prepares the next batch.
#include "analysis/rules/untraced_stall.h"
#include "analysis/rules/words.h"

namespace stepscope::analysis {
namespace {

/// With no workers every step waits, from when the loader becomes slow. Workers deliver in rounds, so with
/// too few of them the waits have other steps between them.
bool waits_come_in_bursts(const RankFacts& facts) {
  constexpr double kNearlyEveryStep = 0.9;
  if (per_step(facts.rank, facts.sum.tallies[Tally::input_stalls]) >= kNearlyEveryStep) return false;
  double waits = 0, in_a_row = 0;
  bool last_waited = false;
  for (const Step& step : facts.rank.steps) {
    if (!is_steady(facts.rank, step)) continue;
    const auto here = static_cast<double>(std::min(step.tallies[Tally::input_stalls], step.count));
    const bool all_wait = here >= kNearlyEveryStep * static_cast<double>(step.count);
    waits += here;
    in_a_row += all_wait && last_waited ? here : 0;
    last_waited = all_wait;
  }
  return !over_half(in_a_row, waits);
}

}  // namespace

std::optional<Finding> rules::input_stall(const RankFacts& facts) {
  if (!worth_a_finding(facts, StepClass::input)) return std::nullopt;
  if (!facts.sum.measured) return untraced_stall_finding(facts, StepClass::input, "waits for data");
  const Step& sum = facts.sum;
  const Duration total = sum.idle[IdleCause::input];
  const std::int64_t stalls = sum.tallies[Tally::input_stalls];
  const bool several = per_step(facts.rank, stalls) * kAboutOnce > 1;
  const std::string stall = several ? "a total of " + time_text(facts, total)
                                    : duration_text(total / std::max<std::int64_t>(stalls, 1));
  const bool inferred = over_half(sum.time(Tally::inferred_input_ns), total);
  std::string evidence =
      inferred
          ? sformat(
                "The GPU is idle for {} until data is copied to it, {}. The host's calls were not "
                "recorded, so the wait for data is inferred from that alone.",
                stall, in_how_many(facts, IdleCause::input))
          : sformat("The host makes no CUDA call for {}{}, then copies data to the GPU, {}.", stall,
                    inside_range(facts, Topic::stall_range, total), in_how_many(facts, IdleCause::input));
  if (const double out = per_step(facts.rank, sum.tallies[Tally::to_host_bytes]); out >= kLargeReadBack)
    evidence += sformat(" It also reads {} back {}, so some of that time may go to the results.",
                        bytes_text(out), per_text(facts.rank));

  const std::string remedy(loader_advice(facts.rank, waits_come_in_bursts(facts)));
  return cause_finding(facts, StepClass::input, "waits for data", evidence, remedy,
                       inferred ? " (inferred)" : "");
}

}  // namespace stepscope::analysis
