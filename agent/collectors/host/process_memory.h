// Copies a process's memory through the kernel, so that a wrong address is an error and never a fault.
#pragma once

#include <optional>

#include "agent/collectors/host/proc_file.h"

namespace stepscope::agent {

using Address = std::uint64_t;

class ProcessMemory {
 public:
  explicit ProcessMemory(int pid);

  /// False unless all of it could be read.
  bool read(Address from, std::span<char> into);

  template <class Value>
  std::optional<Value> value(Address from) {
    Value value{};
    return read(from, {reinterpret_cast<char*>(&value), sizeof value}) ? std::optional(value) : std::nullopt;
  }
  /// 0 if it cannot be read.
  Address pointer(Address from) { return value<Address>(from).value_or(0); }

  void close() { file_.close(); }

 private:
  int pid_;
  ProcFile file_;
};

/// Reads whole pages, and each only once. A page costs hardly more than a word, holds dozens of frames, and
/// shows them all at the same instant.
class MemorySnapshot {
 public:
  /// What is read from now on is new, and comes from `memory`.
  void renew(ProcessMemory& memory);
  /// The eight bytes from `at` on, as far as they lie in the aligned word that holds `at`. 0 if unreadable.
  std::uint64_t word(Address at);
  /// Whether any word since renew() was unreadable.
  bool failed() const { return failed_; }

 private:
  static constexpr std::size_t kPageBytes = 4096, kMostPages = 16;

  ProcessMemory* memory_ = nullptr;
  std::array<Address, kMostPages> addresses_{};
  std::array<std::array<char, kPageBytes>, kMostPages> pages_{};
  std::size_t loaded_ = 0;
  bool failed_ = false;
};

}  // namespace stepscope::agent
