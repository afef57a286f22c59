#include "analysis/replay/predict.h"

#include <cmath>

#include "analysis/replay/loader.h"
#include "analysis/replay/rates.h"
#include "analysis/replay/remedies.h"
#include "analysis/replay/replay_sum.h"
#include "analysis/rules/claims.h"

namespace stepscope::analysis {
namespace {

/// A replay that misses the recorded step by more than this lacks a dependency, and predicts nothing alone.
constexpr double kMostReplayError = 0.10;
/// A range narrower than this share of the step would only clutter the sentence.
constexpr double kNarrowestRange = 0.06;
/// The same code on the same host launches this much faster or slower from one run to the next.
constexpr double kHostPaceSpread = 0.2;
/// Nothing in a recording shows how fast its loader could be. A few workers make it this many times as fast,
/// and more than that may need cores or a disk that the job does not have.
constexpr double kLikelyLoaderSpeedup = 2;

/// What fixing some findings comes to.
struct Fixes {
  Duration before{};   ///< The step that their ceilings are about.
  Duration ceiling{};  ///< All that they could give back.
  Remedies replayed = 0;
  bool rough = false;     ///< The replay of some finding assumes a rate, or takes out more than its cause.
  Duration occasional{};  ///< The part of `ceiling` that is in slow steps and pauses, which simply go.
  Duration lateness{};    ///< The part that is waiting for other ranks.
  Duration may_gain_more{}, may_gain_less{};  ///< If the assumed rates of the kernels are wrong.
  PerEnum<StepClass, bool> causes;            ///< The classes of the findings.

  Duration least() const { return std::max(before - ceiling, 0ns); }
};

/// The replays call a silence `input` or `host` as the timeline did, and stacks or ranges may have overruled
/// that since. Then the finding's own kind gives little back, so both go, and its ceiling bounds the gain.
Remedies silences_of(const Finding& finding, Remedy own, const ReplaySum& replays) {
  const Duration gain = replays.with(0).length - replays.with(only(own)).length;
  return over_half(gain, *finding.recoverable) ? only(own) : only(Remedy::input) | only(Remedy::host);
}

/// None for a finding whose gain needs no replay.
Remedies remedies_of(const Finding& finding, const ReplaySum& replays) {
  const auto set_of = [](std::optional<Remedy> remedy) { return remedy ? only(*remedy) : 0; };
  switch (finding.id) {
    case FindingId::input_stall: return silences_of(finding, Remedy::input, replays);
    case FindingId::host_stall: return silences_of(finding, Remedy::host, replays);
    case FindingId::launch_overhead:
    case FindingId::sync_stall:
    case FindingId::exposed_transfer:
    case FindingId::allocator_stall:
    case FindingId::exposed_communication: return set_of(remedy_for(finding.step_class));
    default: return set_of(remedy_for(finding.fix));
  }
}

/// Whether the replay of one finding only deletes recorded time from the host, and so assumes no rate.
bool only_deletes(Remedies remedies) {
  return std::ranges::any_of(std::array{Remedy::input, Remedy::host, Remedy::sync, Remedy::allocator},
                             [&](Remedy remedy) { return remedies == only(remedy); });
}

bool has_gain(const Finding& finding) { return finding.recoverable && finding.speedup_ceiling > 1; }

void add_fix(const Finding& finding, const ReplaySum& replays, Fixes& fixes) {
  const Duration gain = *finding.recoverable;
  fixes.before = std::max(fixes.before, scaled(gain, 1 / (1 - 1 / *finding.speedup_ceiling)));
  // Fixes that are made together gain no less than each was predicted to alone.
  fixes.ceiling += std::max(gain, finding.prediction ? finding.prediction->saving() : 0ns);
  fixes.causes[finding.step_class] = true;
  const Remedies remedies = remedies_of(finding, replays);
  fixes.replayed |= remedies;
  fixes.rough |= !only_deletes(remedies);
  if (remedies == 0) (finding.in_every_step ? fixes.lateness : fixes.occasional) += gain;
  if (const auto& range = finding.recoverable_range) {
    fixes.may_gain_less += gain - range->first;
    fixes.may_gain_more += range->second - gain;
  }
}

std::optional<Remedy> late_remedy(LateCause cause) {
  constexpr PerEnum<LateCause, std::optional<Remedy>> kRemedies{{std::nullopt, Remedy::input, Remedy::host,
                                                                 Remedy::launch, Remedy::sync,
                                                                 Remedy::allocator, Remedy::transfer}};
  return kRemedies[cause];
}

/// Whether the step could be this short only with a loader that is far faster than today's.
bool needs_much_of_the_loader(const Prediction& prediction) {
  constexpr double kFarMore = 2;
  return prediction.speedup() > kFarMore * kLikelyLoaderSpeedup;
}

class Predictor {
 public:
  Predictor(const JobFacts& facts, Loader loader) : facts_(facts), replays_(facts.typical), loader_(loader) {}

