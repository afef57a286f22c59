#include "analysis/sites/sites.h"

#include <map>
#include <unordered_map>
#include <utility>

#include "analysis/sites/user_line.h"
#include "trace/sort.h"

namespace stepscope::analysis {
namespace {

/// A line with less than this share would only distract from the others.
constexpr double kVisibleSite = 0.05;

/// What the stacks at one line add up to.
struct SiteSum {
  Site site;
  ReasonTimes reasons;
  std::map<std::pair<HostPhase, std::string>, Duration> calls;
};

/// The time of each frame, with that of the frames which it calls.
std::unordered_map<NameId, Duration> time_under_frames(const Names& names,
                                                       std::span<const StackShare> stacks) {
  std::unordered_map<NameId, Duration> times;
  for (const StackShare& share : stacks)
    for (const NameId frame : frame_ids_of(names, share.stack)) times[frame] += share.time;
  return times;
}

/// How many of a stack's outermost frames hold nearly all of `total`.
std::size_t shared_frames(const Names& names, NameId stack, const std::unordered_map<NameId, Duration>& times,
                          Duration total) {
  constexpr double kNearlyAll = 0.9;
  return std::ranges::count_if(frame_ids_of(names, stack),
                               [&](NameId frame) { return ratio(times.at(frame), total) >= kNearlyAll; });
}

Site finished(SiteSum& sum, Duration total) {
  const auto& [call, time] =
      *std::ranges::max_element(sum.calls, {}, [](auto& entry) { return entry.second; });
  sum.site.phase = call.first;
  sum.site.call = over_half(time, sum.reasons.total()) ? call.second : "";
  sum.site.reason = chief_reason(sum.reasons);
  sum.site.share = ratio(sum.reasons.total(), total);
  return std::move(sum.site);
}

Duration idle_time_at(const Step& sum, Occasion occasion) {
  const Duration refill = sum.time(Tally::refill_ns);
  switch (occasion) {
    case Occasion::input: return sum.idle[IdleCause::input];
    case Occasion::host: return sum.idle[IdleCause::host];
    case Occasion::launch: return sum.idle[IdleCause::launch] - refill;
    case Occasion::allocator: return sum.idle[IdleCause::allocator];
    default: return sum.idle[IdleCause::sync] + refill;
  }
}

/// Adds a step's samples to `sum`, whatever the GPU did meanwhile.
void add_host_time(StackShares& sum, const Step& step) {
  // Between windows no record says which samples lie in a blocking call, but the calls' total time is known.
  const bool waits = !step.measured && over_half(step.time(Tally::host_wait_ns), step.length);
  for (StackShare share : step.stacks) {
    if (share.occasion == Occasion::sync) continue;
    if (share.occasion != Occasion::worker) share.occasion = Occasion::other;
    if (waits && share.occasion == Occasion::other) share.reason = HostReason::gpu;
    sum.push_back(share);
  }
}

}  // namespace

HostReason chief_reason(const ReasonTimes& times) {
  using enum HostReason;
  // Two threads on one core each wait half of the time, and three on two cores a third.
  constexpr double kShortOfCores = 0.4;
  // The kernel does much of a file's reading and writing on the caller's CPU.
  constexpr double kOnDisk = 0.25;
  const Duration starved = times[descheduled] + times[throttled];
  const Duration runnable = times[python] + times[native] + times[gc] + starved;
  HostReason running = std::ranges::max({python, native, gc}, {}, [&](HostReason one) { return times[one]; });
  if (ratio(starved, runnable) >= kShortOfCores)
    running = times[throttled] > times[descheduled] ? throttled : descheduled;
  if (ratio(times[disk], times[disk] + times[native] + times[python]) >= kOnDisk) running = disk;
  const Duration most_running = runnable + times[disk];
  const HostReason blocked = std::ranges::max({unknown, gil, network, lock, sleep, gpu}, {},
                                              [&](HostReason one) { return times[one]; });
  return most_running > times[blocked] ? running : blocked;
}

Duration time_of(std::span<const StackShare> stacks) {
  Duration total{};
  for (const StackShare& share : stacks) total += share.time;
  return total;
}

std::int64_t sample_count(std::span<const StackShare> stacks) {
  std::int64_t samples = 0;
  for (const StackShare& share : stacks) samples += share.samples;
  return samples;
}

std::span<const StackShare> stacks_at(const StackShares& stacks, Occasion occasion) {
  const auto found = std::ranges::equal_range(stacks, occasion, {}, &StackShare::occasion);
  return {found.begin(), found.end()};
}

std::vector<Site> all_sites(const RankResult& rank, std::span<const StackShare> stacks) {
  const Names& names = *rank.names;
  const Duration total = time_of(stacks);
  const std::unordered_map<NameId, Duration> under = time_under_frames(names, stacks);
  // A line that holds the GIL is another thread's, even where this thread runs it too.
  std::map<std::tuple<std::string, int, bool>, SiteSum> sums;
  for (const StackShare& share : stacks) {
    const Site site = site_of(frames_of(names, share.stack), rank.user_code,
                              shared_frames(names, share.stack, under, total));
    SiteSum& sum = sums.try_emplace({site.path, site.line, share.reason == HostReason::gil}, SiteSum{site})
                       .first->second;
    sum.site.process = share.occasion == Occasion::worker ? HostProcess::worker : HostProcess::main;
    sum.site.samples += share.samples;
    sum.reasons[share.reason] += share.time;
    sum.calls[{site.phase, site.call}] += share.time;
  }
  std::vector<Site> sites;
  sites.reserve(sums.size());
  for (auto& [place, sum] : sums) sites.push_back(finished(sum, total));
  sort_by(sites, &Site::share, std::greater{});
  return sites;
}

std::vector<Site> worth_showing(std::vector<Site> sites, std::int64_t fewest) {
  constexpr std::size_t kMostSites = 5;
  std::erase_if(sites, [&](const Site& site) {
    const bool says_nothing = site.path.empty() && site.reason == HostReason::unknown;
    return site.samples < fewest || site.share < kVisibleSite || says_nothing;
  });
  sort_by(sites, [](const Site& site) { return site.path.empty(); });
  sites.resize(std::min(sites.size(), kMostSites));
  return sites;
}

std::vector<Site> range_sites(const RankResult& rank, const Step& sum, IdleCause cause) {
  const Topic topic = cause == IdleCause::input  ? Topic::input_range
                      : cause == IdleCause::sync ? Topic::sync_range
                                                 : Topic::stall_range;
  std::vector<Share> shares = sum.shares;
  // The silences that are left over are the host's other work.
  for (const Share& share : sum.shares)
    if (share.topic == Topic::input_range) shares.push_back({Topic::stall_range, share.name, 0, -share.time});
  normalize(shares);
  std::vector<Site> sites;
  for (const Share& range : ranked(shares, topic, *rank.names))
    if (const double share = ratio(range.time, sum.idle[cause]);
        share >= kVisibleSite && range.name != Names::kOverflow)
      sites.push_back({.function = std::string((*rank.names)[range.name]), .share = std::min(share, 1.0)});
  return sites;
}

StackShares idle_stacks(const Step& sum) {
  StackShares idle;
  if (sum.stacks.empty() || !sum.measured) return idle;
  for (const Occasion occasion : kIdleOccasions) {
    const std::span<const StackShare> sampled = stacks_at(sum.stacks, occasion);
    const Duration time = idle_time_at(sum, occasion), total = time_of(sampled);
    if (time <= Duration{}) continue;
    if (sample_count(sampled) < kFewestForASite || total == Duration{}) {
      idle.push_back({.occasion = occasion, .time = time});
      continue;
    }
    for (const StackShare& share : sampled)
      idle.emplace_back(share).time = scaled(time, ratio(share.time, total));
  }
  return idle;
}

StackShares all_idle_stacks(const RankResult& rank) {
  Step paused{.count = 0};
  for (const Step& step : rank.steps)
    if (step.measured && is_pause(rank, step)) merge(paused, step);
  StackShares idle = idle_stacks(rank.steady);
  merge(idle, idle_stacks(paused));
  return idle;
}

StackShares excess_stacks(const RankResult& rank, const std::vector<const Step*>& slow) {
  StackShares excess;
  std::array<double, 2> slow_count{}, usual_count{};  // Of untraced steps, and of traced ones.
  for (const Step* step : slow) {
    add_host_time(excess, *step);
    slow_count[step->measured ? 1 : 0] += static_cast<double>(step->count);
  }
  if (excess.empty()) return excess;
  std::array<StackShares, 2> usual;
  for (const Step& step : rank.steps) {
    if (step.slow || step.warmup) continue;
    merge(usual[step.measured ? 1 : 0], step.stacks);
    usual_count[step.measured ? 1 : 0] += static_cast<double>(step.count);
  }
  normalize(excess);
  // By stack alone, since the reason at one line differs from sample to sample.
  std::unordered_map<NameId, std::pair<Duration, Duration>> seen_and_usual;
  for (const StackShare& share : stacks_at(excess, Occasion::other))
    seen_and_usual[share.stack].first += share.time;
  for (std::size_t kind = 0; kind < usual.size(); ++kind)
    for (const StackShare& share : usual[kind])
      if (share.occasion < Occasion::sync)
        seen_and_usual[share.stack].second += scaled(share.time, slow_count[kind] / usual_count[kind]);
  for (StackShare& share : excess) {
    const auto [seen, expected] = seen_and_usual[share.stack];
    if (share.occasion == Occasion::other)
      share.time = scaled(share.time, std::max(1 - ratio(expected, seen), 0.0));
  }
  return excess;
}

StackShares worker_stacks(const RankResult& rank) {
  StackShares sum;
  for (const Step& step : rank.steps)
    if (!step.warmup || is_steady(rank, step)) merge(sum, step.stacks);
  std::erase_if(sum, [](const StackShare& share) { return share.occasion != Occasion::worker; });
  return sum;
}

}  // namespace stepscope::analysis
