#include "job/fleet.h"

#include <mutex>

#include "job/load.h"
#include "source/own/recording.h"
#include "source/parallel.h"
#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::job {
namespace {

/// What reading one run gave.
struct RunReading {
  std::optional<analysis::FleetJob> digest;
  std::vector<analysis::FileProblem> problems;
  bool outside_period = false;
};

/// The part of `period` that matters to a rank, on the rank's own clock.
Interval part_of_run(Interval period, const source::CatalogJob& run, const source::Trace& trace,
                     const RankInfo& rank) {
  const bool cut_before = period.start > at_ns(run.started_ns), cut_after = period.end < at_ns(run.ended_ns);
  if (!cut_before && !cut_after) return kAllTime;
  // Our files are placed by the machine's clock, as they are in the list of jobs.
  const std::int64_t zero = rank.agent && trace.database
                                ? source::read_own_meta(*trace.database).started_unix_ns
                                : rank.epoch_ns.value_or(run.started_ns);
  const Duration shift{std::clamp(zero, run.started_ns, run.ended_ns)};
  return {cut_before ? period.start - shift : kMinTime, cut_after ? period.end - shift : kMaxTime};
}

/// These files could be read, but they hold less than the job wrote.
void note_damage(const analysis::JobResult& job, std::vector<analysis::FileProblem>& problems) {
  for (const analysis::RankResult& rank : job.ranks)
    for (const Warning& warning : rank.warnings)
      if (warning.is(WarningId::missing_tables) || warning.is(WarningId::missing_rows) ||
          warning.is(WarningId::impossible_steps) || warning.is(WarningId::unreadable_file))
        problems.push_back({rank.info.path, sformat("{}: {}", rank.info.path, warning.message)});
}

RunReading read_run(const source::CatalogJob& run, const FleetRequest& fleet) {
  if (!run.problem.empty()) return {.problems = {{run.files.front(), run.problem}}};
  if (at_ns(run.ended_ns) < fleet.period.start || at_ns(run.started_ns) >= fleet.period.end)
    return {.outside_period = true};
  const Request request{.analysis = {.efficiency = {.gpu_hour_cost = fleet.gpu_hour_cost}}};
  Files files(request, run.files);
  RunReading reading;
  try {
    const analysis::JobResult job =
        load(files, request, [&](const source::Trace& trace, const RankInfo& rank) {
          return analysis::AnalysisOptions{.part = part_of_run(fleet.period, run, trace, rank)};
        });
    analysis::FleetJob digest = analysis::digest_of(job);
    digest.id = run.id;
    digest.path = common_folder(run.files);
    digest.started_ns = run.started_ns;
    reading.outside_period = fleet.period != kAllTime && digest.time.total() <= 0;
    if (!reading.outside_period) reading.digest = std::move(digest);
    note_damage(job, reading.problems);
  } catch (const std::exception& error) {
    if (!files.all_passed_over()) {
      const auto named = std::ranges::find_if(run.files, [&](const std::filesystem::path& file) {
        return std::string_view(error.what()).starts_with(file.native());
      });
      const std::string first = run.files.front();
      reading.problems.push_back(named != run.files.end()
                                     ? analysis::FileProblem{*named, error.what()}
                                     : analysis::FileProblem{first, first + ": " + error.what()});
    }
  }
  for (auto& [path, message] : files.unreadable()) reading.problems.push_back({path, std::move(message)});
  return reading;
}

}  // namespace

analysis::Fleet load_fleet(const FleetRequest& request) {
  const std::vector<source::CatalogJob> runs =
      source::find_all_jobs({request.paths.begin(), request.paths.end()});
  std::vector<analysis::FleetJob> digests;
  std::vector<analysis::FileProblem> problems;
  std::size_t done = 0;
  bool any_outside = false;
  std::mutex mutex;
  source::in_parallel(runs.size(), [&](std::size_t index) {
    RunReading reading = read_run(runs[index], request);
    const std::lock_guard lock(mutex);
    if (reading.digest) digests.push_back(std::move(*reading.digest));
    std::ranges::move(reading.problems, std::back_inserter(problems));
    any_outside |= reading.outside_period;
    request.progress(static_cast<double>(++done) / static_cast<double>(runs.size()));
  });
  // The threads finish in any order.
  sort_by(digests, [](const analysis::FleetJob& run) { return std::string_view(run.id); });
  sort_by(problems, [](const analysis::FileProblem& problem) { return std::string_view(problem.message); });
  if (digests.empty() && !any_outside)
    throw Error(problems.empty()
                    ? sformat("{}: no trace there (did the job run any GPU work?)", request.paths.front())
                    : problems.front().message);
  analysis::Fleet fleet = analysis::judge_fleet(std::move(digests), request.order);
  fleet.period = request.period;
  fleet.problems = std::move(problems);
  return fleet;
}

}  // namespace stepscope::job
