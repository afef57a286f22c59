#include "analysis/compare/comparison.h"

#include <algorithm>
#include <map>

#include "analysis/compare/kernel_identity.h"
#include "analysis/compare/noise.h"
#include "analysis/compare/places.h"
#include "analysis/compare/wording.h"
#include "analysis/rules/finding_id.h"
#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

// Two runs of one job differ a little even where each is steady, and the steps of one run cannot show by
// how much. So no margin is narrower than these.
constexpr double kStepFloor = 0.01;    // Of the step.
constexpr double kPartFloor = 0.005;   // Of the step.
constexpr double kKernelFloor = 0.05;  // Of the kernel's work.
constexpr double kKernelFloorOfStep = 0.002;

Estimate operator+(const Estimate& a, const Estimate& b) { return {a.mean + b.mean, a.error + b.error}; }

Change change_of(const Comparison& runs, const Estimate& before, const Estimate& after, Duration floor) {
  Change change{before.mean, after.mean,
                difference_margin(before.error, runs.before.samples, after.error, runs.after.samples)};
  if (!change.margin) return change;
  change.margin = std::max(*change.margin, floor);
  change.outcome = abs(change.delta()) <= *change.margin ? Outcome::unchanged
                   : change.delta() > Duration{}         ? Outcome::slower
                                                         : Outcome::faster;
  return change;
}

Duration of_step(const Comparison& runs, double share) { return scaled(runs.before.step.mean, share); }
bool same_recorder(const Comparison& runs) { return recorded_alike(runs.before, runs.after); }

/// Tracing kernels slows the host, so it may be all that makes a traced side slower than an untraced one.
bool only_the_slower_is_traced(const Comparison& runs) {
  return runs.before.measured != runs.after.measured && runs.after.measured == (runs.step.delta() > 0ns);
}

void compare_parts(Comparison& runs) {
  const auto add = [&](std::string_view name, const Estimate& before, const Estimate& after, bool idle) {
    PartChange part{change_of(runs, before, after, of_step(runs, kPartFloor)), std::string(name), idle};
    if (idle && part.measurable() && !same_recorder(runs)) part.outcome = Outcome::not_comparable;
    runs.parts.push_back(part);
  };
  for (const BudgetPart part : all_of<BudgetPart>())
    if (part != BudgetPart::idle)
      add(name_of(part), runs.before.budget[part], runs.after.budget[part], false);
  for (const IdleCause cause : all_of<IdleCause>())
    add(name_of(cause), runs.before.idle[cause], runs.after.idle[cause], true);
}

/// A short run may have missed the slow steps of a long one by chance.
Estimate slow_excess_of(const RunProfile& run, const RunProfile& other) {
  const auto steps = [](const RunProfile& side) {
    return static_cast<double>(std::max<std::int64_t>(side.steps + side.slow_steps, 1));
  };
  const double shorter_by = steps(other) / steps(run);
  if (shorter_by <= 1) return run.slow_excess;
  constexpr Duration kLargestError = 24h;  // The figures in an edited baseline must not overflow a Duration.
  const Duration borrowed =
      from_ms(std::min(to_ms(other.slow_excess.error) * shorter_by, to_ms(kLargestError)));
  return {run.slow_excess.mean, std::max(run.slow_excess.error, borrowed)};
}

void compare_steps(Comparison& runs) {
  const RunProfile &before = runs.before, &after = runs.after;
  const Duration floor = of_step(runs, kStepFloor);
  const Estimate slow_before = slow_excess_of(before, after), slow_after = slow_excess_of(after, before);
  const Change slow = change_of(runs, slow_before, slow_after, floor);
  const Change all = change_of(runs, before.step + slow_before, after.step + slow_after, floor);
  runs.step = change_of(runs, before.step, after.step, floor);
  if (!slow.measurable() || !all.measurable()) return;
  runs.step = all;
  if (runs.parts.empty()) return;
  runs.parts.push_back({slow, std::string(kSlowStepsPart)});
  if (!same_recorder(runs)) runs.parts.back().outcome = Outcome::not_comparable;
}

