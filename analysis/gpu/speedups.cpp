#include "analysis/gpu/speedups.h"

#include <cmath>

#include "analysis/gpu/peaks.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

constexpr int kBlackwell = 10;  // In data centres. The RTX cards of that name are 12.

/// Some recordings give only the name, and Turing's small chips lack them though the rest has them.
bool lacks_tensor_cores(const GpuInfo& gpu) {
  return (gpu.compute_major > 0 && gpu.compute_major < kVolta) ||
         contains_any(gpu.name,
                      {"GTX", "Tesla K", "Tesla M", "Tesla P4", "Tesla P100", "Quadro P", "TITAN X",
                       "Quadro T", "GeForce MX", "NVIDIA T400", "NVIDIA T5", "NVIDIA T6", "NVIDIA T1"});
}

/// Only the ratios between its peaks are used, and those are much the same within a generation.
std::string_view sibling_of(const GpuInfo& gpu) {
  if (gpu.compute_major == kVolta) return gpu.compute_minor == 0 ? "V100" : "T4";
  if (contains(gpu.name, "GeForce")) return "RTX 3090";
  if (gpu.compute_major == kAmpere && gpu.compute_minor == 0) return "A100";
  if (gpu.compute_major == kHopper) return "H100";
  return gpu.compute_major == kBlackwell ? "B200" : "A10";
}

}  // namespace

Speedups speedups_on(const GpuInfo& gpu) {
  // Kernels that were written for Ampere cannot use the wider instructions of Hopper and Blackwell. As a rule
  // of thumb, the old ones reach this share of the peak there.
  constexpr double kOldInstructions = 2.0 / 3;
  constexpr double kProductsForFp32 = 3;  // Fused attention makes an FP32 product of three in TF32.
  constexpr double kHalfTheBytes = 2;
  // Round figures. Under four bytes, a load cannot go to shared memory while the kernel computes.
  constexpr double kTwoByteLoads = 3, kNarrowLoads = 1.5;

  Speedups rates;
  rates.of.values.fill(1);
  if (lacks_tensor_cores(gpu)) return rates;
  rates.model = peak_tflops(gpu.name, Precision::fp16) ? std::string_view(gpu.name) : sibling_of(gpu);
  rates.half = peak_tflops(rates.model, Precision::bf16) ? Precision::bf16 : Precision::fp16;
  const auto peak = [&](Precision type) { return peak_tflops(rates.model, type).value_or(0); };
  rates.half_tflops = peak(rates.half);
  rates.tf32_tflops = peak(Precision::tf32);
  rates.fp32_tflops = peak(Precision::fp32);

  const bool wide = gpu.compute_major == kHopper || gpu.compute_major == kBlackwell;
  const double newer_kernel = wide ? 1 / kOldInstructions : 1, plain = rates.half_tflops / rates.fp32_tflops;
  const double tf32 = rates.tf32_tflops > 0 ? rates.half_tflops / rates.tf32_tflops : 1;
  rates.of[Shortfall::plain] = plain;
  rates.of[Shortfall::plain_and_thin] = std::sqrt(plain * kHalfTheBytes);
  rates.of[Shortfall::tf32] = tf32;
  rates.of[Shortfall::fp32_attention] =
      rates.tf32_tflops > 0 ? kProductsForFp32 * tf32 * newer_kernel : plain;
  rates.of[Shortfall::two_byte_loads] = kTwoByteLoads * newer_kernel;
  rates.of[Shortfall::narrow_loads] = kNarrowLoads * newer_kernel;
  return rates;
}

}  // namespace stepscope::analysis
