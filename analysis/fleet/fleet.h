// Many jobs together: which wasted the most, whose they are, and which nodes are bad.
#pragma once

#include <string>
#include <vector>

#include "analysis/fleet/digest.h"

namespace stepscope::analysis {

/// The sum of some jobs: all, or those of one user or account.
struct FleetTotal {
  std::string name;
  std::int64_t jobs = 0, priced_jobs = 0;
  GpuTime time;
  std::optional<double> wasted_cost;  ///< Of the jobs that have a price.
};

struct CauseTotal {
  Waste cause{};
  std::int64_t jobs = 0;  ///< Whose chief cause it is.
  double seconds = 0;
  std::optional<double> cost;
};

struct SiteTotal {
  std::string site;
  FindingId finding{};  ///< In the job where it loses most.
  std::int64_t jobs = 0, users = 0;
  double seconds = 0;
};

/// One GPU. The counts are of jobs.
struct FleetGpu {
  std::string host, uuid, model;
  int device = 0;
  std::int64_t jobs = 0, compared = 0, late = 0, throttled = 0, slower = 0;
  bool suspect = false;
  std::string evidence;
};

/// A file or a folder that could not be read, or only in part.
struct FileProblem {
  std::string path, message;  ///< The message starts with the path.
};

struct Fleet {
  Interval period = kAllTime;  ///< In Unix time, as asked for.
  FleetTotal total;
  // Each list has the worst first.
  std::vector<FleetJob> jobs;
  std::vector<FleetTotal> users, accounts;
  std::vector<CauseTotal> causes;
  std::vector<SiteTotal> sites;  ///< Those of two or more jobs.
  std::vector<FleetGpu> gpus;
  std::vector<FileProblem> problems;
};

enum class FleetOrder : std::uint8_t { hours, cost };

/// Runs that share a scheduler's id, a user and a name become one job.
Fleet judge_fleet(std::vector<FleetJob> runs, FleetOrder order = FleetOrder::hours);

// Its stages. Each has a file of its own.

/// Sets each run's `slowdown`. `runs` is by start.
void find_slowdowns(std::vector<FleetJob>& runs);
/// Also compares the kernels of GPUs that ran the same work in different jobs, and notes that in their
/// visits.
std::vector<FleetGpu> judge_gpus(std::vector<FleetJob>& jobs);

}  // namespace stepscope::analysis
