#include "source/catalog/catalog.h"

#include <algorithm>
#include <ctime>
#include <map>
#include <set>
#include <tuple>

#include "sink/tables/facts.h"
#include "source/catalog/entry.h"
#include "trace/names.h"
#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

namespace fs = std::filesystem;

/// Ranks of one run overlap in time, but their hosts' clocks may differ by this much.
constexpr Duration kClockSkew = 1min;
/// Files that name no rank have only their times to go by, and a new run of nsys takes longer than this.
constexpr Duration kLongestGapInARun = 2s;

/// Tells the processes of one run apart: a node and a rank on it. A launcher that gives every process its
/// rank counts as one node, and so agrees with Lightning's first.
using RankKey = std::pair<int, int>;

std::optional<RankKey> rank_key(const CatalogEntry& entry) {
  const ProcessInfo& process = entry.meta.process;
  if (process.node_rank && process.local_rank) return RankKey{*process.node_rank, *process.local_rank};
  return process.rank ? std::optional(RankKey{0, *process.rank}) : std::nullopt;
}

/// Files that are known to be of one run. The first is the earliest.
struct Run {
  explicit Run(const CatalogEntry& entry)
      : entries{&entry}, when(entry.when), world_size(entry.meta.process.world_size) {
    if (const std::optional<RankKey> rank = rank_key(entry)) ranks.insert(*rank);
  }

  const CatalogEntry& first() const { return *entries.front(); }

  void absorb(const Run& later) {
    entries.insert(entries.end(), later.entries.begin(), later.entries.end());
    ranks.insert(later.ranks.begin(), later.ranks.end());
    when.end = std::max(when.end, later.when.end);
    if (!world_size) world_size = later.world_size;
  }

  std::vector<const CatalogEntry*> entries;
  std::set<RankKey> ranks;
  Interval when;
  std::optional<int> world_size;
};

bool within(Duration gap, const Run& earlier, const Run& later) {
  return later.when.start - earlier.when.end <= gap;
}

bool share_a_rank(const Run& a, const Run& b) {
  return std::ranges::any_of(b.ranks, [&](RankKey rank) { return a.ranks.contains(rank); });
}

/// Joins each run to the latest earlier one that it `belongs` to, of those that ended no more than `reach`
/// before it. `runs` is by start.
void join(std::vector<Run>& runs, Duration reach, const auto& belongs) {
  std::vector<Run> joined;
  std::vector<std::size_t> within_reach;
  for (Run& run : runs) {
    std::erase_if(within_reach, [&](std::size_t earlier) { return !within(reach, joined[earlier], run); });
    const auto home = std::find_if(within_reach.rbegin(), within_reach.rend(),
                                   [&](std::size_t earlier) { return belongs(joined[earlier], run); });
    if (home != within_reach.rend()) {
      joined[*home].absorb(run);
      continue;
    }
    within_reach.push_back(joined.size());
    joined.push_back(std::move(run));
  }
  runs = std::move(joined);
}

/// Whether two of our files were written under one torchrun agent, as far as they say.
bool on_one_node(const ProcessInfo& a, const ProcessInfo& b) {
  const bool placed = a.rank && a.local_rank && b.rank && b.local_rank;
  return a.host == b.host && (!placed || *a.rank - *a.local_rank == *b.rank - *b.local_rank);
}

/// Each node counts its own restarts, and not those that another node's failure caused. So counts tell
/// attempts apart only on one node, where an attempt also ends before the next begins. Files that share most
/// of the shorter one's time therefore ran side by side, on nodes that merely have one name.
bool of_other_attempts(const CatalogEntry& a, const CatalogEntry& b) {
  const bool side_by_side = 2 * overlap(a.when, b.when) > std::min(a.when.length(), b.when.length());
  return a.meta.process.restart_count != b.meta.process.restart_count &&
         on_one_node(a.meta.process, b.meta.process) && !side_by_side;
}

/// Whether what the two say of their jobs allows them to be one. A process that started the others, as under
/// mp.spawn, may know no world size.
bool compatible(const Run& earlier, const Run& later) {
  return (!earlier.world_size || !later.world_size || earlier.world_size == later.world_size) &&
         std::ranges::none_of(earlier.entries, [&](const CatalogEntry* entry) {
           return of_other_attempts(*entry, later.first());
         });
}

/// A script's background jobs share its process group. Unlike one job's workers, they may each have a folder.
bool started_as_one(const CatalogEntry& a, const CatalogEntry& b) {
  if (a.meta.launch != b.meta.launch || a.meta.process.host != b.meta.process.host) return false;
  const bool guessed = a.meta.launch.starts_with(sink::kProcessGroupLaunch) && a.meta.process.job_id.empty();
  return !guessed || a.meta.summaries_only != b.meta.summaries_only ||
         a.path.parent_path() == b.path.parent_path();
}

