// A job in the formats of other tools; docs/reference/commands.md describes them.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <vector>

#include "analysis/model/result.h"
#include "report/activity/playback.h"

namespace stepscope::report {

struct ExportSource {
  const analysis::JobResult& job;
  std::vector<std::size_t> ranks;  ///< Which of the job's ranks to write, as indexes.
  OpenPlayback open;
};

/// The Trace Event Format, which Perfetto and chrome://tracing open, with all ranks on one clock.
void write_perfetto(std::ostream& out, const ExportSource& source);

/// One line for each stack of NVTX ranges and a kernel, with its GPU time in nanoseconds. If the host was
/// sampled, its stacks follow under "GPU idle", with the idle time that they cause.
void write_folded(std::ostream& out, const ExportSource& source);

/// One row for each step of each rank.
void write_steps_csv(std::ostream& out, const ExportSource& source);

}  // namespace stepscope::report
