// Sets the sites of one rank against those of the others.
#pragma once

#include "analysis/sites/evidence.h"

namespace stepscope::analysis {

/// Where a late rank keeps its GPU idle for longer than its punctual peers do. The shares are of that excess.
HostEvidence evidence_of_straggler(const JobResult& job, const Straggler& straggler);

/// Where the stalled ranks stand, with one site for each line. That of `culprits` comes first, and then those
/// with the fewest ranks, since the rank that has left its peers is the one to look at. If that rank
/// waits for a worker, the worker's line comes before them all.
std::vector<Site> stalled_sites(const JobResult& job, const std::vector<int>& culprits);

}  // namespace stepscope::analysis
