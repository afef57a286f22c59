#include <cmath>

#include "analysis/rules/site_words.h"
#include "analysis/rules/words.h"

namespace stepscope::analysis {
namespace {

/// The step that is nearest to the mean in this cause, of those that reach the mean.
std::optional<Interval> example_of(const RankResult& rank, StepClass step_class, Duration mean) {
  std::optional<Interval> example;
  Duration nearest = Duration::max();
  for (const Step& step : rank.steps) {
    const Duration above = recoverable_time(step)[step_class] - mean;
    if (step.count > 1 || !is_steady(rank, step) || above < Duration{} || above > nearest) continue;
    nearest = above;
    example = Interval{step.start, step.end};
  }
  return example;
}

struct HostCause {
  StepClass step_class;
  IdleCause cause;
  Occasion occasion;
};
constexpr auto kHostCauses =
    std::to_array<HostCause>({{StepClass::input, IdleCause::input, Occasion::input},
                              {StepClass::host, IdleCause::host, Occasion::host},
                              {StepClass::launch, IdleCause::launch, Occasion::launch},
                              {StepClass::sync, IdleCause::sync, Occasion::sync},
                              {StepClass::allocator, IdleCause::allocator, Occasion::allocator}});

/// Says where the host was during the idle time of a cause, by its samples or else by its ranges.
void name_the_line(const RankFacts& facts, Finding& finding) {
  using enum HostReason;
  const auto* const kind = std::ranges::find(kHostCauses, finding.step_class, &HostCause::step_class);
  if (kind == kHostCauses.end()) return;
  const Occasion occasion = kind->occasion;
  HostEvidence evidence = evidence_at(facts.rank, occasion);
  // A queue that is slow to refill for want of the GIL is the holder's doing, more than the blocking call's.
  if (occasion == Occasion::sync &&
      over_half(facts.sum.time(Tally::refill_ns), facts.recoverable[StepClass::sync]))
    if (HostEvidence refilling = evidence_at(facts.rank, Occasion::launch); refilling.reason == gil)
      evidence = std::move(refilling);
  const HostReason why = evidence.reason;
  const bool silent = occasion == Occasion::input || occasion == Occasion::host;
  // Launches and allocations have remedies of their own, unless something else holds the thread up.
  if (silent || why == gil || why == gc || why == descheduled || why == throttled)
    add_sites(finding, facts.rank, std::move(evidence), occasion == Occasion::input);
  else
    finding.sites = std::move(evidence.sites);
  if (!silent && occasion != Occasion::sync) return;
  std::vector<Site> ranges = range_sites(facts.rank, facts.sum, kind->cause);
  if (finding.sites.empty())
    finding.sites = std::move(ranges);
  else if (finding.sites.front().path.empty() && !ranges.empty() && over_half(ranges.front().share, 1.0))
    finding.sites.front().function = ranges.front().function;
}

}  // namespace

std::string_view cause_phrase(StepClass step_class) {
  constexpr PerEnum<StepClass, std::string_view> kPhrases{{"", "", "input", "host work", "launch overhead",
                                                           "synchronization", "copies", "allocation",
                                                           "communication", "a straggler"}};
  return kPhrases[step_class];
}

std::string time_text(const RankFacts& facts, Duration total) {
  return duration_text(per_step(facts.rank, total));
}

std::string_view per_text(const RankResult& rank) {
  return rank.step_source != StepSource::none ? "a step" : "in all";
}

std::string mean_count_text(const RankFacts& facts, std::int64_t total, std::string_view noun,
                            std::string_view plural) {
  const double mean = per_step(facts.rank, total);
  return mean >= kAboutOnce ? count_text(std::llround(mean), noun, plural)
                            : sformat("{:.2g} {}", mean, plural);
}

std::string in_how_many(const RankFacts& facts, IdleCause cause) {
  std::int64_t steps = 0;
  for (const Step& step : facts.rank.steps)
    if (is_steady(facts.rank, step) && step.idle[cause] > scaled(step.length, kNotable)) steps += step.count;
  const bool sampled = facts.rank.ledger.evidence.like_traced > 0ns;
  return sformat("in {} of {}", number_text(steps),
                 count_text(facts.sum.count, sampled ? "traced step" : "step"));
}

std::optional<std::string_view> chief_name(const RankFacts& facts, Topic topic, Duration total) {
  constexpr double kChiefShare = 1.0 / 3;  // With less, naming it would point away from most of the time.
  const std::vector<Share> shares = ranked(facts.sum.shares, topic, *facts.rank.names);
  if (shares.empty() || shares[0].name == Names::kOverflow || shares[0].time < scaled(total, kChiefShare))
    return std::nullopt;
  return (*facts.rank.names)[shares[0].name];
}

std::string inside_range(const RankFacts& facts, Topic topic, Duration total) {
  const auto range = chief_name(facts, topic, total);
  return range ? sformat(", inside the range \"{}\"", *range) : "";
}

bool worth_a_finding(const RankFacts& facts, StepClass step_class) {
  const bool has_cause =
      facts.rank.verdict.step_class != StepClass::gpu && facts.rank.verdict.step_class != StepClass::unknown;
  return can_blame(facts.sum, step_class, facts.recoverable[step_class]) &&
         ratio(facts.recoverable[step_class], facts.sum.length) >= (has_cause ? kNotable : kMaterial);
}

Finding cause_finding(const RankFacts& facts, StepClass step_class, std::string_view waits,
                      std::string evidence, std::string remedy, std::string_view caveat) {
  const Duration total = facts.recoverable[step_class];
  const std::string whole = time_text(facts, facts.sum.length);
  Finding finding{.recoverable = per_step(facts.rank, total),
                  .speedup_ceiling = facts.loop ? speedup_ceiling(facts.sum.length, total) : std::nullopt,
                  .headline = sformat("the GPU {} for {} of {}{}.", waits, time_text(facts, total),
                                      facts.loop ? "each " + whole + " step" : whole, caveat),
                  .evidence = std::move(evidence),
                  .remedy = std::move(remedy),
                  .step_class = step_class,
                  .example = example_of(facts.rank, step_class, total / facts.sum.count)};
  name_the_line(facts, finding);

  // With this much of the loss in a few slow steps, the usual remedy would miss it, and theirs is given.
  constexpr double kMostlyInSlowSteps = 0.7;
  if (!facts.slow || ratio(facts.slow->lost_to[step_class], total) <= kMostlyInSlowSteps) return finding;
  const Finding slow = describe_slow_steps(facts);
  finding.evidence = rules::slow_steps(facts)
                         ? "On average " + finding.headline + " Most of that is in the slow steps."
                         : slow.evidence;
  finding.remedy = slow.remedy;
  if (!slow.sites.empty()) finding.sites = slow.sites;
  finding.overlaps = FindingId::slow_steps;
  return finding;
}

}  // namespace stepscope::analysis
