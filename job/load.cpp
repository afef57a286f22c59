#include "job/load.h"

#include "analysis/analyzer.h"
#include "analysis/gpu/limit_pass.h"
#include "analysis/model/api_names.h"
#include "analysis/model/rank_summary.h"
#include "analysis/rules/warnings/warnings.h"
#include "analysis/verdict.h"
#include "job/files.h"
#include "source/input/snapshot.h"
#include "source/nsys/nsys.h"
#include "source/own/recording.h"
#include "source/parallel.h"
#include "trace/text.h"

namespace stepscope::job {
namespace {

/// With more files than this, steps give up their lists of kernels once each rank has been judged. Those
/// lists would otherwise take most of the memory of a large job.
constexpr std::size_t kManyFiles = 16;

/// The agent found its steps with the settings that it had. Others need the activity, as far as it is kept.
bool needs_activity(const analysis::AnalysisOptions& options) {
  return !options.step_range.empty() || !options.communication_patterns.empty();
}

/// Stored steps hold neither a kernel's launch shape nor its limit, so these come from the newest kernels
/// that the file still has.
analysis::KernelLimits newest_kernel_limits(const source::Trace& trace, const RankInfo& rank,
                                            const analysis::AnalysisOptions& options) {
  // Several steps of most jobs, and few enough to read in some tens of milliseconds.
  constexpr std::int64_t kKernels = 30'000;
  if (!trace.database->select("CUPTI_ACTIVITY_KIND_KERNEL", {"start"}).next()) return {};  // A summary.
  source::Trace newest;
  const Interval span = source::read_newest_kernels(*trace.database, newest, kKernels);
  source::read_gpu_metrics(*trace.database, newest, span);
  newest.seal();

  analysis::KernelCatalog catalog(*newest.names, options.communication_patterns);
  analysis::LimitPass pass(rank.gpu, catalog);
  for (const source::TraceRank* each : newest.ranks())
    if (each->info.device == rank.device)
      newest.play(*each, [&](const Activity& stretch, Time) { pass.feed(stretch); });
  pass.finish();
  return pass.result();
}

analysis::RankResult judge_stored(const source::Trace& trace, const source::TraceRank& rank,
                                  const analysis::AnalysisOptions& options) {
  source::StoredTotals stored = source::read_stored_totals(*trace.database, rank.info.device, *trace.names);
  analysis::RankTotals totals{.step_marker = std::move(stored.step_marker),
                              .observed_from = stored.observed_from,
                              .stacks = std::move(stored.stacks)};
  if (options.part == kAllTime) {
    totals.kernels = std::move(stored.kernels);
    try {
      totals.limits = newest_kernel_limits(trace, rank.info, options);
    } catch (const sink::DatabaseError& error) {
      // The verdict rests on the stored steps, which could be read.
      totals.warnings.push_back(
          {WarningId::unreadable_file,
           sformat("The kernels in {} cannot be read: {}.", rank.info.path, source::plain_words(error))});
    }
  }
  return analysis::judge_rank(rank.info, trace.names, *rank.stored_steps, std::move(totals), options);
}

std::vector<analysis::RankResult> analyze_file(Files& files, std::size_t file, const Request& request,
                                               const OptionsOfRank& options_of) {
  const auto wanted = [](std::string_view name) {
    return analysis::call_kind(name) != analysis::CallKind::other;
  };
  std::vector<analysis::RankResult> results;
  files.visit(file, {.need_activity = needs_activity(request.analysis), .wants_call = wanted},
              [&](source::Trace& trace, source::TraceRank& rank) {
                results.push_back(analyze_rank(trace, rank, options_of(trace, rank.info)));
                if (files.paths().size() > kManyFiles)
                  for (Step& step : results.back().steps) {
                    step.shares = std::vector<Share>();
                    step.stacks = StackShares();
                  }
              });
  return results;
}

}  // namespace

analysis::RankResult analyze_rank(const source::Trace& trace, source::TraceRank& rank,
                                  const analysis::AnalysisOptions& options) {
  // The part of a run before its stall is judged like any other run.
  if (auto& agent = rank.info.agent; agent && agent->stall && options.part.end <= agent->stall->since)
    agent->stall.reset();
  if (rank.stored_steps && !needs_activity(options)) return judge_stored(trace, rank, options);
  analysis::StepList steps;
  const auto keep = [&](Step step) {
    if (step.end >= options.part.start && step.start <= options.part.end) steps.add(std::move(step));
  };
  analysis::Analyzer analyzer(*trace.names, rank.info.gpu, options, {keep});
  trace.play(rank, [&](const Activity& stretch, Time until) { analyzer.feed(stretch, until); });
  analyzer.finish();
  // The agent's doubt was of its own steps, and these have been found anew.
  std::erase_if(rank.info.warnings,
                [](const Warning& warning) { return warning.is(WarningId::ambiguous_steps); });
  const std::optional<Stall> stall = rank.info.agent ? rank.info.agent->stall : std::nullopt;
  return analysis::judge_rank(rank.info, trace.names, steps.take(), analyzer.totals(stall), options);
}

analysis::JobResult load(const Request& request) {
  Files files(request);
  return load(files, request,
              [&](const source::Trace&, const RankInfo& rank) { return rank_options(request, rank); });
}

analysis::JobResult load(Files& files, const Request& request, const OptionsOfRank& options_of) {
  std::vector<std::vector<analysis::RankResult>> by_file(files.paths().size());
  source::in_parallel(by_file.size(),
                      [&](std::size_t i) { by_file[i] = analyze_file(files, i, request, options_of); });
  const std::vector<Warning> unreadable = files.finish();
  std::vector<analysis::RankResult> ranks;
  for (std::vector<analysis::RankResult>& some : by_file) std::ranges::move(some, std::back_inserter(ranks));

  // A launcher or a worker that did no GPU work is no rank, unless it says that it is one.
  const auto idle = [](const analysis::RankResult& rank) {
    return rank.steps.empty() && rank.kernels.empty() && !rank.info.process.rank &&
           !rank.info.process.node_rank && std::ranges::none_of(rank.warnings, analysis::is_about_damage);
  };
  if (!std::ranges::all_of(ranks, idle)) std::erase_if(ranks, idle);
  const bool picked = !request.from.empty() || !request.to.empty();
  if (picked &&
      std::ranges::all_of(ranks, [](const analysis::RankResult& rank) { return rank.steps.empty(); }))
    throw Error("no whole step lies in that part of the run; analyze --steps shows when each began");
  analysis::AnalysisOptions options = request.analysis;
  for (const analysis::RankResult& rank : ranks)
    options.efficiency = or_stored(options.efficiency, rank.info.process.efficiency);
  analysis::JobResult job = analysis::judge_job(std::move(ranks), options);
  job.warnings.insert(job.warnings.begin(), unreadable.begin(), unreadable.end());
  return job;
}

}  // namespace stepscope::job