  const ReplaySum& replays() const { return replays_; }

  bool may_wait_for_workers(const Fixes& fixes, const Prediction& prediction) const {
    return loader_ == Loader::unknown && leaves_input(fixes, prediction.next_limit);
  }

  std::optional<Prediction> predict(const Fixes& fixes) const {
    const Duration least = fixes.least();
    if (fixes.ceiling == fixes.occasional) return Prediction{fixes.before, least, class_without(0ns)};
    if (!replays_.unchanged()) return std::nullopt;
    // A replay cannot tell a wait at a barrier from the host's other silences.
    if (fixes.causes[StepClass::straggler] && facts_.peers.gain_at_barrier) return std::nullopt;

    // Time that the replays do not cover, such as pauses, stays unless it is what is fixed.
    const Duration outside = fixes.before - facts_.step - fixes.occasional;
    const bool reproduced = std::abs(replays_.error()) <= kMostReplayError;
    const double correction = reproduced ? 1 / (1 + replays_.error()) : 1;
    ReplayedStep step = replays_.with(fixes.replayed);
    step.length = scaled(step.length, correction);
    step.limit = is_still_launch_bound(fixes, step) ? StepClass::launch : as_overruled(step.limit);
    if (fixes.lateness > 0ns) step = without_lateness(step, fixes);
    step.length += outside;
    // A poor replay is believed only where it agrees with the ceiling, which does not depend on it.
    if (!reproduced && std::abs(ratio(step.length, least) - 1) > kMostReplayError) return std::nullopt;

    if (loader_ == Loader::workers && leaves_input(fixes, step.limit))
      return Prediction{fixes.before, fixes.before - fixes.occasional, StepClass::input};

    // A fix can also let the host get ahead, and so close gaps that its ceiling leaves to another cause. If
    // the replay is rough, or other ranks have a say in the step, only the range counts on that.
    const double further = ratio(least - step.length, least);
    const bool beats_ceiling =
        further >= kNotable && reproduced && !fixes.rough && facts_.peers.collectives.empty();
    const Duration expected = beats_ceiling ? step.length : std::max(step.length, least);
    Prediction prediction{fixes.before, std::min(expected, fixes.before), step.limit};
    if (prediction.step <= 0ns) return std::nullopt;
    if (!beats_ceiling && further >= kMaterial)
      prediction.next_limit = other_cause(fixes, least).value_or(step.limit);
    allow_for_peers(fixes, prediction);
    prediction.range = range_of(fixes, prediction, step);
    return prediction;
  }

 private:
  /// Whether the job still depends on its loader's pace. A replay can hide the wait behind the GPU's work, or
  /// behind a larger limit, and that makes no worker faster.
  bool leaves_input(const Fixes& fixes, StepClass next_limit) const {
    return next_limit == StepClass::input ||
           (!fixes.causes[StepClass::input] &&
            ratio(lost_today_[StepClass::input], facts_.typical.steady.length) >= kMaterial);
  }

  /// If the findings call nearly all of the replays' `input` host work, so does the next limit.
  StepClass as_overruled(StepClass limit) const {
    const bool renamed = replays_.tried(Remedy::input) &&
                         lost_today_[StepClass::input] < scaled(lost_today_[StepClass::host], kMaterial);
    return limit == StepClass::input && renamed ? StepClass::host : limit;
  }

  /// Gaps between launches count against a blocking call once the host waits in one. If today's host does
  /// not, and a slower run of it would fill the new step with launches, that wait is too slight to count on.
  bool is_still_launch_bound(const Fixes& fixes, const ReplayedStep& step) const {
    const Duration launching = per_step(facts_.typical, facts_.typical.steady.time(Tally::host_launch_ns));
    return step.limit == StepClass::sync && only_deletes(fixes.replayed) &&
           lost_today_[StepClass::launch] > lost_today_[StepClass::sync] &&
           scaled(launching, 1 + kHostPaceSpread) >= step.length;
  }

