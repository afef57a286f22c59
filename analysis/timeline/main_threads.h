// Tells the threads that run a step from those that work beside it.
#pragma once

#include <array>

#include "analysis/timeline/work.h"

namespace stepscope::analysis {

/// The loop's thread and autograd's take turns, and each launches much of the step. A thread that launches
/// little, such as a loader's, keeps a pace of its own.
class MainThreads {
 public:
  void add(const Work& op) {
    if (!op.computes() || !op.has_launch) return;
    most_ = std::max(most_, ++launches_[op.thread]);
  }

  bool holds(std::uint8_t thread) const { return launches_[thread] * kPartsOfMost >= most_; }

 private:
  static constexpr std::uint32_t kPartsOfMost = 10;

  std::array<std::uint32_t, 256> launches_{};
  std::uint32_t most_ = 0;
};

}  // namespace stepscope::analysis
