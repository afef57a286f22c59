#include "trace/counters.h"

#include <algorithm>

namespace stepscope {

std::string_view metric_name(Counter counter) {
  switch (counter) {
    case Counter::utilization: return "GR Active [Throughput %]";
    case Counter::sm_active: return "SMs Active [Throughput %]";
    case Counter::sm_issue: return "SM Issue [Throughput %]";
    case Counter::occupancy: return "Compute Warps in Flight [Throughput %]";
    case Counter::tensor_active: return "Tensor Active [Throughput %]";
    case Counter::fp16_active: return "FP16 Active [Throughput %]";
    case Counter::fp32_active: return "FP32 Active [Throughput %]";
    case Counter::fp64_active: return "FP64 Active [Throughput %]";
    case Counter::integer_active: return "Integer Active [Throughput %]";
    case Counter::dram_active: return "DRAM Bandwidth [Throughput %]";
    case Counter::pcie_tx_mibps: return "PCIe TX Throughput [MiB/s]";
    case Counter::pcie_rx_mibps: return "PCIe RX Throughput [MiB/s]";
    case Counter::nvlink_tx_mibps: return "NVLink TX Throughput [MiB/s]";
    case Counter::nvlink_rx_mibps: return "NVLink RX Throughput [MiB/s]";
    // Not Nsight's "GPC Clock Frequency [MHz]", whose values are in Hz.
    case Counter::sm_clock_mhz: return "SM Clock [MHz]";
    case Counter::memory_clock_mhz: return "Memory Clock [MHz]";
    case Counter::power_watts: return "Power [W]";
    case Counter::memory_used_mib: return "Memory Used [MiB]";
    case Counter::throttled_power: return "Throttled by Power Cap [%]";
    case Counter::throttled_thermal: return "Throttled by Temperature [%]";
    case Counter::throttled_hardware: return "Throttled by Hardware [%]";
    case Counter::host_memory_mib: return "Host Memory of the Process [MiB]";
    case Counter::host_free_mib: return "Host Memory Free [MiB]";
    default: return name_of(counter);
  }
}

std::optional<float> mean_of(const std::vector<CounterMean>& means, Counter counter) {
  const auto mean = std::ranges::find(means, counter, &CounterMean::counter);
  return mean == means.end() ? std::nullopt : std::optional(mean->value);
}

void merge(std::vector<CounterMean>& means, const std::vector<CounterMean>& more) {
  for (const CounterMean& extra : more) {
    const auto known = std::ranges::find(means, extra.counter, &CounterMean::counter);
    if (known == means.end()) {
      means.push_back(extra);
    } else if (extra.samples > 0) {
      known->samples += extra.samples;
      known->value += (extra.value - known->value) * extra.samples / known->samples;
    }
  }
}

}  // namespace stepscope
