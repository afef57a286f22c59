#include "analysis/model/rank_summary.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "analysis/model/bookkeeping.h"
#include "analysis/model/job_steps.h"
#include "analysis/model/weighting.h"
#include "trace/sort.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

std::size_t bytes_of(const Step& step) {
  return sizeof step + step.shares.size() * sizeof(Share) + step.collectives.size() * sizeof(Collective) +
         step.counters.size() * sizeof(CounterMean) + step.stacks.size() * sizeof(StackShare) +
         step.replays.size() * sizeof(Replay);
}

/// The median length, with a thinned entry standing for each of its steps.
std::optional<Duration> median_length(const std::vector<Step>& steps,
                                      const std::function<bool(const Step&)>& counts) {
  std::vector<std::pair<Duration, std::int64_t>> lengths;
  std::int64_t total = 0;
  for (const Step& step : steps) {
    if (!counts(step)) continue;
    lengths.emplace_back(step.mean_length(), step.count);
    total += step.count;
  }
  sort_by(lengths, [](const auto& entry) { return entry.first; });
  std::int64_t seen = 0;
  for (auto entry = lengths.begin(); entry != lengths.end(); ++entry) {
    seen += entry->second;
    if (2 * seen >= total) return 2 * seen == total ? (entry[0].first + entry[1].first) / 2 : entry->first;
  }
  return std::nullopt;
}

StepSource main_source_of(const std::vector<Step>& steps, bool measured) {
  PerEnum<StepSource, Duration> work;
  for (const Step& step : steps)
    if (step.measured == measured)
      work[step.source] += (measured ? step.budget[BudgetPart::compute] : step.length) + 1ns;
  return main_source(work);
}

void move_out(std::vector<Step>& from, std::vector<Step>& to, const std::function<bool(const Step&)>& goes) {
  std::size_t kept = 0;
  for (Step& step : from) {
    if (goes(step))
      to.push_back(std::move(step));
    else if (Step& place = from[kept++]; &place != &step)
      place = std::move(step);
  }
  from.resize(kept);
}

/// Two loops that were both found by their period can be autotuning and then training, or training and then
/// evaluation. Either way, the main one has more kernels in a step.
void drop_smaller_loops(std::vector<Step>& steps, std::vector<Step>& dropped) {
  // The largest steps are a loop, and not a few odd ones, once they are this many with this much of the work.
  constexpr std::int64_t kFewestInALoop = 5;
  constexpr double kLeastWork = 0.02;
  constexpr double kSmallerLoop = 0.4;  // Of the kernels. A forward pass is about a third of a training step.
  const auto size = [](const Step& step) {
    return std::max(step.tallies[Tally::kernels], step.tallies[Tally::launches]) / step.count;
  };
  std::vector<const Step*> usual;
  Duration total{};
  for (const Step& step : steps) {
    if (!step.measured || step.slow || step.warmup) continue;
    usual.push_back(&step);
    total += step.budget[BudgetPart::compute];
  }
  sort_by(
      usual, [&](const Step* step) { return size(*step); }, std::greater{});
  Step larger{.count = 0};
  for (const Step* step : usual) {
    larger.count += step->count;
    larger.budget += step->budget;
    if (larger.count < kFewestInALoop || larger.budget[BudgetPart::compute] < scaled(total, kLeastWork))
      continue;
    move_out(steps, dropped, [main = size(*step), &size](const Step& other) {
      return other.measured && static_cast<double>(size(other)) < kSmallerLoop * static_cast<double>(main);
    });
    return;
  }
}

