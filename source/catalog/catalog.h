// Which files belong to which job, and how each is opened.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "source/trace.h"

namespace stepscope::source {

/// One run of one job. A restart is another run.
struct CatalogJob {
  std::string id;       ///< For --job. Unique in its list, and unchanged when later runs join the folder.
  std::string job_id;   ///< The scheduler's, which restarts share. May be empty.
  std::string program;  ///< May be empty.
  std::int64_t started_ns = 0, ended_ns = 0;  ///< Unix time. The end is as far as the files say.
  /// By rank, where known. Of a detail file and its summary copy, only one.
  std::vector<std::filesystem::path> files;
  /// Set for an entry that stands for one file or folder which cannot be read: its path, and the cause.
  std::string problem;
};

/// The jobs in these files and folders, newest first, and then whatever could not be read. Files that are
/// named one by one are a single job unless they are ours and repeat a rank. A folder that holds no trace
/// itself is searched a few levels down. Throws Error for a path that does not exist.
std::vector<CatalogJob> find_jobs(const std::vector<std::filesystem::path>& paths);

/// The same for a whole fleet. It looks in every folder below these, and sorts named files into jobs too.
std::vector<CatalogJob> find_all_jobs(const std::vector<std::filesystem::path>& paths);

/// The newest run among our files with this Identity::launch. Folders that are absent count as empty.
std::vector<std::filesystem::path> files_of_launch(const std::vector<std::filesystem::path>& folders,
                                                   const std::string& launch);

/// The job with this id, or else the newest with this `job_id`; the newest of all if `id` is empty.
/// Throws Error, naming the choices, if there is none.
const CatalogJob& choose_job(const std::vector<CatalogJob>& jobs, const std::string& id);

/// One line: "9f3a61c2  2026-03-01 14:00:05  8 files  job 4711  train.py".
std::string describe(const CatalogJob& job);

/// Reads one of our files, an nsys export or a torch.profiler trace, packed or not. Never changes it.
/// Throws Error, or one of the kinds in byte_stream.h, with the path and the cause.
std::unique_ptr<Trace> open_trace(const std::filesystem::path& path, const ReadOptions& options = {});

/// Call it in a catch block. Puts the path before the cause, and turns a lack of memory into NoRoom.
[[noreturn]] void rethrow_for_file(const std::filesystem::path& path);

}  // namespace stepscope::source
