#include "analysis/rules/site_words.h"

namespace stepscope::analysis {
namespace {

constexpr PerEnum<HostPhase, std::string_view> kPhaseTexts{
    {"", "in the DataLoader", "saving a checkpoint", "logging", "compiling", "importing"}};

/// For the thread that drives the GPU, in the order of HostReason.
constexpr PerEnum<HostReason, std::string_view> kOwnRemedies{{
    "",
    "Make that line cheaper, run it less often, or move it to another process.",
    "Move that work to another thread or to the GPU, or do it less often.",
    "Move that thread's work to another process, or into native code that releases the GIL.",
    "Collect less often: take gc.collect() out of the loop if it is there, and call gc.freeze() once the job "
    "is set up.",
    "Do the file access on another thread, or less often, or on a faster local disk.",
    "Make the request on another thread, or less often, so that the loop does not wait for the answer.",
    "Let the loop go on without waiting: collect the result a step later, or speed up whatever it waits for.",
    "Remove the sleep from the loop, or move it to another thread.",
    "Give the job cores of its own: other work competes for them. Check its CPU affinity and "
    "OMP_NUM_THREADS.",
    "Raise the job's CPU limit, or run fewer threads and workers under it.",
    "",
}};

/// Where the same thread prepares the batch. An empty entry leaves it to kOwnRemedies.
constexpr PerEnum<HostReason, std::string_view> kBatchRemedies{{
    "",
    "Prepare batches in worker processes while the GPU works, or make that line cheaper.",
    "Prepare batches on other threads or in workers while the GPU works, or do that work on the GPU.",
    "",
    "",
    "Read ahead on other threads or in workers, or keep the data on a faster local disk.",
    "Fetch batches ahead on other threads or in workers, or cache the data locally.",
    "Speed up whatever that line waits for, or start it earlier. If it makes the batches, run more of it.",
    "Prepare batches on other threads or in workers, so that the wait overlaps the GPU's work.",
}};

std::string_view worker_remedy(const HostEvidence& evidence) {
  using enum HostReason;
  // A process imports a module only once, so these workers are new.
  if (evidence.sites.front().phase == HostPhase::import)
    return "The workers are still starting up. Keep them between epochs (persistent_workers=True), or import "
           "that module before they start.";
  if (evidence.workers->threads && (evidence.reason == python || evidence.reason == gil))
    return "Threads take turns at Python, so more of them will not help. Prepare batches in worker "
           "processes, or make that line cheaper.";
  if (evidence.reason == throttled)
    return "More workers will not help under this CPU limit. Raise the limit, or make that line cheaper.";
  if (evidence.reason == descheduled)
    return "The workers are short of cores, so more workers will not help. Ask for more cores, make that "
           "line cheaper, or move its work to the GPU.";
  if (over_half(evidence.workers->idle, 1.0))
    return "The workers are mostly idle, so hand them their work earlier (prefetch), or make that line "
           "cheaper.";
  switch (evidence.reason) {
    case disk: return "Add workers so that more reads overlap, or keep the data on a faster local disk.";
    case network: return "Add workers so that more requests overlap, or cache the data locally.";
    case sleep: return "The workers wait and do not compute, so add more of them, or shorten that wait.";
    default:
      return "The workers are busy. Add more if CPU cores are free, make that line cheaper, or move its "
             "work to the GPU.";
  }
}

std::string phase_remedy(const RankResult& rank, const HostEvidence& evidence) {
  using enum HostReason;
  const HostReason reason = evidence.reason;
  switch (evidence.sites.front().phase) {
    case HostPhase::checkpoint:
      return "Save asynchronously (copy to pinned memory, and write from another thread), or less often.";
    case HostPhase::logging: return "Log less often, or hand the values to another thread.";
    case HostPhase::compile: return "Something compiles again. " + recompile_advice(rank);
    case HostPhase::import: return "Import that module once, before the loop.";
    case HostPhase::loader:
      if (reason == lock) return std::string(loader_advice(rank, true));
      if (reason != python && reason != native && reason != disk) return "";
      return evidence.tends_workers
                 ? "That time goes to starting the DataLoader's workers, or to unpacking their batches. Set "
                   "persistent_workers=True, and return a few large tensors in place of many small objects."
                 : "The DataLoader has no workers. Set num_workers, so that batches load while the GPU "
                   "works.";
    default: return "";
  }
}

std::string samples_text(const Site& site) { return count_text(site.samples, "sample"); }

std::string workers_sentence(const WorkerState& workers, const Site& site) {
  const std::string place = place_text(workers.waiter);
  const std::string_view worker = workers.threads ? "worker thread" : "worker";
  std::string text = sformat("It waits{} for {} {} of {} time {} ({}).", place.empty() ? "" : " at " + place,
                             workers.count == 1 ? sformat("its {}, which spends", worker)
                                                : sformat("its {} {}s, which spend", workers.count, worker),
                             percent_text(site.share), workers.count == 1 ? "its" : "their",
                             activity_text(site), samples_text(site));
  if (workers.starved >= kWorthMentioning)
    text +=
        sformat(" In all, {} of a worker's time goes to waiting for a core.", percent_text(workers.starved));
  return text;
}

}  // namespace

std::string activity_text(const Site& site) {
  std::string text = site.path.empty() ? "" : "at " + site_text(site);
  for (const std::string_view part : {kPhaseTexts[site.phase], reason_text(site.reason)})
    if (!part.empty()) text += sformat("{}{}", text.empty() ? "" : ", ", part);
  return text;
}

std::string site_sentence(const HostEvidence& evidence) {
  if (evidence.sites.empty()) return "";
  const Site& site = evidence.sites.front();
  if (evidence.workers) return workers_sentence(*evidence.workers, site);
  if (site.reason == HostReason::gil)
    return sformat("For {} of that time it waits for the GIL, which another thread holds{} ({}).",
                   percent_text(site.share), site.path.empty() ? "" : " at " + site_text(site),
                   samples_text(site));
  std::string text = sformat("It spends {} of that time {} ({}).", percent_text(site.share),
                             activity_text(site), samples_text(site));
  if (evidence.reason != site.reason && evidence.reason != HostReason::unknown)
    text += sformat(" Over all its lines, it is mostly {}.", reason_text(evidence.reason));
  return text;
}

std::string site_remedy(const RankResult& rank, const HostEvidence& evidence, bool feeds_batch) {
  if (evidence.workers) return std::string(worker_remedy(evidence));
  if (!evidence.sites.empty() && evidence.reason != HostReason::gil)
    if (std::string remedy = phase_remedy(rank, evidence); !remedy.empty()) return remedy;
  const std::string_view for_batch = feeds_batch ? kBatchRemedies[evidence.reason] : "";
  return std::string(for_batch.empty() ? kOwnRemedies[evidence.reason] : for_batch);
}

void add_sites(Finding& finding, const RankResult& rank, HostEvidence evidence, bool feeds_batch) {
  if (evidence.sites.empty() && evidence.reason == HostReason::unknown) return;
  finding.evidence += evidence.sites.empty()
                          ? sformat(" It is mostly {}, at no one line.", reason_text(evidence.reason))
                          : " " + site_sentence(evidence);
  if (std::string remedy = site_remedy(rank, evidence, feeds_batch); !remedy.empty())
    finding.remedy = std::move(remedy);
  finding.sites = std::move(evidence.sites);
}

}  // namespace stepscope::analysis