/// Calls alone cannot tell a micro-batch from a step, so their steps must agree with the traced ones. The two
/// are compared where they meet, since the job may change its pace elsewhere.
void drop_miscut_steps(std::vector<Step>& steps, std::vector<Step>& dropped) {
  // This is a factor of 1.65: more than tracing adds, and less than two micro-batches.
  constexpr double kMostLogRatio = 0.5;
  constexpr std::size_t kComparedAtAnEdge = 16;
  const OrdinarySteps ordinary(steps);
  std::vector<double> log_ratios;
  std::optional<Time> first_traced;
  Duration traced_step{};
  for (std::size_t edge = 1; edge < ordinary.size(); ++edge) {
    const bool opens = ordinary[edge].measured;
    if (ordinary[edge - 1].measured == opens) continue;
    std::vector<Duration> before, after;
    for (std::size_t i = edge;
         i > 0 && before.size() < kComparedAtAnEdge && ordinary[i - 1].measured != opens; --i)
      before.push_back(ordinary[i - 1].mean_length());
    for (std::size_t i = edge;
         i < ordinary.size() && after.size() < kComparedAtAnEdge && ordinary[i].measured == opens; ++i)
      after.push_back(ordinary[i].mean_length());
    if (log_ratios.empty() && opens) first_traced = ordinary[edge].start;
    log_ratios.push_back(std::abs(std::log(ratio(median(before), median(after)))));
    traced_step = median(opens ? after : before);
  }
  if (log_ratios.empty()) return;
  // Only the steps before the first window were cut with no traced step to learn from.
  const Time miscut_until = median(log_ratios) >= kMostLogRatio   ? kMaxTime
                            : log_ratios.front() >= kMostLogRatio ? first_traced.value_or(kMinTime)
                                                                  : kMinTime;
  move_out(steps, dropped, [&](const Step& step) {
    const bool pause =
        step.slow && step.time(Tally::host_silent_ns) / step.count >= traced_step + kShortestPause;
    return !step.measured && step.start < miscut_until && !pause;
  });
}

/// Keeps the steps of the main loop that lie in `part`, and sets the flags of `rank.steady`.
StepsLeftOut choose_steps(RankResult& rank, Interval part) {
  std::vector<Step>& steps = rank.steps;
  StepsLeftOut left_out;
  move_out(steps, left_out.outside, [&](const Step& step) {
    // Thinned steps and slices are long, so those that lie mostly inside are kept.
    const bool coarse = step.count > 1 || step.source == StepSource::none;
    return coarse ? !part.holds(step.start + (step.end - step.start) / 2) &&
                        !Interval{step.start, step.end}.holds(part.start)
                  : step.start < part.start || step.end > part.end;
  });
  sort_by(steps, &Step::start);

  const StepSource on_gpu = main_source_of(steps, true), on_host = main_source_of(steps, false);
  const bool measured = on_gpu != StepSource::none ||
                        (on_host == StepSource::none && std::ranges::any_of(steps, &Step::measured));
  rank.step_source = measured ? on_gpu : on_host;
  // Between windows the calls are cut as the last traced steps were, whatever source that gives them.
  bool after_main_window = false;
  move_out(steps, left_out.other_loops, [&](const Step& step) {
    if (step.measured) after_main_window = measured && step.source == on_gpu;
    if (step.measured) return !after_main_window;
    if (step.source == StepSource::none) return measured || on_host != StepSource::none;
    return step.source != on_host && !after_main_window;
  });
  if (rank.step_source == StepSource::period || rank.step_source == StepSource::collective)
    drop_smaller_loops(steps, left_out.other_loops);
  drop_miscut_steps(steps, left_out.miscut);

  rank.steady = {.count = 0, .measured = measured};
  rank.steady.warmup =
      std::ranges::all_of(steps, [&](const Step& step) { return step.warmup || step.measured != measured; });
  return left_out;
}

/// Ranks and jobs run mostly the same kernels, and searching their names is a tenth of judging a summary.
KernelKind remembered_kind(std::string_view name, const std::vector<std::string>& communication_patterns) {
  constexpr std::size_t kMostRemembered = 2048;  // A few megabytes of the longest names.
  if (!communication_patterns.empty()) return kernel_kind(name, communication_patterns);
  thread_local std::unordered_map<std::string, KernelKind> kinds;
  if (kinds.size() == kMostRemembered) kinds.clear();
  const auto [known, fresh] = kinds.try_emplace(std::string(name));
  if (fresh) known->second = kernel_kind(name);
  return known->second;
}

std::vector<KernelTotal> list_kernels(const std::vector<Share>& shares, const Names& names,
                                      const AnalysisOptions& options) {
  const std::vector<Share> kernels = ranked(shares, Topic::kernel, names);
  std::vector<std::string_view> full;
  full.reserve(kernels.size());
  for (const Share& kernel : kernels) full.push_back(names[kernel.name]);
  const std::vector<std::string> shown = distinct_short_names(full);
  std::vector<KernelTotal> totals;
  totals.reserve(kernels.size());
  for (std::size_t i = 0; i < kernels.size(); ++i)
    totals.push_back({std::string(full[i]), shown[i],
                      remembered_kind(full[i], options.communication_patterns), kernels[i].count,
                      kernels[i].time});
  return totals;
}

