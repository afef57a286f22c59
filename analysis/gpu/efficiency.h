// Tokens a second, model FLOPs utilization (MFU) and money.
#pragma once

#include <optional>

#include "analysis/gpu/peaks.h"
#include "analysis/model/result.h"
#include "analysis/operators/roof.h"

namespace stepscope::analysis {

/// What is known of a job's GPUs, besides its world size, which counts processes.
struct GpuCount {
  int seen = 1;          ///< In all the files at hand.
  int in_a_process = 1;  ///< JAX, for one, drives all of a node's GPUs from one process.
};

/// The typical rank's process stands for those whose files are not at hand.
GpuCount count_gpus(const JobResult& job);

/// The throughput of the job that `rank` belongs to. Never throws: see Efficiency::input_error.
Efficiency efficiency_of(const EfficiencyOptions& options, std::optional<Duration> step_time,
                         const RankInfo& rank, GpuCount gpus);

/// The same for a judged job. Where the options give no FLOPs, those that its operators' shapes imply are
/// used.
Efficiency efficiency_of(const EfficiencyOptions& options, const JobResult& job);

Roof roof_of(const GpuInfo& gpu);

}  // namespace stepscope::analysis
