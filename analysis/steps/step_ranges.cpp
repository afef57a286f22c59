#include "analysis/steps/step_ranges.h"

#include <map>
#include <tuple>

#include "analysis/steps/levels.h"
#include "analysis/steps/thresholds.h"
#include "trace/sort.h"
#include "trace/text.h"
#include "trace/typed_text.h"

namespace stepscope::analysis {
namespace {

/// What a label says of its range.
enum class Label : std::uint8_t { other, batch, step };

Label read_label(std::string_view label) {
  const std::string lower = lowercase(label);
  if (contains_any(lower, {"optim", "sched", "micro", "forward", "backward", "load", "norm", "aten::", "warm",
                           "eval", "valid", "next"}))
    return Label::other;
  if (contains_any(lower, {"step", "iter"})) return Label::step;
  return contains(lower, "batch") ? Label::batch : Label::other;
}

/// The families that could cover the loop, the likeliest first.
std::vector<NameId> likely_families(const Launches& launches) {
  std::map<NameId, Duration> spans;
  for (const Range& range : launches.ranges()) spans[range.name] += range.end - range.start;
  std::vector<NameId> families;
  for (const auto& [family, span] : spans)
    if (!launches.names()[family].starts_with("nccl") && family != Names::kOverflow)
      families.push_back(family);
  const auto merit = [&](NameId id) {
    return std::tuple(read_label(launches.names()[id]), spans[id], launches.names()[id]);
  };
  sort_by(families, merit, std::greater{});
  families.resize(std::min(families.size(), kMostFamiliesTried));
  return families;
}

/// The work launched inside the ranges, if it is enough for them to be the steps.
std::optional<Duration> work_inside(const Launches& launches, const std::vector<Cut>& cuts, Turn extent,
                                    Label label) {
  Duration inside{};
  for (const Cut& cut : cuts) inside += launches.work(launches.count_before(cut.range->start), cut.end);
  const Duration spanned = launches.work(extent.from, extent.to);
  const bool enough =
      label == Label::other ? at_least(kWorkInUnnamedRange, inside, spanned) : 2 * inside >= spanned;
  return enough && at_least(kLargePart, inside, launches.work(extent.from, launches.size()))
             ? std::optional(inside)
             : std::nullopt;
}

/// The steps of `unaided` that end within the ranges' extent, as a multiple of the ranges.
struct Agreement {
  Agreement(const std::vector<Cut>& steps, const Loop& ranges) : ranges(static_cast<double>(ranges.turns())) {
    for (const Cut& cut : steps)
      count += cut.end > ranges.extent().from && cut.end <= ranges.extent().to ? 1 : 0;
  }

  double steps_per_range() const { return count / ranges; }
  /// Whether a range is `steps` of them. The two may cut at different places, which can cost one.
  bool is(double steps) const {
    return count > 0 && (within(kAlike, count / steps, ranges) || std::abs(count / steps - ranges) <= 1);
  }