/// Stored steps, or a part of the run, may be of another loop than the one whose marker was kept.
void name_step_marker(RankResult& rank) {
  const bool by_range = rank.step_source == StepSource::nvtx || rank.step_source == StepSource::user;
  const bool is_kernel =
      std::ranges::count(rank.kernels, rank.step_marker, &KernelTotal::name) > 0 &&
      std::ranges::none_of(rank.steady.shares, [&](const Share& share) {
        return share.topic == Topic::range && (*rank.names)[share.name] == rank.step_marker;
      });
  if (rank.step_source == StepSource::none || (by_range && is_kernel)) rank.step_marker.clear();
  if (by_range) rank.step_marker = range_family(rank.step_marker);
}

}  // namespace

StepSource main_source(const PerEnum<StepSource, Duration>& work) {
  constexpr int kFairShare = 5;  // One part in this many. A loop with less is warm-up or evaluation.
  for (const StepSource source : all_of<StepSource>())
    if (source != StepSource::none && work[source] > Duration{} && work[source] >= work.total() / kFairShare)
      return source;
  return StepSource::none;
}

void summarize_rank(RankResult& rank, RankTotals& totals, const AnalysisOptions& options) {
  // The agent stored its own count of what the analysis finds, and analysing again finds the same records.
  for (const Loss loss : all_of<Loss>()) {
    std::int64_t& count = rank.info.losses[loss];
    count = loss >= Loss::contradicted ? std::max(count, totals.losses[loss]) : count + totals.losses[loss];
  }
  const StepsLeftOut left_out = choose_steps(rank, options.part);
  check_job_steps(rank.steps);
  const Paces paces(rank.steps);
  const Duration unlike = sum_steady_steps(rank, paces, totals.unread_steps);
  book_time(rank, paces, left_out, unlike, totals, options.part);
  if (rank.step_source != StepSource::none)
    rank.step_time =
        median_length(rank.steps, [&](const Step& step) { return !step.warmup || is_steady(rank, step); });
  Step all{.count = 0, .shares = std::move(totals.kernels)};
  if (all.shares.empty())
    for (const Step& step : rank.steps) merge(all, step);
  rank.kernels = list_kernels(all.shares, *rank.names, options);
  rank.limits = std::move(totals.limits);
  rank.stacks = std::move(totals.stacks);
  rank.user_code = options.user_code;
  rank.step_marker = totals.step_marker;
  name_step_marker(rank);
}

void StepList::add(Step step) {
  if (!steps_.empty() && steps_.back().count < steps_per_entry_ && !step.slow && alike(steps_.back(), step)) {
    bytes_ -= bytes_of(steps_.back());
    merge(steps_.back(), step);
  } else {
    steps_.push_back(std::move(step));
  }
  bytes_ += bytes_of(steps_.back());
  if (bytes_ > most_bytes_) thin();
}

void StepList::thin() {
  steps_per_entry_ *= 2;
  // Slow steps stay apart, unless one entry in this many is slow, when that would free too little.
  constexpr int kTooManySlow = 8;
  const bool merge_slow = std::ranges::count_if(steps_, &Step::slow) * kTooManySlow >= std::ssize(steps_);
  std::vector<Step> thinned;
  std::vector<std::size_t> open;  // The newest entry of each kind that a step may still join.
  for (Step& step : steps_) {
    const auto kind =
        std::ranges::find_if(open, [&](std::size_t entry) { return alike(thinned[entry], step); });
    if (kind != open.end() && thinned[*kind].count < steps_per_entry_) {
      merge(thinned[*kind], std::exchange(step, {}));
      continue;
    }
    if (kind != open.end()) open.erase(kind);
    if (!merge_slow) open.clear();
    if (merge_slow || !step.slow) open.push_back(thinned.size());
    thinned.push_back(std::move(step));
  }
  bytes_ = 0;
  for (const Step& step : thinned) bytes_ += bytes_of(step);
  steps_ = std::move(thinned);
}

}  // namespace stepscope::analysis
