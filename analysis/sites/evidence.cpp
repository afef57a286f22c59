#include "analysis/sites/evidence.h"

#include "analysis/sites/phases.h"
#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// A cause with this share of the time is one to lead with. With less, most of the time lies elsewhere.
constexpr double kLeadingShare = 1.0 / 3;

/// Whether the thread waits for another to hand it something. A socket or a sleep of its own is no such wait,
/// even if a child process happens to be busy meanwhile.
bool waits_for_handover(const StackShare& share, std::span<const StackFrame> frames) {
  using enum HostReason;
  if (share.reason == lock) return true;
  const bool blocked = share.reason == network || share.reason == sleep || share.reason == unknown;
  return blocked && std::ranges::any_of(library_frames(frames), [](const StackFrame& frame) {
           return contains_any(frame.file, {"multiprocessing/", "/queue.py", "concurrent/futures/"});
         });
}

/// A job has other children too, such as a logger's, which run none of its code.
bool prepares_input(std::span<const StackFrame> frames) {
  return library_frames(frames).size() < frames.size() ||
         std::ranges::any_of(frames, [](const StackFrame& frame) {
           return frame.function == "_worker_loop" || frame.file.ends_with("multiprocessing/pool.py") ||
                  contains(frame.file, "concurrent/futures/");
         });
}

/// Puts the workers' lines first, if the job mostly waits for them and they were seen at work.
void look_at_workers(const RankResult& rank, std::span<const StackShare> own, std::span<const StackShare> all,
                     std::int64_t fewest, HostEvidence& evidence) {
  if (all.empty() || evidence.sites.empty()) return;
  StackShares waits, working;
  for (const StackShare& share : own)
    if (waits_for_handover(share, frames_of(*rank.names, share.stack))) waits.push_back(share);
  if (ratio(time_of(waits), time_of(own)) < kLeadingShare) return;

  WorkerState state{.waiter = all_sites(rank, waits).front()};
  Duration idle{}, starved{};
  for (const StackShare& share : all) {
    const std::vector<StackFrame> frames = frames_of(*rank.names, share.stack);
    if (!frames.empty() && !prepares_input(frames)) continue;
    state.count = std::max<int>(state.count, share.workers);
    if (waits_for_handover(share, frames))
      idle += share.time;
    else
      working.push_back(share);
    if (share.reason == HostReason::descheduled || share.reason == HostReason::throttled)
      starved += share.time;
  }
  std::vector<Site> sites = worth_showing(all_sites(rank, working), fewest);
  if (sites.empty()) return;
  state.idle = ratio(idle, idle + time_of(working));
  state.starved = ratio(starved, idle + time_of(working));
  for (Site& site : sites) site.share *= 1 - state.idle;
  evidence.reason = sites.front().reason;
  evidence.workers = std::move(state);
  evidence.sites.insert(evidence.sites.begin(), sites.begin(), sites.end());
}

}  // namespace

HostEvidence weigh_evidence(const RankResult& rank, std::span<const StackShare> own,
                            std::span<const StackShare> workers, std::int64_t fewest) {
  HostEvidence evidence{.sites = worth_showing(all_sites(rank, own), fewest)};
  std::vector<Site>& sites = evidence.sites;
  // Two threads that want the GIL take turns, so its holder can have the smaller share and still be the
  // cause.
  sort_by(sites,
          [](const Site& site) { return site.reason != HostReason::gil || site.share < kLeadingShare; });

  ReasonTimes times;
  std::int64_t samples = 0;
  for (const StackShare& share : own) {
    times[share.reason] += share.time;
    samples += share.samples;
  }
  const bool leads = !sites.empty() && sites.front().share >= kLeadingShare;
  evidence.reason = leads               ? sites.front().reason
                    : samples >= fewest ? chief_reason(times)
                                        : HostReason::unknown;
  look_at_workers(rank, own, workers, fewest, evidence);
  return evidence;
}

HostEvidence evidence_at(const RankResult& rank, Occasion occasion) {
  const bool silent = occasion == Occasion::input || occasion == Occasion::host;
  return weigh_evidence(rank, stacks_at(rank.steady.stacks, occasion),
                        silent ? worker_stacks(rank) : StackShares{});
}

HostEvidence evidence_of_slow_steps(const RankResult& rank, const std::vector<const Step*>& slow) {
  const StackShares excess = excess_stacks(rank, slow);
  return weigh_evidence(rank, stacks_at(excess, Occasion::other), stacks_at(excess, Occasion::worker));
}

}  // namespace stepscope::analysis
