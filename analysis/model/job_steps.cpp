#include "analysis/model/job_steps.h"

#include <utility>

namespace stepscope::analysis {

void check_job_steps(std::span<Step> steps) {
  // Numbers at random rise as often as not. A count that starts again in each epoch rises far more often.
  constexpr std::int64_t kRisesForEachFall = 2;
  std::int64_t rises = 0, others = 0;
  std::optional<std::int64_t> last;
  for (const Step& step : steps) {
    if (!step.job_step) continue;
    if (const auto before = std::exchange(last, step.job_step)) ++(step.job_step > before ? rises : others);
  }
  if (rises >= kRisesForEachFall * others) return;
  for (Step& step : steps) step.job_step.reset();
}

std::optional<std::int64_t> unix_ns(const RankInfo& rank, const Step& step) {
  std::int64_t sum = 0;
  if (!rank.epoch_ns || __builtin_add_overflow(*rank.epoch_ns, to_ns(step.start), &sum)) return std::nullopt;
  return sum;
}

std::optional<std::int64_t> tokens_of(const Step& step) {
  return step.tallies[Tally::tokens] > 0 ? std::optional(step.tallies[Tally::tokens]) : std::nullopt;
}

EfficiencyOptions with_marked_tokens(EfficiencyOptions options, const RankResult& rank) {
  if (const auto tokens = tokens_of(rank.steady); tokens && !options.tokens_per_step)
    options.tokens_per_step = per_step(rank, *tokens);
  return options;
}

}  // namespace stepscope::analysis