  /// The largest of today's causes that stays, if it would take a material share of `step`.
  std::optional<StepClass> other_cause(const Fixes& fixes, Duration step) const {
    PerEnum<StepClass, Duration> lost = lost_today_;
    for (const StepClass cause : all_of<StepClass>())
      if (fixes.causes[cause]) lost[cause] = {};
    const StepClass chief = largest(lost);
    return ratio(per_step(facts_.typical, lost[chief]), step) >= kMaterial ? std::optional(chief)
                                                                           : std::nullopt;
  }

  /// The time in a step in which collectives move data.
  Duration collectives_time() const {
    Duration moving{};
    for (const CollectiveTotal& total : facts_.peers.collectives)
      moving += total.transferring.value_or(total.time);
    return moving;
  }

  /// The typical rank's class if it spent that much less of each step in collectives.
  StepClass class_without(Duration waiting) const {
    Step rest = facts_.typical.steady;
    const Duration less = std::min(waiting * rest.count, rest.budget[BudgetPart::communication]);
    rest.length -= less;
    rest.budget[BudgetPart::communication] -= less;
    return classify(rest, recoverable_time(rest));
  }

  /// A collective lasts until the last rank has arrived, so one rank's replay cannot shorten it. The wait
  /// goes, as far as every rank can run without it.
  ReplayedStep without_lateness(ReplayedStep step, const Fixes& fixes) const {
    step.length -= fixes.lateness;
    if (fixes.replayed == 0) step.limit = class_without(fixes.lateness);
    const auto no_faster_than = [&](const ReplayedStep& other) {
      if (other.length > step.length) step = other;
    };
    no_faster_than(replays_.with(fixes.replayed | only(Remedy::communication)));
    if (!fixes.causes[StepClass::straggler]) return step;
    for (std::size_t rank = 0; rank < facts_.job.ranks.size(); ++rank)
      if (const std::optional<ReplayedStep> own = once_nobody_is_late(rank, fixes.replayed))
        no_faster_than(*own);
    return step;
  }

  /// A punctual rank no longer waits in collectives, and a straggler is rid of its own cause. Empty where no
  /// replay of that rank shows what that leaves.
  std::optional<ReplayedStep> once_nobody_is_late(std::size_t rank, Remedies others) const {
    const std::vector<Straggler>& stragglers = facts_.peers.stragglers;
    const auto late = std::ranges::find(stragglers, rank, &Straggler::index);
    const std::optional<Remedy> remedy =
        late != stragglers.end() ? late_remedy(late->cause) : Remedy::communication;
    const ReplaySum own(facts_.job.ranks[rank]);
    if (facts_.peers.ranks[rank].foreign || !remedy || !own.unchanged() || !own.tried(*remedy) ||
        std::abs(own.error()) > kMostReplayError)
      return std::nullopt;
    // Only the last to arrive has collectives that hold no waiting.
    return own.with(others | only(*remedy) | (late == stragglers.begin() ? 0 : only(Remedy::communication)));
  }

  /// Overlap hides collectives, but a step is never shorter than they are, nor than a straggler's.
  void allow_for_peers(const Fixes& fixes, Prediction& prediction) const {
    if (has(fixes.replayed, Remedy::communication) && collectives_time() > prediction.step) {
      prediction.step = std::min(collectives_time(), prediction.before);
      prediction.next_limit = StepClass::communication;
    }
    const Duration late = facts_.for_stragglers;
    const bool waits =
        prediction.next_limit == StepClass::communication || has(fixes.replayed, Remedy::communication);
    if (waits && !fixes.causes[StepClass::straggler] && ratio(late, prediction.step) >= kMaterial &&
        late > facts_.moving_data())
      prediction.next_limit = StepClass::straggler;
  }

