#include "agent/collectors/host/launchers.h"

namespace stepscope::agent {
namespace {

/// Each holds descriptors, and each that is no helper costs a sample in every round.
constexpr std::size_t kMostLaunchers = 12, kMostLaunchersSampled = 4;
/// A thread that has left the launching to others for this long no longer drives the GPU.
constexpr Duration kLauncherRetiresAfter = 1min;

/// Where the system does not name a thread's call, a wait for a lock is `unknown`.
bool may_wait_for_a_thread(const Observation& seen) {
  return seen.reason == HostReason::lock || seen.reason == HostReason::unknown;
}

}  // namespace

void Launchers::add(std::uint32_t tid, Time last_launch) {
  const auto [entry, is_new] = launchers_.try_emplace(tid, job_, tid, tools_);
  Launcher& launcher = entry->second;
  launcher.last_launch = std::max(launcher.last_launch, last_launch);
  if (!is_new) return;
  launcher.autograd = launcher.thread.files().name().starts_with("pt_autograd");
  launcher.helper = launcher.autograd || (job_.python && static_cast<int>(tid) != job_.pid);
  look_at(launcher);
}

void Launchers::update(const LastLaunches& launches) {
  for (const auto& [tid, time] : launches) add(tid, time);
  std::erase_if(launchers_, [](const auto& entry) { return entry.second.ended; });
  while (launchers_.size() > kMostLaunchers)
    launchers_.erase(
        std::ranges::min_element(launchers_, {}, [](const auto& entry) { return entry.second.last_launch; }));
  if (std::ranges::all_of(launchers_, [](const auto& entry) { return entry.second.helper; }))
    add(job_.pid, kMinTime);
}

/// A thread of a Python job counts as a helper until it shows a frame.
std::optional<Observation> Launchers::look_at(Launcher& launcher) {
  std::optional<Observation> seen = launcher.thread.look();
  launcher.ended = !seen;
  if (seen && !seen->stack.empty()) launcher.helper = launcher.autograd;
  if (seen) sees_calls_ &= launcher.thread.files().sees_calls();
  return seen;
}

void Launchers::follow_into_helper(Observation& waiter) {
  if (!may_wait_for_a_thread(waiter) || wait_shown_by(waiter.stack) != HostReason::unknown) return;
  for (auto& [tid, launcher] : launchers_) {
    std::optional<Observation> seen = launcher.helper ? look_at(launcher) : std::nullopt;
    if (!seen || (may_wait_for_a_thread(*seen) && seen->stack.empty())) continue;
    seen->stack.insert(seen->stack.begin(), waiter.stack.begin(), waiter.stack.end());
    waiter = std::move(*seen);
    return;
  }
}

std::vector<Observation> Launchers::look() {
  std::multimap<Time, Launcher*, std::greater<>> latest_first;
  for (auto& [tid, launcher] : launchers_)
    if (!launcher.helper) latest_first.emplace(launcher.last_launch, &launcher);
  std::vector<Observation> samples;
  for (const auto& [time, launcher] : latest_first) {
    const bool retired = time + kLauncherRetiresAfter < latest_first.begin()->first;
    if (retired || samples.size() == kMostLaunchersSampled) break;
    if (std::optional<Observation> seen = look_at(*launcher)) {
      follow_into_helper(*seen);
      samples.push_back(std::move(*seen));
    }
  }
  return samples;
}

}  // namespace stepscope::agent
