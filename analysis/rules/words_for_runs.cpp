#include "analysis/rules/words.h"

namespace stepscope::analysis {

std::string moment_text(const Step& step) {
  return sformat("step {}, {} into the run", number_text(step.number()), duration_text(step.start - Time{}));
}

std::string share_of_run_text(const Ledger& ledger, Duration time) {
  if (ledger.share(ledger.unseen()) < kNotable) return percent_text(ledger.share(time)) + " of the run";
  const Duration seen = ledger.elapsed() - ledger.unseen();
  return sformat("{} of the {} observed", percent_text(ratio(time, seen)), duration_text(seen));
}

void claim_the_rest(const RankFacts& facts, Duration lost, const PerEnum<StepClass, Duration>& lost_to,
                    Finding& finding) {
  Duration rest = lost;
  for (const StepClass cause : all_of<StepClass>())
    if (worth_a_finding(facts, cause))
      rest -= per_step(facts.rank, std::min(lost_to[cause], facts.recoverable[cause]));
  if (ratio(rest, lost) < kWorthMentioning) return;
  finding.recoverable = rest;
  // Steps that no traced one stands for are missing from the sum.
  const Ledger& ledger = facts.rank.ledger;
  const Duration step = ledger.time[TimePart::steps] / std::max<std::int64_t>(ledger.step_count, 1);
  finding.speedup_ceiling = speedup_ceiling(std::max(facts.sum.mean_length(), step), rest);
}

}  // namespace stepscope::analysis
