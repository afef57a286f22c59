// What the user says of a job's work and its price. The agent stores it with the recording.
#pragma once

#include <cstdint>
#include <optional>

#include "trace/enum.h"

namespace stepscope {

enum class Precision : std::uint8_t { bf16, fp16, fp8, tf32, fp32 };
constexpr auto names_of(Precision) {
  return std::to_array<std::string_view>({"bf16", "fp16", "fp8", "tf32", "fp32"});
}

/// FLOPs and tokens are the whole job's; the peak and the price are one GPU's.
struct EfficiencyOptions {
  std::optional<double> flops_per_step, params, tokens_per_step;
  std::optional<int> gpus;
  std::optional<Precision> dtype;
  std::optional<double> peak_tflops, gpu_hour_cost;
};

/// What is `given` now, with its gaps filled from what was `stored` when the job ran.
inline EfficiencyOptions or_stored(EfficiencyOptions given, const EfficiencyOptions& stored) {
  // Parameters are another way to give the FLOPs, so stored FLOPs must not outrank them.
  if (!given.flops_per_step && !given.params) given.flops_per_step = stored.flops_per_step;
  if (!given.params) given.params = stored.params;
  if (!given.tokens_per_step) given.tokens_per_step = stored.tokens_per_step;
  if (!given.gpus) given.gpus = stored.gpus;
  if (!given.dtype) given.dtype = stored.dtype;
  if (!given.peak_tflops) given.peak_tflops = stored.peak_tflops;
  if (!given.gpu_hour_cost) given.gpu_hour_cost = stored.gpu_hour_cost;
  return given;
}

}  // namespace stepscope
