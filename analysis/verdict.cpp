#include "analysis/verdict.h"

#include <utility>

#include "analysis/gpu/efficiency.h"
#include "analysis/model/job_steps.h"
#include "analysis/model/rank_summary.h"
#include "analysis/plausibility/doubts.h"
#include "analysis/ranks/hangs.h"
#include "analysis/replay/predict.h"
#include "analysis/rules/bars.h"
#include "analysis/rules/claims.h"
#include "analysis/rules/warnings/warnings.h"
#include "analysis/rules/words.h"
#include "analysis/sites/phases.h"
#include "trace/sort.h"

namespace stepscope::analysis {
namespace {

/// Adds the findings of the rules that take this kind of facts, and drops those that another replaces.
template <class Facts>
void apply_rules(const Facts& facts, std::vector<Finding>& findings) {
  std::vector<FindingId> replaced;
  const auto add = [&](FindingId id, std::optional<Finding> found) {
    if (!found) return;
    found->id = id;
    std::ranges::copy(found->replaces, std::back_inserter(replaced));
    findings.push_back(std::move(*found));
  };
#define RULE(id, Takes, needs) \
  if constexpr (std::is_same_v<Facts, Takes>) add(FindingId::id, rules::id(facts));
#include "analysis/rules/list.h"
#undef RULE
  std::erase_if(findings,
                [&](const Finding& finding) { return std::ranges::count(replaced, finding.id) > 0; });
}

const Finding* finding_with(const std::vector<Finding>& findings, FindingId id) {
  const auto found = std::ranges::find(findings, id, &Finding::id);
  return found == findings.end() ? nullptr : &*found;
}

/// The mean step leaves pauses out, and their cause may outweigh its own.
void allow_for_pauses(const RankFacts& facts, RankVerdict& verdict) {
  const Finding* pauses = finding_with(verdict.findings, FindingId::pauses);
  if (pauses == nullptr) return;
  const Ledger& ledger = facts.rank.ledger;
  const Duration chief = std::max(facts.recoverable[verdict.step_class], unexplained_time(facts.sum));
  if (pauses->step_class != StepClass::unknown &&
      ratio(ledger.evidence.pauses, ledger.in_loop()) >= kMaterial &&
      pauses->recoverable > per_step(facts.rank, chief))
    verdict.step_class = pauses->step_class;
}

/// Some findings set no class and still belong in the headline: one inside busy time that gains more than any
/// wait, pauses, and memory that will run out.
void mention_others(Verdict& verdict, const RankResult& typical) {
  if (!verdict.findings.empty() && verdict.findings[0].fix != KernelFix::none &&
      verdict.findings[0].recoverable)
    verdict.summary +=
        sformat(" {} {}.", verdict.step_class == StepClass::gpu ? "But" : "More is lost while it is busy:",
                verdict.findings[0].headline);
  const Finding* pauses = finding_with(verdict.findings, FindingId::pauses);
  if (pauses != nullptr && !contains(verdict.summary, pauses->headline))
    verdict.summary += sformat(" The job also pauses for {}.",
                               share_of_run_text(typical.ledger, typical.ledger.evidence.pauses));
  if (const Finding* leak = finding_with(verdict.findings, FindingId::memory_growth))
    verdict.summary += sformat(" {}.", leak->headline);
}

struct JobClass {
  StepClass step_class = StepClass::unknown;
  std::string doubt;  ///< Why it is unknown, if comparing the ranks made it so.
};

/// The class of the typical rank, unless its peers show why it waits in collectives.
JobClass classify(const JobFacts& facts, const std::vector<Finding>& findings) {
  const Duration material = scaled(facts.step, kMaterial);
  const Finding* chief = nullptr;
  for (const Finding& finding : findings)
    if (finding.step_class != StepClass::unknown && finding.recoverable >= material &&
        (chief == nullptr || finding.recoverable > chief->recoverable))
      chief = &finding;

  // Waiting that nobody can be blamed for may still outweigh every cause that can be named.
  const Finding* late = finding_with(findings, FindingId::late_arrival);
  if (late != nullptr && !late->recoverable &&
      facts.peers.ranks[facts.job.typical_rank].waiting > (chief != nullptr ? chief->recoverable : material))
    return {StepClass::unknown, sformat("{}, but the trace is too short to blame it.", late->headline)};

  // With no finding to account for it, a GPU that communicates more than it computes is still not busy.
  const Step& sum = facts.typical.steady;
  const StepClass alone = facts.typical.verdict.step_class,
                  found = chief != nullptr ? chief->step_class : StepClass::gpu;
  if (alone == StepClass::communication && found == StepClass::gpu &&
      sum.budget[BudgetPart::communication] > sum.budget[BudgetPart::compute])
    return {StepClass::unknown,
            sformat("the GPU waits in collectives for {} of the time, and the ranks' traces do not show why.",
                    percent_text(ratio(sum.budget[BudgetPart::communication], sum.length)))};
  const bool peers_know_better = alone == StepClass::communication || found == StepClass::straggler ||
                                 (alone == StepClass::gpu && found == StepClass::communication);
  if (!peers_know_better) return {alone};
  const bool proved = chief == nullptr ? keeps_gpu_busy(sum)
                                       : chief->recoverable >= per_step(facts.typical, unexplained_time(sum));
  return {proved ? found : StepClass::unknown};
}

Imbalance imbalance_of(const RankComparison& peers, const std::vector<Finding>& findings) {
  if (!peers.stragglers.empty()) return Imbalance::straggler;
  if (finding_with(findings, FindingId::pipeline_bubble) != nullptr) return Imbalance::pipeline_bubble;
  if (finding_with(findings, FindingId::moving_lateness) != nullptr) return Imbalance::moving;
  const bool even =
      peers.steps_compared >= kFewestSteps && finding_with(findings, FindingId::late_arrival) == nullptr;
  return even ? Imbalance::none : Imbalance::unknown;
}

/// A finding's gain or, where that cannot be known, the time that it is about.
std::optional<Duration> at_stake(const JobFacts& facts, const Finding& finding) {
  if (finding.recoverable) return finding.recoverable;
  if (finding.id == FindingId::queued_gaps) return bars_of(facts.typical)[BarName::queued];
  if (finding.id == FindingId::idle_gaps) return bars_of(facts.typical)[BarName::no_calls];
  if (finding.id == FindingId::late_arrival) return facts.peers.ranks[facts.job.typical_rank].waiting;
  return std::nullopt;
}

/// `findings` are in their final order.
std::string summary_of(const JobClass& decided, const std::vector<Finding>& findings,
                       const RankResult& typical) {
  if (const Finding* hang = finding_with(findings, FindingId::hang))
    return sformat("Stalled: {}.", hang->headline);
  if (!decided.doubt.empty()) return "Unknown: " + decided.doubt;
  const auto chief = std::ranges::find(findings, decided.step_class, &Finding::step_class);
  if (decided.step_class == StepClass::unknown || chief == findings.end())
    return summary_without_cause(typical, decided.step_class);
  return sformat("{}: {}", bound_title(decided.step_class), chief->headline);
}

}  // namespace

StepClass classify(const Step& step) { return classify(step, recoverable_time(step)); }

std::string_view bound_title(StepClass step_class) {
  constexpr PerEnum<StepClass, std::string_view> kTitles{
      {"Unknown", "GPU-bound", "Input-bound", "Host-bound", "Launch-bound", "Sync-bound", "Transfer-bound",
       "Allocator-bound", "Communication-bound", "Straggler"}};
  return kTitles[step_class];
}

RankResult judge_rank(RankInfo info, std::shared_ptr<const Names> names, std::vector<Step> steps,
                      RankTotals totals, const AnalysisOptions& options) {
  RankResult rank{.info = std::move(info), .names = std::move(names), .steps = std::move(steps)};
  if (overrule_by_phases(rank.steps, *rank.names))
    for (Step& step : rank.steps) step.step_class = classify(step);
  summarize_rank(rank, totals, options);
  RankVerdict& verdict = rank.verdict;
  verdict.gpu_limit = limit_of(Step{
      .budget = rank.steady.budget, .tallies = rank.steady.tallies, .counters = steady_counters(rank.steps)});
  verdict.in_first_step = totals.ends_in_flight && loop_may_be_layers(rank);
  if (rank.steady.count > 0 && !verdict.in_first_step) {
    const RankFacts facts(rank);
    verdict.step_class = classify(facts.sum, facts.recoverable);
    apply_rules(facts, verdict.findings);
    note_coverage(facts, verdict);
    allow_for_pauses(facts, verdict);
  }
  if (const auto outlier = find_outlying_step(rank);
      outlier && classify(outlier->others) != classify(rank.steady))
    verdict.outlier = {outlier->length, classify(outlier->others)};
  rank.warnings = rank_warnings(rank, totals, options);
  return rank;
}

JobResult judge_job(std::vector<RankResult> ranks, const AnalysisOptions& options) {
  JobResult job{.ranks = std::move(ranks)};
  const Strays strays = set_aside_strays(job);
  number_ranks(job);
  compare_ranks(job);
  const JobFacts facts{job};
  const EfficiencyOptions efficiency = with_marked_tokens(options.efficiency, facts.typical);
  job.efficiency = efficiency_of(efficiency, job);

  std::vector<Finding> findings = facts.typical.verdict.findings;
  for (Finding& finding : findings) finding.example_rank = job.typical_rank;
  apply_rules(facts, findings);
  const JobClass decided = classify(facts, findings);
  const RankResult& sampled = limit_rank(job);
  apply_rules(KernelFacts{sampled, options, limit_matters(sampled, decided.step_class)}, findings);
  job.peers.imbalance = imbalance_of(job.peers, findings);

  // Nothing else matters while the job stands still, and its earlier steps rule out no cause of that.
  if (is_stalled(job))
    std::erase_if(findings, [](const Finding& finding) { return finding.id != FindingId::hang; });
  sort_by(
      findings, [&](const Finding& finding) { return at_stake(facts, finding); }, std::greater{});
  for (Finding& finding : findings)
    if (job.efficiency.cost_per_day && finding.recoverable)
      finding.cost_per_day = *job.efficiency.cost_per_day *
                             std::min(ratio(*finding.recoverable, facts.typical.steady.mean_length()), 1.0);
  job.verdict = {.step_class = decided.step_class,
                 .gpu_limit = sampled.verdict.gpu_limit,
                 .summary = summary_of(decided, findings, facts.typical),
                 .findings = std::move(findings)};
  mention_others(job.verdict, facts.typical);
  add_predictions(facts, job.verdict);
  if (!is_stalled(job)) note_coverage(job, efficiency);
  job.warnings = job_warnings(job, strays.processes);
  return job;
}

}  // namespace stepscope::analysis
