#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>
#include <span>
#include <utility>

#include "source/catalog/entry.h"
#include "source/parallel.h"
#include "trace/names.h"
#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

namespace fs = std::filesystem;

struct Listing {
  std::vector<fs::path> files, folders;  ///< Links come last, so that a file goes by its real name.
  std::error_code error;
};

Listing list(const fs::path& folder) {
  Listing listing;
  std::vector<fs::directory_entry> all;
  for (fs::directory_iterator entry(folder, listing.error);
       !listing.error && entry != fs::directory_iterator(); entry.increment(listing.error)) {
    std::error_code unknown;
    if (!entry->path().filename().native().starts_with('.') &&
        (suffix_index(entry->path()) || entry->is_directory(unknown)))
      all.push_back(*entry);
  }
  sort_by(all, [](const fs::directory_entry& entry) {
    std::error_code unknown;
    return std::tuple(entry.is_symlink(unknown), suffix_index(entry.path()),
                      std::string_view(entry.path().native()));
  });
  for (const fs::directory_entry& entry : all) {
    std::error_code unknown;
    if (entry.is_directory(unknown))
      listing.folders.push_back(entry.path());
    else if (!entry.is_other(unknown))  // A FIFO, a socket or a device is nobody's trace.
      listing.files.push_back(entry.path());
  }
  return listing;
}

/// "rank3.sqlite" and "rank4.sqlite" have one, and so do all the names that the agent makes.
using NamePattern = std::pair<std::optional<std::size_t>, std::string>;
NamePattern name_pattern(const fs::path& path) {
  const std::string pattern = range_family(trace_stem(path));
  return {suffix_index(path), pattern.starts_with("#-#-") ? "#-#-" : pattern};
}

/// An empty or garbled file says nothing of itself, so only its name can show that it was to be a trace.
bool is_named_like_a_trace(const fs::path& path, const std::set<NamePattern>& of_traces) {
  return contains(path.filename().native(), ".pt.trace.json") || path.extension() == ".nsys-rep" ||
         of_traces.contains(name_pattern(path));
}

bool same_bytes(const fs::path& a, const fs::path& b) {
  std::ifstream first(a, std::ios::binary), second(b, std::ios::binary);
  using Bytes = std::istreambuf_iterator<char>;
  return first && second && std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

/// Copying a folder turns its links into files. Our own files have ids, which give their copies away.
void drop_copies(std::vector<CatalogEntry>& entries) {
  // By size, and by rank in the path.
  std::multimap<std::pair<std::uintmax_t, std::optional<int>>, fs::path> kept;
  std::erase_if(entries, [&](const CatalogEntry& entry) {
    if (entry.kind != TraceKind::nsys && entry.kind != TraceKind::torch_profiler) return false;
    std::error_code unknown;
    const std::pair key(fs::file_size(entry.path, unknown), rank_in_name(entry.path.native()));
    const auto [first, last] = kept.equal_range(key);
    if (std::any_of(first, last, [&](const auto& other) { return same_bytes(other.second, entry.path); }))
      return true;
    kept.emplace(key, entry.path);
    return false;
  });
}

}  // namespace

bool FolderSearch::is_new(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) != 0 || seen_.emplace(status.st_dev, status.st_ino).second;
}

void FolderSearch::add_file(const fs::path& file) {
  if (is_new(file)) entries_.push_back(inspect_file(file, false));
}

void FolderSearch::add_folder(const fs::path& folder) {
  constexpr int kDepth = 4;  // Enough for a folder each for user, job and host.
  search(folder, kDepth);
}

void FolderSearch::add_tree(const fs::path& folder) {
  whole_trees_ = true;
  std::vector<Paths> traces;
  Paths folders{folder};
  for (std::size_t next = 0; next < folders.size(); ++next)
    std::ranges::move(look_in(folders[next], traces), std::back_inserter(folders));
  inspect(traces);
}

FolderSearch::Paths FolderSearch::look_in(const fs::path& folder, std::vector<Paths>& traces) {
  if (!is_new(folder)) return {};
  Listing listing = list(folder);
  // Retention may remove a folder between two looks.
  if (listing.error && listing.error != std::errc::no_such_file_or_directory)
    entries_.push_back(
        {.path = folder,
         .kind = TraceKind::unreadable,
         .problem = sformat("{}: cannot read the folder: {}", folder.string(), listing.error.message())});
  std::map<std::string, std::size_t> by_stem;
  for (fs::path& file : listing.files) {
    if (!is_new(file)) continue;
    const auto [place, is_first] = by_stem.try_emplace(trace_stem(file), traces.size());
    if (is_first) traces.emplace_back();
    traces[place->second].push_back(std::move(file));
  }
  return std::move(listing.folders);
}

void FolderSearch::inspect(const std::vector<Paths>& traces) {
  std::vector<std::vector<CatalogEntry>> found(traces.size());
  in_parallel(traces.size(), [&](std::size_t trace) {
    for (const fs::path& form : traces[trace])
      if (found[trace].emplace_back(inspect_file(form, false)).is_trace()) return;
  });
  for (std::vector<CatalogEntry>& forms : found)
    for (CatalogEntry& entry : std::exchange(forms, {}))
      (entry.kind == TraceKind::foreign ? foreign_ : entries_).push_back(std::move(entry));
}

void FolderSearch::search(const fs::path& folder, int depth) {
  std::vector<Paths> traces;
  const Paths folders = look_in(folder, traces);
  const std::size_t before = entries_.size();
  inspect(traces);
  const auto has_gpu_work = [](const CatalogEntry& entry) {
    return entry.is_trace() && why_no_gpu_work(entry.path).empty();
  };
  if (depth == 0 || folders.empty() || std::ranges::any_of(std::span(entries_).subspan(before), has_gpu_work))
    return;
  for (const fs::path& below : folders) search(below, depth - 1);
}

std::vector<CatalogEntry> FolderSearch::finish(bool compare) {
  if (compare && (entries_.size() > 1 || whole_trees_)) {
    drop_copies(entries_);
    in_parallel(entries_.size(), [&](std::size_t i) {
      if (entries_[i].kind == TraceKind::nsys && entries_[i].packed)
        entries_[i] = inspect_file(entries_[i].path, true);
    });
    const auto packed_foreign = [](const CatalogEntry& entry) {
      return entry.kind == TraceKind::foreign && entry.packed;
    };
    std::ranges::copy_if(entries_, std::back_inserter(foreign_), packed_foreign);
    std::erase_if(entries_, packed_foreign);
  }
  std::set<NamePattern> of_traces;
  for (const CatalogEntry& entry : entries_)
    if (entry.is_trace() && !foreign_.empty()) of_traces.insert(name_pattern(entry.path));
  const bool any_database = entries_.empty() || whole_trees_;
  for (CatalogEntry& entry : foreign_)
    if (is_named_like_a_trace(entry.path, of_traces) ||
        (any_database && !contains(entry.path.filename().native(), ".json")))
      entries_.push_back(std::move(entry));
  return std::move(entries_);
}

}  // namespace stepscope::source
