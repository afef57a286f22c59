#include "report/live/pulse.h"

#include "analysis/gpu/counter_limits.h"
#include "analysis/model/weighting.h"
#include "analysis/verdict.h"
#include "trace/statistics.h"

namespace stepscope::report {
namespace {

constexpr Duration kRecent = 30s, kBlock = 1s;
/// Long steps reach further back than kRecent, so that one odd step does not speak for the job.
constexpr std::size_t kFewest = 5, kMostLengths = 2000;

void add_to_blocks(std::deque<Step>& blocks, const Step& step) {
  if (blocks.empty() || step.end - blocks.back().start > kBlock) blocks.push_back({.count = 0});
  merge(blocks.back(), step);
  blocks.back().shares.clear();
  blocks.back().stacks.clear();
  while (blocks.size() > kFewest && step.end - blocks.front().end > kRecent) blocks.pop_front();
}

/// Of the names that say where time went, only the range around a silence bears on the class.
Step for_the_class(Step step) {
  std::erase_if(step.shares, [](const Share& share) { return share.topic != Topic::stall_range; });
  step.shares = std::vector<Share>(step.shares.begin(), step.shares.end());
  step.collectives = std::vector<Collective>();
  step.replays = std::vector<Replay>();
  return step;
}

/// Adds the older pauses to `steps`, if they are rare. Returns how many other steps ran meanwhile.
std::int64_t add_rare_pauses(std::vector<Step>& steps, const std::vector<Step>& pauses) {
  if (steps.empty() || pauses.empty()) return 0;
  std::vector<Duration> lengths;
  lengths.reserve(steps.size());
  std::int64_t ran = 0;
  for (const Step& step : steps) {
    lengths.push_back(step.mean_length());
    ran = std::max(ran, step.index + step.count);
  }
  // There may have been more pauses before the oldest, so that one only marks where the count begins.
  const std::size_t first = pauses.size() == kMostLivePauses ? 1 : 0;
  if (first > 0) ran -= pauses.front().index;
  const Duration shortest = median(std::move(lengths)) + analysis::kShortestPause;
  std::vector<Step> older;
  std::int64_t count = 0;
  for (std::size_t i = first; i < pauses.size(); ++i) {
    if (pauses[i].mean_length() < shortest) continue;
    count += pauses[i].count;
    if (std::ranges::count(steps, pauses[i].start, &Step::start) == 0)
      older.push_back(for_the_class(pauses[i]));
  }
  if (count == 0 || !analysis::are_rare(count, ran)) return 0;
  steps.insert(steps.end(), older.begin(), older.end());
  for (const Step& step : steps) ran -= step.count;
  return std::max<std::int64_t>(ran, 0);
}

}  // namespace

analysis::RankResult judge_newest(const RankInfo& info, std::shared_ptr<const Names> names,
                                  std::vector<Step> steps, const std::vector<Step>& pauses) {
  const std::int64_t unread = add_rare_pauses(steps, pauses);
  return analysis::judge_rank(info, std::move(names), std::move(steps), {.unread_steps = unread}, {});
}

void RecentSteps::add(const Step& step) {
  const bool looping = step.source != StepSource::none;
  if (looping) {
    count_ += step.count;
    last_end_ = std::max(last_end_.value_or(kMinTime), step.end);
  }
  std::deque<Step>& newest = step.measured ? newest_traced_ : newest_untraced_;
  if (newest.size() == kMostLiveSteps) newest.pop_front();
  newest.push_back(for_the_class(step));
  if (step.slow && step.mean_length() >= analysis::kShortestPause) {
    if (pauses_.size() == kMostLivePauses) pauses_.erase(pauses_.begin());
    pauses_.push_back(newest.back());
  }
  if (step.warmup) return;
  // What a job did before its loop began says nothing of its steps.
  if (looping && !traced_.empty() && traced_.back().source == StepSource::none) traced_.clear();
  add_to_blocks(step.measured ? traced_ : untraced_, step);
  if (!looping) return;
  lengths_.push_back({step.end, step.mean_length()});
  while (lengths_.size() > kMostLengths ||
         (lengths_.size() > kFewest && step.end - lengths_.front().end > kRecent))
    lengths_.pop_front();
}

Pulse RecentSteps::pulse(const RankInfo& info, const Names& names, WallTime updated) const {
  Pulse pulse{.info = info, .updated = updated, .steps = count_, .last_step = last_end_};
  std::vector<Duration> lengths;
  lengths.reserve(lengths_.size());
  for (const Length& recent : lengths_) lengths.push_back(recent.length);
  if (!lengths.empty()) pulse.step_time = median(std::move(lengths));

  for (const Step& block : traced_) merge(pulse.traced, block);
  pulse.trains =
      pulse.step_time && (pulse.traced.count == 0 || pulse.traced.budget[BudgetPart::compute] > Duration{});
  if (pulse.traced.count > 0) pulse.limit = analysis::limit_of(pulse.traced);
  std::vector<Step> steps(newest_traced_.begin(), newest_traced_.end());
  steps.insert(steps.end(), newest_untraced_.begin(), newest_untraced_.end());
  const std::shared_ptr<const Names> borrowed(&names, [](const Names*) {});
  pulse.step_class = judge_newest(info, borrowed, std::move(steps), pauses_).verdict.step_class;
  const Time newest = std::max(traced_.empty() ? kMinTime : traced_.back().end,
                               untraced_.empty() ? kMinTime : untraced_.back().end);
  for (const std::deque<Step>* blocks : {&traced_, &untraced_})
    for (const Step& block : *blocks)
      if (newest - block.end <= kRecent) merge(pulse.counters, block.counters);
  return pulse;
}

}  // namespace stepscope::report
