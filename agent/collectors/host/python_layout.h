// Where each version of CPython keeps what the sampler reads, and where this process has its interpreter.
#pragma once

#include <optional>
#include <string>

#include "agent/collectors/host/process_memory.h"

namespace stepscope::agent {

/// Offsets in bytes, from the start of the struct that each group is named for. 0 where a version lacks one.
/// They hold for every 64-bit Linux.
struct PythonLayout {
  int minor;
  bool free_threaded;
  /// `main` points to the interpreter. Until 3.11 the GIL itself lies here.
  struct {
    int main, gil;
  } runtime;
  /// From 3.13 on, the runtime publishes the next group's offsets, which a patch release may move.
  struct {
    int threads, gil, gc, collecting;
  } published;
  /// The first thread, a pointer to the GIL, and the garbage collector's flag.
  struct {
    int threads, gil, collecting;
  } interpreter;
  struct {
    int holder, locked, size;
  } gil;
  /// On 3.11 and 3.12, `frame` points to a struct on the C stack, which points to the frame.
  struct {
    int next, pthread, frame, frame_in_cframe, attached;
  } thread;
  /// `position` points to the instruction, and `state` says who owns the frame. On 3.10 they are the
  /// instruction's index, and whether the frame is running.
  struct {
    int caller, code, position, state;
  } frame;
  /// In free-threaded 3.14, threads run their own `copies` of the bytecode.
  struct {
    int file, name, first_line, lines, bytecode, copies;
  } code;
  /// `size` is also a string's length, and `bytes` is where a bytes object's contents begin.
  struct {
    int type, size, bytes;
  } object;
  /// The characters begin at `ascii` or `other`, as the flags say.
  struct {
    int flags, kind_bit, compact_bit, ascii_bit, ascii, other;
  } string;
};

/// The interpreter's addresses in one process.
struct PythonImage {
  PythonLayout layout;
  Address runtime, code_type, string_type, bytes_type;
  int tid_in_pthread;  ///< Where glibc keeps the kernel's id of a thread.
};

struct PythonSearch {
  std::optional<PythonImage> image;
  std::string obstacle;  ///< Why it cannot be read, if this process does run Python.
};

/// Looks in this process, whose `memory` it takes. It calls nothing of Python's.
PythonSearch find_python(ProcessMemory& memory);

/// Where a descendant has the same interpreter as `ours`, if it does.
std::optional<PythonImage> find_python_in_child(const PythonImage& ours, int pid, ProcessMemory& memory);

}  // namespace stepscope::agent
