#include "agent/collectors/host/workers.h"

#include <filesystem>
#include <set>

#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// A first look at a child costs up to a millisecond.
constexpr int kExaminedInAScan = 8;
constexpr std::size_t kMostChildren = 256, kWorkerCodeBytes = 128 << 10;
/// Jobs with many workers often run close to their limit on descriptors, so few workers keep any of ours.
constexpr std::size_t kMostChildrenKeptOpen = 6;
/// While the job waits for its input, only another loader's workers stay idle for this many looks.
constexpr int kLooksUntilDormant = 16;

/// Yama lets a process read its descendants up to this level, and logs each attempt above it.
bool yama_allows_children() { return number_in(ProcFile("/proc/sys/kernel/yama/ptrace_scope").text()) <= 1; }

void add_children(const std::string& thread_folder, std::vector<int>& found) {
  each_line(thread_folder + "/children", [&](std::string_view line) {
    for (int index = 0; found.size() < kMostChildren && !word_of(line, index).empty(); ++index)
      found.push_back(static_cast<int>(number_in(word_of(line, index))));
    return true;
  });
}

/// Any of the job's threads may start workers. A fork server starts them from its first.
std::set<int> descendants() {
  std::vector<int> found;
  std::error_code error;
  for (std::filesystem::directory_iterator thread("/proc/self/task", error), end; !error && thread != end;
       thread.increment(error))
    add_children(thread->path(), found);
  for (std::size_t next = 0; next < found.size(); ++next)
    add_children(sformat("/proc/{0}/task/{0}", found[next]), found);
  return {found.begin(), found.end()};
}

bool is_loader_loop(const PythonFrame& frame) { return frame.is("", "_worker_loop"); }

bool begins_a_child(const PythonFrame& frame) {
  return is_loader_loop(frame) || frame.is("/multiprocessing/process.py", "_bootstrap") ||
         frame.is("/multiprocessing/spawn.py", "spawn_main");
}

/// These use `multiprocessing` too, and mostly wait.
bool is_no_worker(const PythonFrame& frame) {
  return frame.is("/multiprocessing/managers.py", "serve_forever") ||
         contains_any(frame.function->file, {"/_inductor/compile_worker/", "/wandb/"});
}

/// A forked child still has its parent's frames, which would blame the line that made the loader.
void drop_parents_frames(PythonStack& stack) {
  const auto root = std::find_if(stack.rbegin(), stack.rend(), begins_a_child);
  stack.erase(stack.begin(), root == stack.rend() ? stack.end() : std::prev(root.base()));
}

}  // namespace

Workers::Workers(const WatchedProcess& job, SamplingTools& tools)
    : job_(job), tools_(tools), may_read_children_(yama_allows_children()) {}

std::optional<Observation> Workers::look_at(Child& child) {
  std::optional<Observation> seen = child.thread.look();
  if (seen && !seen->stack.empty()) {
    const bool helps_otherwise = std::ranges::any_of(seen->stack, is_no_worker);
    drop_parents_frames(seen->stack);
    if (!seen->stack.empty() && is_loader_loop(seen->stack.front()))
      child.role = Role::loader;
    else if (!seen->stack.empty() && child.role != Role::loader)
      child.role = helps_otherwise ? Role::other : Role::pool;
  }
  if (child.role == Role::other || children_.size() > kMostChildrenKeptOpen) {
    child.thread.files().close();
    child.process.memory.close();
  }
  return seen;
}

/// A child that is just starting shows later what it is, and may yet replace its program.
void Workers::examine(Child& child, Instant now) {
  child.next_examination = now + (now - child.first_seen) / 2;
  WatchedProcess& process = child.process;
  process.python.reset();
  if (!may_read_children_) child.thread.files().do_without_calls();
  if (job_.python && may_read_children_)
    if (const auto image = find_python_in_child(job_.python->image(), process.pid, process.memory))
      process.python.emplace(process.memory, *image, kWorkerCodeBytes);
  if (child.thread.files().name().starts_with("pt_data_worker")) child.role = Role::loader;
  const bool alive = look_at(child).has_value();
  forbidden_ |= alive && child.role == Role::loader && job_.python && !process.python;
}

void Workers::scan(Instant now) {
  const std::set<int> found = descendants();
  bool changed =
      std::erase_if(children_, [&](const auto& child) { return !found.contains(child.first); }) > 0;
  for (const int pid : found) changed |= children_.try_emplace(pid, pid, tools_).second;
  int left = kExaminedInAScan;
  for (auto& [pid, child] : children_) {
    if (child.role == Role::pool) {
      // It may have become a loader's worker, or another program.
      const std::optional<Observation> seen = look_at(child);
      if (!seen || seen->stack.empty()) child.role = Role::other;
    }
    if (child.role == Role::other && now >= child.next_examination && left-- > 0) examine(child, now);
  }
  scans_.searched(now, changed || left < 0);
}

std::vector<Workers::Child*> Workers::current() {
  std::vector<Child*> workers;
  for (const Role role : {Role::loader, Role::pool}) {
    for (auto& [pid, child] : children_)
      if (child.role == role) workers.push_back(&child);
    if (!workers.empty()) break;
  }
  return workers;
}

std::optional<Observation> Workers::look(Instant now) {
  if (scans_.is_due(now)) scan(now);
  const std::vector<Child*> workers = current();
  if (workers.empty()) return std::nullopt;
  Child& worker = *workers[turn_++ % workers.size()];
  std::optional<Observation> seen = look_at(worker);
  if (!seen) {
    // Most loaders start new workers for each epoch.
    worker.role = Role::other;
    worker.next_examination = Instant::max();
    scans_.hasten(now);
    return std::nullopt;
  }
  worker.idle_looks =
      seen->reason == HostReason::lock ? std::min(worker.idle_looks + 1, kLooksUntilDormant) : 0;
  const auto is_awake = [](const Child* child) { return child->idle_looks < kLooksUntilDormant; };
  const auto awake = std::ranges::count_if(workers, is_awake);
  if (awake > 0 && !is_awake(&worker)) return std::nullopt;
  seen->workers = static_cast<std::uint16_t>(awake > 0 ? awake : std::ssize(workers));
  return seen;
}

}  // namespace stepscope::agent
