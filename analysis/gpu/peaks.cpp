// Each GPU model's peak rates. docs/reference/counters.md has the sources.
#include "analysis/gpu/peaks.h"

#include <cctype>

#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// Dense TFLOPS, with FP32 accumulation; 0 where the GPU lacks the type.
struct Rates {
  double bf16, fp16, fp8, tf32, fp32;
};

struct GpuModel {
  std::string_view model, variant;
  Rates rates;
  double gb_per_second = 0;  ///< Of its memory.
};

constexpr Rates kA100{312, 312, 0, 156, 19.5}, kH100{989, 989, 1979, 494, 67};
constexpr Rates kH100Pcie{756, 756, 1513, 378, 51}, kH100Nvl{835, 835, 1670, 417, 60};
constexpr Rates kB200{2250, 2250, 4500, 1100, 75}, kGb200{2500, 2500, 5000, 1250, 80};

// The first row whose words are all in the GPU's name wins, so variants precede their model.
constexpr GpuModel kDataCenterGpus[] = {
    {"v100s", "", {0, 130, 0, 0, 16.4}, 1134},
    {"v100", "pcie", {0, 112, 0, 0, 14}, 900},
    {"v100", "", {0, 125, 0, 0, 15.7}, 900},
    {"t4", "", {0, 65, 0, 0, 8.1}, 320},
    {"a10", "", {125, 125, 0, 62.5, 31.2}, 600},
    {"a10g", "", {70, 70, 0, 35, 35}, 600},
    {"a30", "", {165, 165, 0, 82, 10.3}, 933},
    {"a40", "", {149.7, 149.7, 0, 74.8, 37.4}, 696},
    {"a100", "80gb pcie", kA100, 1935},
    {"a100", "80gb", kA100, 2039},
    {"a100", "", kA100, 1555},
    {"a800", "80gb pcie", kA100, 1935},
    {"a800", "80gb", kA100, 2039},
    {"a800", "", kA100, 1555},
    {"l4", "", {121, 121, 242, 60, 30.3}, 300},
    {"l40", "", {181, 181, 362, 90.5, 90.5}, 864},
    {"l40s", "", {362, 362, 724, 181, 90.5}, 864},
    {"h20", "", {148, 148, 296, 74, 44}, 4000},
    {"h100", "pcie", kH100Pcie, 2000},
    {"h100", "nvl", kH100Nvl, 3900},
    {"h100", "", kH100, 3350},
    {"h800", "pcie", kH100Pcie, 2000},
    {"h800", "nvl", kH100Nvl, 3900},
    {"h800", "", kH100, 3350},
    {"h200", "nvl", kH100Nvl, 4800},
    {"h200", "", kH100, 4800},
    {"gh200", "", kH100, 4000},
    {"b200", "", kB200, 7700},
    {"b300", "", kB200, 7700},
    {"gb200", "", kGb200, 8000},
    {"gb300", "", kGb200, 8000},
};

/// On GeForce cards FP32 accumulation halves the rate of the tensor cores, to twice that of plain FP32.
constexpr Rates geforce(double fp16, bool fp8) {
  return {fp16, fp16, fp8 ? 2 * fp16 : 0, fp16 / 2, fp16 / 2};
}
constexpr Rates workstation(double fp16, bool fp8) {
  return {fp16, fp16, fp8 ? 2 * fp16 : 0, fp16 / 2, fp16 / 4};
}

// By all the words after "RTX", since one more (Ti, D, Laptop, Max-Q) makes it another card.
constexpr GpuModel kRtxCards[] = {
    {"2080 ti", "", {0, 53.8, 0, 0, 13.4}, 616},
    {"3060", "", geforce(25.6, false), 360},
    {"3060 ti", "", geforce(32.4, false), 448},
    {"3070", "", geforce(40.6, false), 448},
    {"3070 ti", "", geforce(43.5, false), 608},
    {"3080", "", geforce(59.5, false), 760},
    {"3080 ti", "", geforce(68.2, false), 912},
    {"3090", "", geforce(71, false), 936},
    {"3090 ti", "", geforce(80, false), 1008},
    {"4060", "", geforce(30.2, true), 272},
    {"4060 ti", "", geforce(44.1, true), 288},
    {"4070", "", geforce(58.3, true), 504},
    {"4070 super", "", geforce(71, true), 504},
    {"4070 ti", "", geforce(80.2, true), 504},
    {"4070 ti super", "", geforce(88.2, true), 672},
    {"4080", "", geforce(97.5, true), 717},
    {"4080 super", "", geforce(104.4, true), 736},
    {"4090", "", geforce(165.2, true), 1008},
    {"5060 ti", "", geforce(47.4, true), 448},
    {"5070", "", geforce(61.8, true), 672},
    {"5070 ti", "", geforce(87.9, true), 896},
    {"5080", "", geforce(112.6, true), 960},
    {"5090", "", geforce(209.5, true), 1792},
    {"a4000", "", workstation(76.7, false), 448},
    {"a5000", "", workstation(111.1, false), 768},
    {"a6000", "", workstation(154.8, false), 768},
    {"6000 ada generation", "", workstation(364, true), 960},
    {"pro 6000 blackwell workstation edition", "", workstation(503.8, true), 1792},
};

