#include "analysis/replay/replay_sum.h"

#include <utility>

#include "analysis/replay/remedies.h"
#include "analysis/rules/rule.h"

namespace stepscope::analysis {
namespace {

struct ReplayTotal {
  Duration length{};
  PerEnum<StepClass, Duration> lost;
};

/// A cause can be too small in a step to be replayed with the other fixes, and still take much of what they
/// leave. That time goes with the cause.
ReplayTotal without_causes_of(Remedies untried, ReplayTotal total) {
  for (const StepClass cause : all_of<StepClass>())
    if (const std::optional<Remedy> remedy = remedy_for(cause); remedy && has(untried, *remedy))
      total.length -= std::exchange(total.lost[cause], {});
  return total;
}

/// Steps that were not replayed with all of the remedies count with the part of them that gained most.
ReplayTotal total_with(const std::vector<Replay>& replays, Remedies remedies) {
  ReplayTotal total;
  for (auto replay = replays.begin(); replay != replays.end();) {
    const ReplayPlan plan = replay->plan;
    std::optional<ReplayTotal> best;
    Remedies tried = 0;  // Together with those of `best`.
    while (replay != replays.end() && replay->plan == plan) {
      const Remedies applied = replay->applied;
      ReplayTotal one;
      for (; replay != replays.end() && replay->plan == plan && replay->applied == applied; ++replay) {
        one.length += replay->length;
        one.lost[replay->limit] += replay->lost;
      }
      if ((applied & ~remedies) != 0 || (best && one.length > best->length)) continue;
      best = one;
      tried = applied == 0 ? plan.tried : (applied & plan.combined) != 0 ? plan.combined : applied;
    }
    const ReplayTotal fixed = without_causes_of(remedies & ~tried, best.value_or(ReplayTotal{}));
    total.length += fixed.length;
    total.lost += fixed.lost;
  }
  return total;
}

}  // namespace

ReplaySum::ReplaySum(const RankResult& rank)
    : sum_(rank.steady),
      recorded_(sum_.time(Tally::replayed_ns)),
      unchanged_(total_with(sum_.replays, 0).length) {
  const Duration most_held = scaled(sum_.time(Tally::held_ns), ratio(recorded_, sum_.length));
  held_ = std::max(std::min(recorded_ - unchanged_, most_held), 0ns);
  error_ = ratio(unchanged_ + held_ - recorded_, recorded_);
}

std::optional<Duration> ReplaySum::unchanged() const {
  const bool enough = unchanged_ > 0ns && over_half(recorded_, sum_.length);
  return enough ? std::optional(in_a_step(unchanged_)) : std::nullopt;
}

bool ReplaySum::tried(Remedy remedy) const {
  return std::ranges::any_of(sum_.replays, [&](const Replay& replay) { return has(replay.applied, remedy); });
}

ReplayedStep ReplaySum::with(Remedies remedies) const {
  const ReplayTotal total = total_with(sum_.replays, remedies);
  const Duration length = total.length + held_;
  const StepClass chief = largest(total.lost);
  const Duration lost = total.lost[chief];
  const bool material = ratio(lost, length) >= kMaterial;
  const bool unexplained = material ? held_ > lost : ratio(held_, length) >= kMuchQueued;
  return {in_a_step(length),
          unexplained ? StepClass::unknown
          : material  ? chief
                      : StepClass::gpu,
          in_a_step(lost)};
}

Duration ReplaySum::in_a_step(Duration total) const {
  return scaled(sum_.mean_length(), ratio(total, recorded_));
}

}  // namespace stepscope::analysis
