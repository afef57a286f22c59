// A preloaded library that stands in for a sandbox. It refuses to open the files under /proc that end in one
// of the words in SIMGPU_FORBID, such as "/syscall /schedstat".
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

namespace {

const char* const forbidden = std::getenv("SIMGPU_FORBID");

}  // namespace

extern "C" [[gnu::visibility("default")]] int open(const char* path, int flags, ...) {
  if (forbidden && std::strncmp(path, "/proc/", 6) == 0) {
    const char* name = std::strrchr(path, '/');
    const char* found = std::strstr(forbidden, name);
    if (found && (found[std::strlen(name)] == ' ' || found[std::strlen(name)] == '\0'))
      return errno = EACCES, -1;
  }
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}
