#include "agent/collectors/host/thread_files.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "trace/text.h"

namespace stepscope::agent {
namespace {

// Only x86-64 has the older forms of these calls.
#ifdef SYS_poll
#define STEPSCOPE_OLDER(...) , __VA_ARGS__
#else
#define STEPSCOPE_OLDER(...)
#endif
// clang-format off
constexpr long kLockCalls[] = {SYS_futex, SYS_flock, SYS_fcntl, SYS_semop, SYS_semtimedop, SYS_wait4, SYS_waitid};
constexpr long kSleepCalls[] = {SYS_nanosleep, SYS_clock_nanosleep, SYS_rt_sigsuspend, SYS_rt_sigtimedwait
    STEPSCOPE_OLDER(SYS_pause)};
constexpr long kNetworkCalls[] = {SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_sendto, SYS_sendmsg, SYS_sendmmsg,
    SYS_connect, SYS_accept, SYS_accept4, SYS_epoll_pwait STEPSCOPE_OLDER(SYS_epoll_wait)};
constexpr long kDiskCalls[] = {SYS_openat, SYS_close, SYS_fsync, SYS_fdatasync, SYS_sync, SYS_syncfs,
    SYS_sync_file_range, SYS_msync, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev, SYS_preadv2, SYS_pwritev2,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_faccessat, SYS_getdents64, SYS_readlinkat, SYS_mkdirat,
    SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_ftruncate, SYS_fallocate, SYS_fadvise64, SYS_readahead,
    SYS_copy_file_range, SYS_io_getevents
    STEPSCOPE_OLDER(SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_mkdir, SYS_unlink, SYS_rename)};
/// The thread waits for a driver, or for the kernel's own work.
constexpr long kKernelWorkCalls[] = {SYS_ioctl, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
    SYS_brk, SYS_mlock, SYS_clone STEPSCOPE_OLDER(SYS_vfork)};
/// These take a descriptor of any kind first; then an array of them and its length; then their number.
constexpr long kDescriptorCalls[] = {SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_sendfile};
constexpr long kPollCalls[] = {SYS_ppoll STEPSCOPE_OLDER(SYS_poll)};
constexpr long kSelectCalls[] = {SYS_pselect6 STEPSCOPE_OLDER(SYS_select)};
// clang-format on
#undef STEPSCOPE_OLDER

constexpr std::pair<std::span<const long>, HostReason> kReasonsOfCalls[] = {
    {kLockCalls, HostReason::lock},
    {kSleepCalls, HostReason::sleep},
    {kNetworkCalls, HostReason::network},
    {kDiskCalls, HostReason::disk},
    {kKernelWorkCalls, HostReason::native}};

bool is_among(long call, std::span<const long> calls) { return std::ranges::count(calls, call) > 0; }

/// `line` is that of the file `syscall`: the call's number, and then its arguments.
std::uint64_t call_argument(std::string_view line, int index) {
  return number_in(word_of(line, index + 1), 16);
}

}  // namespace

ThreadFiles::ThreadFiles(int pid, std::uint32_t tid) : folder_(sformat("/proc/{}/task/{}/", pid, tid)) {}

/// Only the link is read. Asking about the file itself could hang with its file system.
HostReason ThreadFiles::wait_on_descriptor(std::uint64_t descriptor) const {
  std::array<char, 16> link{};
  if (readlink(sformat("{}fd/{}", folder_, descriptor).c_str(), link.data(), link.size() - 1) < 0)
    return HostReason::unknown;
  const std::string_view target = link.data();
  if (target.starts_with("socket:")) return HostReason::network;
  if (!target.starts_with('/')) return HostReason::lock;  // A pipe or an event, which another must fill.
  return target.starts_with("/dev/") ? HostReason::unknown : HostReason::disk;
}

HostReason ThreadFiles::wait_in_call(long call, std::string_view line, ProcessMemory& memory) const {
  for (const auto& [calls, reason] : kReasonsOfCalls)
    if (is_among(call, calls)) return reason;
  const std::uint64_t first = call_argument(line, 0);
  if (is_among(call, kDescriptorCalls)) return wait_on_descriptor(static_cast<std::uint32_t>(first));
  // Waiting for no descriptor is how Python 3.10 sleeps.
  if (is_among(call, kSelectCalls)) return first == 0 ? HostReason::sleep : wait_on_descriptor(first - 1);
  if (!is_among(call, kPollCalls)) return HostReason::unknown;
  if (call_argument(line, 1) == 0) return HostReason::sleep;
  return wait_on_descriptor(memory.value<std::uint32_t>(first).value_or(UINT32_MAX));
}

KernelState ThreadFiles::state(ProcessMemory& memory) {
  const std::string_view line = call_.text();
  if (line.starts_with("running")) return {.runnable = true};
  if (!line.empty() && !line.starts_with('-')) {
    const auto call = static_cast<long>(number_in(line));
    const HostReason reason = wait_in_call(call, line, memory);
    if (reason != HostReason::unknown)
      return {.blocked = reason, .futex = call == SYS_futex ? call_argument(line, 0) : 0};
  }
  // The thread is in a page fault or an unusual call, or the system does not say. Its name may hold anything.
  const std::string_view stat = stat_.text(), letter = word_of(stat.substr(stat.rfind(')') + 1), 0);
  return {.exists = !letter.empty() && letter != "Z" && letter != "X",
          .runnable = letter == "R",
          .blocked = letter == "D" ? HostReason::disk : HostReason::unknown};
}

std::optional<SchedulerTimes> ThreadFiles::times() {
  const std::string_view text = times_.text();
  const SchedulerTimes times{Duration(number_in(word_of(text, 0))), Duration(number_in(word_of(text, 1)))};
  // A kernel that does not count gives zeros.
  return times.running > Duration{} ? std::optional(times) : std::nullopt;
}

std::uint64_t ThreadFiles::disk_bytes() {
  const std::string_view text = io_.text();
  return number_after(text, "\nread_bytes:") + number_after(text, "\nwrite_bytes:");
}

std::optional<Duration> cpu_time_of(std::uint32_t tid) {
  // The kernel's id for a thread's clock. pthread_getcpuclockid would crash on a thread that has ended.
  const auto clock = static_cast<clockid_t>((~tid << 3U) | 6U);
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return std::nullopt;
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

std::string ThreadFiles::name() const { return std::string(ProcFile(folder_ + "comm").text()); }

void ThreadFiles::close() {
  for (ProcFile* file : {&call_, &times_, &stat_, &io_}) file->close();
}

}  // namespace stepscope::agent
