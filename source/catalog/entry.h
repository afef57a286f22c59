// Where the trace files are, and what can be learned quickly of each: whose it is, and when it was made.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "source/own/recording.h"
#include "trace/time.h"

namespace stepscope::source {

/// `foreign` is any file that is not a trace. `unreadable` may be one, or a folder with some.
enum class TraceKind : std::uint8_t { own, nsys, torch_profiler, unreadable, foreign };

struct CatalogEntry {
  std::filesystem::path path;
  TraceKind kind = TraceKind::nsys;
  /// Another tool's file has only `process.rank` and `process.world_size`, and those only if it says.
  OwnMeta meta;
  Interval when;  ///< In Unix time.
  bool packed = false;
  std::string problem;  ///< For the last two kinds: the path, and the cause.

  bool is_trace() const { return kind < TraceKind::unreadable; }
};

/// Unpacks a packed SQLite file only if `unpack`, and never exports a report.
CatalogEntry inspect_file(const std::filesystem::path& path, bool unpack);

/// Why a trace can give no verdict on a GPU, with its path; empty if it may. It may read the whole file.
std::string why_no_gpu_work(const std::filesystem::path& path);

/// How quick a file of this name is to read, from 0 for the quickest. Nothing if no trace is so named.
std::optional<std::size_t> suffix_index(const std::filesystem::path& path);

/// The number in "job.rank3.sqlite" and the like.
std::optional<int> rank_in_name(std::string_view name);

/// The file's name without the suffixes that tell its form.
std::string trace_stem(const std::filesystem::path& path);

/// Finds the traces in folders as users have them: among other programs' files, links and closed folders.
/// Each file counts once, however many names and links lead to it.
class FolderSearch {
 public:
  void add_file(const std::filesystem::path& file);

  /// Adds the traces in a folder or, if it has none with GPU work, also those in the folders below it. Of a
  /// trace that is there in several forms, such as a report and its export, only the quickest to read.
  void add_folder(const std::filesystem::path& folder);

  /// Adds the traces in a folder and in all those below it. A file there that has a database's or a report's
  /// name, and is no trace, is kept among those that could not be read.
  void add_tree(const std::filesystem::path& folder);

  /// The traces, and what could not be read. Another program's file is left out, unless its name says that it
  /// should have been a trace, or there is nothing else. `compare` says that the entries will be sorted into
  /// jobs, for which packed files have to be opened and copies left out.
  std::vector<CatalogEntry> finish(bool compare);

 private:
  using Paths = std::vector<std::filesystem::path>;

  void search(const std::filesystem::path& folder, int depth);
  /// Adds each new trace in the folder to `traces`, as the files of its forms. Returns the folders in it.
  Paths look_in(const std::filesystem::path& folder, std::vector<Paths>& traces);
  /// Keeps the first form of each that is a trace, and those before it that are not.
  void inspect(const std::vector<Paths>& traces);
  bool is_new(const std::filesystem::path& path);

  std::set<std::pair<dev_t, ino_t>> seen_;
  bool whole_trees_ = false;
  std::vector<CatalogEntry> entries_;
  std::vector<CatalogEntry> foreign_;  ///< Found in folders, rather than named.
};

}  // namespace stepscope::source
