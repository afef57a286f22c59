#include "job/files.h"

#include <algorithm>
#include <cmath>

#include "analysis/rules/warnings/warnings.h"
#include "sink/sqlite/database.h"
#include "source/catalog/catalog.h"
#include "source/catalog/entry.h"
#include "trace/text.h"

namespace stepscope::job {
namespace {

/// A server's front end or a data loader may write a trace of its own, later than the workers do.
void pass_over_newest_without_gpu_work(std::vector<source::CatalogJob>& jobs, const Listener& listener) {
  while (jobs.size() > 1) {
    std::vector<std::string> causes;
    for (const std::filesystem::path& file : jobs.front().files) {
      causes.push_back(source::why_no_gpu_work(file));
      if (causes.back().empty()) return;
    }
    for (const std::string& cause : causes) listener.note("passed over " + cause);
    jobs.erase(jobs.begin());
  }
}

void list_jobs(const std::vector<source::CatalogJob>& jobs, const Listener& listener) {
  constexpr std::size_t kMostListed = 10;
  listener.note(
      sformat("found {} jobs, and took the newest; choose another with --job ID, or rank them all with "
              "`stepscope fleet`",
              jobs.size()));
  for (std::size_t i = 0; i < std::min(jobs.size(), kMostListed); ++i)
    listener.note(sformat("{} {}", i == 0 ? '*' : ' ', source::describe(jobs[i])));
}

}  // namespace

Files::Files(const Request& request) : request_(request) {
  std::vector<source::CatalogJob> jobs = source::find_jobs({request.paths.begin(), request.paths.end()});
  if (jobs.empty())
    throw Error(sformat("{}: no trace there (did the job run any GPU work?)", request.paths.front()));
  const source::CatalogJob& asked_for = source::choose_job(jobs, request.job);
  if (!asked_for.problem.empty()) throw Error(asked_for.problem);
  paths_ = asked_for.files;
  for (const source::CatalogJob& unreadable : jobs) {
    if (unreadable.problem.empty()) continue;
    request.listener.input(unreadable.files.front());
    problems_.push_back(unreadable.problem);
  }
  if (request.job.empty()) {
    std::erase_if(jobs, [](const source::CatalogJob& one) { return !one.problem.empty(); });
    pass_over_newest_without_gpu_work(jobs, request.listener);
    if (jobs.size() > 1) list_jobs(jobs, request.listener);
    paths_ = jobs.front().files;
  }
  std::ranges::for_each(paths_, request.listener.input);
  visits_.resize(paths_.size());
}

void Files::report_progress(std::size_t file, double share) {
  const std::lock_guard lock(progress_mutex_);
  visits_[file].share_done = share;
  double sum = 0;
  for (const Visit& visit : visits_) sum += visit.share_done;
  request_.listener.progress(sum / static_cast<double>(visits_.size()));
}

void Files::visit(std::size_t file, source::ReadOptions options, const RankVisitor& visitor) {
  constexpr double kReadingShare = 0.75;  // Reading takes longer than the analysis does.
  options.progress = [&](double share) { report_progress(file, kReadingShare * share); };
  std::unique_ptr<source::Trace> trace;
  try {
    trace = source::open_trace(paths_[file], options);
  } catch (const source::NoRoom&) {
    throw;
  } catch (const Error& error) {
    visits_[file].no_gpu_work = dynamic_cast<const source::NoGpuWork*>(&error) != nullptr;
    if (!visits_[file].no_gpu_work && std::ranges::count(request_.paths, paths_[file].native()) > 0) throw;
    visits_[file].why_passed_over = error.what();
    return;
  }
  try {
    const std::vector<source::TraceRank*> ranks = trace->ranks();
    for (double done = 0; source::TraceRank * rank : ranks) {
      visitor(*trace, *rank);
      report_progress(file, std::lerp(kReadingShare, 1.0, ++done / static_cast<double>(ranks.size())));
    }
  } catch (const std::bad_alloc&) {
    source::rethrow_for_file(paths_[file]);
  } catch (const sink::DatabaseError&) {  // A visitor may read tables of its own.
    source::rethrow_for_file(paths_[file]);
  }
}

std::vector<Warning> Files::finish() {
  if (all_passed_over()) throw Error(visits_.front().why_passed_over);
  for (const Visit& visit : visits_) {
    if (visit.no_gpu_work)
      request_.listener.note("passed over " + visit.why_passed_over);
    else if (!visit.why_passed_over.empty())
      problems_.push_back(visit.why_passed_over);
  }
  std::vector<Warning> warnings;
  warnings.reserve(problems_.size());
  for (const std::string& problem : problems_)
    warnings.push_back({WarningId::unreadable_file,
                        sformat("Left out {}. If it is part of this job, the result lacks it.", problem)});
  analysis::keep_first_few(warnings, WarningId::unreadable_file);
  return warnings;
}

std::vector<std::pair<std::filesystem::path, std::string>> Files::unreadable() const {
  std::vector<std::pair<std::filesystem::path, std::string>> found;
  for (std::size_t i = 0; i < paths_.size(); ++i)
    if (!visits_[i].no_gpu_work && !visits_[i].why_passed_over.empty())
      found.emplace_back(paths_[i], visits_[i].why_passed_over);
  return found;
}

std::string common_folder(const std::vector<std::filesystem::path>& files) {
  std::error_code deleted;
  const std::filesystem::path here = std::filesystem::current_path(deleted);
  const auto whole = [&](const std::filesystem::path& file) { return (here / file).lexically_normal(); };
  std::filesystem::path folder = whole(files.front()).parent_path();
  for (const std::filesystem::path& file : files)
    while (folder.has_relative_path() && !whole(file).native().starts_with(folder.native() + '/'))
      folder = folder.parent_path();
  const std::filesystem::path relative = folder.lexically_relative(here);
  return relative.empty() || *relative.begin() == ".." || relative.string().starts_with('-') ? folder
                                                                                             : relative;
}

std::vector<std::filesystem::path> files_of(const Request& request) {
  Files files(request);
  for (const Warning& warning : files.finish()) request.listener.note(warning.message);
  return files.paths();
}

}  // namespace stepscope::job
