// Steps become slower and stay so, either at one moment or little by little.
#include "analysis/model/paces.h"
#include "analysis/rules/words.h"
#include "analysis/timeline/call_log.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

constexpr std::int64_t kQuarters = 4;
constexpr std::int64_t kFewestInAQuarter = 5;  // A few odd steps would move the median of fewer.
constexpr double kOverlapTail = 0.1;  // Early and late steps may overlap by this share, for their outliers.
constexpr std::int64_t kLengthsCompared = 64;  // Of each side. Beyond that, neighbours are averaged.

/// The entries before `early` have the old pace, and those from `late` on the new one.
struct Slowdown {
  std::size_t early = 0, late = 0, onset = 0;
  Duration before{}, after{};

  bool sudden() const { return early == late; }
};

bool mostly_traced(const OrdinarySteps& steps, std::size_t from, std::size_t to) {
  std::int64_t traced = 0;
  for (std::size_t i = from; i < to; ++i) traced += steps[i].measured ? steps[i].count : 0;
  return over_half(traced, steps.count(from, to));
}

/// A host that never waits for the GPU launches its first steps at its own pace, until the queue is full.
/// Steps that were timed by their calls then seem to slow down, though the GPU's pace has not changed.
bool only_filled_the_queue(const OrdinarySteps& steps, const Slowdown& found) {
  constexpr double kMostQueuedLaunches = 2 * kLaunchQueueDepth;  // Some drivers queue more than is usual.
  const auto total = [&](Tally tally, std::size_t from, std::size_t to) {
    std::int64_t sum = 0;
    for (std::size_t i = from; i < to; ++i) sum += steps[i].tallies[tally];
    return sum;
  };
  const auto waits = [&](std::size_t from, std::size_t to) {
    return Duration(total(Tally::host_wait_ns, from, to)) / steps.count(from, to);
  };
  const double ahead = 1 - ratio(found.before, found.after);
  return !mostly_traced(steps, 0, found.early) &&
         over_half(waits(found.late, steps.size()) - waits(0, found.early), found.after - found.before) &&
         ahead * static_cast<double>(total(Tally::launches, 0, found.early)) <= kMostQueuedLaunches;
}

std::optional<Slowdown> compare_ends(const OrdinarySteps& steps, std::size_t early, std::size_t late) {
  if (early == 0) return std::nullopt;
  const std::vector<Duration> first = steps.sample(0, early, kLengthsCompared),
                              last = steps.sample(late, steps.size(), kLengthsCompared);
  const Slowdown found{early, late, early, median(first), median(last)};
  // Tracing slows a step too, by up to this share.
  constexpr double kTracingCost = 0.15;
  const bool began_tracing = !mostly_traced(steps, 0, early) && mostly_traced(steps, late, steps.size());
  const bool apart = quantile(last, kOverlapTail) > quantile(first, 1 - kOverlapTail);
  if (!apart || found.after < scaled(found.before, 1 + kMaterial + (began_tracing ? kTracingCost : 0)))
    return std::nullopt;
  return only_filled_the_queue(steps, found) ? std::nullopt : std::optional(found);
}

std::optional<Slowdown> sudden_slowdown(const OrdinarySteps& steps) {
  const std::size_t end = steps.size();
  const std::int64_t total = steps.count(0, end);
  // Any long run has a few slower steps at its end by chance.
  const std::int64_t fewest = std::max(kQuarters * kFewestInAQuarter, std::int64_t{total / 50});
  const std::optional<std::size_t> cut = steps.sharpest_change(0, end, fewest);
  const std::optional<Slowdown> found = cut ? compare_ends(steps, *cut, *cut) : std::nullopt;
  if (!found) return std::nullopt;
  const std::int64_t at = steps.count(0, *cut);
  const Duration jump =
      steps.mean(*cut, steps.place_of(at + fewest - 1) + 1) - steps.mean(steps.place_of(at - fewest), *cut);
  // A steady drift, cut in the middle, rises by less than this share from one side of the cut to the other.
  constexpr double kMostOfTheRise = 0.75;
  return jump > scaled(found->after - found->before, kMostOfTheRise) ? found : std::nullopt;
}

