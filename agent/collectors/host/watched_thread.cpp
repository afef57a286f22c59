#include "agent/collectors/host/watched_thread.h"

#include <utility>

#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// A thread with no frames may get a new state whenever it calls Python. The search goes through all threads,
/// so it is repeated less and less often.
constexpr Duration kLeastSearchPause = 10ms, kLongestSearchPause = 2s;
/// Python is rarely at one instruction of a line in three samples running. A long native call always is.
constexpr int kRepeatsOfNativeCall = 2;
/// A call that reads or writes is on the CPU for much of its time, in the kernel. If it is caught at I/O in a
/// quarter of its samples, all of them count as that.
constexpr int kSamplesAfterIo = 3;

}  // namespace

HostReason wait_shown_by(const PythonStack& stack) {
  // Two more frames can lie under the one that tells: a selector's, and its caller's.
  constexpr std::size_t kInnermost = 3;
  for (const PythonFrame& frame : std::span(stack).last(std::min(stack.size(), kInnermost)))
    if (contains(frame.function->file, "/multiprocessing/")) return HostReason::lock;
  if (stack.empty()) return HostReason::unknown;
  if (stack.back().is("/threading.py", "wait") || stack.back().is("/queue.py")) return HostReason::lock;
  return stack.back().is("/socket.py") || stack.back().is("/ssl.py") ? HostReason::network
                                                                     : HostReason::unknown;
}

StackReading WatchedThread::read_stack(Instant now) {
  if (!process_.python) return {};
  StackReading reading = process_.python->read_stack(python_thread_, tools_.snapshot);
  if (reading.stack.empty() && now >= next_search_) {
    search_pause_ = std::clamp(2 * search_pause_, kLeastSearchPause, kLongestSearchPause);
    next_search_ = now + search_pause_;
    python_thread_ = process_.python->find_thread(tid_, tools_.snapshot);
    reading = process_.python->read_stack(python_thread_, tools_.snapshot);
  }
  return reading;
}

WatchedThread::LineHistory& WatchedThread::remember(const StackReading& reading) {
  const std::uint64_t line = reading.stack.empty() ? 0 : reading.stack.back().hash();
  LineHistory& history = lines_[line % lines_.size()];
  if (history.line == line && history.position == reading.position && !reading.moved)
    ++history.repeats;
  else
    history = {.line = line, .position = reading.position};
  history.repeats = std::min(history.repeats, kRepeatsOfNativeCall);
  return history;
}

HostReason WatchedThread::why_outside_python(LineHistory& history) {
  // The kernel does not name the call of a running thread, but its count of bytes moves during the call.
  if (history.in_io == 0 && history.repeats == kRepeatsOfNativeCall) {
    const std::uint64_t bytes = files_.disk_bytes();
    const bool uses_disk = bytes != std::exchange(disk_bytes_, bytes);
    if (uses_disk && files_.disk_bytes() != bytes) history.caught_at(HostReason::disk, kSamplesAfterIo + 1);
  }
  if (history.in_io == 0) return HostReason::native;
  --history.in_io;
  return history.io;
}

HostReason WatchedThread::why_running(const StackReading& reading, LineHistory& history) {
  if (!process_.python) return why_outside_python(history);
  const PythonTurn turn = process_.python->turn_of(python_thread_, tools_.snapshot);
  if (!turn.holds) return why_outside_python(history);
  if (turn.collecting) return HostReason::gc;
  if (reading.moved) return HostReason::python;
  const std::optional<Duration> cpu_time = cpu_time_of(tid_);
  if (!process_.python->stands_still(reading)) {
    history.repeats = 0;
    return HostReason::python;
  }
  // Standing still proves a native call only in a thread that is on a CPU.
  const bool on_cpu = cpu_time_of(tid_) != cpu_time;
  return on_cpu || history.repeats == kRepeatsOfNativeCall ? HostReason::native : HostReason::python;
}

HostReason WatchedThread::why_blocked(const KernelState& state, const PythonStack& stack,
                                      PythonStack& holder) {
  if (state.futex != 0 && process_.python) {
    PythonProcess& python = *process_.python;
    const bool for_gil = python.is_gil(state.futex);
    if (!for_gil && !python.image().layout.free_threaded) return HostReason::lock;
    // Without a GIL, a thread that a collection has stopped waits on a lock like any other.
    const PythonTurn turn = python.turn_of(python_thread_, tools_.snapshot);
    if (!for_gil && !turn.stopped) return HostReason::lock;
    holder = python.read_stack(turn.holder, tools_.snapshot).stack;
    return turn.collecting ? HostReason::gc : for_gil ? HostReason::gil : HostReason::lock;
  }
  // Processes of one job talk through sockets too, and that is no network.
  if (state.blocked != HostReason::network && state.blocked != HostReason::unknown) return state.blocked;
  const HostReason shown = wait_shown_by(stack);
  return shown == HostReason::unknown ? state.blocked : shown;
}

std::optional<Observation> WatchedThread::look() {
  Observation seen{.start = instant_now(), .thread = tid_};
  const KernelState state = files_.state(process_.memory);
  StackReading reading = read_stack(seen.start);
  seen.end = instant_now();
  if (!state.exists && reading.stack.empty()) return std::nullopt;

  LineHistory& history = remember(reading);
  if (state.runnable) {
    const HostReason running = why_running(reading, history);
    contention_.measure(files_.times(), seen.end, tools_.quota.throttled(seen.end));
    seen.reason = contention_.mark(running);
  } else {
    seen.reason = why_blocked(state, reading.stack, seen.holder);
    const bool at_io = seen.reason == HostReason::disk || seen.reason == HostReason::network;
    if (at_io) history.caught_at(seen.reason, kSamplesAfterIo);
  }
  seen.stack = std::move(reading.stack);
  return seen;
}

}  // namespace stepscope::agent
