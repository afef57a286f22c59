#include "analysis/steps/learn.h"

#include "analysis/steps/boundary.h"
#include "analysis/steps/step_ranges.h"
#include "analysis/steps/thresholds.h"

namespace stepscope::analysis {
namespace {

/// Learns from the launches after the first `set_up`.
std::optional<StepRule> learn_after(Launches launches, std::size_t set_up, auto&& learn) {
  launches.hide_set_up(set_up);
  std::optional<StepRule> rule = learn(launches);
  if (rule) rule->set_up += set_up;
  return rule;
}

/// Jobs run a few steps eagerly to capture a CUDA graph, and then loop over the graph.
std::size_t end_of_graph_capture(const Launches& launches) {
  std::size_t first = 0, replays = 0;
  Duration in_graphs{};
  for (std::size_t i = launches.size(); i-- > 0;) {
    if (!launches[i].in_graph) continue;
    first = i;
    replays += launches[i].opens_launch ? 1 : 0;
    in_graphs += launches.work(i, i + 1);
  }
  const Duration since = launches.work(first, launches.size());
  const bool loops_over_graphs = replays + 1 >= kFewestTurns && 2 * in_graphs >= since &&
                                 at_least(kLargePart, since, launches.work(0, launches.size()));
  return loops_over_graphs ? first : 0;
}

/// While the job runs, a loop may still turn out to be set-up, or the inside of a long step.
bool can_trust_early(const Launches& launches, const Reading& reading) {
  const Loop& loop = reading.loop;
  if (loop.labelled) return loop.turns() > 1;
  const bool still_going = at_least(1 / kFarApart, loop.period(), launches.size() - loop.extent().to);
  const bool updates_elsewhere = has_updates(launches) && !reading.signs[Sign::update];
  return loop.marks().size() >= kTurnsToTrustEarly && still_going && !reading.may_be_part &&
         !updates_elsewhere;
}

std::optional<StepRule> unaided_rule(const Launches& launches, bool last_chance) {
  const std::optional<Reading> reading = choose_steps(launches);
  if (!reading || (!last_chance && !can_trust_early(launches, *reading))) return std::nullopt;
  return rule_for(launches, *reading);
}

std::optional<StepRule> best_rule(const Launches& launches, bool last_chance) {
  std::optional<StepRule> unaided =
      learn_after(launches, end_of_graph_capture(launches),
                  [&](const Launches& rest) { return unaided_rule(rest, last_chance); });
  const std::optional<StepRule> ranges = range_rule(launches, unaided, last_chance);
  return ranges ? ranges : unaided;
}

}  // namespace

std::optional<StepRule> learn_rule(const Launches& launches, std::string_view step_range, bool last_chance) {
  if (!step_range.empty()) {
    std::optional<StepRule> rule = users_rule(launches, step_range);
    if (rule || !last_chance) return rule;
  }
  if (auto rule = marked_rule(launches)) return rule;
  // What follows a warm-up is what the author meant to measure.
  const std::size_t warmup = end_of_warmup(launches);
  if (warmup > 0 &&
      at_least(kSmallPart, launches.work(warmup, launches.size()), launches.work(0, launches.size())))
    if (auto rule =
            learn_after(launches, warmup, [&](const Launches& rest) { return best_rule(rest, last_chance); }))
      return rule;
  return best_rule(launches, last_chance);
}

}  // namespace stepscope::analysis
