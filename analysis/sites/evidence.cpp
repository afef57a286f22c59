#include "analysis/sites/evidence.h"

#include <cmath>
#include <map>

#include "analysis/sites/phases.h"
#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// A cause with this share of the time is one to lead with. With less, most of the time lies elsewhere.
constexpr double kLeadingShare = 1.0 / 3;

bool any_in(std::span<const StackFrame> frames, std::initializer_list<std::string_view> files) {
  return std::ranges::any_of(frames,
                             [&](const StackFrame& frame) { return contains_any(frame.file, files); });
}

/// Whether the library call that blocks lies in one of these files, or is made straight from one.
bool waits_in(std::span<const StackFrame> frames, std::initializer_list<std::string_view> files) {
  const std::span<const StackFrame> called = library_frames(frames);
  return any_in(called.last(std::min<std::size_t>(called.size(), 2)), files);
}

/// Whether the thread waits for another to hand it something. A socket or a sleep of its own is no such wait,
/// even if a child process happens to be busy meanwhile. Nor is a program that it runs, such as a decoder.
bool waits_for_handover(const StackShare& share, std::span<const StackFrame> frames) {
  using enum HostReason;
  if (waits_in(frames, {"/subprocess.py"})) return false;
  if (share.reason == lock) return true;
  const bool blocked = share.reason == network || share.reason == sleep || share.reason == unknown;
  return blocked && waits_in(frames, {"multiprocessing/", "/queue.py", "concurrent/futures/"});
}

/// Whether the wait is one that only another thread of the same process can end.
bool waits_for_a_thread(std::span<const StackFrame> frames) {
  return waits_in(frames, {"/threading.py", "/queue.py"}) &&
         !waits_in(frames, {"multiprocessing/", "concurrent/futures/"});
}

bool is_loaders_worker(std::span<const StackFrame> frames) {
  return std::ranges::count(frames, "_worker_loop", &StackFrame::function) > 0;
}

/// A child's stack begins in `multiprocessing`, even if a thread has started it.
bool is_worker_thread(std::span<const StackFrame> frames) {
  return !frames.empty() && frames.front().file.ends_with("/threading.py");
}

bool is_in_a_pool(std::span<const StackFrame> frames) {
  return is_loaders_worker(frames) || any_in(frames, {"multiprocessing/pool.py", "concurrent/futures/"});
}

/// A job has other children too, such as a logger's, which run none of its code.
bool prepares_input(std::span<const StackFrame> frames) {
  return library_frames(frames).size() < frames.size() || is_in_a_pool(frames);
}

/// The user's function that a worker was started on. Empty for a pool's, which runs whatever it is handed.
std::string_view job_of(std::span<const StackFrame> frames) {
  const auto first = std::ranges::find(frames, CodeOwner::user,
                                       [](const StackFrame& frame) { return owner_of(frame.file); });
  return first == frames.end() || is_in_a_pool(frames) ? "" : first->function;
}

/// A child that does nothing but sleep, while others are mostly at work, is a heartbeat or a monitor.
StackShares without_sleepers(const Names& names, std::span<const StackShare> all) {
  constexpr double kNothingElse = 0.9;  // It wakes now and then to do its own work.
  std::map<std::string_view, ReasonTimes> jobs;
  for (const StackShare& share : all) jobs[job_of(frames_of(names, share.stack))][share.reason] += share.time;
  StackShares rest;
  Duration working{};
  for (const StackShare& share : all) {
    const std::vector<StackFrame> frames = frames_of(names, share.stack);
    const std::string_view job = job_of(frames);
    if (!job.empty() && ratio(jobs[job][HostReason::sleep], jobs[job].total()) >= kNothingElse) continue;
    rest.push_back(share);
    if (prepares_input(frames) && !waits_for_handover(share, frames)) working += share.time;
  }
  if (!over_half(working, time_of(rest))) return {all.begin(), all.end()};
  // The children are sampled in turn, so each has the same share of the time.
  const double kept = ratio(time_of(rest), time_of(all));
  for (StackShare& share : rest)
    share.workers = static_cast<std::uint16_t>(std::max(std::lround(share.workers * kept), 1L));
  return rest;
}

