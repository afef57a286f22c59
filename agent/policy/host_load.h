// What the calls and NVML say of a job before its steps are known.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>

#include "analysis/model/api_names.h"
#include "trace/time.h"

namespace stepscope::agent {

/// Totals since the start.
struct HostCounts {
  std::int64_t records = 0;   ///< Calls and NVTX events.
  std::int64_t launches = 0;  ///< Calls that enqueued work.
  std::int64_t setups = 0;    ///< Calls that allocated memory or loaded code.
  Duration launching{};       ///< Each millisecond in which a launch began counts whole.
  Duration blocked{};         ///< A thread that launches was waiting for the GPU.
};

/// Counts records in any order, at a few nanoseconds each.
class HostCounter {
 public:
  void add_range() { ++counts_.records; }
  void add_call(analysis::CallKind kind, bool enqueues, Time start) {
    ++counts_.records;
    counts_.setups +=
        kind == analysis::CallKind::allocation || kind == analysis::CallKind::compilation ? 1 : 0;
    if (!enqueues) return;
    ++counts_.launches;
    const auto millisecond = static_cast<std::uint32_t>(start.time_since_epoch() / 1ms);
    std::uint32_t& counted = counted_[millisecond % counted_.size()];
    if (counted != millisecond) counts_.launching += 1ms;
    counted = millisecond;
  }

  void add_wait(Duration length) { counts_.blocked += length; }

  const HostCounts& counts() const { return counts_; }

 private:
  HostCounts counts_;
  std::array<std::uint32_t, 4096> counted_{};  ///< The recent milliseconds that are counted already.
};

/// What is known of the job at a tick.
struct LoadSample {
  Time now;
  Duration wall{};  ///< The same instant on the clock that ranks share.
  HostCounts host;
  std::optional<float> utilization;  ///< NVML's, from 0 to 100.
};

/// Judges from the last few seconds of samples whether the host or the GPU holds the job back.
class HostLoad {
 public:
  explicit HostLoad(bool sees_calls) : sees_calls_(sees_calls) {}

  void take(const LoadSample& sample);
  const LoadSample& last() const { return last_; }

  bool gpu_busy() const;
  /// Whether it launches for under half of the time, or is blocked for over half, as between the reads of an
  /// `.item()` loop. Only a steady loop counts: every job waits at its start.
  bool host_mostly_waits() const;
  double records_per_launch() const;

 private:
  struct TickLoad {
    Duration length{};
    HostCounts host;
    std::optional<float> utilization;
  };

  /// Whether the last two seconds had an even flow of launches, and none of the calls of start-up.
  bool steady() const;

  bool sees_calls_;
  LoadSample last_;
  std::deque<TickLoad> ticks_;  ///< Those in which the job launched work, newest first.
  std::size_t unbroken_ = 0;    ///< How many of the newest came in a row, with no calls of start-up.
};

}  // namespace stepscope::agent