/// A worker's child inherits its rank, so a rank may repeat, but only while the first is still running.
bool launched_together(const Run& earlier, const Run& later) {
  const CatalogEntry& entry = later.first();
  return started_as_one(earlier.first(), entry) && compatible(earlier, later) &&
         (!share_a_rank(earlier, later) ||
          std::ranges::any_of(earlier.entries, [&](const CatalogEntry* other) {
            return rank_key(*other) == rank_key(entry) && other->when.end >= entry.when.start;
          }));
}

/// The surest evidence goes first, so that a file is not claimed by a run that merely has room for it.
void join_own_files(std::vector<Run>& runs) {
  join(runs, 0s, launched_together);
  // Without ranks, only a scheduler's id says that the processes of several hosts are one job.
  const auto joinable = [](const Run& earlier, const Run& later) {
    const ProcessInfo& process = later.first().meta.process;
    if (earlier.ranks.empty() != later.ranks.empty()) return false;
    return !later.ranks.empty()
               ? !share_a_rank(earlier, later)
               : !process.job_id.empty() && process.host != earlier.first().meta.process.host;
  };
  for (const Duration gap : {Duration{}, kClockSkew})
    join(runs, gap, [&](const Run& earlier, const Run& later) {
      return joinable(earlier, later) && compatible(earlier, later);
    });
}

void join_other_tools_files(std::vector<Run>& runs) {
  join(runs, 0s, [](const Run& earlier, const Run& later) { return !share_a_rank(earlier, later); });
  const auto pattern = [](const Run& run) { return range_family(trace_stem(run.first().path)); };
  // A report's time is only that of the file, which a copy changes.
  join(runs, Duration::max(), [&](const Run& earlier, const Run& later) {
    const bool ranked = !earlier.ranks.empty() && !later.ranks.empty();
    return (ranked ? !share_a_rank(earlier, later) : within(kLongestGapInARun, earlier, later)) &&
           (later.first().meta.process.world_size || pattern(earlier) == pattern(later));
  });
}

std::vector<Run> group(const std::vector<CatalogEntry>& entries) {
  using Key = std::tuple<TraceKind, std::string, std::string, std::optional<int>>;
  std::map<Key, std::vector<Run>> alike;
  for (const CatalogEntry& entry : entries) {
    const ProcessInfo& process = entry.meta.process;
    // The ranks of one job may have several users, as in pods, but then they share an id.
    const std::string owner = process.job_id.empty() ? process.user + '/' + process.job_name : "";
    alike[{entry.kind, process.job_id, owner,
           entry.kind == TraceKind::own ? std::nullopt : process.world_size}]
        .emplace_back(entry);
  }
  std::vector<Run> all;
  for (auto& [key, runs] : alike) {
    const TraceKind kind = std::get<TraceKind>(key);
    if (runs.front().first().is_trace())
      kind == TraceKind::own ? join_own_files(runs) : join_other_tools_files(runs);
    std::ranges::move(runs, std::back_inserter(all));
  }
  return all;
}

/// By start, with each recording once: its detail file, or else its newest summary copy. A copy
/// has the id of its original, and names the same process and job.
std::vector<CatalogEntry> distinct(std::vector<CatalogEntry> entries) {
  sort_by(entries, [](const CatalogEntry& entry) {
    return std::tuple(entry.when.start, entry.meta.summaries_only, -to_ns(entry.when.end),
                      std::string_view(entry.path.native()));
  });
  std::set<std::tuple<std::string, std::string, std::int64_t, std::string>> seen;
  std::erase_if(entries, [&](const CatalogEntry& entry) {
    const std::string& id = entry.meta.recording_id;
    const ProcessInfo& process = entry.meta.process;
    return entry.kind == TraceKind::own && !id.empty() &&
           !seen.emplace(id, process.host, process.pid, process.job_id).second;
  });
  return entries;
}

std::string id_of(const Run& run) {
  if (run.first().kind == TraceKind::own) return run.first().meta.recording_id.substr(0, 8);
  // What the ranks' names have in common: "ddp" for ddp.rank0 and ddp.rank1.
  const std::string stem = trace_stem(run.first().path);
  const std::string before_rank = stem.substr(0, lowercase(stem).find("rank"));
  const std::size_t last = before_rank.find_last_not_of("-_.");
  return last == before_rank.npos ? stem : before_rank.substr(0, last + 1);
}

CatalogJob job_of(Run run) {
  const CatalogEntry& first = run.first();
  CatalogJob job{.id = id_of(run),
                 .job_id = first.meta.process.job_id,
                 .program = first.meta.process.program,
                 // A damaged file must not hide the runs that can be read.
                 .started_ns = first.is_trace() ? to_ns(run.when.start) : 0,
                 .ended_ns = first.is_trace() ? to_ns(run.when.end) : 0,
                 .problem = first.problem};
  sort_by(run.entries,
          [](const CatalogEntry* entry) { return std::tie(entry->meta.process.rank, entry->path); });
  for (const CatalogEntry* entry : run.entries) job.files.push_back(entry->path);
  return job;
}

