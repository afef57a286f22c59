// Samples the threads that drive the GPU.
#pragma once

#include <map>

#include "agent/collectors/host/watched_thread.h"

namespace stepscope::agent {

/// When each thread last launched work.
using LastLaunches = std::map<std::uint32_t, Time>;

/// Some threads launch on behalf of a Python thread that waits for them, as autograd's does in backward().
/// The two then give one sample, with the helper's id and reason, and its frames beneath the waiter's.
class Launchers {
 public:
  /// Both must outlive this.
  Launchers(WatchedProcess& job, SamplingTools& tools) : job_(job), tools_(tools) {}

  /// Takes the threads that have launched since the last call.
  void update(const LastLaunches& launches);
  /// One sample for each thread that is no helper, the latest to launch first.
  std::vector<Observation> look();
  /// False once the system has refused to say what one of them waits for.
  bool sees_calls() const { return sees_calls_; }

 private:
  struct Launcher {
    Launcher(WatchedProcess& job, std::uint32_t tid, SamplingTools& tools) : thread(job, tid, tools) {}

    WatchedThread thread;
    Time last_launch = kMinTime;
    bool autograd = false, helper = false, ended = false;
  };

  void add(std::uint32_t tid, Time last_launch);
  std::optional<Observation> look_at(Launcher& launcher);
  void follow_into_helper(Observation& waiter);

  WatchedProcess& job_;
  SamplingTools& tools_;
  std::map<std::uint32_t, Launcher> launchers_;
  bool sees_calls_ = true;
};

}  // namespace stepscope::agent