// A vGPU is named for its card and its gigabytes, as in "A10-4Q". It shares the card's time with other
// virtual machines unless it has all of the memory. These are the profiles that do, and their cards.
constexpr std::pair<std::string_view, std::string_view> kWholeCardProfiles[] = {
    {"t4 16", "t4"},          {"v100 16", "v100 pcie"}, {"v100d 32", "v100 pcie"}, {"v100x 16", "v100"},
    {"v100dx 32", "v100"},    {"v100s 32", "v100s"},    {"a10 24", "a10"},         {"a30 24", "a30"},
    {"a40 48", "a40"},        {"a100 40", "a100"},      {"a100x 40", "a100"},      {"a100d 80", "a100"},
    {"a100dx 80", "a100"},    {"l4 24", "l4"},          {"l40 48", "l40"},         {"l40s 48", "l40s"},
    {"h100 80", "h100 pcie"}, {"h100xm 80", "h100"},
};

/// "Tesla V100-PCIE" gives " tesla v100 pcie ". Whole words keep an RTX A1000 from passing for an A100.
std::string spaced_words(std::string_view name) {
  std::string words = " " + lowercase(name) + " ";
  for (char& letter : words)
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0) letter = ' ';
  return words;
}

/// "GRID A100D-20C" gives " grid a100d 20 ". The letter is the kind of licence; ME adds the video engines.
std::optional<std::string> vgpu_profile(std::string_view name) {
  const std::string lower = lowercase(name);
  const std::size_t dash = lower.rfind('-'), letter = lower.find_first_not_of("0123456789", dash + 1);
  if (dash == lower.npos || letter == lower.npos || letter == dash + 1) return std::nullopt;
  for (const std::string_view kind : {"a", "b", "c", "q", "cme"})
    if (lower.substr(letter) == kind) return spaced_words(lower.substr(0, letter));
  return std::nullopt;
}

std::optional<GpuModel> model_of(std::string_view name) {
  const std::string words = spaced_words(name);
  const auto has = [&](std::string_view word) { return word.empty() || contains(words, spaced_words(word)); };
  if (has("mig")) return std::nullopt;  // A slice has only a part of the peak.
  if (const std::optional<std::string> profile = vgpu_profile(name)) {
    for (const auto& [whole, card] : kWholeCardProfiles)
      if (profile->ends_with(spaced_words(whole))) return model_of(card);
    return std::nullopt;
  }
  for (const GpuModel& card : kRtxCards)
    if (words.ends_with(sformat(" rtx {} ", card.model))) return card;
  for (const GpuModel& gpu : kDataCenterGpus)
    if (has(gpu.model) && has(gpu.variant)) return gpu;
  return std::nullopt;
}

}  // namespace

std::optional<double> peak_tflops(std::string_view gpu_name, Precision dtype) {
  const std::optional<GpuModel> model = model_of(gpu_name);
  if (!model) return std::nullopt;
  const Rates& rates = model->rates;
  const PerEnum<Precision, double> tflops{{rates.bf16, rates.fp16, rates.fp8, rates.tf32, rates.fp32}};
  return tflops[dtype] > 0 ? std::optional(tflops[dtype]) : std::nullopt;
}

std::optional<double> peak_bytes_per_second(const GpuInfo& gpu) {
  if (gpu.memory_bytes_per_second > 0) return static_cast<double>(gpu.memory_bytes_per_second);
  const std::optional<GpuModel> model = model_of(gpu.name);
  return model && model->gb_per_second > 0 ? std::optional(model->gb_per_second * 1e9) : std::nullopt;
}

}  // namespace stepscope::analysis