  std::optional<std::pair<Duration, Duration>> range_of(const Fixes& fixes, const Prediction& prediction,
                                                        const ReplayedStep& replayed) const {
    const StepClass limit = prediction.next_limit;
    const Duration doubt = scaled(
        prediction.step, std::abs(replays_.error()) + (limit == StepClass::launch ? kHostPaceSpread : 0));
    const Duration least = fixes.least();
    Duration shortest = std::min(replayed.length, std::max(replayed.length - doubt, least)) -
                        (limit == StepClass::gpu ? fixes.may_gain_more : 0ns);
    // The replay takes collectives out whole, with the waits for other ranks that overlap would leave.
    if (has(fixes.replayed, Remedy::communication))
      shortest = std::max({shortest, least, collectives_time()});
    // Kernels that gain less than was assumed first fill the time in which the GPU would be idle.
    Duration longest = prediction.step + std::max(doubt, fixes.may_gain_less - replayed.lost);
    if (fixes.replayed == only(Remedy::input) && needs_much_of_the_loader(prediction))
      longest = std::max(longest, scaled(prediction.before, 1 / kLikelyLoaderSpeedup));
    if (may_wait_for_workers(fixes, prediction)) longest = prediction.before;
    const std::pair range{std::clamp(shortest, prediction.step / 2, prediction.step),
                          std::min(longest, prediction.before)};
    return ratio(range.second - range.first, prediction.step) >= kNarrowestRange ? std::optional(range)
                                                                                 : std::nullopt;
  }

  const JobFacts& facts_;
  ReplaySum replays_;
  Loader loader_;
  PerEnum<StepClass, Duration> lost_today_ = RankFacts(facts_.typical).recoverable;
};

/// What a prediction takes for granted. The findings inside busy time state their own rates.
std::string assumption_of(const Finding& finding, const Step& sum) {
  if (finding.id == FindingId::input_stall && needs_much_of_the_loader(*finding.prediction))
    return sformat(
        "Assumes that the loader can be made {:.0f}x as fast. The range ends at one that is {:g}x as fast.",
        finding.prediction->speedup(), kLikelyLoaderSpeedup);
  if (finding.id == FindingId::launch_overhead)
    return sformat("Assumes CUDA graphs with {:g} us between kernels, as measured on an H100.",
                   to_ms(kGraphNodeGap) * 1e3);
  if (finding.id == FindingId::exposed_transfer &&
      over_half(sum.time(Tally::pageable_ns), sum.time(Tally::host_copy_ns)))
    return sformat("Assumes that pinned copies reach {:g} GB/s, as on PCIe 4, and run beside the kernels.",
                   kPinnedBytesPerSecond / 1e9);
  if (finding.id == FindingId::exposed_communication &&
      finding.prediction->next_limit == StepClass::communication)
    return "Assumes full overlap at the recorded bandwidth. Sending less could gain more.";
  return finding.assumption;
}

/// The first findings as people see them, where `slow_steps` and its cause are one.
std::vector<const Finding*> first_findings(const std::vector<Finding>& findings) {
  constexpr std::size_t kMostTogether = 3;
  std::vector<const Finding*> first;
  for (const Finding& finding : findings) {
    if (std::ranges::count(findings, finding.id, &Finding::overlaps) > 0) continue;
    if (!finding.prediction || first.size() == kMostTogether) break;
    first.push_back(&finding);
  }
  return first;
}

/// At worst, fixes that are made together give what one of them would at worst.
void no_slower_than(const Prediction& alone, Prediction& together) {
  if (!together.range) return;
  const Duration longest = alone.range ? alone.range->second : alone.step;
  const Duration other_time = together.before - alone.before;  // Only some findings count the pauses.
  together.range->second = std::max(together.step, std::min(together.range->second, longest + other_time));
}

}  // namespace

void add_predictions(const JobFacts& facts, Verdict& verdict) {
  const Predictor predictor(facts, loader_of(facts.typical, verdict.findings));
  verdict.replayed_step = predictor.replays().unchanged();
  for (Finding& finding : verdict.findings) {
    if (!has_gain(finding)) continue;
    Fixes fixes;
    add_fix(finding, predictor.replays(), fixes);
    finding.prediction = predictor.predict(fixes);
    if (!finding.prediction) continue;
    finding.assumption = assumption_of(finding, facts.typical.steady);
    if (finding.prediction->range && predictor.may_wait_for_workers(fixes, *finding.prediction))
      finding.assumption +=
          sformat("{}If a loader's workers set the pace, the gain comes only once they are faster.",
                  finding.assumption.empty() ? "" : " ");
  }
  const std::vector<const Finding*> first = first_findings(verdict.findings);
  if (first.size() < 2) return;
  Fixes all;
  for (const Finding* finding : first) add_fix(*finding, predictor.replays(), all);
  verdict.together = predictor.predict(all);
  if (!verdict.together) return;
  for (const Finding* finding : first) {
    verdict.fixed_together.push_back(finding->id);
    no_slower_than(*finding->prediction, *verdict.together);
  }
}

}  // namespace stepscope::analysis
