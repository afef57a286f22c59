// Finds the threads of the job's own process that fill a queue for which it waits, and samples them.
#pragma once

#include <map>

#include "agent/collectors/host/watched_thread.h"

namespace stepscope::agent {

/// Nothing that can be read says who fills a queue. But a wait ends only after its producer has run, which a
/// heartbeat or a logger seldom does every time. If threads with different targets do, none is sampled.
class WorkerThreads {
 public:
  /// Both must outlive this.
  WorkerThreads(WatchedProcess& job, SamplingTools& tools) : job_(job), tools_(tools) {}

  /// `waiter` is a sample of a thread that waits on a lock. Gives one of the producer whose turn it is.
  std::optional<Observation> look(const Observation& waiter);

 private:
  struct Member {
    Member(WatchedProcess& job, std::uint32_t tid, SamplingTools& tools) : thread(job, tid, tools) {}

    WatchedThread thread;
    std::optional<std::uint64_t> target;  ///< The function that it was started on. A pool's threads share it.
    Duration cpu_time{};                  ///< When the last wait ended.
  };

  void scan(std::uint32_t waiter, Instant now);
  std::optional<Observation> look_at(Member& member);
  void count_ended_wait();
  std::vector<Member*> producers();

  WatchedProcess& job_;
  SamplingTools& tools_;
  std::map<std::uint32_t, Member> members_;
  std::map<std::uint64_t, int> waits_ended_;  ///< By target: in how many waits in a row it has run.
  std::uint64_t place_ = 0;                   ///< Of those waits.
  std::optional<Duration> waiters_cpu_time_;
  Backoff scans_{100ms, 4s};  ///< A scan walks the interpreter's threads.
  std::size_t turn_ = 0;
};

}  // namespace stepscope::agent
