#include <cctype>

#include "analysis/gpu/busiest_kernels.h"
#include "analysis/gpu/counter_limits.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// Instruction families, and instruction shapes such as the 16x8x16 in `ampere_bf16_s16816gemm`.
bool names_tensor_cores(std::string_view name) {
  return contains_any(name,
                      {"tensorop",  "tensor_op",     "wmma",    "hmma",  "imma",   "dmma",     "qmma",
                       "gmma",      "umma::",        "tcgen05", "nvjet", "tf32",   "tfloat32", "tensor16x8",
                       "tensor8x8", "warpgroupsize", "s884",    "h884",  "d884",   "s1688",    "h1688",
                       "c1688",     "s16816",        "h16816",  "i8816", "i16832", "flash",    "fmha"});
}

/// Kernels for which neither 16 bits nor other sizes would help: those that do little with each byte, and
/// those for doubles or complex numbers.
bool names_nothing_to_gain(std::string_view name) {
  return contains_any(name, {"gemv", "depthwise", "dgemm", "zgemm", "cgemm", "double", "f64", "cf32", "d884",
                             "z884", "_d168", "z168", "c1688"});
}

bool names_plain_arithmetic(std::string_view name) {
  const bool product = contains_any(name, {"gemm", "conv", "fprop", "dgrad", "wgrad"});
  return (product && contains_any(name, {"simt", "ffma", "f32f32_f32f32_f32"})) ||
         contains_any(
             name, {"sgemm", "scudnn", "volta_hgemm", "maxwell_hgemm", "implicit_convolve",
                    "convolve_common_engine", "_float_engine", "dgrad_engine", "dgrad2d_alg", "wgrad_alg"});
}

/// CUTLASS's `alignN` counts elements; 1 and 2 are narrow for every type that tensor cores speed up.
bool names_narrow_loads(std::string_view name) {
  for (const std::string_view word : {"_align1", "_align2", "_aligna1", "_aligna2"}) {
    const std::size_t at = name.find(word);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = name.substr(at + word.size());
    if (rest.empty() || std::isdigit(static_cast<unsigned char>(rest[0])) == 0) return true;
  }
  return false;
}

}  // namespace

bool half_precision(std::string_view name) {
  const std::string lower = lowercase(name);
  // nvjet spells its types as letters: s for FP32 and d for FP64.
  if (contains(lower, "nvjet")) return !contains_any(lower, {"_sss", "_ddd"});
  return contains_any(
      lower, {"f16", "fp16", "half", "bfloat16", "h884", "h1688", "h16816", "hgemm", "e4m3", "e5m2"});
}

TensorUse tensor_use(std::string_view name) {
  const std::string lower = lowercase(name);
  if (names_nothing_to_gain(lower)) return names_tensor_cores(lower) ? TensorUse::used : TensorUse::unknown;
  if (names_tensor_cores(lower)) return names_narrow_loads(lower) ? TensorUse::unaligned : TensorUse::used;
  return names_plain_arithmetic(lower) ? TensorUse::missed : TensorUse::unknown;
}

TensorUse tensor_use(std::string_view name, KernelKind kind, const KernelLimit* sampled) {
  // The counter reads up to 3% in kernels with no tensor instruction. Between these two, the name decides.
  constexpr float kNoise = 5, kClearlyUsed = 15;
  const TensorUse named = tensor_use(name);
  if (named == TensorUse::used || named == TensorUse::unaligned) return named;
  if (sampled == nullptr || !sampled->exclusive || sampled->samples < kFewestSamples) return named;
  const std::optional<float> tensor = mean_of(sampled->counters, Counter::tensor_active);
  if (tensor >= kClearlyUsed) return TensorUse::used;
  const bool product = (kind == KernelKind::matrix || kind == KernelKind::convolution) &&
                       !names_nothing_to_gain(lowercase(name));
  return product && tensor && *tensor < kNoise && sampled->limit == GpuLimit::compute ? TensorUse::missed
                                                                                      : named;
}

MatrixWork matrix_work(const std::vector<KernelWork>& kernels, std::initializer_list<TensorUse> uses) {
  MatrixWork work;
  for (const KernelWork& kernel : kernels) {
    if (std::ranges::count(uses, tensor_use(kernel.name, kernel.kind, kernel.limit)) == 0) continue;
    work.share += kernel.share;
    if (half_precision(kernel.name)) work.half_precision_share += kernel.share;
  }
  return work;
}

}  // namespace stepscope::analysis
