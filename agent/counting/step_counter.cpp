#include "agent/counting/step_counter.h"

#include <utility>

#include "analysis/timeline/call_log.h"

namespace stepscope::agent {
namespace {

/// Storing a step costs as much as counting a few hundred calls, so shorter steps are stored as sums.
constexpr Duration kShortestEntry = 20ms;
/// As the analysis cuts a job with no loop.
constexpr Duration kUntracedSlice = 5s;
/// The usual length is the mean of about this many steps, which spans the waits of a host that runs ahead.
constexpr std::int64_t kStepsInMean = 256;
/// Logging adds less than this many steps' worth of launches. An evaluation may, but is often over by then.
constexpr std::int64_t kOverdueSteps = 3;
constexpr Duration kLostAfter = 10s;

/// How every label of a family begins.
std::string fixed_prefix(std::string_view family) {
  const auto varies = [](char letter) { return letter == '#' || static_cast<unsigned char>(letter) > 127; };
  return {family.begin(), std::ranges::find_if(family, varies)};
}

}  // namespace

StepCounter::StepCounter(const CallHistory& history, const Names& names, std::function<void(Step)> emit)
    : history_(history), names_(names), emit_(std::move(emit)), next_call_(history.oldest()) {}

void StepCounter::note_cut(const analysis::StepView& view) {
  constexpr std::size_t kMostCuts = 4096;  // Far more than wait to be finished. The rest were left out.
  if (cuts_.size() == kMostCuts) cuts_.pop_front();
  Interval& on_host = cuts_.emplace_back(view.bounds).on_host;
  if (on_host.end < kMaxTime) return;
  on_host.end = on_host.start;
  for (const analysis::Work& op : view.ops) on_host.end = std::max(on_host.end, op.launched + 1ns);
}

void StepCounter::add(Step found) {
  analysis::StepBounds bounds{.on_host = {found.start, found.end}};
  if (const auto cut = std::ranges::find(cuts_, found.end, &analysis::StepBounds::end); cut != cuts_.end()) {
    bounds = *cut;
    cuts_.erase(cuts_.begin(), cut + 1);
  }
  take_example(found_.emplace_back(Found{std::move(found), bounds}));
}

void StepCounter::take_example(const Found& found) {
  const auto& [step, bounds] = found;
  if (step.source == StepSource::none || (examples_traced_ && !step.measured)) return;
  if (step.warmup && !step.measured) warm_from_ = std::max(warm_from_, bounds.on_host.end);
  const std::int64_t first = history_.first_from(bounds.on_host.start);
  const bool whole = first > history_.oldest() || first == 0 || first == needs_calls_from();
  if (step.warmup || !whole) return;

  const StepSource source = bounds.step_range != kNoName ? step.source : StepSource::period;
  if (step.measured != examples_traced_ || bounds.step_range != example_range_ ||
      (overdue() && !new_examples_)) {
    examples_.clear();
    recent_length_ = {};
    recent_steps_ = 0;
  }
  // Without kernels, a slow step may be the one that waits for the others' work.
  if (!step.slow || !step.measured) {
    if (recent_steps_ == kStepsInMean) recent_length_ -= recent_length_ / recent_steps_--;
    recent_length_ += step.length;
    pace_.set_usual_length(recent_length_ / ++recent_steps_);
  }
  if (step.slow && !examples_.empty()) return;

  const auto begin = history_.at(first), end = history_.at(history_.first_from(bounds.on_host.end));
  std::vector<CallContext> calls(static_cast<std::size_t>(std::max<std::ptrdiff_t>(end - begin, 0)));
  std::transform(begin, begin + std::ssize(calls), calls.begin(),
                 [](const SeenCall& call) { return call.context; });
  if (std::ranges::none_of(calls, &CallContext::enqueues)) return;
  examples_.add(std::move(calls));
  examples_traced_ = step.measured;
  examples_until_ = bounds.on_host.end;
  example_source_ = source;
  example_range_ = bounds.step_range;
  new_examples_ = true;
}

/// If the pattern has changed, the calls since the last step's end are read again.
void StepCounter::learn() {
  if (!std::exchange(new_examples_, false) || examples_.empty()) return;
  const Landmark before = std::exchange(pattern_, examples_.pattern()).landmark;
  const bool same = source_ == example_source_ && range_ == example_range_ &&
                    (range_ != kNoName || before == pattern_.landmark);
  source_ = example_source_;
  range_ = example_range_;
  range_prefix_ = fixed_prefix(names_[range_]);
  if (same) return;
  matcher_ = PatternMatcher(pattern_);
  if (!boundary_) return;
  if (boundary_->call < history_.oldest()) return interrupt();
  next_call_ = boundary_->call;
  scanned_ = active_until_ = boundary_->time;
  open_ = {};
}

/// Calls alone can take a micro-batch for a step, or show no loop. So if kernels are about to settle that,
/// the first seconds are counted afterwards.
bool StepCounter::awaits_kernels() const {
  if (found_.empty() || found_.back().step.measured || examples_traced_ || example_range_ != kNoName)
    return false;
  const Time kernels = history_.kernels_from();
  return kernels > found_.front().step.start && settled_ <= kernels && next_call_ >= history_.oldest();
}

void StepCounter::advance(Time settled) {
  settled_ = settled;
  if (awaits_kernels()) return;
  count_found();
  begun_ ? scan(settled) : skip_to(settled);
  pace_.release(scanned_);
  emit_short_steps();
}

void StepCounter::finish() {
  count_found();
  if (begun_) scan(kMaxTime);
  end_last_step();
  flush();
}

void StepCounter::count_found() {
  for (; !found_.empty(); found_.pop_front())
    found_.front().step.measured ? take_traced(std::move(found_.front())) : take_untraced(found_.front());
}

void StepCounter::take_untraced(const Found& found) {
  const Interval on_host = found.bounds.on_host;
  if (!std::exchange(begun_, true)) {
    skip_to(on_host.start);
    open_step(on_host.start);
    pace_.begin(on_host.start, on_host.start);
    // Without a range, the first step may begin anywhere in the set-up.
    if (found.bounds.step_range == kNoName) warm_from_ = std::max(warm_from_, on_host.start + 1ns);
  }
  if (found.step.source == StepSource::none && !examples_traced_) {
    scan(on_host.start);
    give_up_loop(found);
  }
  scan(on_host.end);
}

void StepCounter::take_traced(Found found) {
  const Interval on_host = found.bounds.on_host;
  if (std::exchange(begun_, true) && history_.first_from(on_host.start) > needs_calls_from()) {
    scan(on_host.start);
    // The pattern's boundary can lie a little to either side of the analysis's.
    if (open_.launches > 0 && (source_ == StepSource::none || 2 * open_.launches >= pattern_.usual_launches))
      end_step(active_until_);
  }
  pace_.end_at(found.step.start);
  flush();
  if (found.step.source == StepSource::none) give_up_loop(found);

  skip_to(on_host.end);
  const bool ends_with_a_call = found.bounds.step_range == kNoName && active_until_ > on_host.start;
  open_step(ends_with_a_call ? active_until_ : on_host.end);
  pace_.begin(found.step.end, boundary_->time);
  matcher_ = PatternMatcher(pattern_);
  emit(std::move(found.step));
}

void StepCounter::give_up_loop(const Found& slice) {
  if (examples_until_ > slice.bounds.on_host.end) return;
  examples_.clear();
  examples_traced_ = false;
  source_ = StepSource::none;
  example_range_ = range_ = kNoName;
}

void StepCounter::scan(Time until) {
  if (until <= scanned_) return;
  learn();
  if (next_call_ < history_.oldest()) {
    interrupt();
    next_call_ = history_.oldest();
  }
  if (range_ != kNoName) {
    const std::deque<RangeEnd>& ranges = history_.ranges();
    for (auto range = std::ranges::lower_bound(ranges, scanned_, {}, &RangeEnd::time);
         range != ranges.end() && range->time < until; ++range) {
      if (range->family != range_) continue;
      take_calls(range->time + 1ns);
      if (open_.launches == 0) continue;
      open_.mark = range->mark;
      end_step(range->time + 1ns);
    }
  }
  take_calls(until);
  scanned_ = until;
}

void StepCounter::take_calls(Time until) {
  const auto end = history_.at(history_.count());
  for (auto call = history_.at(next_call_); call != end && call->start < until; ++call, ++next_call_)
    call->is_hole() ? interrupt() : take(*call);
}

void StepCounter::take(const SeenCall& call) {
  using analysis::CallKind;
  if (active_until_ == kMinTime) active_until_ = call.start;
  const Duration gap = call.start - active_until_;
  if (source_ == StepSource::none) {
    if (!boundary_ || active_until_ - boundary_->time >= kUntracedSlice) end_step(active_until_);
  } else if (range_ == kNoName && matcher_.ends_before(call.context, gap >= analysis::kSilence)) {
    // A landmark that comes far too soon is a stray one, as from logging.
    if (!boundary_ || 2 * open_.launches >= pattern_.fewest_launches) end_step(active_until_);
  }

  if (gap >= analysis::kSilence) open_.silent += gap;
  const CallKind kind = call.context.kind();
  const Time end = call.end();
  const Duration fresh = std::max(end - std::max(active_until_, call.start), Duration{});
  count_wait(kind, fresh);
  active_until_ = std::max(active_until_, end);

  if (!call.context.enqueues()) return;
  if (open_.launches++ == 0) open_.warmup = call.start < warm_from_;
  open_.graph_launches += kind == CallKind::graph_launch ? 1 : 0;
  last_launch_ = active_until_;
}

void StepCounter::count_wait(analysis::CallKind kind, Duration length) {
  const std::optional<analysis::HostSpan::Kind> span = analysis::span_in_call(kind, length);
  if (!span) return;
  // A full queue holds a copy up about as long as it does a launch. One that drains it takes far longer.
  const bool queued_copy = kind == analysis::CallKind::copy && length <= 2 * longest_held_launch_;
  if (*span == analysis::HostSpan::Kind::waiting && !queued_copy) {
    open_.blocked += length;
    longest_held_launch_ = {};
  } else {
    open_.throttled += length;
    if (!queued_copy) longest_held_launch_ = std::max(longest_held_launch_, length);
  }
}

void StepCounter::skip_to(Time time) {
  const std::int64_t next = history_.first_from(time);
  if (next > std::max(next_call_, history_.oldest()))
    active_until_ = std::max(active_until_, history_.at(next - 1)->end());
  next_call_ = std::max(next_call_, next);
  scanned_ = std::max(scanned_, time);
}

void StepCounter::open_step(Time time) {
  boundary_ = {time, next_call_};
  active_until_ = std::max(active_until_, time);
  open_ = {};
  told_lost_ = false;
}

void StepCounter::end_step(Time time) {
  if (!boundary_) {
    pace_.begin(time, time);
  } else if (time > boundary_->time) {
    if (time - active_until_ >= analysis::kSilence) open_.silent += time - active_until_;
    open_.when = {boundary_->time, time};
    open_.source = source_;
    open_.warmup &= source_ != StepSource::none;
    pace_.add(open_);
  } else {
    return;
  }
  open_step(time);
}

/// No later call will say where it ends, and what follows its last launch may be a hang or the exit.
void StepCounter::end_last_step() {
  const bool whole =
      range_ == kNoName && matcher_.past_landmark() && 2 * open_.launches >= pattern_.fewest_launches;
  if (boundary_ && open_.launches > 0 && (source_ == StepSource::none || whole)) end_step(last_launch_);
}

void StepCounter::interrupt() {
  if (source_ == StepSource::none) end_last_step();
  flush();
  boundary_.reset();
  open_ = {};
  matcher_ = PatternMatcher(pattern_);
  active_until_ = kMinTime;
}

bool StepCounter::overdue() const {
  return source_ != StepSource::none && open_.launches > kOverdueSteps * pattern_.usual_launches;
}

bool StepCounter::take_lost_track() {
  return overdue() && boundary_ && last_launch_ - boundary_->time >= kLostAfter &&
         !std::exchange(told_lost_, true);
}

bool StepCounter::may_be_a_step(std::string_view label) const {
  // Until the last window has been analysed, any range may turn out to be the step.
  if (settled_ <= history_.last_level_change()) return true;
  return range_ != kNoName && label.starts_with(range_prefix_);
}

void StepCounter::gather(const Step& step) {
  if (!alike(short_steps_, step)) emit_short_steps();
  merge(short_steps_, step);
  if (short_steps_.length >= kShortestEntry || step.slow) emit_short_steps();
}

void StepCounter::emit_short_steps() {
  if (short_steps_.count > 0) emit(std::exchange(short_steps_, {.count = 0}));
}

void StepCounter::flush() {
  pace_.flush();
  series_.on_recording_stopped();
  emit_short_steps();
}

void StepCounter::emit(Step step) {
  step.index = std::exchange(emitted_, emitted_ + step.count);
  emit_(std::move(step));
}

}  // namespace stepscope::agent
