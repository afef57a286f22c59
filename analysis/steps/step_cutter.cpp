#include "analysis/steps/step_cutter.h"

#include <bit>

#include "analysis/steps/learn.h"
#include "analysis/steps/signs.h"
#include "analysis/steps/step_ranges.h"
#include "analysis/steps/thresholds.h"
#include "analysis/timeline/call_log.h"

namespace stepscope::analysis {
namespace {

/// The most that is ever held: three steps of 200,000 kernels.
constexpr std::size_t kMostOps = 640'000, kMostRanges = 200'000;
constexpr Duration kSlice = 5s, kLookPeriod = 1s;
/// A step is cut only once the next has begun on the GPU, which takes some time after its mark.
constexpr Duration kWorkAfterMark = 250ms;

Time last_end(const std::deque<Work>& work) { return std::ranges::max(work, {}, &Work::end).end; }

/// Whether the time between a capture's edge and its GPU work is the job's. The profiler itself takes a
/// little.
bool is_a_wait(Duration margin, Interval range) {
  return margin >= kSilence && at_least(kSmallPart, margin, range.length());
}

/// Work that was queued before the recording began has no launch record. It runs while the host launches
/// later steps, so its start would shuffle it in among those.
void order_inherited_work(std::deque<Work>& work, const std::deque<Range>& ranges) {
  const auto known = std::ranges::find_if(work, [](const Work& op) { return op.has_launch; });
  if (known == work.begin() || known == work.end() || known[-1].launched <= known->launched) return;
  Time before = std::min(work.front().launched, known->launched - 1ns);
  for (const Range& range : ranges) before = std::min(before, range.start - 1ns);
  for (auto op = work.begin(); op != known; ++op) op->launched = before;
}

}  // namespace

StepCutter::StepCutter(KernelCatalog& kernels, std::string step_range, StepListener& listener,
                       GapListener on_gap)
    : kernels_(kernels),
      step_range_(std::move(step_range)),
      listener_(listener),
      joiner_(backlog_, kernels, std::move(on_gap)) {}

void StepCutter::add(const Range& range) {
  if (backlog_.ranges.size() == kMostRanges) backlog_.ranges.pop_front();
  backlog_.ranges.push_back(range);
  if (next_look_ == kMaxTime || !kernels_.names()[range.name].starts_with(kMarkedStep)) return;
  // A job that marks its steps may be logging their figures. So it is looked at soon after a pause, and at
  // first after a few steps, and again each time that they double.
  if (!rule_) ++marks_;
  if (rule_ || (marks_ >= kFewestTurns && std::has_single_bit(marks_)))
    next_look_ = std::min(next_look_, range.end + (rule_ ? kLookPeriod : kWorkAfterMark));
}

void StepCutter::catch_up(Time now) {
  if (backlog_.work.size() >= look_at_size_ && !backlog_.work.empty()) {
    const Time newest = backlog_.work.back().start;
    if (next_look_ != kMaxTime) look(newest, Moment::running);
    schedule(newest);
  }
  while (now >= next_look_ && next_look_ != kMaxTime) {
    const Time due = next_look_;
    look(due, Moment::running);
    schedule(due);
  }
}

void StepCutter::schedule(Time now) {
  const std::size_t size = backlog_.work.size();
  if (size == 0) {
    next_look_ = kMaxTime;
    look_at_size_ = 1;
  } else if (rule_) {
    // A job that has gone quiet is looked at less and less often.
    const Duration quiet = now - backlog_.work.back().start;
    next_look_ = now + std::max({kLookPeriod, listener_.usual_length().value_or(0s) / 4, quiet});
    look_at_size_ = std::min(size + std::max<std::size_t>(size / 2, 1 << 14), kMostOps);
  } else {
    next_look_ = now + std::max(kFirstLook, now - backlog_.work.front().start);
    look_at_size_ = std::min(std::max(2 * size, kFirstLookOps), kMostOps);
  }
}

void StepCutter::interrupt(Time now) {
  close(now, Moment::interrupted);
  resumed_ = true;
}

void StepCutter::finish(std::optional<Time> unanswered_since) {
  while (!backlog_.ranges.empty() && backlog_.ranges.back().end > unanswered_since.value_or(kMaxTime))
    backlog_.ranges.pop_back();
  close(kMaxTime, Moment::finished);
}

void StepCutter::close(Time now, Moment moment) {
  if (!backlog_.work.empty()) look(now, moment);
  listener_.on_recording_stopped();
  if (!backlog_.work.empty()) joiner_.skip_to(last_end(backlog_.work));  // For the gaps' listener.
  joiner_.reset();
  at_boundary_ = false;
  host_boundary_ = kMinTime;
  schedule(now);
}

void StepCutter::look(Time now, Moment moment) {
  order_inherited_work(backlog_.work, backlog_.ranges);
  if (rule_) {
    const Launches launches(backlog_, kernels_);
    if (guessed()) move_out_to_range(launches);
    const bool chosen =
        rule_->source == StepSource::user || launches.names()[rule_->marker].starts_with(kMarkedStep);
    const bool outranked =
        (guessed() && !saw_updates_ && has_updates(launches)) || (!chosen && marked_rule(launches));
    if (!outranked) cut_steps(launches, now, moment);
    if (!outranked && (backlog_.work.empty() || !rule_has_failed(now, moment))) return;
    // One window may fall in an evaluation, and the next in the loop again.
    if (moment == Moment::interrupted && !outranked && (at_boundary_ || ++empty_windows_ < kMostEmptyWindows))
      return;
    rule_.reset();
    listener_.on_new_loop();
    at_boundary_ = false;
  }

  Launches launches(backlog_, kernels_);
  const Duration waited = now - backlog_.work.front().start;
  const bool full = backlog_.work.size() >= kMostOps;
  const bool training = looks_like_training(launches);
  const bool last_chance =
      moment != Moment::running || full || waited >= (training ? kPatienceWithTraining : kPatience);
  rule_ = learn_rule(launches, step_range_, last_chance);
  if (rule_) {
    markers_[rule_->source] = rule_->marker;
    others_[rule_->source] = rule_->others;
    launches.hide_set_up(rule_->set_up);
    misfits_ = 0;
    saw_updates_ = has_updates(launches);
    cut_steps(launches, now, moment);
  } else if (last_chance) {
    cut_slices(now);
  }
}

std::optional<Warning> StepCutter::ambiguity(StepSource source) const {
  const std::optional<Duration> step = listener_.usual_length();
  return step ? ambiguity_warning(others_[source], *step) : std::nullopt;
}

void StepCutter::move_out_to_range(const Launches& launches) {
  const std::optional<StepRule> outer =
      enclosing_step_range(launches, *rule_, listener_.usual_length().value_or(0s));
  if (!outer) return;
  rule_ = outer;
  markers_[outer->source] = outer->marker;
  others_[outer->source] = {};
  listener_.on_new_loop();
  at_boundary_ = false;
  resumed_ = true;  // Most of that step has been cut up already.
}

/// What was learned may have been set-up, or the job may have moved on to another phase.
bool StepCutter::rule_has_failed(Time now, Moment moment) const {
  const std::size_t size = backlog_.work.size();
  if (size >= kMostOps) return true;
  if (rule_->source == StepSource::user) return false;
  if (guessed() && misfits_ >= kMostMisfits) return true;
  // An evaluation or a checkpoint can hold the next step up for long, and the loop goes on afterwards.
  const Duration waited = std::min(now, backlog_.work.back().start) - backlog_.work.front().start;
  const bool overdue =
      waited > std::max<Duration>(kPatience, kLongestHoldUp * listener_.usual_length().value_or(0s));
  return !at_least(1 / kFarApart, rule_->ops, size) && (overdue || moment != Moment::running);
}

void StepCutter::cut_steps(const Launches& launches, Time now, Moment moment) {
  std::size_t begin = 0;
  const std::vector<Cut> cuts = find_cuts(launches, *rule_);
  for (const Cut& cut : cuts) {
    // A step ends when the last kernel launched in it does.
    Time end = rule_->by_range() ? kMinTime : launches[cut.end - 1].end;
    for (std::size_t i = begin; i < cut.end; ++i)
      if (launches[i].computes()) end = std::max(end, launches[i].end);
    if (end == kMinTime) end = launches[cut.end - 1].end;
    // What the host does after that counts in the next step, unless there is no other.
    if (cut.range && cuts.size() == 1 && !at_boundary_ && moment == Moment::finished &&
        is_a_wait(cut.range->end - end, *cut.range))
      end = cut.range->end;
    if (moment == Moment::running && (!cut.settled || backlog_.work.back().start < end)) break;
    const bool whole = cut.settled || (cut.range && moment == Moment::finished) ||
                       at_least(kWholeLastStep, cut.end - begin, rule_->ops);
    if (!whole || (moment == Moment::interrupted && end > now)) break;

    const Interval on_host{host_boundary_, cut.range                   ? cut.range->end + 1ns
                                           : cut.end < launches.size() ? launches[cut.end].launched
                                                                       : kMaxTime};
    const bool opened = at_boundary_ || open_first_step(launches, cut);
    if (end > joiner_.position().value_or(kMinTime)) {
      if (opened)
        emit(joiner_.take(
            {.end = end,
             .on_host = {at_boundary_ ? on_host.start : std::min(step_opened_, on_host.end), on_host.end},
             .source = rule_->source,
             .step_range = rule_->by_range() ? rule_->marker : kNoName,
             .loop_thread = launches[cut.end - 1].thread,
             .follows_step = at_boundary_},
            launches));
      else
        joiner_.skip_to(end);
    }
    at_boundary_ = true;
    host_boundary_ = std::max(host_boundary_, on_host.end);
    begin = cut.end;
    if (guessed() && misfits_ >= kMostMisfits) break;
  }
  joiner_.commit();
  forget_ranges_before(host_boundary_);
}

/// Moves the joiner past the set-up. False if the first step began before the recording did.
bool StepCutter::open_first_step(const Launches& launches, const Cut& cut) {
  if (resumed_ || (!cut.range && !at_least(kWholeFirstStep, cut.end, rule_->ops))) return false;
  const std::size_t first =
      cut.range ? launches.count_before(cut.range->start) : cut.end - std::min(cut.end, rule_->ops);
  step_opened_ = cut.range ? cut.range->start : launches[first].launched;
  Time start = step_opened_;
  for (const Work& op : backlog_.work)
    if (op.launched < step_opened_) start = std::max(start, op.end);
  start = std::min(start, launches[first].start);
  // Only a range and the calls together show the time before the first op of all.
  const Work& oldest = backlog_.work.front();
  if (!cut.range || oldest.gap_cause == IdleCause::unexplained ||
      !is_a_wait(oldest.start - start, *cut.range))
    start = std::max(start, oldest.start);
  if (start > joiner_.position().value_or(kMinTime)) joiner_.skip_to(start);
  return true;
}

void StepCutter::emit(StepView step) {
  const std::size_t ops = step.ops.size();
  // Ranges place work by its launch, so work with none piles up in the last range that had any.
  step.damaged |= rule_->by_range() && 2 * step.ops_without_launch > rule_->ops && 2 * ops > 3 * rule_->ops;
  misfits_ = 2 * ops < rule_->ops || ops > 2 * rule_->ops ? misfits_ + 1 : 0;
  empty_windows_ = 0;
  listener_.on_step(step);
}

void StepCutter::cut_slices(Time now) {
  const Launches launches(backlog_, kernels_);
  const Time end = std::min(last_end(backlog_.work), now);
  for (Time start = joiner_.position().value_or(backlog_.work.front().start); start < end; start += kSlice) {
    const Time stop = std::min(start + kSlice, end);
    listener_.on_step(
        joiner_.take({.end = stop, .on_host = {start, stop}, .loop_thread = launches[0].thread}, launches));
  }
  joiner_.commit();
  forget_ranges_before(end);
}

void StepCutter::forget_ranges_before(Time time) {
  while (!backlog_.ranges.empty() && backlog_.ranges.front().end < time) backlog_.ranges.pop_front();
}

}  // namespace stepscope::analysis
