// What a thread of the job was doing at one instant, and why.
#pragma once

#include <cstdint>

#include "trace/enum.h"
#include "trace/names.h"
#include "trace/time.h"

namespace stepscope {

/// `gpu` is a blocking CUDA call. A sampler cannot tell that from `native` or `lock`, so the analysis sets
/// it.
enum class HostReason : std::uint8_t {
  unknown,
  python,
  native,
  gil,
  gc,
  disk,
  network,
  lock,
  sleep,
  descheduled,
  throttled,
  gpu
};
constexpr auto names_of(HostReason) {
  return std::to_array<std::string_view>({"unknown", "python", "native", "gil", "gc", "disk", "network",
                                          "lock", "sleep", "descheduled", "throttled", "gpu"});
}

/// The process that drives the GPU, or one that prepares its input.
enum class HostProcess : std::uint8_t { main, worker };
constexpr auto names_of(HostProcess) { return std::to_array<std::string_view>({"main", "worker"}); }

struct HostSample {
  Time start, end;    ///< Of the reading itself.
  Duration weight{};  ///< The time that it stands for. Workers take turns, so all of them add up to one.
  std::uint32_t thread = 0;
  NameId stack = kNoName;     ///< See trace/stack.h. Names::kOverflow if there was no room for it.
  NameId holder = kNoName;    ///< For `gil` and `gc`: the stack of the other thread that holds this one up.
  std::uint16_t workers = 0;  ///< For a worker: how many there are.
  HostReason reason = HostReason::unknown;
  HostProcess process = HostProcess::main;

  /// The stack that is to blame for the time.
  NameId culprit() const { return holder != kNoName ? holder : stack; }
};

}  // namespace stepscope
