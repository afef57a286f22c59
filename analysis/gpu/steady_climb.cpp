#include "analysis/gpu/steady_climb.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "trace/sort.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

/// Five rises in a row are more than the first evaluation, the first checkpoint and chance give.
constexpr std::size_t kClimbParts = 6;
/// The shares of the run in which a climb is looked for. The first quarter is left for caches to fill.
constexpr std::array kClimbStretches{3.0 / 4, 3.0 / 8, 3.0 / 16};
/// Queues and pools take some seconds and some steps to fill, however short the run.
constexpr Duration kShortestClimb = 5s;
constexpr std::int64_t kFewestClimbSteps = 12;
/// Of the usual rise. Allocators grow in blocks, so one part can get half as many as the next.
constexpr double kLeastRise = 0.25;
/// Of the first rises. A cache that grows with the logarithm of the steps is down to 0.63 by the end.
constexpr double kLeastLateRise = 0.7;

using Levels = std::span<const MemoryLevel>;

Time level_time(const MemoryLevel& level) {
  return level.step->start + (level.step->end - level.step->start) / 2;
}
double seconds_between(const MemoryLevel& from, const MemoryLevel& to) {
  return ratio(std::max<Duration>(level_time(to) - level_time(from), 1ns), 1s);
}
MemoryLevel floor_of(Levels levels) { return std::ranges::min(levels, {}, &MemoryLevel::mib); }
double peak_of(Levels levels) { return std::ranges::max(levels, {}, &MemoryLevel::mib).mib; }

/// The end of a run, in parts of equal time. Where samples are few, it reaches back until each has one.
struct ClimbStretch {
  ClimbStretch(Levels levels, double share) : before(levels) {
    const Time end = level_time(levels.back());
    const Duration each = scaled(end - level_time(levels.front()), share / kClimbParts);
    for (std::size_t part = kClimbParts; part-- > 0;) {
      const Time start = end - each * static_cast<int>(kClimbParts - part);
      const auto earlier = std::ranges::lower_bound(before, start, {}, level_time) - before.begin();
      const std::size_t first = std::clamp<std::size_t>(earlier, part + 1, before.size() - 1);
      parts[part] = before.subspan(first);
      before = before.first(first);
    }
    for (std::size_t part = 1; part < kClimbParts; ++part)
      rises.push_back((floor_of(parts[part]).mib - floor_of(parts[part - 1]).mib) /
                      seconds_between(parts[part - 1].front(), parts[part].front()));
  }

  const Step& first_step() const { return *parts.front().front().step; }
  const Step& last_step() const { return *parts.back().back().step; }
  double early_rise() const { return std::min(rises[0], rises[1]); }
  double late_rise() const { return std::max(rises.back(), rises[rises.size() - 2]); }

  bool is_long_enough() const {
    return last_step().start - first_step().start >= kShortestClimb &&
           last_step().index - first_step().index >= kFewestClimbSteps;
  }

  bool climbs() const {
    const double least = kLeastRise * median(rises);
    const Levels last = parts.back();
    const bool goes_on = last.size() == 1 || peak_of(last) - floor_of(last).mib >=
                                                 least * seconds_between(last.front(), last.back());
    return least > 0 && std::ranges::min(rises) >= least && goes_on;
  }

  /// Blocks make single rises uneven, and a jump makes one too large. So the rate is the mean of the others.
  Climb climb() const {
    std::vector<double> usual = rises;
    std::erase_if(usual, [most = median(rises) / kLeastRise](double rise) { return rise > most; });
    const double rate = std::accumulate(usual.begin(), usual.end(), 0.0) / static_cast<double>(usual.size());
    const Duration step = (last_step().start - first_step().start) / (last_step().index - first_step().index);
    return {floor_of(parts.front()), floor_of(parts.back()), rate * ratio(step, 1s), rate};
  }

  Levels before;
  std::array<Levels, kClimbParts> parts;
  std::vector<double> rises;  ///< Of each floor above the one before, in MiB a second.
};

}  // namespace

std::optional<Climb> steady_climb(std::vector<MemoryLevel> levels) {
  if (levels.size() <= kClimbParts) return std::nullopt;
  sort_by(levels, level_time);
  const double early_rise = ClimbStretch(levels, kClimbStretches[0]).early_rise();
  for (const double share : kClimbStretches) {
    const ClimbStretch stretch(levels, share);
    // A short stretch can lie within one tooth of a saw, which then reaches no higher than earlier ones did.
    const bool new_heights =
        share == kClimbStretches[0] || floor_of(stretch.parts.back()).mib > peak_of(stretch.before);
    const bool keeps_up = stretch.late_rise() >= kLeastLateRise * std::max(early_rise, stretch.early_rise());
    if (stretch.is_long_enough() && stretch.climbs() && new_heights && keeps_up) return stretch.climb();
  }
  return std::nullopt;
}

}  // namespace stepscope::analysis
