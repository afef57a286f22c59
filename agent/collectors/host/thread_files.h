// What the kernel says of one thread, in terms of the reasons that a sample can have.
#pragma once

#include "agent/collectors/host/process_memory.h"
#include "trace/host_sample.h"

namespace stepscope::agent {

struct KernelState {
  bool exists = true;
  bool runnable = false;  ///< On a CPU, or waiting for one.
  HostReason blocked = HostReason::unknown;
  Address futex = 0;  ///< What it waits on, if that is a lock of its own process.
};

/// Totals since the thread began.
struct SchedulerTimes {
  Duration running{}, waiting{};
};

/// A thread's CPU time to the nanosecond. The kernel tells that only within the thread's own process.
std::optional<Duration> cpu_time_of(std::uint32_t tid);

class ThreadFiles {
 public:
  ThreadFiles(int pid, std::uint32_t tid);

  /// `memory` is that of the thread's process.
  KernelState state(ProcessMemory& memory);
  /// Whether state() can tell one wait from another. gVisor does not say, nor does Linux to every user.
  bool sees_calls() const { return !call_.refused(); }
  void do_without_calls() { call_.give_up(); }
  std::optional<SchedulerTimes> times();
  /// What it has read from storage, and written for it.
  std::uint64_t disk_bytes();
  std::string name() const;

  /// Gives back its descriptors until they are next needed.
  void close();

 private:
  HostReason wait_on_descriptor(std::uint64_t descriptor) const;
  HostReason wait_in_call(long call, std::string_view line, ProcessMemory& memory) const;

  const std::string folder_;
  ProcFile call_{folder_ + "syscall"}, times_{folder_ + "schedstat"}, stat_{folder_ + "stat"},
      io_{folder_ + "io"};
};

}  // namespace stepscope::agent
