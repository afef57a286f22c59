#pragma once

#include <cstdint>
#include <vector>

namespace stepscope::agent {

/// Counts how often each of any number of things has been seen lately, in 64 KiB. Things that share a counter
/// seem more frequent than they are.
class Sightings {
 public:
  /// Gives the count with this sighting, up to 255.
  int add(std::uint64_t hash) {
    // Halving keeps most counters at 0, however many things are seen only once.
    if (++added_ % (kCounters / 4) == 0)
      for (std::uint8_t& count : counts_) count /= 2;
    std::uint8_t& count = counts_[hash % kCounters];
    return count == UINT8_MAX ? count : ++count;
  }

 private:
  static constexpr std::size_t kCounters = 1 << 16;

  std::vector<std::uint8_t> counts_ = std::vector<std::uint8_t>(kCounters);
  std::size_t added_ = 0;
};

}  // namespace stepscope::agent
