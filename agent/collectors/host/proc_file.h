// Reads the kernel's files under /proc and /sys.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace stepscope::agent {

/// A file that is read again and again. Opening costs four times as much as reading, so it stays open.
/// The job may close any descriptor and get its number again, so this closes only one that is still its own.
class ProcFile {
 public:
  explicit ProcFile(std::string path) : path_(std::move(path)) {}
  ProcFile(const ProcFile&) = delete;
  ProcFile& operator=(const ProcFile&) = delete;
  ~ProcFile() { close(); }

  /// How many bytes it got from `offset` on.
  std::size_t read(std::uint64_t offset, std::span<char> into);
  /// The file's beginning, or nothing if it cannot be read. Valid until the next call.
  std::string_view text();
  /// Whether the file is missing or forbidden. It is then left alone, since the kernel may log each refusal.
  bool refused() const { return refused_; }
  void give_up() { refused_ = true; }
  /// The next read opens it again.
  void close();

 private:
  bool open();
  bool still_ours() const;

  std::string path_;
  int descriptor_ = -1;
  std::pair<dev_t, ino_t> identity_;
  unsigned reads_ = 0;
  bool refused_ = false;
  std::array<char, 512> text_{};
};

/// Calls `visit` with each line of a file, until it returns false. A missing file has no lines.
void each_line(const std::string& path, const std::function<bool(std::string_view)>& visit);

/// Counts from 0. Empty past the last word.
std::string_view word_of(std::string_view text, int index);
/// The number that `text` begins with, or 0. Hexadecimal ones may have their prefix.
std::uint64_t number_in(std::string_view text, int base = 10);
/// The number that follows `label` in `text`, or 0.
std::uint64_t number_after(std::string_view text, std::string_view label);

}  // namespace stepscope::agent
