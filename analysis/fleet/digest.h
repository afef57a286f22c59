// The little that is kept of each job, so that a fleet of any size fits in memory.
#pragma once

#include <string>
#include <vector>

#include "analysis/fleet/gpu_time.h"
#include "analysis/rules/finding_id.h"

namespace stepscope::analysis {

/// Equal for ranks that run the same kernels in each step, on batches of one size and on one model of GPU.
/// 0 where the kernels are not known.
using WorkId = std::uint64_t;

/// The compute time for each kernel, over all steps and in the quickest one.
struct KernelPace {
  double mean_ns = 0, quickest_ns = 0;
};

/// The middle of each figure. `paces` must not be empty.
KernelPace usual_pace(const std::vector<KernelPace>& paces);

/// How one GPU did in one run.
struct GpuVisit {
  std::string host, uuid, model;
  int device = 0;
  bool in_pod = false;  ///< Then `host` names the pod, and only the UUID tells which GPU it was.
  WorkId work = 0;
  KernelPace kernels;
  bool compared = false;  ///< It had peers or counters, so that a fault could have shown.
  bool late = false, throttled = false;
  double slower = 0;     ///< By what share its kernels took longer than its peers'; 0 if they did not.
  bool settled = false;  ///< Its own run says all that can be said of its kernels.
};

/// A place in the user's code, and the GPU-seconds that changing it would give back.
struct SiteLoss {
  std::string site;
  FindingId finding{};
  double seconds = 0;
};

/// An `unfinished` job is running, or was killed.
enum class JobState : std::uint8_t { finished, unfinished, stalled };
constexpr auto names_of(JobState) {
  return std::to_array<std::string_view>({"finished", "unfinished", "stalled"});
}

/// What a run's first finding says.
struct ChiefFinding {
  FindingId id{};
  std::string site, remedy, gain;
  std::optional<Prediction> prediction;
};

/// How a run's steps compare with those of the same job's earlier runs.
struct Slowdown {
  Duration before{}, now{};
  std::int64_t earlier_runs = 0;
  bool same_kernels = true;
};

/// One run of a job or, in a Fleet, all its runs. Empty text means that the recordings do not say.
struct FleetJob {
  std::string id, path;  ///< `stepscope analyze --job ID PATH` shows the run that the verdict is of.
  std::string job_id, name, user, account, partition, program;
  std::int64_t started_ns = 0;  ///< Unix time.
  int runs = 1, gpus = 0, gpus_recorded = 0;
  JobState state = JobState::finished;
  GpuTime time;
  std::optional<double> wasted_cost;
  std::optional<double> gain;  ///< The GPU-seconds that the remedy of `finding` would have given back.

  StepClass step_class = StepClass::unknown;
  std::string summary;
  std::optional<ChiefFinding> finding;
  std::optional<Duration> step;  ///< The median. Empty without enough steps after warm-up.
  std::optional<Slowdown> slowdown;

  // What comparing it with other jobs takes.
  Recorder recorder = Recorder::nsys;
  WorkId work = 0;
  std::optional<double> tokens_per_step;
  std::vector<SiteLoss> sites;
  std::vector<GpuVisit> visits;

  const std::string& title() const { return name.empty() ? program : name; }
};

/// All but `id`, `path` and `started_ns`, which only the job's files can give.
FleetJob digest_of(const JobResult& job);

/// The kernel times that are usual among peers.
class UsualKernelTime {
 public:
  /// Up to half of `paces`, which must not be empty, may be of slow GPUs.
  explicit UsualKernelTime(const std::vector<KernelPace>& paces);

  /// By what share `pace` is slower; 0 unless it stands out. A slow GPU is slow in its quickest step too,
  /// unlike one that met a few long batches, or that another process interrupted.
  double excess(KernelPace pace) const {
    const bool slow = pace.mean_ns > limit_.mean_ns && pace.quickest_ns > limit_.quickest_ns;
    return slow ? pace.mean_ns / usual_.mean_ns - 1 : 0;
  }

 private:
  KernelPace usual_, limit_;
};

}  // namespace stepscope::analysis
