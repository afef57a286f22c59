// The job's recent calls and ranges, in order and in a form that is cheap enough to keep at all times.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "agent/policy/recording_level.h"
#include "analysis/model/api_names.h"
#include "trace/step_mark.h"
#include "trace/time.h"

namespace stepscope::agent {

/// One call as a symbol, with the symbols of the four calls before it in the higher bits. A symbol has the
/// call's kind, whether it is the driver's, and whether another thread made the call before it.
struct CallContext {
  static constexpr unsigned kSymbolBits = 6, kSymbols = 5;
  static constexpr std::uint32_t kKind = 0x07, kDriver = 0x08, kToLaterThread = 0x10, kToEarlierThread = 0x20;
  static constexpr std::uint32_t kHandOver = kToLaterThread | kToEarlierThread;
  /// Stands for no call: calls are missing from here on.
  static constexpr std::uint32_t kHole = 1U << 31U;

  static constexpr std::uint32_t last_symbols(unsigned count) { return (1U << (count * kSymbolBits)) - 1; }

  std::uint32_t bits = 0;

  analysis::CallKind kind() const { return static_cast<analysis::CallKind>((bits & kKind) + 1); }
  bool enqueues() const { return analysis::enqueues(kind()); }
};

struct SeenCall {
  Time start;
  float length_ns = 0;
  CallContext context;

  Time end() const { return start + Duration{static_cast<std::int64_t>(length_ns)}; }
  bool is_hole() const { return context.bits == CallContext::kHole; }
};

struct RangeEnd {
  Time time;
  NameId family = kNoName;
  StepMark mark;
};

/// Calls are numbered from 0 in order of start. As in the analysis, only those of threads that launch kernels
/// are kept, and a runtime call stands for the driver call inside it.
class CallHistory {
 public:
  /// These three take their records in any order.
  void add(Interval when, std::uint32_t thread, analysis::CallKind kind, bool driver) {
    if (kind == analysis::CallKind::other || kind == analysis::CallKind::capture) return;
    if (waiting_.size() == kMostWaiting) [[unlikely]]
      drop_waiting();
    ++added_;
    const std::uint32_t symbol = (static_cast<std::uint32_t>(kind) - 1) | (driver ? CallContext::kDriver : 0);
    waiting_.push_back({{when.start, static_cast<float>(when.length().count()), {symbol}}, thread});
  }
  void add(RangeEnd range);
  void cover(Time from, RecordingLevel level);

  /// Nothing that starts before `until` is still to come, so that much can be read.
  void complete_until(Time until);
  void forget_before(std::int64_t number);

  std::int64_t added() const { return added_; }
  std::int64_t oldest() const { return oldest_; }
  std::int64_t count() const { return oldest_ + std::ssize(calls_); }
  /// The number of the first call that starts at `time` or later.
  std::int64_t first_from(Time time) const;
  auto at(std::int64_t number) const { return calls_.begin() + (number - oldest_); }
  /// By time.
  const std::deque<RangeEnd>& ranges() const { return ranges_; }

  Time last_level_change() const { return last_level_change_; }
  /// When kernel tracing last began.
  Time kernels_from() const { return kernels_from_; }

 private:
  /// Two seconds of the fastest launching, and a few steps of 200,000 kernels: 24 and 8 MiB at the most.
  static constexpr std::size_t kMostWaiting = 1 << 20, kMostKept = 1 << 19, kMostRanges = 1 << 17;

  struct Arrival {
    SeenCall call;
    std::uint32_t thread = 0;
  };

  void drop_waiting();
  void sort_ready(Time until);
  void apply_levels(Time until);
  void keep(const Arrival& arrival);
  void keep_hole(Time time);

  std::vector<Arrival> waiting_, ready_;
  std::vector<std::uint32_t> bucket_ends_;
  std::vector<RangeEnd> waiting_ranges_;
  std::map<Time, RecordingLevel> waiting_levels_;
  Time complete_until_ = kMinTime, dropped_until_ = kMinTime;
  Time last_level_change_ = kMinTime, kernels_from_ = kMinTime;
  bool blind_ = false;

  std::deque<SeenCall> calls_;
  std::deque<RangeEnd> ranges_;
  std::int64_t oldest_ = 0, added_ = 0;
  Arrival last_{{kMinTime}};
  std::vector<std::uint32_t> launchers_;
};

}  // namespace stepscope::agent
