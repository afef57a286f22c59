// One line of the job takes long before the first step.
#include "analysis/rules/site_words.h"
#include "analysis/rules/words.h"

namespace stepscope::analysis {

std::optional<Finding> rules::slow_startup(const RankFacts& facts) {
  // Every job takes a few seconds to load its libraries and its model, which is much of a short trial run.
  constexpr Duration kLongAtOneLine = 5s;
  constexpr double kMuchOfTheRun = 2 * kMaterial;
  const RankResult& rank = facts.rank;
  const Duration startup = rank.ledger.time[TimePart::startup];
  if (startup < kLongAtOneLine || rank.ledger.share(startup) < kMuchOfTheRun) return std::nullopt;
  const std::span<const StackShare> stacks = stacks_at(rank.stacks, Occasion::startup);
  HostEvidence evidence = weigh_evidence(rank, stacks);
  if (evidence.sites.empty()) return std::nullopt;
  const Site& site = evidence.sites.front();
  if (site.path.empty() || site.phase == HostPhase::import ||
      scaled(std::min(time_of(stacks), startup), site.share) < kLongAtOneLine)
    return std::nullopt;
  return Finding{
      .evidence =
          sformat("The job takes {} to reach its steady steps, which is {}. {}", duration_text(startup),
                  share_of_run_text(rank.ledger, startup), site_sentence(evidence)),
      .remedy =
          site.phase == HostPhase::compile
              ? "If the job is often this short or often restarts, keep the compiler's cache between runs."
              : "If the job is often this short or often restarts, cache that work between runs, or do it "
                "before the job takes a GPU.",
      .in_every_step = false,
      .sites = std::move(evidence.sites)};
}

}  // namespace stepscope::analysis
