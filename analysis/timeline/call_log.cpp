#include "analysis/timeline/call_log.h"

#include <utility>

namespace stepscope::analysis {
namespace {

/// A driver call follows its runtime call closely, and looking at older calls would cost a cache miss each.
constexpr std::int64_t kMostCallsToOuter = 256;
/// Several cache lines of buckets, so that they have arrived by the time that their ids do.
constexpr std::uint32_t kIdsAhead = 32;
/// A job can start threads without end, and this bounds the table of their numbers.
constexpr std::size_t kMostThreads = 1 << 14;
/// Launches for another GPU come in runs of much the same length, so a run this many times longer is a loss.
constexpr std::int64_t kFarMoreUnanswered = 2;

}  // namespace

bool CallLog::add(const ApiCall& call, CallKind kind) {
  if (kind == CallKind::other || kind == CallKind::capture) return false;
  if (newest_in_bucket_.empty()) newest_in_bucket_.assign(kBuckets, -1);
  const std::uint8_t thread = thread_number(call.thread);
  std::int64_t& newest = newest_in_bucket_[bucket_of(call.correlation)];
  const bool chained = newest >= oldest();
  // Ids rise, so later calls need the next buckets; and find() will follow this call's link.
  __builtin_prefetch(&newest_in_bucket_[bucket_of(call.correlation + kIdsAhead)]);
  if (chained) __builtin_prefetch(&(*this)[newest]);
  if (chained && count_ - newest <= kMostCallsToOuter) {
    const LoggedCall& outer = (*this)[newest];
    if (outer.correlation == call.correlation && outer.thread == thread && call.end <= outer.end)
      return false;
  }

  const auto back = chained ? static_cast<std::uint32_t>(count_ - newest) : 0;
  LoggedCall logged{call.start, call.end, call.correlation, call.name, back, thread, kind};
  if (logged.launches()) launchers_.set(thread);
  if (launchers_[thread]) {
    if (logged.enqueues()) logged.after_wait = std::exchange(waited_, false);
    waited_ |= logged.blocks();
  }
  if (ring_.size() < kCapacity) ring_.emplace_back();
  newest = count_++;
  (*this)[newest] = logged;
  return true;
}

CallLog::Match CallLog::find(std::uint32_t correlation) const {
  Match match;
  if (correlation == 0 || count_ == 0) return match;
  for (std::int64_t number = newest_in_bucket_[bucket_of(correlation)]; number >= oldest();) {
    const LoggedCall& call = (*this)[number];
    if (call.correlation == correlation) {
      if (match.number) return {.ambiguous = true};
      match.number = number;
    }
    if (call.back == 0) break;
    number -= call.back;
  }
  return match;
}

std::optional<std::int64_t> CallLog::graph_launch_that_ends(Interval gap) const {
  for (std::int64_t number = count_ - 1; number >= oldest() && (*this)[number].start > gap.start; --number) {
    const LoggedCall& call = (*this)[number];
    if (call.kind == CallKind::graph_launch && !call.matched && call.start <= gap.end &&
        gap.end <= call.end + kLaunchLatency)
      return number;
  }
  return std::nullopt;
}

std::optional<Time> CallLog::unanswered_since() const {
  Time since;
  std::int64_t in_a_row = 0, most_before = 0;
  for (std::int64_t number = oldest(); number < count_; ++number) {
    const LoggedCall& call = (*this)[number];
    if (!call.launches()) continue;
    if (call.matched)
      most_before = std::max(most_before, std::exchange(in_a_row, 0));
    else if (in_a_row++ == 0)
      since = call.start;
  }
  return in_a_row > kFarMoreUnanswered * most_before ? std::optional(since) : std::nullopt;
}

std::uint8_t CallLog::thread_number(std::uint32_t thread) {
  if (thread == recent_thread_.first) return recent_thread_.second;
  if (threads_.size() == kMostThreads) threads_.clear();
  const auto [entry, fresh] = threads_.try_emplace(thread, next_thread_);
  if (fresh) launchers_.reset(next_thread_++);
  recent_thread_ = *entry;
  return entry->second;
}

void CallLog::note_spans(std::deque<HostSpan>& spans) {
  const LoggedCall& call = (*this)[count_ - 1];
  if (!launchers_[call.thread]) return;
  const Time before = active_until_.value_or(call.start);
  if (call.start - before >= kSilence) spans.push_back({{before, call.start}, HostSpan::Kind::silent});
  const Interval fresh{std::max(before, call.start), call.end};
  if (const auto kind = span_in_call(call.kind, fresh.length())) spans.push_back({fresh, *kind});
  active_until_ = std::max(before, call.end);
}

void CallLog::note_call(CallTraits traits, std::deque<HostCall>& calls) const {
  constexpr std::size_t kMostCalls = 1 << 17;  // A thread can wait for ever without giving this GPU any work.
  const LoggedCall& call = (*this)[count_ - 1];
  if (call.enqueues() || !launchers_[call.thread]) return;
  if (call.kind == CallKind::ordering && !traits.holds_stream) return;
  if (calls.size() == kMostCalls) calls.pop_front();
  calls.push_back({{call.start, call.end}, traits, call.thread});
}

}  // namespace stepscope::analysis
