// Takes one sample of one thread: its stack, and the reason why it is there.
#pragma once

#include "agent/collectors/host/backoff.h"
#include "agent/collectors/host/contention.h"
#include "agent/collectors/host/line_history.h"
#include "agent/collectors/host/python_process.h"

namespace stepscope::agent {

/// The job's process, or a worker.
struct WatchedProcess {
  explicit WatchedProcess(int id) : pid(id), memory(id) {}

  const int pid;
  ProcessMemory memory;
  std::optional<PythonProcess> python;  ///< Empty where there are no stacks to read.
};

/// What all of the sampler's looks share.
struct SamplingTools {
  MemorySnapshot snapshot;
  QuotaWatch quota;
};

/// What the standard library's frames say of a wait: `lock`, `network` or `unknown`.
HostReason wait_shown_by(const PythonStack& stack);

class WatchedThread {
 public:
  /// `process` and `tools` must outlive this.
  WatchedThread(WatchedProcess& process, std::uint32_t tid, SamplingTools& tools)
      : process_(process), tid_(tid), tools_(tools), files_(process.pid, tid) {}

  /// Empty if the thread has ended. The weight is left to the caller.
  std::optional<Observation> look();

  ThreadFiles& files() { return files_; }

 private:
  StackReading read_stack(Instant now);
  LineHistory& history_of(const PythonStack& stack);
  HostReason why_running(const StackReading& reading, bool has_run);
  HostReason why_outside_python(const StackReading& reading);
  HostReason why_blocked(const KernelState& state, const PythonStack& stack, PythonStack& holder);

  WatchedProcess& process_;
  const std::uint32_t tid_;
  SamplingTools& tools_;
  ThreadFiles files_;
  Contention contention_;
  PythonThread python_thread_;
  /// A thread with no frames may get a new state whenever it calls Python. The search goes through all
  /// threads.
  Backoff searches_{10ms, 2s};
  std::uint64_t disk_bytes_ = 0;
  std::array<LineHistory, 64> lines_;
};

}  // namespace stepscope::agent
