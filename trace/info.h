// Who made a recording, on what, and how well it went.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/efficiency_options.h"
#include "trace/enum.h"
#include "trace/loss.h"
#include "trace/names.h"
#include "trace/time.h"
#include "trace/warning.h"

namespace stepscope {

/// Recorders slow the host by different amounts, so results say which one was used.
enum class Recorder : std::uint8_t { nsys, torch_profiler, stepscope_trace, stepscope_monitor };
constexpr auto names_of(Recorder) {
  return std::to_array<std::string_view>({"nsys", "torch_profiler", "stepscope_trace", "stepscope_monitor"});
}

/// Empty text and 0 mean that the source does not say.
struct GpuInfo {
  std::string name, uuid;
  int compute_major = 0, compute_minor = 0;
  int sm_count = 0, max_warps_per_sm = 0, max_blocks_per_sm = 0;
  int registers_per_sm = 0, shared_bytes_per_sm = 0;
  std::int64_t memory_bytes = 0, memory_bytes_per_second = 0, clock_hz = 0;
};

/// A process's place in an NCCL communicator.
struct NcclPlace {
  int rank = 0, size = 0;
};

/// Empty text means that the source does not say.
struct ProcessInfo {
  std::string host, pod, user, program, job_id;
  std::string driver_version, cupti_version;
  std::int64_t pid = 0;
  std::optional<int> rank, local_rank, world_size, restart_count;
  /// Only where the launcher numbers nodes and leaves the rank to be worked out. See trace/node_ranks.h.
  std::optional<int> node_rank;
  /// In the largest communicator that it set up. It stands in where the launcher gave no usable rank.
  std::optional<NcclPlace> nccl;
  std::string job_name, account, partition;  ///< The scheduler's.
  EfficiencyOptions efficiency;              ///< As given to the agent.
};

/// What the agent cost the job.
struct AgentCost {
  Duration elapsed{}, traced{}, cpu{};
  std::int64_t records = 0, dropped = 0, memory_bytes = 0, bytes_written = 0;
  /// Median step time while kernels were traced, and while they were not.
  std::optional<Duration> step_inside, step_outside;
};

/// How many collectives of one communicator the host has enqueued, from NCCL's ranges.
struct CommunicatorCount {
  std::uint64_t communicator = 0;
  std::int64_t enqueued = 0;
  std::string last_operation;
};

/// The last that was seen of a job whose steps have stopped.
struct Stall {
  Time since, noticed;
  std::string last_call, last_kernel, last_collective;
};

/// The state of a job under our agent, as of its last commit.
struct AgentStatus {
  Time updated;
  bool finished = false;  ///< The process exited in order. Otherwise it is running or was killed.
  std::string state;      ///< In a word or two: "tracing", "calls only", "paused", "stood down".
  AgentCost cost;
  std::optional<Stall> stall;
  std::vector<CommunicatorCount> communicators;
};

/// A rank is one process's work on one device.
struct RankInfo {
  std::string path;  ///< The file, as the user named it.
  Recorder recorder = Recorder::nsys;
  std::string schema_version;
  /// The Unix time of Time{}, in ns.
  std::optional<std::int64_t> epoch_ns;
  ProcessInfo process;
  int device = 0;
  GpuInfo gpu;
  Losses losses;
  std::vector<Warning> warnings;
  std::optional<AgentStatus> agent;
};

}  // namespace stepscope
