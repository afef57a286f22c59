// Whether heat or a limit on its power slows a GPU.
#pragma once

#include <optional>

#include "analysis/gpu/counter_limits.h"
#include "trace/info.h"

namespace stepscope::analysis {

/// Which of the Counter::throttled_* reasons slows the GPU, given the means of its counters.
inline std::optional<Counter> throttle_reason(const std::vector<CounterMean>& counters, const GpuInfo& gpu) {
  constexpr float kOften = 10;  // In percent of the samples. Rarer throttling cannot cost a material share.
  // Any well-fed GPU touches its power cap. That is news only below this share of the top clock.
  constexpr double kMuchSlower = 0.8;
  const std::optional<float> clock = mean_of(counters, Counter::sm_clock_mhz);
  const bool near_top_clock =
      clock && gpu.clock_hz > 0 && *clock >= kMuchSlower * static_cast<double>(gpu.clock_hz) / 1e6;
  // Heat also raises the hardware's flag, so it comes first.
  for (const Counter reason :
       {Counter::throttled_thermal, Counter::throttled_hardware, Counter::throttled_power})
    if (mean_of(counters, reason) >= kOften && samples_of(counters, reason) >= kFewestSamples &&
        (reason != Counter::throttled_power || !near_top_clock))
      return reason;
  return std::nullopt;
}

}  // namespace stepscope::analysis
