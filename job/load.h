// From paths to a judged job, or to its records.
#pragma once

#include <vector>

#include "analysis/model/result.h"
#include "analysis/parity/parity.h"
#include "job/files.h"
#include "job/request.h"
#include "report/activity/playback.h"
#include "source/trace.h"

namespace stepscope::job {

/// Reads a few files at a time, in parallel. Throws Error.
analysis::JobResult load(const Request& request);

/// The same for files that are chosen already, with options that depend on each rank's file.
using OptionsOfRank = std::function<analysis::AnalysisOptions(const source::Trace&, const RankInfo&)>;
analysis::JobResult load(Files& files, const Request& request, const OptionsOfRank& options_of);

analysis::RankResult analyze_rank(const source::Trace& trace, source::TraceRank& rank,
                                  const analysis::AnalysisOptions& options);

// records.cpp and parity.cpp: for commands that need a job's records rather than its verdict.

struct VisitedRank {
  int number = 0;
  std::size_t visit = 0;  ///< Which call of the visitor it was, from 0.
};

/// Opens one file at a time. A rank's number depends on the others, so they are numbered, as load() numbers
/// them, once all have been seen. The result is in that order. The stray processes that load() sets aside
/// come last.
std::vector<VisitedRank> for_each_rank(const Request& request, const RankVisitor& visit);

/// Opens the files again, for a job that load(request) has judged. Neighbouring ranks of one file share a
/// single reading. `request` must outlive the result.
report::OpenPlayback playback_opener(const Request& request);

/// Reads both jobs and checks them rank by rank. Throws Error.
std::vector<analysis::RankParity> load_parity(const Request& ours, const Request& nsys,
                                              const analysis::ParityOptions& options);

}  // namespace stepscope::job
