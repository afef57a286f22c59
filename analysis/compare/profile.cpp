#include "analysis/compare/profile.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analysis/compare/noise.h"
#include "analysis/compare/places.h"
#include "analysis/model/weighting.h"
#include "analysis/rules/finding_id.h"
#include "analysis/rules/warnings/warnings.h"
#include "trace/sort.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

using Steps = std::vector<const Step*>;

/// The steps that pass `test`, or all of them if none does.
Steps preferring(const Steps& steps, bool (*test)(const Step*)) {
  Steps kept;
  std::ranges::copy_if(steps, std::back_inserter(kept), test);
  return kept.empty() ? steps : kept;
}

Duration work_of(const Step& step, NameId kernel) {
  const auto key = [](const Share& share) { return std::pair(share.topic, share.name); };
  const auto found = std::ranges::lower_bound(step.shares, std::pair(Topic::kernel, kernel), {}, key);
  return found != step.shares.end() && key(*found) == std::pair(Topic::kernel, kernel) ? found->time
                                                                                       : Duration{};
}

void add_kernels(RunProfile& profile, const StepBatches& batches, const Names& names) {
  for (const Share& share : ranked(batches.sum().shares, Topic::kernel, names)) {
    const Estimate work = batches.estimate([&](const Step& batch) { return work_of(batch, share.name); });
    const double launches = static_cast<double>(share.count) / static_cast<double>(batches.sum().count);
    if (share.name == Names::kOverflow)
      profile.unlisted_work = work.mean;
    else
      profile.kernels.push_back({.name = std::string(names[share.name]), .launches = launches, .work = work});
  }
}

void add_budget(RunProfile& profile, const StepBatches& batches) {
  for (const BudgetPart part : all_of<BudgetPart>())
    profile.budget[part] = batches.estimate([&](const Step& batch) { return batch.budget[part]; });
  for (const IdleCause cause : all_of<IdleCause>())
    profile.idle[cause] = batches.estimate([&](const Step& batch) { return batch.idle[cause]; });
}

/// Neither test can hold for the other kind of recording, and some recordings pass neither.
GraphDetail graph_detail(const Step& sum) {
  if (sum.tallies[Tally::graph_launches] == 0) return GraphDetail::unknown;
  if (has_whole_graphs(sum)) return GraphDetail::whole;
  return sum.tallies[Tally::kernels] > sum.tallies[Tally::launches] ? GraphDetail::nodes
                                                                    : GraphDetail::unknown;
}

template <class E>
Duration total(const PerEnum<E, Estimate>& parts) {
  Duration sum{};
  for (const Estimate& part : parts.values) sum += part.mean;
  return sum;
}

/// Each mean is rounded by itself, so the sums are taken again from their parts.
void make_sums_exact(RunProfile& profile) {
  if (!has_budget(profile)) return;
  profile.budget[BudgetPart::idle].mean = total(profile.idle);
  profile.step.mean = total(profile.budget);
}

/// Ranks wait for each other, so more of them are no more evidence: errors are averaged as the means are.
void add_share(Estimate& sum, const Estimate& one, std::int64_t of) {
  sum.mean += one.mean / of;
  sum.error += one.error / of;
}

/// Averages ranks, one at a time.
class RankMean {
 public:
  explicit RankMean(std::int64_t ranks) : ranks_(ranks) { mean_.samples = INT64_MAX; }

  void add(const RunProfile& rank) {
    mean_.steps = std::max(mean_.steps, rank.steps);
    mean_.slow_steps = std::max(mean_.slow_steps, rank.slow_steps);
    mean_.samples = std::min(mean_.samples, rank.samples);
    mean_.measured &= rank.measured;
    mean_.graphs = std::max(mean_.graphs, rank.graphs);
    mean_.sampled |= rank.sampled;
    add_places(mean_.places, rank.places, ranks_);
    mean_.unlisted_work += rank.unlisted_work / ranks_;
    add_share(mean_.step, rank.step, ranks_);
    add_share(mean_.slow_excess, rank.slow_excess, ranks_);
    for (const BudgetPart part : all_of<BudgetPart>())
      add_share(mean_.budget[part], rank.budget[part], ranks_);
    for (const IdleCause cause : all_of<IdleCause>()) add_share(mean_.idle[cause], rank.idle[cause], ranks_);
    for (const KernelProfile& kernel : rank.kernels) {
      KernelProfile& sum = kernels_[kernel.name];
      sum.launches += kernel.launches / static_cast<double>(ranks_);
      add_share(sum.work, kernel.work, ranks_);
    }
  }

