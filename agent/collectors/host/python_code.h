// The file, name and lines of Python's code objects, by their address.
#pragma once

#include <unordered_map>
#include <vector>

#include "agent/collectors/host/observation.h"
#include "agent/collectors/host/python_layout.h"

namespace stepscope::agent {

/// The instructions before byte `end` of the bytecode, and after those of the run before, are on `line`.
struct LineRun {
  int end, line;
};

struct PythonCode {
  std::shared_ptr<const PythonFunction> function;
  int first_line = 0;
  std::vector<LineRun> lines;
  Address bytecode = 0;      ///< Where it began when last seen. It differs by thread in free-threaded 3.14.
  std::uint64_t digest = 0;  ///< Of all that was read.
  Instant first_seen, checked;
  bool short_lived = false;
};

/// A new code object often gets the address of an old one, and the addresses of its parts too. So only its
/// contents tell it apart, and an entry is trusted without reading them only once it has lasted.
class CodeCache {
 public:
  CodeCache(ProcessMemory& memory, const PythonImage& image, std::size_t most_bytes)
      : memory_(memory), image_(image), most_bytes_(most_bytes) {}

  /// Null if there is no code object. Valid until trim().
  PythonCode* find(Address address, Instant now);
  /// The line of a frame's position in the code at `address`. Empty if the position lies outside it.
  std::optional<int> line_at(PythonCode& code, Address address, Address position);
  Instant last_addition() const { return last_addition_; }
  /// Starts afresh if the cache is full.
  void trim();

 private:
  struct ObjectHead;

  std::optional<ObjectHead> head_of(Address object, Address type);
  std::optional<std::string> contents(const ObjectHead& head, int offset, std::uint64_t size);
  std::optional<std::string> string_at(Address address);
  std::optional<std::string> bytes_at(Address address);
  Address copy_around(Address code, Address position);

  ProcessMemory& memory_;
  const PythonImage& image_;
  const std::size_t most_bytes_;
  std::size_t bytes_ = 0;
  Instant last_addition_;
  std::unordered_map<Address, PythonCode> codes_;
};

}  // namespace stepscope::agent
