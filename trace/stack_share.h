// Samples of the host, summed by stack. Like all else in a Step, these add up.
#pragma once

#include <vector>

#include "trace/host_sample.h"

namespace stepscope {

/// When the samples of a StackShare were taken.
enum class Occasion : std::uint8_t {
  // A step's samples of the main process belong to one of these, by the cause of the GPU's idle time.
  input,
  host,
  launch,
  allocator,
  other,  ///< The GPU was busy, idle for another cause, or not traced.
  /// A second view of the samples inside blocking calls. Its time is the idle time that those calls caused.
  sync,
  worker,
  // These two belong to no step.
  startup,
  stall,
};
constexpr auto names_of(Occasion) {
  return std::to_array<std::string_view>(
      {"input", "host", "launch", "allocator", "other", "sync", "worker", "startup", "stall"});
}

struct StackShare {
  NameId stack = kNoName;
  Occasion occasion = Occasion::other;
  HostReason reason = HostReason::unknown;
  std::uint16_t workers = 0;  ///< The most that there were.
  std::int64_t samples = 0;
  Duration time{};

  bool operator==(const StackShare&) const = default;
};
/// By occasion, stack and reason, with one entry for each such triple.
using StackShares = std::vector<StackShare>;

/// One sample, with its own weight.
inline StackShare share_of(const HostSample& sample, Occasion occasion) {
  return {sample.culprit(),
          sample.process == HostProcess::worker ? Occasion::worker : occasion,
          sample.reason,
          sample.workers,
          1,
          sample.weight};
}

/// Restores the order, adding up the entries that share a triple.
void normalize(StackShares& shares);
void merge(StackShares& sum, const StackShares& more);

/// Keeps about `most` stacks of each occasion. The lesser ones first lose the frames inside their library
/// call, which leaves their sites as they were. Those that are still too many become Names::kOverflow.
void trim(StackShares& shares, std::size_t most, const Names& names);

}  // namespace stepscope