  RunProfile result() const {
    RunProfile mean = mean_;
    for (const auto& [name, kernel] : kernels_)
      if (mean.measured) mean.kernels.push_back({name, kernel_kind(name), kernel.launches, kernel.work});
    sort_by(
        mean.kernels, [](const auto& kernel) { return kernel.work.mean; }, std::greater{});
    make_sums_exact(mean);
    return mean;
  }

 private:
  std::int64_t ranks_;
  RunProfile mean_;
  std::map<std::string, KernelProfile> kernels_;
};

/// In a large job only the sum of a rank's steps keeps its kernels. Each is taken to be as noisy as its part
/// of the budget. The sum includes slow steps, whose extra work may belong to any kernel.
void add_summed_kernels(RunProfile& profile, const RankResult& rank) {
  Step slow{.count = 0};
  for (const Step& step : rank.steps)
    if (step.slow && is_steady(rank, step)) merge(slow, step);
  const Duration all_work = rank.steady.time(Tally::kernel_ns);
  const Duration ordinary_work = all_work - slow.time(Tally::kernel_ns);
  const std::int64_t ordinary = rank.steady.count - slow.count;
  const Duration extra = ordinary > 0 ? abs(all_work / rank.steady.count - ordinary_work / ordinary) : 0ns;

  add_kernels(profile, StepBatches({&rank.steady}), *rank.names);
  const Estimate &compute = profile.budget[BudgetPart::compute],
                 &communication = profile.budget[BudgetPart::communication];
  for (KernelProfile& kernel : profile.kernels) {
    const Duration noise = kernel_kind(kernel.name) == KernelKind::communication
                               ? communication.error
                               : scaled(kernel.work.mean, ratio(compute.error, compute.mean));
    kernel.work.error = noise + extra / 2;  // A margin is more than twice an error.
  }
}

/// Windows miss most slow steps, so all steps count here, traced or not, unless the calls show none as slow.
void count_untraced_steps(RunProfile& profile, const RankResult& rank) {
  const Duration pause_from = std::max(rank.ledger.pause_from, profile.step.mean + kShortestPause);
  const bool calls_show_slow =
      std::ranges::any_of(rank.steps, [](const Step& step) { return step.slow && !step.measured; });
  const auto brief = [&](const Step& step) { return step.slow && step.mean_length() < pause_from; };
  if (!calls_show_slow && std::ranges::count_if(rank.steps, brief) >= kFewestSteps) return;
  Steps all;
  profile.steps = profile.slow_steps = 0;
  for (const Step& step : rank.steps) {
    if (step.warmup) continue;
    all.push_back(&step);
    (step.slow ? profile.slow_steps : profile.steps) += step.count;
  }
  profile.slow_excess = slow_step_excess(all, profile.step.mean, pause_from);
}

/// A lasting slowdown is no noise, and must not widen the margin that it is held to. So the errors are those
/// of the steps since it began.
void leave_drift_out_of_errors(RunProfile& profile, const RankResult& rank) {
  const auto drift = std::ranges::find(rank.verdict.findings, FindingId::drift, &Finding::id);
  if (drift == rank.verdict.findings.end() || !drift->onset) return;
  const Time onset = drift->onset->second;
  Steps later;
  for (const Step& step : rank.steps)
    if (is_steady(rank, step) && !step.slow && step.start >= onset) later.push_back(&step);
  const StepBatches batches(later);
  if (batches.samples() < profile.samples) return;
  RunProfile since;
  add_budget(since, batches);
  profile.step.error = batches.estimate([](const Step& batch) { return batch.length; }).error;
  for (const BudgetPart part : all_of<BudgetPart>()) profile.budget[part].error = since.budget[part].error;
  for (const IdleCause cause : all_of<IdleCause>()) profile.idle[cause].error = since.idle[cause].error;
}

RunProfile profile_of_rank(const RankResult& rank) {
  const std::optional<Step> weighted = weighted_ordinary_steps(rank);
  RunProfile profile = profile_of(rank.steps, rank.names.get(), weighted);
  if (weighted) count_untraced_steps(profile, rank);
  leave_drift_out_of_errors(profile, rank);
  if (profile.kernels.empty() && profile.steps > 0) add_summed_kernels(profile, rank);
  profile.places = places_of(rank, profile);
  profile.sampled = std::ranges::any_of(
      rank.steady.stacks, [](const StackShare& share) { return share.stack > Names::kOverflow; });
  return profile;
}

/// The ranks that have a loop, or all of them if none has.
std::vector<const RankResult*> looping_ranks(const JobResult& job) {
  const bool any =
      std::ranges::any_of(job.ranks, [](const auto& rank) { return rank.step_time.has_value(); });
  std::vector<const RankResult*> ranks;
  for (const RankResult& rank : job.ranks)
    if (!any || rank.step_time) ranks.push_back(&rank);
  return ranks;
}

