// Reads a running interpreter's threads and stacks, without stopping it or taking its locks.
#pragma once

#include "agent/collectors/host/python_code.h"

namespace stepscope::agent {

/// One of the interpreter's thread states.
struct PythonThread {
  Address address = 0, pthread = 0;
};

struct StackReading {
  PythonStack stack;
  Instant start, end;  ///< Of the walks alone, which takes far less time than naming their frames.
  bool moved = false;  ///< The thread went on to another instruction meanwhile.
  /// The innermost frame's instruction, and where the frame keeps it.
  Address position = 0, position_field = 0;
};

/// How one thread stands with the interpreter.
struct PythonTurn {
  bool holds = false;  ///< It has the GIL or, in a free-threaded build, may run Python.
  bool collecting = false;
  bool stopped = false;  ///< Another thread of a free-threaded build has stopped it.
  PythonThread holder;   ///< The other thread that has the GIL, or that collects garbage.
};

class PythonProcess {
 public:
  /// `memory` must outlive this. `cache_bytes` bounds what is kept of its code.
  PythonProcess(ProcessMemory& memory, const PythonImage& image, std::size_t cache_bytes)
      : memory_(memory), image_(image), codes_(memory, image_, cache_bytes) {}

  const PythonImage& image() const { return image_; }

  /// Its address is 0 if that thread has never run Python, or has ended.
  PythonThread find_thread(std::uint32_t tid, MemorySnapshot& snapshot);
  /// The kernel's ids of the threads that are running Python. Call find_thread() first.
  std::vector<std::uint32_t> thread_ids(MemorySnapshot& snapshot);
  /// Frames that changed while they were read are left out, so their time goes to their caller.
  StackReading read_stack(PythonThread thread, MemorySnapshot& snapshot);
  /// Whether the thread is still at the reading's instruction, at several more looks.
  bool stands_still(const StackReading& reading);
  PythonTurn turn_of(PythonThread thread, MemorySnapshot& snapshot);
  /// Whether a thread that waits on this address waits for the GIL.
  bool is_gil(Address address) const { return address - gil_ < static_cast<Address>(at_.gil.size); }

 private:
  struct RawFrame {
    Address address, code, position;
    bool operator==(const RawFrame&) const = default;
  };
  /// Outermost first. Empty if the chain did not hold together.
  using Walk = std::vector<RawFrame>;

  PythonThread first_thread(MemorySnapshot& snapshot, const std::function<bool(PythonThread)>& wanted);
  Address innermost_frame(PythonThread thread, MemorySnapshot& snapshot) const;
  /// False if the thread has no frame at all.
  bool walk(PythonThread thread, MemorySnapshot& snapshot, Walk& frames) const;
  void keep_agreed_frames();
  StackReading name_frames(Instant now);
  Address position_in(std::uint64_t word) const;

  ProcessMemory& memory_;
  const PythonImage image_;
  const PythonLayout& at_ = image_.layout;
  CodeCache codes_;
  Address interpreter_ = 0, gil_ = 0;
  Walk first_, second_;
};

}  // namespace stepscope::agent
