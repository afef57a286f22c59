#include "report/live/textfile.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <charconv>

#include "report/live/liveness.h"
#include "trace/descriptor.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

namespace fs = std::filesystem;

/// node_exporter reads only names that end in ".prom".
constexpr std::string_view kPrefix = "stepscope.", kDevice = ".gpu", kSuffix = ".prom", kPartial = ".partial";

std::string name_part(std::string_view host) {
  std::string part(host.substr(0, 128));
  for (char& letter : part)
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0) letter = '-';
  return part;
}

struct Owner {
  std::string_view host;
  std::int64_t pid = 0;
};

/// Reads "stepscope.HOST.PID.gpuDEVICE.prom". Empty for anybody else's file.
std::optional<Owner> owner_of(std::string_view name) {
  if (name.ends_with(kPartial)) name.remove_suffix(kPartial.size());
  if (!name.starts_with(kPrefix) || !name.ends_with(kSuffix)) return std::nullopt;
  name.remove_prefix(kPrefix.size());
  const std::size_t dot = name.find('.');
  if (dot == name.npos) return std::nullopt;
  Owner owner{name.substr(0, dot)};
  const char* const end = name.data() + name.size();
  const auto [rest, error] = std::from_chars(name.data() + dot + 1, end, owner.pid);
  std::string_view device(rest, end);
  if (error != std::errc{} || !device.starts_with(kDevice)) return std::nullopt;
  device.remove_prefix(kDevice.size());
  const std::size_t digits = device.find_first_not_of("0123456789");
  return digits > 0 && device.substr(digits) == kSuffix ? std::optional(owner) : std::nullopt;
}

std::error_code write_new_file(const std::string& path, std::string_view text) {
  // The folder may be open to every user, so a link that waits under this name is never followed.
  unlink(path.c_str());
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return {errno, std::generic_category()};
  fchmod(file.get(), 0644);  // Whatever the job's umask, since node_exporter runs as another user.
  const ssize_t written = write(file.get(), text.data(), text.size());
  const int cause = written < 0 ? errno : written < std::ssize(text) ? ENOSPC : 0;
  return {cause, std::generic_category()};
}

}  // namespace

fs::path textfile_path(const fs::path& folder, const RankInfo& rank) {
  return folder / sformat("{}{}.{}{}{}{}", kPrefix, name_part(rank.process.host), rank.process.pid, kDevice,
                          rank.device, kSuffix);
}

std::error_code replace_textfile(const fs::path& path, std::string_view text) {
  const std::string partial = path.string().append(kPartial);
  std::error_code error = write_new_file(partial, text);
  if (error == std::errc::no_such_file_or_directory && fs::create_directories(path.parent_path(), error))
    error = write_new_file(partial, text);
  if (!error) fs::rename(partial, path, error);
  if (error) unlink(partial.c_str());
  return error;
}

void remove_dead_textfiles(const fs::path& folder, std::string_view host, bool keep_totals) {
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    const std::optional<Owner> owner = owner_of(name);
    if (!owner || !fs::is_regular_file(entry->symlink_status(ignored))) continue;
    const fs::file_time_type written = entry->last_write_time(ignored);
    if (ignored) continue;
    // A live job in another pid namespace may lose its file to this, and writes it again within a second.
    const bool ended = !keep_totals && owner->host == name_part(host) && !process_exists(owner->pid);
    if (ended || fs::file_time_type::clock::now() - written > kSilenceOfTheDead)
      fs::remove(entry->path(), ignored);
  }
}

}  // namespace stepscope::report
