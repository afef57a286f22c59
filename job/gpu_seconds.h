// Follows the GPU-seconds of a rank that another process records.
#pragma once

#include "analysis/fleet/running_totals.h"

namespace stepscope::job {

/// Each call reads only the steps that are new since the last.
class GpuSecondsReader {
 public:
  /// `rank.path` is its file, and `rank.agent` is set. Throws Error.
  const analysis::GpuSeconds& read(const RankInfo& rank);

 private:
  analysis::RunningTotals totals_;
  std::int64_t last_row_ = 0, steps_ = 0;
};

}  // namespace stepscope::job
