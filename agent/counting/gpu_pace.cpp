#include "agent/counting/gpu_pace.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "analysis/timeline/call_log.h"
#include "trace/statistics.h"

namespace stepscope::agent {
namespace {

/// A step can be corrected for this long, which delays the live views by as much.
constexpr Duration kHoldTime = 1s;
/// The driver's queue holds about a thousand launches, so the host is never more steps ahead than this.
constexpr std::size_t kMostHeld = 4096;
/// Steps differ by less than this factor by chance. It is the one that makes a step slow.
constexpr double kOtherPace = 1.5;
/// Jobs of many launches a step are never this far ahead, and the next traced step makes up for their lead.
constexpr int kFewestStepsAhead = 8;

}  // namespace

void GpuPace::begin(Time on_gpu, Time on_host) {
  flush();
  start_ = on_gpu;
  lead_ = on_gpu - on_host;
  // On the GPU, a pause at the end of a step's range belongs to the next step.
  missed_silence_ = -lead_ > usual_ ? -std::exchange(lead_, {}) : Duration{};
}

void GpuPace::add(const HostStep& step) {
  const Duration before = unwaited_ > 0 ? held_.back().length : Duration{};
  Held& last = held_.emplace_back(Held{step, step.when.length() + missed_silence_});
  last.step.silent += std::exchange(missed_silence_, {});
  const bool in_loop = step.source != StepSource::none && !step.warmup;
  // A pause is its own step's, even where that step also waits for the work of others.
  const Duration pause = in_loop && step.silent > usual_ ? step.silent - usual_ : Duration{};
  last.length -= pause;
  if (in_loop && unwaited_ > 0 && over_half(step.blocked, last.length) &&
      last.length > scaled(before, kOtherPace)) {
    const Duration made_up = std::clamp(lead_, Duration{}, step.blocked);
    lead_ -= made_up;
    share(unwaited_ + 1, length_of_last(unwaited_ + 1) - made_up);
  }
  // The GPU works through its queue while the host pauses.
  const Duration hidden = std::min({long_lead(), pause, last.length + pause - 1ns});
  lead_ -= hidden;
  last.length += pause - hidden;
  unwaited_ = in_loop && step.blocked == Duration{} && last.step.silent <= usual_ ? unwaited_ + 1 : 0;
  allow_for_a_filled_queue();
  while (held_.size() > kMostHeld || step.when.end - held_.front().step.when.end > kHoldTime + step.blocked)
    release_first();
}

/// A full queue holds the host to the GPU's pace. The quicker steps that filled it take as long on the GPU.
void GpuPace::allow_for_a_filled_queue() {
  // A host that loses its CPU is slow to launch too, but hardly in this many steps in a row.
  constexpr std::size_t kStepsOfAFullQueue = 6;
  if (held_.size() < kStepsOfAFullQueue + kFewestStepsAhead) return;
  const auto held_up = [](const Held& held) { return held.step.throttled > Duration{}; };
  const auto full = held_.end() - kStepsOfAFullQueue;
  if (held_up(full[-1]) || !std::all_of(full, held_.end(), held_up)) return;

  // The first of them was held up for only a part of its launches.
  std::vector<Duration> lengths;
  std::transform(full + 1, held_.end(), std::back_inserter(lengths), std::mem_fn(&Held::length));
  const Duration pace = median(std::move(lengths));
  // A copy in which the host lost its CPU looks like a wait, so one alone does not end the run of steps.
  const auto waited = [](const Held& held) { return held.step.blocked > Duration{}; };
  auto first = full - 1;
  while (first != held_.begin() && first[-1].step.source != StepSource::none &&
         !(waited(*first) && waited(first[-1])))
    --first;
  Duration gained{};
  for (auto held = first; held <= full; ++held) gained += std::max(pace - held->length, Duration{});
  const double queues = ratio(gained + long_lead(), pace) * static_cast<double>(full->step.launches) /
                        analysis::kLaunchQueueDepth;
  if (ratio(gained, pace) < kFewestStepsAhead || queues < 1 / kOtherPace || queues > kOtherPace) return;
  for (auto held = first; held <= full; ++held) held->length = std::max(held->length, pace);
  lead_ += gained;
}

Duration GpuPace::long_lead() const { return lead_ >= kFewestStepsAhead * usual_ ? lead_ : Duration{}; }

Duration GpuPace::length_of_last(std::size_t count) const {
  Duration length{};
  for (std::size_t i = held_.size() - count; i < held_.size(); ++i) length += held_[i].length;
  return length;
}

/// Far more time than the steps can have needed was a wait for something else, and stays in the last one.
void GpuPace::share(std::size_t count, Duration total) {
  const Duration mean = total / static_cast<std::int64_t>(count);
  const Duration each = std::max<Duration>(mean > scaled(usual_, kOtherPace) ? usual_ : mean, 1ns);
  for (std::size_t i = held_.size() - count; i + 1 < held_.size(); ++i) total -= held_[i].length = each;
  held_.back().length = std::max(total, each);
}

void GpuPace::release(Time now) {
  // A host that has run ahead may be waiting for the GPU, in a call that shows only once it returns.
  const bool ahead = unwaited_ > 0 && scaled(held_.back().length, kOtherPace) < usual_;
  while (held_.size() > (ahead ? unwaited_ : 0) && now - held_.front().step.when.end > kHoldTime)
    release_first();
}

/// The host gained this lead in steps that have been given out. If it is too much for the held ones to share,
/// it is left to no step, since it would make a pause of the last.
bool GpuPace::went_into_the_queue(Duration missing) const {
  const HostStep& last = held_.back().step;
  if (unwaited_ == 0 || !over_half(last.throttled, last.when.length())) return false;
  const Duration each = (length_of_last(unwaited_) + missing) / static_cast<std::int64_t>(unwaited_);
  const double launches = ratio(lead_ + missing, held_.back().length) * static_cast<double>(last.launches);
  return missing > Duration{} && each > scaled(usual_, kOtherPace) &&
         launches <= kOtherPace * analysis::kLaunchQueueDepth;
}

void GpuPace::end_at(Time on_gpu) {
  if (held_.empty()) return;
  const Duration missing = on_gpu - start_ - length_of_last(held_.size());
  if (went_into_the_queue(missing)) return flush();
  Duration& last = held_.back().length;
  if (unwaited_ > 0 && over_half(std::chrono::abs(missing), usual_))
    share(unwaited_, length_of_last(unwaited_) + missing);
  else if (last + missing > Duration{})
    last += missing;
  flush();
}

void GpuPace::flush() {
  while (!held_.empty()) release_first();
}

void GpuPace::release_first() {
  const auto [seen, length] = held_.front();
  held_.pop_front();
  unwaited_ = std::min(unwaited_, held_.size());
  Step step{.start = start_,
            .end = start_ + length,
            .length = length,
            .source = seen.source,
            .measured = false,
            .warmup = seen.warmup};
  start_ = step.end;
  step.take(seen.mark);
  // Whatever time was moved between steps was spent waiting for the GPU.
  const Duration launching =
      std::clamp(seen.when.length() - seen.blocked - seen.throttled - seen.silent, Duration{}, length);
  const Duration silent = std::min(seen.silent, length - launching);
  step.tallies[Tally::launches] = seen.launches;
  step.tallies[Tally::graph_launches] = seen.graph_launches;
  step.tallies[Tally::host_launch_ns] = launching.count();
  step.tallies[Tally::host_silent_ns] = silent.count();
  step.tallies[Tally::host_wait_ns] = (length - launching - silent).count();
  emit_(std::move(step));
}

}  // namespace stepscope::agent
