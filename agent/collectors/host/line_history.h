// What the samples before have shown of one line, where a single look cannot tell.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "trace/host_sample.h"

namespace stepscope::agent {

/// A thread in a long native call is at the same instruction in every sample. One that runs Python moves on,
/// but a look can miss that: it may be in a short call, or off its CPU.
class LineHistory {
 public:
  LineHistory() = default;
  explicit LineHistory(std::uint64_t line) : line_(line) {}
  bool is_of(std::uint64_t line) const { return line == line_; }

  /// Takes a sample of a thread that has run since its last one. `moved` says that it was seen to.
  void add(std::uint64_t position, bool moved) {
    since_move_ = moved ? 0 : std::min(since_move_ + 1, kStillSamples);
    const bool same = !moved && (position_ == position || !position_);
    repeats_ = same ? std::min(repeats_ + 1, kStillSamples) : 0;
    position_ = position;
  }
  /// `on_cpu` says that the thread ran during the last sample, and so could have moved.
  bool shows_a_long_call(bool on_cpu) const { return (on_cpu ? since_move_ : repeats_) == kStillSamples; }

  /// A call that reads or writes spends much of its time on the CPU, in the kernel.
  void caught_at_io(HostReason reason) {
    io_ = reason;
    in_io_ = kSamplesAfterIo;
  }
  /// The reason for a sample that finds the thread running outside Python, if it was lately caught at I/O.
  std::optional<HostReason> take_io() { return in_io_ > 0 ? (--in_io_, std::optional(io_)) : std::nullopt; }

 private:
  /// A loop around one short call spends three quarters of its time on that instruction, and is found there
  /// this often in a row 3% of the time. A line that has never moved needs only three.
  static constexpr int kStillSamples = 12, kStillSamplesAtFirst = 3;
  /// So a call that is caught at I/O in a quarter of its samples counts as that in all of them.
  static constexpr int kSamplesAfterIo = 3;

  std::uint64_t line_ = 0;
  std::optional<std::uint64_t> position_;
  int since_move_ = kStillSamples, repeats_ = kStillSamples - kStillSamplesAtFirst, in_io_ = 0;
  HostReason io_ = HostReason::unknown;
};

}  // namespace stepscope::agent