std::optional<Slowdown> gradual_slowdown(const OrdinarySteps& steps) {
  constexpr double kSwing = 0.02;  // Medians differ by this much by chance, which is no turn in the trend.
  const std::int64_t total = steps.count(0, steps.size());
  const auto quarter = [&](std::int64_t number) { return steps.place_of(total * number / kQuarters); };
  std::optional<Slowdown> found = compare_ends(steps, quarter(1), quarter(3));
  if (!found) return std::nullopt;
  const std::vector<Duration> all = steps.sample(0, steps.size(), kQuarters * kLengthsCompared);
  const auto usual_in = [&](std::int64_t number) {
    return median(std::vector(all.begin() + std::ssize(all) * number / kQuarters,
                              all.begin() + std::ssize(all) * (number + 1) / kQuarters));
  };
  if (usual_in(1) >= scaled(found->after, 1 + kSwing) || usual_in(2) <= scaled(usual_in(1), 1 - kSwing))
    return std::nullopt;
  // It began after as many steps as there are of the old length.
  const auto quick =
      std::ranges::count_if(all, [&](Duration step) { return step <= scaled(found->before, 1 + kSwing); });
  found->onset = steps.place_of(total * quick / std::ssize(all));
  return found;
}

Step sum_of_steady(const RankResult& rank, const OrdinarySteps& steps, std::size_t from, std::size_t to) {
  Step sum{.count = 0};
  for (std::size_t i = from; i < to; ++i)
    if (is_steady(rank, steps[i])) merge(sum, steps[i]);
  return sum;
}

}  // namespace

std::optional<Finding> rules::drift(const RankFacts& facts) {
  const OrdinarySteps steps(facts.rank.steps);
  const std::size_t end = steps.size();
  if (!facts.loop || steps.count(0, end) < kQuarters * kFewestInAQuarter) return std::nullopt;
  std::optional<Slowdown> found = sudden_slowdown(steps);
  if (!found) found = gradual_slowdown(steps);
  if (!found) return std::nullopt;
  const auto [early, late, onset, before, after] = *found;

  // Without traced steps from before the change, any cause that is seen after it may be what grew.
  const Duration lost = std::max(steps.mean(0, end) - steps.mean(0, early), 0ns);
  const Step first = sum_of_steady(facts.rank, steps, 0, early),
             last = sum_of_steady(facts.rank, steps, late, end);
  PerEnum<StepClass, Duration> lost_to;
  StepClass grown = StepClass::unknown;
  if (first.count > 0 && last.count > 0) {
    lost_to = growth(first, last);
    grown = largest(lost_to);
    const double part = ratio(lost * facts.sum.count, last.mean_length() - first.mean_length());
    for (Duration& time : lost_to.values) time = scaled(std::max(time, 0ns), part);
  } else if (last.count > 0) {
    lost_to = facts.recoverable;
  }

  const std::string_view where = grown == StepClass::gpu ? "the kernels" : cause_phrase(grown);
  const std::string percent = percent_text(ratio(after - before, before)), since = moment_text(steps[onset]);
  Finding finding{
      .evidence =
          found->sudden()
              ? sformat("At {}, steps slowed by {}, from {} to {}", since, percent, duration_text(before),
                        duration_text(after))
              : sformat("Since about {}, steps have slowed by {}, from {} in the first quarter of the "
                        "run to {} in the last",
                        since, percent, duration_text(before), duration_text(after)),
      .remedy = grown == StepClass::gpu ? "Check the GPU's clocks and temperature, and whether inputs grow. "
                                          "stepscope compare shows which kernels changed."
                : found->sudden()
                    ? "Look for what changed then: other data, another phase of training, or a neighbour on "
                      "the node or its storage. analyze --from and --to judge each part alone."
                    : "Look for something that grows with the run: a list of tensors, a log, "
                      "fragmented memory, a cache that no longer fits.",
      .example = Interval{steps[end - 1].start, steps[end - 1].end},
      .in_every_step = false,
      .onset = {{steps[onset].index, steps[onset].start}}};
  finding.evidence += !where.empty()    ? sformat("; most of that is in {}.", where)
                      : last.count == 0 ? "; no kernels have been traced since."
                                        : ".";
  claim_the_rest(facts, lost, lost_to, finding);
  return finding;
}

}  // namespace stepscope::analysis
