// The files of the job that a request means, and what becomes of those that cannot be read.
#pragma once

#include <algorithm>
#include <mutex>

#include "job/request.h"
#include "source/catalog/catalog.h"

namespace stepscope::job {

using RankVisitor = std::function<void(source::Trace&, source::TraceRank&)>;

class Files {
 public:
  /// Takes the job that is asked for, or else the newest that has GPU work. Throws Error if there is none.
  explicit Files(const Request& request);
  /// Takes these files, whatever the request names.
  Files(const Request& request, std::vector<std::filesystem::path> paths)
      : request_(request), paths_(std::move(paths)), visits_(paths_.size()) {}
  ~Files() { request_.listener.progress(1); }

  const std::vector<std::filesystem::path>& paths() const { return paths_; }

  /// Opens one of paths(), and visits its ranks. It passes over a file without GPU work, and an unreadable
  /// one that was found in a folder rather than named. Different files may be visited on different threads.
  void visit(std::size_t file, source::ReadOptions options, const RankVisitor& visitor);

  /// Call it once the files have been visited. Gives a warning for whatever could not be read and may be a
  /// part of the job. If every file was passed over, throws Error with the cause for the first.
  std::vector<Warning> finish();

  bool all_passed_over() const { return std::ranges::count(visits_, "", &Visit::why_passed_over) == 0; }
  /// Those of paths() that were passed over because they cannot be read, each with the cause.
  std::vector<std::pair<std::filesystem::path, std::string>> unreadable() const;

 private:
  struct Visit {
    double share_done = 0;
    std::string why_passed_over;
    bool no_gpu_work = false;
  };

  void report_progress(std::size_t file, double share);

  const Request& request_;
  std::vector<std::filesystem::path> paths_;
  std::vector<Visit> visits_;          ///< One for each of `paths_`.
  std::vector<std::string> problems_;  ///< The causes for what could not be read.
  std::mutex progress_mutex_;
};

/// The files of the job, with a note for each that is known to be unreadable.
std::vector<std::filesystem::path> files_of(const Request& request);

/// The deepest folder that holds all of them, as briefly as it can be named from here.
std::string common_folder(const std::vector<std::filesystem::path>& files);

}  // namespace stepscope::job
