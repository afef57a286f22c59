// GPU or host memory climbs step after step. The finding names the rank and the memory that run out first.
#include "analysis/gpu/steady_climb.h"
#include "analysis/rules/words.h"

namespace stepscope::analysis {
namespace {

constexpr double kBytesInMib = 1 << 20;
/// Python's heap and the driver's pools creep by less than this in any job.
constexpr double kLeastGrowthMib = 32;
/// Clusters seldom let a job run for longer, so a slower leak never ends one.
constexpr Duration kLongestJob = 24h * 7;
/// What is free also moves with every other process, so by itself it must fall for this long, and this far.
constexpr Duration kShortestOutsideGrowth = 10min;
constexpr double kLeastOutsideShare = 0.05;

struct MemoryLeak {
  const RankResult* rank = nullptr;
  std::string_view memory, remedy;
  Climb climb;
  std::string detail;
  double free_mib = 0, free_mib_per_second = 0;

  double seconds_left() const { return std::max(free_mib, 0.0) / free_mib_per_second; }
};

std::vector<MemoryLevel> memory_levels(const RankResult& rank, Counter counter, double sign = 1) {
  std::vector<MemoryLevel> levels;
  for (const Step& step : rank.steps)
    if (const std::optional<float> mib = mean_of(step.counters, counter); mib && !step.warmup)
      levels.push_back({&step, sign * *mib});
  return levels;
}

/// Thinned entries overlap, so the one that starts last need not be the newest.
double newest_mib(const std::vector<MemoryLevel>& levels) {
  return std::ranges::max(levels, {}, [](const MemoryLevel& level) { return level.step->end; }).mib;
}

std::optional<Climb> material_climb(const std::vector<MemoryLevel>& levels) {
  const std::optional<Climb> climb = steady_climb(levels);
  return climb && climb->to.mib - climb->from.mib >= kLeastGrowthMib ? climb : std::nullopt;
}

std::string mib_text(double mib) { return bytes_text(std::abs(mib) * kBytesInMib); }

std::optional<MemoryLeak> gpu_leak(const RankResult& rank) {
  const std::vector<MemoryLevel> used = memory_levels(rank, Counter::memory_used_mib);
  const std::optional<Climb> climb = material_climb(used);
  const double size = static_cast<double>(rank.info.gpu.memory_bytes) / kBytesInMib;
  if (!climb || size <= 0) return std::nullopt;
  return MemoryLeak{&rank,
                    "GPU memory",
                    "Look for tensors that outlive their step, such as a list or a sum of losses without "
                    "detach(). If nothing does, check nvidia-smi for another process on this GPU.",
                    *climb,
                    sformat("{} of {} is in use", mib_text(newest_mib(used)), mib_text(size)),
                    size - newest_mib(used),
                    climb->mib_per_second};
}

std::optional<MemoryLeak> host_leak(const RankResult& rank) {
  const std::vector<MemoryLevel> held = memory_levels(rank, Counter::host_memory_mib),
                                 taken = memory_levels(rank, Counter::host_free_mib, -1);
  if (taken.empty()) return std::nullopt;
  const std::optional<Climb> own = material_climb(held), all = material_climb(taken);
  const double free = -newest_mib(taken);
  if (own)
    // The other ranks on the machine leak as much, and take from the same memory.
    return MemoryLeak{
        &rank,
        "Host memory",
        "Look for a list, a cache or a log that grows with each step. tracemalloc or memray "
        "names the line.",
        *own,
        sformat("the process holds {}, and {} is left", mib_text(newest_mib(held)), mib_text(free)),
        free,
        std::max(own->mib_per_second, all ? all->mib_per_second : 0)};
  if (!all || all->to.step->start - all->from.step->start < kShortestOutsideGrowth ||
      all->to.mib - all->from.mib < kLeastOutsideShare * free)
    return std::nullopt;
  return MemoryLeak{
      &rank,
      "Host memory",
      "Watch the job's workers and its neighbours with top. Forked workers slowly copy a dataset "
      "of Python objects, which an array avoids. Files in /dev/shm count too.",
      *all,
      sformat("it is not the process's own heap that grows, and {} is left", mib_text(free)),
      free,
      all->mib_per_second};
}

}  // namespace

std::optional<Finding> rules::memory_growth(const JobFacts& facts) {
  std::vector<MemoryLeak> leaks;
  for (const RankResult& rank : facts.job.ranks) {
    if (rank.step_source == StepSource::none) continue;
    for (const std::optional<MemoryLeak>& leak : {gpu_leak(rank), host_leak(rank)})
      if (leak && leak->seconds_left() <= ratio(kLongestJob, 1s)) leaks.push_back(*leak);
  }
  if (leaks.empty()) return std::nullopt;
  const MemoryLeak& first = *std::ranges::min_element(leaks, {}, &MemoryLeak::seconds_left);
  const Step& since = *first.climb.from.step;
  const Duration left = scaled(1s, first.seconds_left());
  const std::string memory = facts.job.ranks.size() > 1
                                 ? sformat("{} of {}", first.memory, rank_and_host(*first.rank))
                                 : std::string(first.memory);
  Finding finding{
      .headline = sformat("{} is growing, and would run out in about {}", memory, duration_text(left)),
      .evidence = sformat(
          "{} has grown by {} a step since at least {}: {}. At that rate it runs out about {} "
          "after the last step recorded.",
          memory, mib_text(first.climb.mib_per_step), moment_text(since), first.detail, duration_text(left)),
      .remedy = std::string(first.remedy),
      .in_every_step = false,
      .onset = {{since.index, since.start}},
      .time_left = left};
  if (const auto ranks = std::ranges::count(leaks, first.memory, &MemoryLeak::memory); ranks > 1)
    finding.evidence += sformat(" It grows on {} ranks in all.", ranks);
  if (const auto other =
          std::ranges::find_if(leaks, [&](const auto& leak) { return leak.memory != first.memory; });
      other != leaks.end())
    finding.evidence +=
        sformat(" {} grows too, by {} a step.", other->memory, mib_text(other->climb.mib_per_step));
  return finding;
}

}  // namespace stepscope::analysis
