#include "analysis/sites/peers.h"

#include <map>

#include "trace/sort.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

/// Hosts may keep the code in different folders.
std::pair<std::string, int> line_of(const Site& site) { return {std::string(site.file()), site.line}; }

/// The idle time in a mean step at each of a rank's lines.
std::map<std::pair<std::string, int>, Duration> idle_by_line(const RankResult& rank) {
  const StackShares idle = idle_stacks(rank.steady);
  const Duration in_a_step = per_step(rank, time_of(idle));
  std::map<std::pair<std::string, int>, Duration> times;
  for (const Site& site : all_sites(rank, idle)) times[line_of(site)] += scaled(in_a_step, site.share);
  return times;
}

HostEvidence at_rest(const RankResult& rank, std::span<const StackShare> workers) {
  constexpr std::int64_t kFewestAtRest = 2;  // A thread that stands still shows the same line each time.
  return weigh_evidence(rank, stacks_at(rank.stacks, Occasion::stall), workers, kFewestAtRest);
}

}  // namespace

HostEvidence evidence_of_straggler(const JobResult& job, const Straggler& straggler) {
  constexpr std::size_t kMostPeers = 9;  // Enough for a median, and a job may have thousands.
  const RankResult& rank = job.ranks[straggler.index];
  if (rank.steady.stacks.empty()) return {};
  std::vector<std::map<std::pair<std::string, int>, Duration>> peers;
  for (std::size_t i = 0; i < job.ranks.size() && peers.size() < kMostPeers; ++i)
    if (!job.peers.ranks[i].straggles && !job.peers.ranks[i].foreign && !job.ranks[i].steady.stacks.empty())
      peers.push_back(idle_by_line(job.ranks[i]));
  if (peers.empty()) return {};

  // Each stack keeps the part of its time by which its line exceeds the same line on the median peer.
  const auto own = idle_by_line(rank);
  StackShares excess = idle_stacks(rank.steady);
  for (StackShare& share : excess) {
    const auto line = line_of(all_sites(rank, {&share, 1}).front());
    std::vector<Duration> theirs;
    theirs.reserve(peers.size());
    for (auto& peer : peers) theirs.push_back(peer[line]);
    const auto ours = own.find(line);
    if (ours != own.end())
      share.time = scaled(share.time, std::max(1 - ratio(median(theirs), ours->second), 0.0));
  }
  // Otherwise the lateness is mostly the GPU's, and the host's lines would point away from it.
  if (under_half(per_step(rank, time_of(excess)), straggler.late)) return {};
  HostEvidence evidence = weigh_evidence(rank, excess, worker_stacks(rank));
  for (Site& site : evidence.sites) site.ranks = {rank.rank};
  return evidence;
}

std::vector<Site> stalled_sites(const JobResult& job, const std::vector<int>& culprits) {
  std::vector<Site> groups;
  for (const RankResult& rank : job.ranks) {
    if (!has_stalled(rank)) continue;
    const std::vector<Site> sites = at_rest(rank, {}).sites;
    if (sites.empty()) continue;
    const Site& site = sites.front();
    auto group = std::ranges::find(groups, line_of(site), line_of);
    if (group == groups.end()) {
      group = groups.insert(group, site);
    } else {
      group->share += (site.share - group->share) / static_cast<double>(group->ranks.size() + 1);
      group->samples += site.samples;
    }
    group->ranks.push_back(rank.rank);
  }
  sort_by(groups, [&](const Site& group) {
    return std::pair(std::ranges::find_first_of(group.ranks, culprits) == group.ranks.end(),
                     group.ranks.size());
  });
  if (groups.empty()) return groups;
  const RankResult& first = *std::ranges::find(job.ranks, groups[0].ranks[0], &RankResult::rank);
  if (const HostEvidence waits = at_rest(first, stacks_at(first.stacks, Occasion::worker)); waits.workers)
    groups.insert(groups.begin(), waits.sites.front())->ranks = {first.rank};
  return groups;
}

}  // namespace stepscope::analysis
