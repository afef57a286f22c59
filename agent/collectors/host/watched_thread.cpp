#include "agent/collectors/host/watched_thread.h"

#include <thread>
#include <tuple>
#include <utility>

#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// Long enough for a write to reach its next page, even one of a megabyte.
constexpr Duration kDiskWatch = 250us;

}  // namespace

HostReason wait_shown_by(const PythonStack& stack) {
  if (stack.empty()) return HostReason::unknown;
  // A selector waits for its caller. Any frame further out may only have started the process.
  const PythonFrame& waiter = stack.end()[stack.size() > 1 && stack.back().is("/selectors.py") ? -2 : -1];
  if (contains(waiter.function->file, "/multiprocessing/")) return HostReason::lock;
  if (stack.back().is("/threading.py", "wait") || stack.back().is("/queue.py")) return HostReason::lock;
  return stack.back().is("/socket.py") || stack.back().is("/ssl.py") ? HostReason::network
                                                                     : HostReason::unknown;
}

StackReading WatchedThread::read_stack(Instant now) {
  if (!process_.python) return {};
  StackReading reading = process_.python->read_stack(python_thread_, tools_.snapshot);
  if (reading.stack.empty() && searches_.is_due(now)) {
    searches_.searched(now, false);
    python_thread_ = process_.python->find_thread(tid_, tools_.snapshot);
    reading = process_.python->read_stack(python_thread_, tools_.snapshot);
  }
  return reading;
}

LineHistory& WatchedThread::history_of(const PythonStack& stack) {
  const std::uint64_t line = stack.empty() ? 0 : stack.back().hash();
  LineHistory& history = lines_[line % lines_.size()];
  if (!history.is_of(line)) history = LineHistory(line);
  return history;
}

HostReason WatchedThread::why_outside_python(const StackReading& reading) {
  // Without a line, nothing tells one call from the next.
  if (reading.stack.empty()) return HostReason::native;
  // It has left Python only since its stack was read.
  if (reading.moved) return HostReason::python;
  LineHistory& history = history_of(reading.stack);
  if (const std::optional<HostReason> io = history.take_io()) return *io;
  // The kernel does not name the call of a running thread, but its count of bytes moves during the call.
  const std::uint64_t bytes = files_.disk_bytes();
  if (bytes == std::exchange(disk_bytes_, bytes)) return HostReason::native;
  std::this_thread::sleep_for(kDiskWatch);
  if (files_.disk_bytes() == bytes || !process_.python->stands_still(reading)) return HostReason::native;
  history.caught_at_io(HostReason::disk);
  return HostReason::disk;
}

HostReason WatchedThread::why_running(const StackReading& reading, bool has_run) {
  if (!process_.python) return HostReason::native;
  const PythonTurn turn = process_.python->turn_of(python_thread_, tools_.snapshot);
  if (!turn.holds) return why_outside_python(reading);
  if (turn.collecting) return HostReason::gc;
  const std::optional<Duration> cpu_time = cpu_time_of(tid_);
  const bool moved = reading.moved || !process_.python->stands_still(reading);
  LineHistory& history = history_of(reading.stack);
  if (has_run || moved) history.add(reading.position, moved);
  return !moved && history.shows_a_long_call(cpu_time_of(tid_) != cpu_time) ? HostReason::native
                                                                            : HostReason::python;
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
  // The shorter the sample, the shorter the calls that it can be placed in.
  if (!reading.stack.empty()) std::tie(seen.start, seen.end) = std::pair(reading.start, reading.end);

  if (state.runnable) {
    const bool has_run = contention_.measure(files_.times(), seen.end, tools_.quota.throttled(seen.end));
    seen.reason = why_running(reading, has_run);
    // A collection or a file's I/O is the thing to remove, however little of a core it gets.
    if (seen.reason != HostReason::gc && seen.reason != HostReason::disk)
      seen.reason = contention_.mark(seen.reason);
  } else {
    seen.reason = why_blocked(state, reading.stack, seen.holder);
    if (seen.reason == HostReason::disk || seen.reason == HostReason::network)
      history_of(reading.stack).caught_at_io(seen.reason);
  }
  seen.stack = std::move(reading.stack);
  return seen;
}

}  // namespace stepscope::agent
