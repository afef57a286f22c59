// Finds the processes that prepare the job's input, and samples them from outside. Nothing runs in them.
#pragma once

#include <map>

#include "agent/collectors/host/watched_thread.h"

namespace stepscope::agent {

/// The workers are PyTorch's DataLoader's or, in a job that has none, the children of `multiprocessing`.
class Workers {
 public:
  /// Both must outlive this.
  Workers(const WatchedProcess& job, SamplingTools& tools);

  /// A sample of the worker whose turn it is, if there is one.
  std::optional<Observation> look(Instant now);
  bool any() { return !current().empty(); }
  /// Whether the system has kept a DataLoader worker's stack from us.
  bool forbidden() const { return forbidden_; }

 private:
  enum class Role : std::uint8_t { other, pool, loader };

  struct Child {
    Child(int pid, SamplingTools& tools) : process(pid), thread(process, pid, tools) {}

    WatchedProcess process;
    WatchedThread thread;
    Role role = Role::other;
    Instant first_seen = instant_now(), next_examination;
    int idle_looks = 0;  ///< How many in a row found it waiting for work.
  };

  void scan(Instant now);
  void examine(Child& child, Instant now);
  std::optional<Observation> look_at(Child& child);
  std::vector<Child*> current();

  const WatchedProcess& job_;
  SamplingTools& tools_;
  const bool may_read_children_;
  std::map<int, Child> children_;
  Backoff scans_{100ms, 4s};  ///< A scan reads a file for each of the job's threads.
  std::size_t turn_ = 0;
  bool forbidden_ = false;
};

}  // namespace stepscope::agent