Estimate busy_time(const RunProfile& run) {
  return run.budget[BudgetPart::compute] + run.budget[BudgetPart::communication] +
         run.budget[BudgetPart::transfer];
}

/// Between recorders, only as much of the step's change as the GPU's own work accounts for.
Change judged_change(const Comparison& runs) {
  if (!runs.step.measurable() || (same_recorder(runs) && !only_the_slower_is_traced(runs))) return runs.step;
  Change judged{runs.step.before, runs.step.before, runs.step.margin, Outcome::not_comparable};
  if (runs.parts.empty()) return judged;
  const Change busy =
      change_of(runs, busy_time(runs.before), busy_time(runs.after), of_step(runs, kStepFloor));
  if (busy.outcome != runs.step.outcome) return judged;
  if (abs(busy.delta()) >= abs(runs.step.delta())) return runs.step;
  return {judged.before, judged.before + busy.delta(), busy.margin, busy.outcome};
}

const FindingProfile* hang_of(const RunProfile& run) {
  const auto hang = std::ranges::find(run.findings, name_of(FindingId::hang), &FindingProfile::id);
  return hang != run.findings.end() ? &*hang : nullptr;
}

std::vector<FindingProfile> only_in(const RunProfile& run, const RunProfile& other) {
  std::vector<FindingProfile> found;
  if (hang_of(other) != nullptr) return found;  // Its other findings were not kept.
  for (const FindingProfile& finding : run.findings) {
    const std::optional<FindingId> id = parse_enum<FindingId>(finding.id);
    const Needs needs = id ? kNeeds[*id] : Needs::steps;
    if (run.counters != other.counters && needs == Needs::counters) continue;
    if (hides_more_kernels(other, run) && needs != Needs::steps) continue;
    if (std::ranges::count(other.findings, finding.id, &FindingProfile::id) == 0) found.push_back(finding);
  }
  return found;
}

std::string main_cause(const Comparison& runs) {
  // Averaged over ranks, a straggler would read as communication, which is where its peers wait.
  for (const FindingProfile& finding : runs.outcome == Outcome::slower ? runs.introduced : runs.resolved)
    if (finding.id == name_of(FindingId::straggler) &&
        !under_half(finding.recoverable.value_or(Duration{}), abs(runs.step.delta())))
      return finding.id;
  const PartChange* largest = nullptr;
  for (const PartChange& part : runs.parts)
    if (part.outcome == runs.outcome && (largest == nullptr || abs(part.delta()) > abs(largest->delta())))
      largest = &part;
  return largest != nullptr ? largest->name : "";
}

struct KernelPair {
  KernelProfile before, after;
};

std::map<std::string, KernelPair> pair_kernels(const Comparison& runs) {
  std::map<std::string, KernelPair> pairs;
  const auto add = [&](const RunProfile& run, KernelProfile KernelPair::*side) {
    for (const KernelProfile& kernel : run.kernels) {
      KernelProfile& sum = pairs[kernel_identity(kernel.name)].*side;
      sum = {kernel.name, kernel.kind, sum.launches + kernel.launches, sum.work + kernel.work};
    }
  };
  add(runs.before, &KernelPair::before);
  add(runs.after, &KernelPair::after);
  return pairs;
}

KernelChange kernel_change(const Comparison& runs, const KernelProfile& before, const KernelProfile& after) {
  const bool appeared = before.name.empty(), vanished = after.name.empty();
  // A kernel that one side does not name may be among its unlisted ones.
  const Duration hidden = appeared ? runs.before.unlisted_work : vanished ? runs.after.unlisted_work : 0ns;
  const Duration floor =
      std::max({scaled(before.work.mean, kKernelFloor), of_step(runs, kKernelFloorOfStep), hidden});
  const KernelFate fate = appeared                             ? KernelFate::appeared
                          : vanished                           ? KernelFate::vanished
                          : after.work.mean > before.work.mean ? KernelFate::grew
                                                               : KernelFate::shrank;
  return {change_of(runs, before.work, after.work, floor),
          vanished ? before.name : after.name,
          "",
          fate,
          before.launches,
          after.launches};
}

