#include "agent/collectors/host/python_process.h"

#include <algorithm>

namespace stepscope::agent {
namespace {

/// A list that changes under us can lead in a circle. Python's own limit on recursion is 1,000.
constexpr int kMostPythonThreads = 4096, kDeepestWalk = 4096;
/// From 3.12 on, a frame with this owner or a higher one marks a call from C, and every chain ends in one.
constexpr int kOwnedByC = 3;
/// A thread state's states.
constexpr int kAttached = 1, kSuspended = 2;
/// From 3.14 on, the low bits of a frame's reference to its code are flags.
constexpr Address kReferenceFlags = 3;
/// Each costs a microsecond, in which Python runs dozens of instructions.
constexpr int kLooksAtPosition = 5;

}  // namespace

PythonThread PythonProcess::first_thread(MemorySnapshot& snapshot,
                                         const std::function<bool(PythonThread)>& wanted) {
  Address address = interpreter_ == 0 ? 0 : memory_.pointer(interpreter_ + at_.interpreter.threads);
  snapshot.renew(memory_);
  for (int left = kMostPythonThreads; address != 0 && left > 0; --left) {
    const PythonThread thread{address, snapshot.word(address + at_.thread.pthread)};
    if (wanted(thread)) return thread;
    address = snapshot.word(address + at_.thread.next);
  }
  return {};
}

/// 3.10 has no kernel id in its thread states, and early 3.11 keeps the parent's after a fork. glibc's is
/// right.
PythonThread PythonProcess::find_thread(std::uint32_t tid, MemorySnapshot& snapshot) {
  interpreter_ = memory_.pointer(image_.runtime + at_.runtime.main);
  gil_ = at_.runtime.gil != 0 ? image_.runtime + at_.runtime.gil
                              : memory_.pointer(interpreter_ + at_.interpreter.gil);
  // Until a new thread starts, its state has no frame and can bear the id of the thread that made it.
  PythonThread without_frames;
  const PythonThread found = first_thread(snapshot, [&](PythonThread thread) {
    if (memory_.value<std::uint32_t>(thread.pthread + image_.tid_in_pthread) != tid) return false;
    without_frames = thread;
    return innermost_frame(thread, snapshot) != 0;
  });
  return found.address != 0 ? found : without_frames;
}

std::vector<std::uint32_t> PythonProcess::thread_ids(MemorySnapshot& snapshot) {
  std::vector<std::uint32_t> ids;
  first_thread(snapshot, [&](PythonThread thread) {
    const auto tid = memory_.value<std::uint32_t>(thread.pthread + image_.tid_in_pthread).value_or(0);
    if (tid != 0 && innermost_frame(thread, snapshot) != 0) ids.push_back(tid);
    return false;
  });
  return ids;
}

Address PythonProcess::innermost_frame(PythonThread thread, MemorySnapshot& snapshot) const {
  // The state of a thread that has ended may have gone to another.
  if (thread.address == 0 || snapshot.word(thread.address + at_.thread.pthread) != thread.pthread) return 0;
  const Address frame = snapshot.word(thread.address + at_.thread.frame);
  return at_.minor == 11 || at_.minor == 12 ? snapshot.word(frame + at_.thread.frame_in_cframe) : frame;
}

Address PythonProcess::position_in(std::uint64_t word) const {
  return at_.minor == 10 ? static_cast<std::uint32_t>(word) : word;
}

bool PythonProcess::walk(PythonThread thread, MemorySnapshot& snapshot, Walk& frames) const {
  frames.clear();
  snapshot.renew(memory_);
  Address frame = innermost_frame(thread, snapshot);
  if (frame == 0) return false;
  int state = 0;
  for (int left = kDeepestWalk; frame != 0 && left > 0; --left) {
    state = static_cast<std::uint8_t>(snapshot.word(frame + at_.frame.state));
    if (at_.minor == 10 && state != 0) {
      frames.clear();  // It is not running, so neither is any that it called.
    } else if (state < kOwnedByC) {
      frames.push_back({frame, snapshot.word(frame + at_.frame.code) & ~kReferenceFlags,
                        position_in(snapshot.word(frame + at_.frame.position))});
    }
    frame = snapshot.word(frame + at_.frame.caller);
  }
  if (frame != 0 || snapshot.failed() || (at_.minor >= 12 && state < kOwnedByC)) frames.clear();
  std::ranges::reverse(frames);
  return true;
}

/// A walk that the thread overtakes joins frames of different moments. Two walks hardly ever do so alike.
void PythonProcess::keep_agreed_frames() {
  // A frame that has only moved on is sound too, as the last one.
  const auto [one, other] = std::ranges::mismatch(first_, second_);
  const bool same_code = one != first_.end() && other != second_.end() && one->code == other->code;
  first_.erase(same_code ? one + 1 : one, first_.end());
}

StackReading PythonProcess::name_frames(Instant now) {
  StackReading reading;
  for (const RawFrame& frame : first_) {
    PythonCode* code = codes_.find(frame.code, now);
    const std::optional<int> line = code ? codes_.line_at(*code, frame.code, frame.position) : std::nullopt;
    if (!line) break;
    // From 3.13 on, a hidden frame lies between a class's caller and its __init__.
    if (code->function->file == "__init__") continue;
    reading.stack.push_back({code->function, *line});
    reading.position = frame.position;
    reading.position_field = frame.address + at_.frame.position;
  }
  return reading;
}

StackReading PythonProcess::read_stack(PythonThread thread, MemorySnapshot& snapshot) {
  // A loop that resumes a generator many times a microsecond can spoil every other walk.
  constexpr int kMostWalks = 8;
  const Instant start = instant_now();
  bool has_frames = walk(thread, snapshot, first_);
  has_frames |= walk(thread, snapshot, second_);
  const auto share_a_root = [&] {
    return !first_.empty() && !second_.empty() && first_.front().address == second_.front().address;
  };
  for (int walks = 2; walks < kMostWalks && has_frames && !share_a_root(); ++walks)
    walk(thread, snapshot, first_.size() < second_.size() ? first_ : second_);
  const Instant now = instant_now();
  const bool moved = first_ != second_;
  keep_agreed_frames();

  codes_.trim();
  StackReading reading = name_frames(now);
  // Code that was new may have been freed before it was read, unless its frame is still there.
  if (codes_.last_addition() == now) {
    walk(thread, snapshot, second_);
    keep_agreed_frames();
    reading = name_frames(now);
  }
  reading.start = start;
  reading.end = now;
  reading.moved = moved;
  return reading;
}

bool PythonProcess::stands_still(const StackReading& reading) {
  for (int look = 0; look < kLooksAtPosition; ++look)
    if (position_in(memory_.pointer(reading.position_field)) != reading.position) return false;
  return true;
}

PythonTurn PythonProcess::turn_of(PythonThread thread, MemorySnapshot& snapshot) {
  PythonTurn turn{.collecting = memory_.value<int>(interpreter_ + at_.interpreter.collecting) == 1};
  snapshot.renew(memory_);
  const auto state_of = [&](PythonThread one) {
    return at_.free_threaded ? static_cast<int>(snapshot.word(one.address + at_.thread.attached)) : 0;
  };
  const auto is_attached = [&](PythonThread one) { return state_of(one) == kAttached; };
  const bool locked = static_cast<int>(snapshot.word(gil_ + at_.gil.locked)) == 1;
  const Address holder = locked ? snapshot.word(gil_ + at_.gil.holder) : 0;
  turn.holds = thread.address != 0 && (at_.free_threaded ? is_attached(thread) : holder == thread.address);
  if (turn.holds) return turn;
  turn.stopped = state_of(thread) == kSuspended;
  if (holder != 0)
    turn.holder = {holder, memory_.pointer(holder + at_.thread.pthread)};
  else if (turn.stopped)
    turn.holder = first_thread(snapshot, is_attached);
  return turn;
}

}  // namespace stepscope::agent
