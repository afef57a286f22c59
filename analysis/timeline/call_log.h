// The host's recent calls. find() is the one rule by which an op is followed back to its launch.
#pragma once

#include <bitset>
#include <optional>
#include <unordered_map>
#include <vector>

#include "analysis/model/api_names.h"
#include "analysis/timeline/work.h"

namespace stepscope::analysis {

/// Python between two launches rarely takes this long, so a longer silence of the host is other work.
inline constexpr Duration kSilence = 1ms;

/// An idle GPU starts work within microseconds of the launch's return, so after this long something held it.
inline constexpr Duration kLaunchLatency = 50us;

/// The driver holds a launch back while about this many are queued.
inline constexpr std::int32_t kLaunchQueueDepth = 1024;

/// How a call that took `length` held the host up, if it did.
constexpr std::optional<HostSpan::Kind> span_in_call(CallKind kind, Duration length) {
  constexpr Duration kThrottled = 100us;  // A launch costs microseconds, unless it finds the queue full.
  const bool blocks = kind == CallKind::wait || kind == CallKind::blocking_copy;
  if (length < (blocks ? 1ns : kThrottled)) return std::nullopt;
  // A free, or a copy to pageable memory, blocks too, for as long as the work queued before it.
  if (blocks || kind == CallKind::copy || kind == CallKind::allocation) return HostSpan::Kind::waiting;
  return enqueues(kind) ? std::optional(HostSpan::Kind::throttled) : std::nullopt;
}

struct LoggedCall {
  Time start, end;
  std::uint32_t correlation = 0;
  NameId name = kNoName;
  std::uint32_t back = 0;  ///< How far back the last call in the same hash bucket is; 0 if there is none.
  std::uint8_t thread = 0;
  CallKind kind = CallKind::other;
  bool matched = false;     ///< An op has been followed back to it.
  bool after_wait = false;  ///< The first launch since a blocking call.

  bool blocks() const { return kind == CallKind::wait || kind == CallKind::blocking_copy; }
  bool copies() const { return kind == CallKind::copy || kind == CallKind::blocking_copy; }
  bool launches() const { return kind == CallKind::launch || kind == CallKind::graph_launch; }
  bool enqueues() const { return analysis::enqueues(kind); }
};

/// Calls are numbered from 0 in order of start. Only the newest are kept: the driver's queues let the host
/// run a few thousand launches ahead at most.
class CallLog {
 public:
  struct Match {
    std::optional<std::int64_t> number;
    bool ambiguous = false;  ///< Several calls have the id, so none can be trusted.
  };

  static constexpr std::size_t kCapacity = 1 << 15;

  /// False for a call that is not kept: one that says nothing of the GPU's work, such as a getter, or a
  /// driver call made inside the runtime call that shares its id.
  bool add(const ApiCall& call, CallKind kind);
  Match find(std::uint32_t correlation) const;
  /// The graph launch that began in `gap`, has no work yet, and had just been made when the gap ended.
  std::optional<std::int64_t> graph_launch_that_ends(Interval gap) const;
  /// If the recording ends with launches whose work never came, when the first of them began. Empty unless
  /// they far outnumber every earlier run of launches without work, such as those for another GPU.
  std::optional<Time> unanswered_since() const;

  LoggedCall& operator[](std::int64_t number) { return ring_[static_cast<std::size_t>(number) % kCapacity]; }
  const LoggedCall& operator[](std::int64_t number) const {
    return ring_[static_cast<std::size_t>(number) % kCapacity];
  }
  std::int64_t oldest() const { return std::max<std::int64_t>(count_ - std::int64_t{kCapacity}, 0); }
  std::int64_t count() const { return count_; }

  /// A small number for a thread. Threads past the 256th share numbers.
  std::uint8_t thread_number(std::uint32_t thread);
  /// Watchdog and pinning threads make calls too, but their waits and silences hold nothing up.
  bool launches_kernels(std::uint8_t thread) const { return launchers_[thread]; }

  /// Appends the waits and silences between the call before the newest and the newest one's end.
  void note_spans(std::deque<HostSpan>& spans);
  /// Appends the newest call, if it is one that a replay needs and that no op stands for.
  void note_call(CallTraits traits, std::deque<HostCall>& calls) const;

 private:
  static constexpr std::size_t kBuckets = 2 * kCapacity;
  static std::size_t bucket_of(std::uint32_t correlation) {
    return (correlation ^ (correlation >> 16U)) % kBuckets;
  }

  std::vector<LoggedCall> ring_;
  std::vector<std::int64_t> newest_in_bucket_;
  std::int64_t count_ = 0;
  std::unordered_map<std::uint32_t, std::uint8_t> threads_;
  std::pair<std::uint32_t, std::uint8_t> recent_thread_{UINT32_MAX, 0};
  std::uint8_t next_thread_ = 0;
  std::bitset<256> launchers_;
  bool waited_ = false;
  std::optional<Time> active_until_;
};

}  // namespace stepscope::analysis
