// Device-wide samples: hardware counters, and what nvidia-smi shows.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trace/enum.h"
#include "trace/time.h"

namespace stepscope {

/// In percent of peak or of time, unless the name gives a unit.
enum class Counter : std::uint8_t {
  utilization,  ///< Any work was running, however small: nvidia-smi's figure.
  sm_active,
  sm_issue,
  occupancy,
  tensor_active,
  fp16_active,
  fp32_active,
  fp64_active,
  integer_active,
  dram_active,
  pcie_tx_mibps,
  pcie_rx_mibps,
  nvlink_tx_mibps,
  nvlink_rx_mibps,
  sm_clock_mhz,
  memory_clock_mhz,
  power_watts,
  memory_used_mib,
  throttled_power,
  throttled_thermal,
  throttled_hardware,
  host_memory_mib,  ///< What the process holds, less the agent's part.
  host_free_mib,    ///< What is left before a cgroup's limit or the machine's.
  // No device reports the rest. The analysis adds them to steps: the percent of the sampled time in which
  // kernels ran, and in which they ran against each limit.
  kernel_active,
  limit_compute,
  limit_memory,
  limit_latency,
  limit_underutilized,
  limit_mixed,
};
constexpr auto names_of(Counter) {
  return std::to_array<std::string_view>(
      {"utilization",        "sm_active",       "sm_issue",        "occupancy",
       "tensor_active",      "fp16_active",     "fp32_active",     "fp64_active",
       "integer_active",     "dram_active",     "pcie_tx_mibps",   "pcie_rx_mibps",
       "nvlink_tx_mibps",    "nvlink_rx_mibps", "sm_clock_mhz",    "memory_clock_mhz",
       "power_watts",        "memory_used_mib", "throttled_power", "throttled_thermal",
       "throttled_hardware", "host_memory_mib", "host_free_mib",   "kernel_active",
       "limit_compute",      "limit_memory",    "limit_latency",   "limit_underutilized",
       "limit_mixed"});
}

constexpr bool from_device(Counter counter) { return counter < Counter::kernel_active; }

/// The counter's name in TARGET_INFO_GPU_METRICS: Nsight Systems' own, where it has the same counter.
std::string_view metric_name(Counter counter);

/// Where the agent reads counters. All but `off` also read what nvidia-smi shows, and `basic` only that.
enum class CounterSource : std::uint8_t { automatic, gpm, dcgm, pm, basic, off };
constexpr auto names_of(CounterSource) {
  return std::to_array<std::string_view>({"auto", "gpm", "dcgm", "pm", "basic", "off"});
}

/// One counter's mean from `start` to `end`.
struct CounterSample {
  Time start, end;
  float value = 0;
  Counter counter{};

  auto operator<=>(const CounterSample&) const = default;
};

/// One counter's mean over a step, or over several.
struct CounterMean {
  Counter counter{};
  float value = 0;
  /// How many samples stand behind `value`. A sample belongs to the step in which it ends.
  float samples = 0;

  bool operator==(const CounterMean&) const = default;
};

/// Folds `more` into `means`, weighing by samples.
void merge(std::vector<CounterMean>& means, const std::vector<CounterMean>& more);

/// Empty if the counter was not sampled.
std::optional<float> mean_of(const std::vector<CounterMean>& means, Counter counter);

enum class GpuLimit : std::uint8_t { unknown, compute, memory, latency, underutilized, mixed };
constexpr auto names_of(GpuLimit) {
  return std::to_array<std::string_view>(
      {"unknown", "compute", "memory", "latency", "underutilized", "mixed"});
}

}  // namespace stepscope
