#include "agent/collectors/host/worker_threads.h"

#include <utility>

namespace stepscope::agent {
namespace {

/// Each costs a reading of its clock in every wait. With more, the producer could be among those left out.
constexpr std::size_t kMostWorkerThreads = 64;
/// A job may be close to its limit on descriptors, so a large pool keeps none of ours.
constexpr std::size_t kMostThreadsKeptOpen = 4;
/// A thread that wakes now and then can fall into one wait or two by chance.
constexpr int kWaitsToShowAProducer = 4;

/// Whether the stack ends in Queue.get() or Future.result(), or in the condition that these wait on.
bool waits_for_a_result(const PythonStack& stack) {
  if (stack.size() < 2 || !stack.back().is("/threading.py", "wait")) return false;
  const PythonFrame& caller = stack.end()[-2];
  return caller.is("/queue.py", "get") || caller.is("/concurrent/futures/_base.py");
}

std::uint64_t place_of(const Observation& seen) {
  std::uint64_t place = seen.thread;
  for (const PythonFrame& frame : seen.stack) place = mixed(place, frame.hash());
  return place;
}

}  // namespace

std::optional<Observation> WorkerThreads::look_at(Member& member) {
  std::optional<Observation> seen = member.thread.look();
  if (members_.size() > kMostThreadsKeptOpen) member.thread.files().close();
  return seen;
}

void WorkerThreads::scan(std::uint32_t waiter, Instant now) {
  std::vector<std::uint32_t> found = job_.python->thread_ids(tools_.snapshot);
  std::erase(found, waiter);
  if (found.size() > kMostWorkerThreads) found.clear();
  bool changed = std::erase_if(members_, [&](const auto& entry) {
                   return std::ranges::count(found, entry.first) == 0;
                 }) > 0;
  for (const std::uint32_t tid : found) changed |= members_.try_emplace(tid, job_, tid, tools_).second;
  for (auto& [tid, member] : members_) {
    const std::optional<Observation> seen = member.target ? std::nullopt : look_at(member);
    if (!seen) continue;
    const auto target = std::ranges::find_if(
        seen->stack, [](const PythonFrame& frame) { return !frame.is("/threading.py"); });
    if (target != seen->stack.end()) member.target = target->function->hash;
  }
  scans_.searched(now, changed);
}

void WorkerThreads::count_ended_wait() {
  std::map<std::uint64_t, int> counts;
  for (auto& [tid, member] : members_) {
    const Duration cpu_time = cpu_time_of(tid).value_or(member.cpu_time);
    if (std::exchange(member.cpu_time, cpu_time) != cpu_time && member.target)
      counts[*member.target] = std::min(waits_ended_[*member.target] + 1, kWaitsToShowAProducer);
  }
  waits_ended_ = std::move(counts);
}

std::vector<WorkerThreads::Member*> WorkerThreads::producers() {
  std::vector<Member*> pool;
  // A rival that has yet to reach the full count is a doubt too, once it has run twice in a row.
  const auto is_rival = [](const auto& entry) { return entry.second > 1; };
  const auto only = std::ranges::find_if(waits_ended_, is_rival);
  if (std::ranges::count_if(waits_ended_, is_rival) != 1 || only->second < kWaitsToShowAProducer) return pool;
  for (auto& [tid, member] : members_)
    if (member.target == only->first) pool.push_back(&member);
  return pool;
}

std::optional<Observation> WorkerThreads::look(const Observation& waiter) {
  if (!waits_for_a_result(waiter.stack)) return std::nullopt;
  if (const std::uint64_t place = place_of(waiter); std::exchange(place_, place) != place)
    waits_ended_.clear();
  if (scans_.is_due(waiter.end)) scan(waiter.thread, waiter.end);
  const std::optional<Duration> cpu_time = cpu_time_of(waiter.thread);
  if (std::exchange(waiters_cpu_time_, cpu_time) != cpu_time) count_ended_wait();

  const std::vector<Member*> pool = producers();
  std::optional<Observation> seen = pool.empty() ? std::nullopt : look_at(*pool[turn_++ % pool.size()]);
  if (seen) seen->workers = static_cast<std::uint16_t>(pool.size());
  return seen;
}

}  // namespace stepscope::agent
