// From paths to a judged fleet. Only a digest of each job is kept.
#pragma once

#include "analysis/fleet/fleet.h"
#include "job/request.h"

namespace stepscope::job {

struct FleetRequest {
  std::vector<std::string> paths;
  Interval period = kAllTime;           ///< In Unix time. Only the part of a job that lies in it counts.
  std::optional<double> gpu_hour_cost;  ///< In the place of each job's own.
  analysis::FleetOrder order = analysis::FleetOrder::hours;
  std::function<void(double)> progress = [](double) {};  ///< As Listener::progress.
};

/// What cannot be read is left out, and named among the problems. Throws Error only if nothing can be read.
analysis::Fleet load_fleet(const FleetRequest& request);

}  // namespace stepscope::job