std::string gpu_names(const JobResult& job) {
  std::set<std::string> names;
  for (const RankResult& rank : job.ranks) names.insert(rank.info.gpu.name);
  std::string joined;
  for (const std::string& name : names) joined += (joined.empty() ? "" : " and ") + name;
  return joined;
}

/// The slowest rank's, since it sets the pace.
std::optional<double> lowest_clock(const JobResult& job) {
  std::optional<double> lowest;
  for (const RankResult& rank : job.ranks)
    if (const auto mhz = mean_of(rank.steady.counters, Counter::sm_clock_mhz);
        mhz && (!lowest || *mhz < *lowest))
      lowest = *mhz;
  return lowest;
}

}  // namespace

RunProfile profile_of(const std::vector<Step>& steps, const Names* names,
                      const std::optional<Step>& weighted) {
  Steps steady;
  for (const Step& step : steps) steady.push_back(&step);
  steady = preferring(steady, [](const Step* step) { return step->source != StepSource::none; });
  steady = preferring(steady, [](const Step* step) { return !step->warmup; });
  steady = preferring(steady, [](const Step* step) { return step->measured; });
  if (steady.empty()) return {.measured = false};

  const bool loop = steady.front()->source != StepSource::none;
  Step span{.count = 0};
  if (!loop) {
    for (const Step* slice : steady) merge(span, *slice);
    span.count = 1;
    steady = {&span};
  }

  const Steps ordinary = preferring(steady, [](const Step* step) { return !step->slow; });
  const StepBatches batches(ordinary, weighted);
  RunProfile profile{.steps = loop ? batches.sum().count : 0,
                     .samples = batches.samples(),
                     .step = batches.estimate([](const Step& batch) { return batch.length; }),
                     .measured = steady.front()->measured,
                     .graphs = graph_detail(batches.sum())};
  if (ordinary.size() < steady.size()) {
    for (const Step* step : steady) profile.slow_steps += step->slow ? step->count : 0;
    profile.slow_excess = slow_step_excess(steady, profile.step.mean);
  }
  add_budget(profile, batches);
  make_sums_exact(profile);
  if (names != nullptr) add_kernels(profile, batches, *names);
  return profile;
}

RunProfile profile_of(const JobResult& job, std::string label) {
  const std::vector<const RankResult*> ranks = looping_ranks(job);
  RankMean mean(std::ssize(ranks));
  std::vector<Duration> medians;
  for (const RankResult* rank : ranks) {
    mean.add(profile_of_rank(*rank));
    if (rank->step_time) medians.push_back(*rank->step_time);
  }
  RunProfile profile = mean.result();
  profile.label = std::move(label);
  profile.recorder = job.ranks[job.typical_rank].info.recorder;
  profile.gpu = gpu_names(job);
  profile.ranks = static_cast<int>(job.ranks.size());
  std::ranges::copy_if(job.warnings, std::back_inserter(profile.damage), is_about_damage);
  profile.step_class = job.verdict.step_class;
  if (!medians.empty()) profile.median_step = median(medians);
  for (const Finding& finding : job.verdict.findings)
    profile.findings.push_back({std::string(name_of(finding.id)), finding.recoverable, finding.evidence});
  profile.tokens_per_second = job.efficiency.tokens_per_second;
  profile.mfu = job.efficiency.mfu;
  profile.counters = mean_of(job.ranks[job.typical_rank].steady.counters, Counter::sm_active).has_value();
  profile.sm_clock_mhz = lowest_clock(job);
  return profile;
}

bool has_budget(const RunProfile& profile) {
  constexpr double kRounding = 0.001;  // Of the step. A baseline file holds rounded times.
  const Duration slack = scaled(profile.step.mean, kRounding);
  return profile.measured && abs(total(profile.budget) - profile.step.mean) <= slack &&
         abs(total(profile.idle) - profile.budget[BudgetPart::idle].mean) <= slack;
}

bool recorded_alike(const RunProfile& a, const RunProfile& b) {
  const bool known = a.graphs != GraphDetail::unknown && b.graphs != GraphDetail::unknown;
  return a.recorder == b.recorder && (!known || a.graphs == b.graphs);
}

bool hides_more_kernels(const RunProfile& run, const RunProfile& other) {
  return run.graphs == GraphDetail::whole && other.graphs != GraphDetail::whole;
}

std::optional<double> communication_share(const RunProfile& profile) {
  if (!has_budget(profile)) return std::nullopt;
  return ratio(profile.budget[BudgetPart::communication].mean, profile.step.mean);
}

void keep_largest_kernels(RunProfile& profile, std::size_t most) {
  for (; profile.kernels.size() > most; profile.kernels.pop_back())
    profile.unlisted_work += profile.kernels.back().work.mean;
}

}  // namespace stepscope::analysis
