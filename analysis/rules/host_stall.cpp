// The GPU waits while the host compiles, or does work that ends in no batch.
#include "analysis/model/api_names.h"
#include "analysis/rules/untraced_stall.h"
#include "analysis/rules/words.h"
#include "analysis/sites/sites.h"

namespace stepscope::analysis {

std::optional<Finding> rules::host_stall(const RankFacts& facts) {
  if (!worth_a_finding(facts, StepClass::host)) return std::nullopt;
  if (!facts.sum.measured) return untraced_stall_finding(facts, StepClass::host, "waits for the host");
  const Duration total = facts.sum.idle[IdleCause::host];
  const std::string how_many = in_how_many(facts, IdleCause::host);
  if (const auto call = chief_name(facts, Topic::compile_call, total))
    return cause_finding(
        facts, StepClass::host, "waits for the host",
        sformat("The host loads or builds GPU code ({}), {}.", plain_call_name(*call), how_many),
        may_be_warming_up(facts) ? std::string(kRecordLater) : recompile_advice(facts.rank));
  // Frames can show a checkpoint or logging even where a batch does follow.
  const bool sampled = !stacks_at(facts.sum.stacks, Occasion::host).empty();
  const Duration stall = total / std::max<std::int64_t>(facts.sum.tallies[Tally::host_stalls], 1);
  return cause_finding(
      facts, StepClass::host, "waits for the host",
      sformat("The host makes no CUDA call for {} at a time{}, {}{}.", duration_text(stall),
              inside_range(facts, Topic::stall_range, total), how_many,
              sampled ? "" : ", and no batch follows"),
      sampled ? "Move that work to another thread, or do it less often."
              : "Find what it does then (logging, metrics, checkpoints and garbage collection are usual), "
                "and move it to another thread or do it less often. stepscope run names the Python line.");
}

}  // namespace stepscope::analysis