std::vector<CatalogJob> jobs_of(const std::vector<CatalogEntry>& entries) {
  std::vector<CatalogJob> jobs;
  for (Run& run : group(entries)) jobs.push_back(job_of(std::move(run)));
  sort_by(jobs, [](const CatalogJob& job) { return std::pair(job.problem.empty(), job.started_ns); });
  std::map<std::string, int> uses;
  for (CatalogJob& job : jobs)
    if (const int use = ++uses[job.id]; use > 1) job.id += sformat("~{}", use);
  std::ranges::reverse(jobs);
  return jobs;
}

bool own_ranks_repeat(const std::vector<CatalogEntry>& entries) {
  std::set<RankKey> seen;
  return std::ranges::any_of(entries, [&](const CatalogEntry& entry) {
    const std::optional<RankKey> rank = rank_key(entry);
    return entry.kind == TraceKind::own && rank && !seen.insert(*rank).second;
  });
}

/// Keeps the user's order, which is all that numbers the ranks of files that name none.
CatalogJob job_as_named(const std::vector<CatalogEntry>& entries, const std::vector<fs::path>& paths) {
  CatalogJob job = job_of(Run(entries.front()));
  std::set<fs::path> left;
  for (const CatalogEntry& entry : entries) left.insert(entry.path);
  job.files.clear();
  job.problem.clear();  // Whoever reads a file that the user named says what is wrong with it.
  for (const fs::path& path : paths)
    if (left.erase(path) > 0) job.files.push_back(path);
  return job;
}

/// Throws Error for a path that does not exist.
bool is_folder(const fs::path& path) {
  std::error_code error;
  const bool folder = fs::is_directory(path, error);
  if (error == std::errc::no_such_file_or_directory)
    throw Error(sformat(
        "{}: {}", path.string(),
        fs::is_symlink(path, error) ? "a link to a file that does not exist" : "no such file or folder"));
  if (error) throw Error(sformat("{}: {}", path.string(), error.message()));
  return folder;
}

}  // namespace

std::vector<CatalogJob> find_jobs(const std::vector<fs::path>& paths) {
  FolderSearch search;
  bool all_named = true;
  for (const fs::path& path : paths) {
    const bool folder = is_folder(path);
    folder ? search.add_folder(path) : search.add_file(path);
    all_named = all_named && !folder;
  }
  const std::vector<CatalogEntry> entries = distinct(search.finish(!all_named));
  if (all_named && !entries.empty() && !own_ranks_repeat(entries)) return {job_as_named(entries, paths)};
  return jobs_of(entries);
}

std::vector<CatalogJob> find_all_jobs(const std::vector<fs::path>& paths) {
  FolderSearch search;
  for (const fs::path& path : paths) is_folder(path) ? search.add_tree(path) : search.add_file(path);
  return jobs_of(distinct(search.finish(true)));
}

std::vector<fs::path> files_of_launch(const std::vector<fs::path>& folders, const std::string& launch) {
  FolderSearch search;
  for (const fs::path& folder : folders) search.add_folder(folder);
  std::vector<CatalogEntry> entries = search.finish(false);
  std::erase_if(entries, [&](const CatalogEntry& entry) {
    return entry.kind != TraceKind::own || entry.meta.launch != launch;
  });
  std::vector<CatalogJob> jobs = jobs_of(distinct(std::move(entries)));
  return jobs.empty() ? std::vector<fs::path>{} : std::move(jobs.front().files);
}

const CatalogJob& choose_job(const std::vector<CatalogJob>& jobs, const std::string& id) {
  if (jobs.empty())
    throw Error("no trace found: looked for *.sqlite, *.nsys-rep and torch.profiler's *.json");
  if (id.empty()) return jobs.front();
  for (const auto field : {&CatalogJob::id, &CatalogJob::job_id})
    if (const auto job = std::ranges::find(jobs, id, field); job != jobs.end()) return *job;
  constexpr std::size_t kMostNamed = 8;
  std::string choices = jobs.front().id;
  for (std::size_t i = 1; i < std::min(jobs.size(), kMostNamed); ++i) choices += ", " + jobs[i].id;
  throw Error(sformat("no job {} here; the newest are {}", id, choices));
}

std::string describe(const CatalogJob& job) {
  std::array<char, 32> date{"unreadable"};
  const std::time_t seconds = job.started_ns / 1'000'000'000;
  if (std::tm local{}; job.started_ns != 0 && localtime_r(&seconds, &local) != nullptr)
    std::strftime(date.data(), date.size(), "%Y-%m-%d %H:%M:%S", &local);
  std::string line = sformat("{}  {}  {}", job.id, date.data(), count_text(std::ssize(job.files), "file"));
  if (!job.job_id.empty()) line += "  job " + job.job_id;
  if (!job.program.empty()) line += "  " + job.program;
  return printable(line);
}

}  // namespace stepscope::source
