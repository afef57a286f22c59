#include "sink/retention.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "sink/private_files.h"
#include "sink/tables/facts.h"
#include "sink/tables/schema.h"
#include "trace/descriptor.h"

namespace stepscope::sink {
namespace {

namespace fs = std::filesystem;

/// A running job writes its file each second, and its summary copy at least once a minute.
constexpr Duration kQuiet = 10min;

struct Usage {
  Duration age = Duration::max();
  std::int64_t bytes = 0;
};

struct Finished {
  fs::path path;
  Usage usage;
};

/// Empty unless it is a plain file of this user's. Making a file read-only is a way to say "keep this".
std::optional<Usage> usage_of(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
      (status.st_mode & S_IWUSR) == 0)
    return std::nullopt;
  const Duration written = std::chrono::seconds{status.st_mtim.tv_sec} + Duration{status.st_mtim.tv_nsec};
  return Usage{std::chrono::system_clock::now().time_since_epoch() - written, status.st_size};
}

bool ours(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
  constexpr off_t kApplicationIdOffset = 68;
  std::uint32_t id = 0;
  return file && pread(file.get(), &id, sizeof id, kApplicationIdOffset) == sizeof id &&
         ntohl(id) == kApplicationId;
}

/// Empty where the file system cannot say.
std::optional<bool> locked(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock {};
  lock.l_type = F_WRLCK;
  if (!file || fcntl(file.get(), F_GETLK, &lock) != 0) return std::nullopt;
  return lock.l_type != F_UNLCK;
}

bool says_it_finished(const fs::path& path) try {
  return Database(path, SQLITE_OPEN_READONLY).number("SELECT finished FROM STEPSCOPE_STATUS") != 0;
} catch (const DatabaseError&) {
  return false;
}

std::optional<Usage> usage_if_finished(const fs::path& path) {
  std::optional<Usage> usage = usage_of(path);
  if (!usage) return std::nullopt;
  const std::optional<Usage> journal = usage_of(path.string() + "-wal");
  if (journal) usage = {std::min(usage->age, journal->age), usage->bytes + journal->bytes};
  const bool over = usage->age >= kQuiet || (!journal && says_it_finished(path));
  return over && ours(path) && !being_written(path) ? usage : std::nullopt;
}

/// A draft of NAME.sqlite is called .NAME.stepscope-draft.
bool is_draft_name(const fs::path& path) {
  const std::string stem = path.stem();
  return path.extension() == kDraftSuffix && stem.starts_with('.') &&
         is_file_name(stem.substr(1) + ".sqlite");
}

void gather(const fs::path& folder, std::span<const std::string> levels, std::vector<Finished>& found) {
  std::error_code error, gone;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    if (!levels.empty()) {
      if (fnmatch(levels.front().c_str(), path.filename().c_str(), 0) == 0 &&
          fs::is_directory(entry->symlink_status(gone)))
        gather(path, levels.subspan(1), found);
    } else if (is_file_name(path.filename().native())) {
      if (const std::optional<Usage> usage = usage_if_finished(path)) found.push_back({path, *usage});
    } else if (is_draft_name(path)) {
      if (const std::optional<Usage> usage = usage_of(path); usage && usage->age >= kQuiet)
        unlink(path.c_str());
    }
  }
}

}  // namespace

bool being_written(const fs::path& path) {
  std::error_code absent;
  const fs::file_time_type written = fs::last_write_time(path.string() + "-wal", absent);
  if (absent) return false;
  if (locked(path).value_or(false)) return true;
  // With no shared index the file is on a network, where another host's lock may not show.
  return !fs::exists(path.string() + "-shm", absent) && fs::file_time_type::clock::now() - written < 1min;
}

int apply_retention(const fs::path& root, const Retention& retention, std::span<const std::string> levels) {
  if (!retention.max_age && !retention.max_bytes) return 0;
  std::vector<Finished> found;
  gather(root, levels, found);
  std::ranges::sort(found, {}, [](const Finished& file) { return file.usage.age; });

  int deleted = 0;
  std::int64_t bytes = 0;
  for (const auto& [path, usage] : found) {
    bytes += usage.bytes;
    if (usage.age <= retention.max_age.value_or(usage.age) && bytes <= retention.max_bytes.value_or(bytes))
      continue;
    if (unlink(path.c_str()) != 0) continue;  // Every rank of a job does this at once.
    ++deleted;
    for (const char* suffix : {"-wal", "-shm"}) unlink((path.string() + suffix).c_str());
  }
  return deleted;
}

}  // namespace stepscope::sink
