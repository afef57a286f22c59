// What became of the time for which GPUs were held: they computed, or it was wasted, or nobody saw.
#pragma once

#include "analysis/model/result.h"

namespace stepscope::analysis {

/// Why a GPU did not compute. The first three are parts of the ledger, and the rest are the bars of a step.
enum class Waste : std::uint8_t {
  startup,
  pauses,
  stalled,
  communication,
  straggler,
  waiting,
  transfer,
  input,
  host,
  launch,
  sync,
  allocator,
  queued,
  unexplained,
  no_calls
};
constexpr auto names_of(Waste) {
  return std::to_array<std::string_view>({"startup", "pauses", "stalled", "communication", "straggler",
                                          "waiting", "transfer", "input", "host", "launch", "sync",
                                          "allocator", "queued", "unexplained", "no_calls"});
}

/// In GPU-seconds. A large cluster's week would overflow a Duration.
struct GpuTime {
  double compute = 0, unobserved = 0;
  PerEnum<Waste, double> wasted;
  double seen_busy = 0;  ///< The part of `unobserved` in which NVML saw something run.

  double observed() const { return compute + wasted.total(); }
  double total() const { return observed() + unobserved; }
  /// Of the time that was observed or seen busy, or a job without kernels would always waste all of its time.
  /// Empty if none was observed.
  std::optional<double> wasted_share() const {
    return observed() > 0 ? std::optional(wasted.total() / (observed() + seen_busy)) : std::nullopt;
  }
  /// Empty if nothing was wasted.
  std::optional<Waste> chief_cause() const;

  GpuTime& operator+=(const GpuTime& other) {
    compute += other.compute;
    unobserved += other.unobserved;
    wasted += other.wasted;
    seen_busy += other.seen_busy;
    return *this;
  }
};

constexpr double to_seconds(Duration duration) { return to_ms(duration) / 1e3; }

/// Divides the rank's ledger. The parts add up to its elapsed time.
GpuTime gpu_time_of(const RankResult& rank);

/// The GPUs that the job held, recorded or not.
int gpus_held(const JobResult& job);

/// The sum over those GPUs. One that was not recorded, or no longer, is unobserved while the job runs.
GpuTime gpu_time_of(const JobResult& job);

}  // namespace stepscope::analysis