/// Puts the workers' lines first, if the job mostly waits for them and they were seen at work.
void look_at_workers(const RankResult& rank, std::span<const StackShare> own, std::span<const StackShare> all,
                     std::int64_t fewest, HostEvidence& evidence) {
  if (all.empty() || evidence.sites.empty()) return;
  // A thread often relays a DataLoader's batches. Any other child may have nothing to do with that thread.
  const auto any_worker = [&](const auto& is) {
    return std::ranges::any_of(
        all, [&](const StackShare& share) { return is(frames_of(*rank.names, share.stack)); });
  };
  const bool relayed = any_worker(is_loaders_worker), threads = !relayed && any_worker(is_worker_thread);
  StackShares waits, working;
  for (const StackShare& share : own) {
    const std::vector<StackFrame> frames = frames_of(*rank.names, share.stack);
    if (waits_for_handover(share, frames) && (relayed || threads || !waits_for_a_thread(frames)))
      waits.push_back(share);
  }
  if (ratio(time_of(waits), time_of(own)) < kLeadingShare) return;
  // A thread is only inferred to be the producer, and any can look like one for a few waits.
  if (threads && !over_half(time_of(all), time_of(waits))) return;

  WorkerState state{.threads = threads, .waiter = all_sites(rank, waits).front()};
  Duration idle{}, starved{};
  for (const StackShare& share : without_sleepers(*rank.names, all)) {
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

bool tends_workers(const Names& names, std::span<const StackShare> own) {
  Duration loading{}, tending{};
  for (const StackShare& share : own) {
    const std::vector<StackFrame> frames = frames_of(names, share.stack);
    if (phase_of(frames) != HostPhase::loader) continue;
    loading += share.time;
    if (any_in(library_frames(frames), {"multiprocessing/"})) tending += share.time;
  }
  return over_half(tending, loading);
}

/// Without kernels, no record says which samples lie in a silence that takes the share `silent` of a step.
/// But a line that takes more of the time than all the rest of the step must lie in it.
HostEvidence evidence_of_untraced_silence(const RankResult& rank, const StackShares& stacks, double silent) {
  HostEvidence evidence = weigh_evidence(rank, stacks_at(stacks, Occasion::other), worker_stacks(rank));
  const auto own = std::ranges::find(evidence.sites, HostProcess::main, &Site::process);
  if (own == evidence.sites.end() || own->share <= 1 - silent) return {};
  own->share = std::min(own->share / silent, 1.0);
  evidence.sites.erase(own + 1, evidence.sites.end());
  return evidence;
}

StackShares untraced_stacks(const RankResult& rank) {
  StackShares sum;
  for (const Step& step : rank.steps)
    if (!step.measured && !step.warmup && !step.slow) merge(sum, step.stacks);
  return sum;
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
  for (const StackShare& share : own) times[share.reason] += share.time;
  const bool leads = !sites.empty() && sites.front().share >= kLeadingShare;
  evidence.reason = leads                         ? sites.front().reason
                    : sample_count(own) >= fewest ? chief_reason(times)
                                                  : HostReason::unknown;
  evidence.tends_workers = tends_workers(*rank.names, own);
  look_at_workers(rank, own, workers, fewest, evidence);
  return evidence;
}

HostEvidence evidence_at(const RankResult& rank, Occasion occasion) {
  const Step& sum = rank.steady;
  const std::span<const StackShare> own = stacks_at(sum.stacks, occasion);
  if (occasion != Occasion::input && occasion != Occasion::host) return weigh_evidence(rank, own);
  if (!sum.measured)
    return evidence_of_untraced_silence(rank, sum.stacks, ratio(sum.time(Tally::host_silent_ns), sum.length));
  if (sample_count(own) >= kFewestForASite) return weigh_evidence(rank, own, worker_stacks(rank));
  // A short job can end just after its kernels were first traced.
  const Duration idle = sum.idle[occasion == Occasion::input ? IdleCause::input : IdleCause::host];
  return over_half(idle, sum.length)
             ? evidence_of_untraced_silence(rank, untraced_stacks(rank), ratio(idle, sum.length))
             : HostEvidence{};
}

HostEvidence evidence_of_slow_steps(const RankResult& rank, const std::vector<const Step*>& slow) {
  const StackShares excess = excess_stacks(rank, slow);
  return weigh_evidence(rank, stacks_at(excess, Occasion::other), stacks_at(excess, Occasion::worker));
}

}  // namespace stepscope::analysis
