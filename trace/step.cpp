#include "trace/step.h"

#include <algorithm>
#include <bit>
#include <tuple>

namespace stepscope {
namespace {

bool in_share_order(const Share& a, const Share& b) {
  return std::tie(a.topic, a.name) < std::tie(b.topic, b.name);
}

void add_up_neighbours(std::vector<Share>& shares) {
  std::size_t kept = 0;
  for (const Share share : shares) {
    if (kept > 0 && !in_share_order(shares[kept - 1], share)) {
      shares[kept - 1].count += share.count;
      shares[kept - 1].time += share.time;
    } else {
      shares[kept++] = share;
    }
  }
  shares.resize(kept);
}

}  // namespace

bool alike(const Step& a, const Step& b) {
  // Slow steps are merged only within a power of four, so that jitter does not water a long pause down.
  const auto magnitude = [](const Step& step) {
    return step.slow ? (std::bit_width(static_cast<std::uint64_t>(step.mean_length().count())) + 1) / 2 : 0;
  };
  return a.source == b.source && a.measured == b.measured && a.warmup == b.warmup && a.slow == b.slow &&
         magnitude(a) == magnitude(b);
}

void merge(Step& sum, const Step& later) {
  sum.collectives = std::vector<Collective>();
  if (sum.count == 0) {
    sum = later;
    sum.collectives = std::vector<Collective>();
    return;
  }
  if (later.length > sum.length)
    std::tie(sum.step_class, sum.limit) = std::tie(later.step_class, later.limit);
  sum.end = std::max(sum.end, later.end);
  sum.length += later.length;
  sum.count += later.count;
  sum.budget += later.budget;
  sum.idle += later.idle;
  sum.tallies += later.tallies;
  merge(sum.counters, later.counters);
  merge(sum.stacks, later.stacks);
  merge(sum.replays, later.replays);

  std::vector<Share> both(sum.shares.size() + later.shares.size());
  std::ranges::merge(sum.shares, later.shares, both.begin(), in_share_order);
  add_up_neighbours(both);
  sum.shares.assign(both.begin(), both.end());
}

void normalize(std::vector<Share>& shares) {
  std::ranges::sort(shares, in_share_order);
  add_up_neighbours(shares);
}

std::vector<Share> ranked(const std::vector<Share>& shares, Topic topic, const Names& names) {
  std::vector<Share> found;
  for (const Share& share : shares)
    if (share.topic == topic) found.push_back(share);
  std::ranges::sort(found, [&](const Share& a, const Share& b) {
    return a.time != b.time ? a.time > b.time : names[a.name] < names[b.name];
  });
  return found;
}

void trim(std::vector<Share>& shares, std::size_t most, const Names& names) {
  if (shares.size() <= most) return;
  std::vector<Share> kept;
  for (const Topic topic : all_of<Topic>()) {
    std::size_t named = 0;
    for (Share share : ranked(shares, topic, names)) {
      if (share.name != Names::kOverflow && ++named > most) share.name = Names::kOverflow;
      kept.push_back(share);
    }
  }
  normalize(kept);
  shares = std::vector<Share>(kept.begin(), kept.end());
}

}  // namespace stepscope
