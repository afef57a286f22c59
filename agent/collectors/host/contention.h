// Tells a thread that runs from one that only could, and whether other work or a CPU quota holds it back.
#pragma once

#include <deque>

#include "agent/collectors/host/observation.h"
#include "agent/collectors/host/thread_files.h"

namespace stepscope::agent {

/// Watches the CPU quota of this process's cgroup, and of those above it. Its workers share them.
class QuotaWatch {
 public:
  QuotaWatch();

  /// The share of the recent time in which a quota was used up. It passes 1 if several CPUs were stopped.
  double throttled(Instant now);

 private:
  void watch_path(const std::string& mount, std::string group);

  std::deque<ProcFile> files_;
  Instant read_at_;
  Duration total_{};
  double share_ = 0;
};

/// The sampler often takes the CPU of the very thread that it looks at, so where the thread is at that moment
/// says nothing. Its samples are instead marked in the proportion that the scheduler's totals show.
class Contention {
 public:
  /// Call both with each sample of a runnable thread. `throttled` is QuotaWatch's.
  /// False if the thread has not run since the last call.
  bool measure(std::optional<SchedulerTimes> times, Instant now, double throttled);
  /// Gives `descheduled`, `throttled` or else `running`.
  HostReason mark(HostReason running);

 private:
  std::optional<SchedulerTimes> last_;
  Instant measured_at_;
  Duration ran_{}, waited_{}, stopped_{};  ///< Lately. What a quota has stopped is part of what it waited.
  double owed_ = 0;                        ///< Samples that are due to be marked.
};

}  // namespace stepscope::agent
