// Makes files and folders that only their owner, and perhaps the group, can read. Throws std::system_error.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <string_view>
#include <system_error>

namespace stepscope::sink {

[[noreturn]] inline void throw_errno() { throw std::system_error(errno, std::generic_category()); }

inline void make_folder(const std::filesystem::path& folder, mode_t mode, bool group_readable) {
  struct stat status {};
  if (folder.empty() || stat(folder.c_str(), &status) == 0) return;
  // Folders above ours may serve other users too, so the umask decides for them.
  if (folder.has_relative_path()) make_folder(folder.parent_path(), 0777, group_readable);
  if (mkdir(folder.c_str(), mode) != 0) {
    if (errno != EEXIST) throw_errno();  // Another rank may have been quicker.
  } else if (group_readable && stat(folder.c_str(), &status) == 0) {
    chmod(folder.c_str(), (status.st_mode & ALLPERMS) | S_IRGRP | S_IXGRP);
  }
}

/// A file has this suffix until it is whole, so that no reader takes it for a recording.
inline constexpr std::string_view kDraftSuffix = ".stepscope-draft";

/// Leaves a folder that already exists as it is.
inline void make_private_folder(const std::filesystem::path& folder, bool group_readable) {
  make_folder(folder.has_filename() ? folder : folder.parent_path(), S_IRWXU, group_readable);
}

/// An empty file that will become `target`, and is removed unless it does.
class DraftFile {
 public:
  DraftFile(std::filesystem::path target, bool group_readable)
      : target_(std::move(target)), path_(path_for(target_)) {
    const mode_t mode = S_IRUSR | S_IWUSR | (group_readable ? S_IRGRP : 0);
    const int file = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0) throw_errno();
    fchmod(file, mode);  // Whatever the umask.
    close(file);
  }

  ~DraftFile() { unlink(path_.c_str()); }
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;

  static std::filesystem::path path_for(const std::filesystem::path& target) {
    return target.parent_path() / ("." + target.stem().string() + std::string(kDraftSuffix));
  }
  const std::filesystem::path& path() const { return path_; }

  /// Fails if the target exists.
  void publish_as_new() const {
    if (link(path_.c_str(), target_.c_str()) == 0) return;
    // Some file systems have no hard links.
    if (errno == EEXIST || access(target_.c_str(), F_OK) == 0) throw_errno();
    replace_target();
  }

  void replace_target() const {
    if (std::rename(path_.c_str(), target_.c_str()) != 0) throw_errno();
  }

 private:
  std::filesystem::path target_, path_;
};

}  // namespace stepscope::sink
