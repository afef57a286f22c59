#include "analysis/gpu/steady_climb.h"

#include <algorithm>
#include <vector>

#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

/// Five rises in a row are more than the first evaluation, the first checkpoint and chance give.
constexpr std::size_t kClimbParts = 6;
/// The shares of the steps in which a climb is looked for. The first quarter is left for caches to fill.
constexpr std::array kClimbStretches{3.0 / 4, 3.0 / 8, 3.0 / 16};
/// Queues and pools take some seconds and some steps to fill, however short the run.
constexpr Duration kShortestClimb = 6s;
constexpr double kFewestStepsInPart = 2;
/// Of the usual rise. Allocators grow in blocks, so one part can get half as many as the next.
constexpr double kLeastRise = 0.25;
/// Of the first rises. A cache that grows with the logarithm of the steps is down to 0.63 by the end.
constexpr double kLeastLateRise = 0.7;

double middle_step(const MemoryLevel& level) {
  return static_cast<double>(level.step->index) + static_cast<double>(level.step->count) / 2;
}

/// The steps at the end of a run, in parts.
struct ClimbStretch {
  ClimbStretch(std::span<const MemoryLevel> levels, double share) {
    const auto [first, last] = std::ranges::minmax(levels, {}, middle_step);
    steps_in_part = share * (middle_step(last) - middle_step(first)) / kClimbParts;
    if (steps_in_part < kFewestStepsInPart) return;
    for (const MemoryLevel& level : levels) {
      const auto from_end =
          static_cast<std::size_t>((middle_step(last) - middle_step(level)) / steps_in_part);
      (from_end < kClimbParts ? parts[kClimbParts - 1 - from_end] : before).push_back(level);
    }
    if (std::ranges::any_of(parts, &std::vector<MemoryLevel>::empty)) return;
    for (std::size_t part = 1; part < kClimbParts; ++part)
      rises.push_back((floor(part).mib - floor(part - 1).mib) / steps_in_part);
  }

  MemoryLevel floor(std::size_t part) const { return std::ranges::min(parts[part], {}, &MemoryLevel::mib); }
  static double peak(const std::vector<MemoryLevel>& levels) {
    return std::ranges::max(levels, {}, &MemoryLevel::mib).mib;
  }

  double early_rise() const { return rises.empty() ? 0 : std::min(rises[0], rises[1]); }
  double late_rise() const { return std::max(rises.back(), rises[rises.size() - 2]); }

  bool climbs() const {
    if (rises.empty()) return false;
    const double least = kLeastRise * median(rises);
    const std::vector<MemoryLevel>& last = parts.back();
    const bool goes_on = last.size() == 1 || peak(last) - floor(kClimbParts - 1).mib >= least * steps_in_part;
    return least > 0 && std::ranges::min(rises) >= least && goes_on;
  }

  double steps_in_part = 0;
  std::vector<MemoryLevel> before;
  std::array<std::vector<MemoryLevel>, kClimbParts> parts;
  std::vector<double> rises;  ///< Of each floor above the one before, for a step. Empty if a part is.
};

}  // namespace

std::optional<Climb> steady_climb(std::span<const MemoryLevel> levels) {
  if (levels.empty()) return std::nullopt;
  std::optional<double> early_rise;
  for (const double share : kClimbStretches) {
    const ClimbStretch stretch(levels, share);
    const bool longest = !early_rise;
    if (longest) early_rise = stretch.early_rise();
    if (!stretch.climbs() ||
        stretch.late_rise() < kLeastLateRise * std::max(*early_rise, stretch.early_rise()))
      continue;
    // A short stretch can lie within one tooth of a saw, which then reaches no higher than earlier ones did.
    if (!longest && stretch.floor(kClimbParts - 1).mib <= ClimbStretch::peak(stretch.before)) continue;

    Climb climb{.from = stretch.floor(0), .to = stretch.floor(kClimbParts - 1)};
    const MemoryLevel &first = stretch.parts.front().front(), &last = stretch.parts.back().back();
    const Duration span = last.step->end - first.step->start;
    if (span < kShortestClimb) break;
    // Blocks make single rises uneven, and a jump makes one too large. So this is the mean of the others.
    double sum = 0, counted = 0;
    const double most = median(stretch.rises) / kLeastRise;
    for (const double rise : stretch.rises) {
      sum += rise <= most ? rise : 0;
      counted += rise <= most ? 1 : 0;
    }
    climb.mib_per_step = sum / counted;
    const std::int64_t steps = last.step->index + last.step->count - first.step->index;
    climb.mib_per_second = climb.mib_per_step * static_cast<double>(steps) / ratio(span, 1s);
    return climb;
  }
  return std::nullopt;
}

}  // namespace stepscope::analysis