  double count = 0, ranges;
};

}  // namespace

std::optional<StepRule> users_rule(const Launches& launches, std::string_view step_range) {
  // "step" and "step 3" both name the family "step #"; the label itself beats one that it only begins.
  const std::string wanted = range_family(step_range);
  std::optional<NameId> found;
  const auto merit = [&](NameId id) { return std::pair(launches.names()[id].size(), launches.names()[id]); };
  for (const Range& range : launches.ranges()) {
    const std::string family = range_family(as_meant(launches.names()[range.name]));
    if (family.starts_with(wanted) &&
        family.find_first_not_of("# _-:=[]()/.", wanted.size()) == family.npos &&
        (!found || merit(range.name) < merit(*found)))
      found = range.name;
  }
  if (!found) return std::nullopt;
  const StepRule rule{.source = StepSource::user, .marker = *found};
  const std::optional<Loop> loop = loop_of(launches, rule, find_cuts(launches, rule));
  return loop ? loop->labelled : std::nullopt;
}

std::optional<StepRule> marked_rule(const Launches& launches) {
  const auto marked = [&](const Range& range) {
    return launches.names()[range.name].starts_with(kMarkedStep);
  };
  if (std::ranges::none_of(launches.ranges(), marked)) return std::nullopt;
  std::optional<StepRule> rule = users_rule(launches, kMarkedStep);
  // Unlike the user's range, marks give way to a later loop that has none.
  if (rule) rule->source = StepSource::nvtx;
  return rule;
}

std::optional<StepRule> range_rule(const Launches& launches, std::optional<StepRule>& unaided,
                                   bool last_chance) {
  std::vector<Cut> steps = unaided ? find_cuts(launches, *unaided) : std::vector<Cut>();
  std::erase_if(steps, [&](const Cut& cut) { return cut.end <= unaided->set_up; });
  std::optional<StepRule> best;
  std::tuple<Label, bool, Duration> best_merit;
  for (const NameId family : likely_families(launches)) {
    const Label label = read_label(launches.names()[family]);
    StepRule rule{.source = StepSource::nvtx, .marker = family};
    const std::vector<Cut> cuts = find_cuts(launches, rule);
    const std::optional<Loop> loop = loop_of(launches, rule, cuts);
    if (!loop || (cuts.size() + 1 < kFewestTurns && !(label == Label::step && last_chance))) continue;
    const std::optional<Duration> work = work_inside(launches, cuts, loop->extent(), label);
    if (!work) continue;
    rule = *loop->labelled;

    const Agreement agreement(steps, *loop);
    const bool agrees = agreement.is(1);
    if (!agrees && label == Label::step) {
      // An update never holds several steps.
      const double updates =
          unaided && unaided->source == StepSource::optimizer ? agreement.steps_per_range() : 0;
      if (updates > 0 && updates < 1) unaided->others.level = updates;
      if ((updates > 0 && updates < 1) || updates > kMostUpdatesInStep) continue;
    } else if (!agrees && unaided) {
      // Where the launches fit two readings, a range that fits one of them settles it.
      if (unaided->others.level == 0 || !agreement.is(unaided->others.level)) continue;
    } else if (!agrees) {
      Reading reading{
          .loop = *loop, .signs = signs_of(launches, *loop), .repeats = repeats_its_kernels(launches, *loop)};
      if (!can_be_main_loop(launches, reading) || (reading.may_be_part && !last_chance)) continue;
      rule.others = reading.others;
    }
    // Of ranges that nest closely, the likelier one came first.
    const std::tuple merit(label, agrees, *work);
    if (best && merit <= std::tuple(std::get<0>(best_merit), std::get<1>(best_merit),
                                    scaled(std::get<2>(best_merit), 1 + kSmallPart)))
      continue;
    best = rule;
    best_merit = merit;
  }
  return best;
}

std::optional<StepRule> enclosing_step_range(const Launches& launches, const StepRule& guess, Duration turn) {
  for (const Range& range : launches.ranges()) {
    const double turns = ratio(range.end - range.start, turn);
    if (turns > kFarApart && read_label(launches.names()[range.name]) == Label::step)
      return StepRule{.source = StepSource::nvtx,
                      .marker = range.name,
                      .ops = static_cast<std::size_t>(turns * static_cast<double>(guess.ops))};
  }
  return std::nullopt;
}

std::size_t end_of_warmup(const Launches& launches) {
  std::map<NameId, bool> is_warmup;
  std::size_t end = 0;
  for (const Range& range : launches.ranges()) {
    const auto [family, fresh] = is_warmup.try_emplace(range.name);
    if (fresh)
      family->second =
          contains_any(lowercase(launches.names()[range.name]), {"warmup", "warm-up", "warm_up", "warm up"});
    // A learning rate's warm-up launches nothing.
    if (family->second && launches.count_before(range.end) > launches.count_before(range.start))
      end = launches.count_before(range.end);
  }
  return end;
}

}  // namespace stepscope::analysis