void compare_kernels(Comparison& runs) {
  if (runs.before.kernels.empty() || runs.after.kernels.empty()) return;
  if (hides_more_kernels(runs.before, runs.after) || hides_more_kernels(runs.after, runs.before)) return;
  for (const auto& [identity, pair] : pair_kernels(runs))
    if (KernelChange change = kernel_change(runs, pair.before, pair.after); change.measurable())
      runs.kernels.push_back(std::move(change));
  sort_by(
      runs.kernels, [](const auto& kernel) { return abs(kernel.delta()); }, std::greater{});

  std::vector<std::string_view> names;
  names.reserve(runs.kernels.size());
  for (const KernelChange& kernel : runs.kernels) names.push_back(kernel.name);
  std::vector<std::string> short_names = distinct_short_names(names);
  for (std::size_t i = 0; i < names.size(); ++i) runs.kernels[i].short_name = std::move(short_names[i]);
}

void compare_places(Comparison& runs) {
  if (runs.parts.empty()) return;
  for (const auto& [before, after] : pair_places(runs.before, runs.after)) {
    // Recorders slow the host by different amounts.
    if (after.kind == PlaceKind::site && !same_recorder(runs)) continue;
    const Duration floor = std::max(scaled(before.time.mean, kKernelFloor), of_step(runs, kStepFloor));
    if (PlaceChange change{change_of(runs, before.time, after.time, floor), after}; change.measurable())
      runs.places.push_back(std::move(change));
  }
  sort_by(
      runs.places, [](const auto& place) { return abs(place.delta()); }, std::greater{});
}

/// Names the line that accounts for most of the step's change, if one does.
std::string line_to_blame(const Comparison& runs) {
  for (const PlaceChange& change : runs.places)
    if (change.place.kind == PlaceKind::site && change.outcome == runs.outcome &&
        over_half(abs(change.delta()), abs(runs.step.delta())))
      return sformat(" The wait at {} {} by {}.", place_name(change.place),
                     runs.outcome == Outcome::slower ? "grew" : "shrank", duration_text(abs(change.delta())));
  return "";
}

}  // namespace

Comparison compare_runs(RunProfile before, RunProfile after) {
  Comparison runs{.before = std::move(before), .after = std::move(after)};
  for (RunProfile* run : {&runs.before, &runs.after})
    if (hang_of(*run) != nullptr)
      run->problems.insert(run->problems.begin(), {Problem::hung, "the job stalled, and did not come back"});
  const bool alike = (runs.before.steps > 0) == (runs.after.steps > 0);
  if (alike && has_budget(runs.before) && has_budget(runs.after)) compare_parts(runs);
  compare_steps(runs);
  runs.judged = judged_change(runs);
  const bool mostly_comparable = !under_half(abs(runs.judged.delta()), abs(runs.step.delta()));
  runs.outcome = mostly_comparable ? runs.judged.outcome : Outcome::not_comparable;
  if (!runs.parts.empty()) {
    runs.resolved = only_in(runs.before, runs.after);
    runs.introduced = only_in(runs.after, runs.before);
  }
  if (runs.outcome == Outcome::faster || runs.outcome == Outcome::slower) runs.cause = main_cause(runs);
  compare_kernels(runs);
  compare_places(runs);
  runs.summary = summary_of(runs) + line_to_blame(runs);
  runs.warnings = warnings_of(runs);
  return runs;
}

std::string doubt_about(const Comparison& runs) {
  if (has_problems(runs)) return problems_text(runs);
  return runs.outcome == Outcome::not_comparable ? "the runs are not comparable"
         : runs.outcome == Outcome::unknown      ? "there are too few steps to judge"
                                                 : "";
}

bool regressed(const Comparison& comparison, double percent) {
  const Change& judged = comparison.judged;
  return judged.outcome == Outcome::slower && ratio(judged.delta(), judged.before) * 100 > percent;
}

}  // namespace stepscope::analysis
