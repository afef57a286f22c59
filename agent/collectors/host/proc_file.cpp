#include "agent/collectors/host/proc_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

namespace stepscope::agent {
namespace {

/// Reading a file of the job's at an offset does it no harm, so this need not be checked each time.
constexpr unsigned kReadsBetweenChecks = 64;

std::pair<dev_t, ino_t> identity_of(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return {status.st_dev, status.st_ino};
}

}  // namespace

bool ProcFile::open() {
  if (refused_) return false;
  if (descriptor_ >= 0 && (++reads_ % kReadsBetweenChecks != 0 || still_ours())) return true;
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ >= 0)
    identity_ = identity_of(descriptor_);
  else
    refused_ = errno != EMFILE && errno != ENFILE && errno != ENOMEM;
  return descriptor_ >= 0;
}

bool ProcFile::still_ours() const { return identity_of(descriptor_) == identity_; }

void ProcFile::close() {
  if (descriptor_ >= 0 && still_ours()) ::close(descriptor_);
  descriptor_ = -1;
}

std::size_t ProcFile::read(std::uint64_t offset, std::span<char> into) {
  // Nothing at all may mean that the job has closed the descriptor, and then a new one serves.
  for (int attempt = 0; attempt < 2 && open(); ++attempt) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count > 0) return count;
    const bool forbidden = count < 0 && (errno == EPERM || errno == EACCES);
    if (still_ours()) {
      refused_ = forbidden;
      break;
    }
    descriptor_ = -1;
  }
  return 0;
}

std::string_view ProcFile::text() { return {text_.data(), read(0, text_)}; }

void each_line(const std::string& path, const std::function<bool(std::string_view)>& visit) {
  // A stream would leave its descriptor to any program that the job starts meanwhile.
  ProcFile file(path);
  std::string text;
  std::array<char, 4096> block{};
  for (std::uint64_t offset = 0; const std::size_t count = file.read(offset, block); offset += count) {
    text.append(block.data(), count);
    std::size_t start = 0;
    for (std::size_t end = 0; (end = text.find('\n', start)) != text.npos; start = end + 1)
      if (!visit(std::string_view(text).substr(start, end - start))) return;
    text.erase(0, start);
  }
  if (!text.empty()) visit(text);
}

std::string_view word_of(std::string_view text, int index) {
  constexpr std::string_view kSpaces = " \n";
  for (;; --index) {
    text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    const std::string_view word = text.substr(0, text.find_first_of(kSpaces));
    if (index == 0 || word.empty()) return word;
    text.remove_prefix(word.size());
  }
}

std::uint64_t number_in(std::string_view text, int base) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

std::uint64_t number_after(std::string_view text, std::string_view label) {
  const std::size_t at = text.find(label);
  return at == text.npos ? 0 : number_in(word_of(text.substr(at + label.size()), 0));
}

}  // namespace stepscope::agent
