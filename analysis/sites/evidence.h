// What the samples show of a stretch in which the host held the GPU up: where it was, and whom it waited for.
#pragma once

#include "analysis/sites/sites.h"

namespace stepscope::analysis {

/// The workers that the job waited for. The shares are of their time.
struct WorkerState {
  int count = 0;
  bool threads = false;  ///< They are threads of the job's own process.
  double idle = 0;       ///< With no work to do.
  double starved = 0;    ///< With work, and no core to do it on.
  Site waiter;           ///< Where the job waits for them.
};

struct HostEvidence {
  std::vector<Site> sites;  ///< The one to change first comes first. Empty with too few samples.
  /// The first site's or, if the time is spread over many lines, that of all of them.
  HostReason reason = HostReason::unknown;
  std::optional<WorkerState> workers;  ///< Only if the first site is theirs.
  /// Whether its time in a DataLoader mostly goes to starting workers, or to taking their batches over.
  bool tends_workers = false;
};

/// `own` are samples of the job's process, and `workers` those of its workers at about the same time.
HostEvidence weigh_evidence(const RankResult& rank, std::span<const StackShare> own,
                            std::span<const StackShare> workers = {}, std::int64_t fewest = kFewestForASite);

/// Of the idle time on one occasion in the steady steps.
HostEvidence evidence_at(const RankResult& rank, Occasion occasion);
/// Of what some slow steps take beyond ordinary ones.
HostEvidence evidence_of_slow_steps(const RankResult& rank, const std::vector<const Step*>& slow);

}  // namespace stepscope::analysis
