#include <cctype>
#include <cmath>
#include <ostream>
#include <utility>

#include "analysis/gpu/busiest_kernels.h"
#include "analysis/gpu/counter_limits.h"
#include "analysis/ranks/hangs.h"
#include "analysis/rules/words.h"
#include "report/operators_section.h"
#include "report/sections.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

bool in_identifier(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// The short name's words, in the order that the full name has them. Demanglers disagree on all between.
std::string name_pattern(std::string_view name) {
  constexpr int kMostWords = 3;
  const std::string brief = analysis::short_kernel_name(name);
  std::string pattern;
  int words = 0;
  for (auto from = brief.begin(); from != brief.end() && words < kMostWords;) {
    const auto to = std::find_if_not(from, brief.end(), in_identifier);
    const std::string_view word(from, to);
    if (const std::size_t at = name.find(word); word.size() > 2 && at != std::string_view::npos) {
      pattern += sformat("{}{}", words++ > 0 ? ".*" : "", word);
      name.remove_prefix(at + word.size());
    }
    from = std::find_if(to, brief.end(), in_identifier);
  }
  return pattern.empty() ? "." : pattern;
}

/// The Nsight Compute command that profiles one steady launch. Safe to paste into a shell.
std::string ncu_command(const analysis::KernelWork& kernel) {
  const std::string filter =
      !kernel.name.empty() && std::ranges::all_of(kernel.name, in_identifier)
          ? sformat("-k {}", kernel.name)
          : sformat("--kernel-name-base demangled -k 'regex:{}'", name_pattern(kernel.name));
  constexpr std::int64_t kPastWarmUp = 20;
  return sformat("ncu --set full -s {} -c 1 {} YOUR_COMMAND", std::min(kernel.launches / 2, kPastWarmUp),
                 filter);
}

/// What nvidia-smi would say, beside what the SMs and the tensor cores did. Empty without counters.
std::string gap_line(const analysis::RankResult& rank) {
  const std::vector<CounterMean> counters = analysis::steady_counters(rank.steps);
  const std::int64_t samples = analysis::samples_of(counters, Counter::sm_active);
  if (samples < analysis::kFewestSamples) return {};
  const Budget& budget = rank.steady.budget;
  const double by_timeline =
      100 * ratio(budget[BudgetPart::compute] + budget[BudgetPart::communication], rank.steady.length);
  const auto text = [](double percent) { return percent_text(percent / 100); };
  std::string line = sformat("{} as nvidia-smi counts it; SMs active {}",
                             text(mean_of(counters, Counter::utilization).value_or(by_timeline)),
                             text(*mean_of(counters, Counter::sm_active)));
  if (const auto tensor = mean_of(counters, Counter::tensor_active))
    line += ", tensor cores " + text(*tensor);
  if (const auto dram = mean_of(counters, Counter::dram_active)) line += ", DRAM " + text(*dram);
  return line;
}

std::string limit_line(const analysis::RankResult& rank) {
  const GpuLimit limit = rank.verdict.gpu_limit;
  if (limit == GpuLimit::unknown) return {};
  const std::vector<CounterMean> counters = analysis::steady_counters(rank.steps);
  if (analysis::sampled_limit(counters) != limit)
    return sformat("{}, by the size of the grids", name_of(limit));
  const std::string samples = count_text(analysis::samples_of(counters, Counter::kernel_active), "sample");
  if (limit == GpuLimit::mixed) return sformat("mixed: no one limit dominates ({})", samples);
  const bool healthy = limit == GpuLimit::compute && analysis::tensor_cores_busy(counters);
  return sformat(
      "{}{}, for {} of the kernels' time ({})", name_of(limit), healthy ? " on the tensor cores" : "",
      percent_text(*mean_of(counters, analysis::time_at(limit)) / *mean_of(counters, Counter::kernel_active)),
      samples);
}

/// The MFU that well-tuned training of large models reaches.
constexpr double kWellTunedFrom = 0.4, kWellTunedTo = 0.55;

std::string_view mfu_standing(double mfu) {
  if (mfu > kWellTunedTo) return "above";
  if (mfu >= kWellTunedFrom) return "within";
  return under_half(mfu, kWellTunedFrom) ? "far below" : "below";
}

std::string mfu_line(const analysis::Efficiency& efficiency) {
  if (!efficiency.tflops_per_gpu) return {};
  const std::string gpus = efficiency.gpus > 1 ? sformat("each of {} GPUs", efficiency.gpus) : "1 GPU";
  // Shapes give an MFU for any model, and the range below is no yardstick for a small one or for inference.
  if (efficiency.mfu && efficiency.flops_from_shapes)
    return sformat("{}, by the operators' shapes: {:.4g} of {:.4g} dense {} TFLOPS on {}",
                   percent_text(*efficiency.mfu), *efficiency.tflops_per_gpu, *efficiency.peak_tflops,
                   name_of(efficiency.dtype), gpus);
  if (!efficiency.mfu) return sformat("unknown; {:.4g} TFLOPS on {}", *efficiency.tflops_per_gpu, gpus);
  return sformat(
      "{}, {} the {:.0f} to {:.0f}% of well-tuned large models: {:.4g} of {:.4g} dense {} TFLOPS on {}",
      percent_text(*efficiency.mfu), mfu_standing(*efficiency.mfu), 100 * kWellTunedFrom, 100 * kWellTunedTo,
      *efficiency.tflops_per_gpu, *efficiency.peak_tflops, name_of(efficiency.dtype), gpus);
}

std::string tokens_line(const analysis::Efficiency& efficiency) {
  if (!efficiency.tokens_per_second) return {};
  const auto text = [](double rate) {
    return rate >= 100 && rate < 1e15 ? number_text(std::llround(rate)) : sformat("{:.3g}", rate);
  };
  const double rate = *efficiency.tokens_per_second;
  return efficiency.gpus > 1
             ? sformat("{} a second in all, {} on each GPU", text(rate), text(rate / efficiency.gpus))
             : text(rate) + " a second";
}

void write_counters(JsonWriter& json, const std::vector<CounterMean>& counters) {
  if (counters.empty()) return json.field("counters", std::nullopt);
  json.object("counters", [&] {
    for (const CounterMean& mean : counters) {
      json.object(name_of(mean.counter), [&] {
        json.field("mean", std::round(100.0 * mean.value) / 100);
        json.field("samples", std::llround(mean.samples));
      });
    }
  });
}

void write_launch(JsonWriter& json, const GpuInfo& gpu, const analysis::KernelLimit& kernel) {
  const LaunchShape& shape = kernel.shape;
  if (shape.blocks == 0) return json.field("launch", std::nullopt);
  json.object("launch", [&] {
    json.field("blocks", shape.blocks);
    json.field("threads", shape.threads);
    json.field("registers", shape.registers > 0 ? std::optional(shape.registers) : std::nullopt);
    json.field("shared_bytes", shape.shared_bytes);
    json.field("small_grid_share", gpu.sm_count > 0 ? std::optional(kernel.small_grid_share) : std::nullopt);
    const std::optional<analysis::Occupancy> occupancy = analysis::theoretical_occupancy(gpu, shape);
    json.field("theoretical_occupancy", occupancy ? std::optional(occupancy->share) : std::nullopt);
    json.field("occupancy_cap", occupancy ? std::optional(name_of(occupancy->cap)) : std::nullopt);
  });
}

std::optional<std::string> remedy_for(GpuLimit limit, const analysis::RankResult& rank) {
  if (limit == GpuLimit::unknown) return std::nullopt;
  return analysis::limit_remedy(limit, rank, analysis::steady_counters(rank.steps));
}

}  // namespace

std::string ncu_caveat(const GpuInfo& gpu) {
  // Before Hopper, DCGM gets its profiling fields from the counters that ncu needs, and holds them while any
  // client watches. dcgm-exporter is such a client, and so is our own agent in other jobs on the node.
  if (gpu.compute_major == 0 || gpu.compute_major >= analysis::kHopper) return {};
  return "If the node runs DCGM, put that between `dcgmi profile --pause` and `dcgmi profile --resume`.";
}

void print_limits(std::ostream& out, const analysis::JobResult& job, const Terminal& terminal) {
  const analysis::RankResult& rank = analysis::limit_rank(job);
  bool first = true;
  const auto start_line = [&] { out << (std::exchange(first, false) ? "\n" : ""); };
  const auto line = [&](std::string_view title, const std::string& text) {
    if (text.empty()) return;
    start_line();
    terminal.paragraph(out, text, sformat("  {:<13}", title));
  };
  line("utilization", gap_line(rank));
  const bool next_question =
      analysis::limit_matters(rank, job.verdict.step_class) && job.verdict.gpu_limit != GpuLimit::unknown;
  if (next_question) line("limit", limit_line(rank));
  line("operators", operators_line(job.ranks[job.typical_rank]));
  line("modules", modules_line(job.ranks[job.typical_rank]));
  line("MFU", mfu_line(job.efficiency));
  line("tokens", tokens_line(job.efficiency));
  if (const std::optional<analysis::KernelWork> kernel =
          next_question ? analysis::key_kernel(rank) : std::nullopt) {
    // Never wrapped, so that it can be pasted.
    start_line();
    out << sformat("  {:<13}{}\n", "look deeper", ncu_command(*kernel));
    line("", ncu_caveat(rank.info.gpu));
  }
}

void write_limits(JsonWriter& json, const analysis::JobResult& job) {
  const analysis::Efficiency& efficiency = job.efficiency;
  json.object("efficiency", [&] {
    json.field("mfu", efficiency.mfu);
    json.field("tflops_per_gpu", efficiency.tflops_per_gpu);
    json.field("flops_from_shapes", efficiency.flops_from_shapes);
    json.field("peak_tflops", efficiency.peak_tflops);
    json.field("dtype", name_of(efficiency.dtype));
    json.field("gpus", efficiency.gpus);
    json.field("tokens_per_second", efficiency.tokens_per_second);
    json.field("cost_per_day", efficiency.cost_per_day);
  });
  const analysis::RankResult& rank = analysis::limit_rank(job);
  const std::optional<analysis::KernelWork> kernel = analysis::key_kernel(rank);
  json.object("limit", [&] {
    json.field("rank", rank.rank);
    json.field("remedy", analysis::is_stalled(job) ? std::nullopt : remedy_for(job.verdict.gpu_limit, rank));
    json.field("kernel", kernel ? std::optional(kernel->name) : std::nullopt);
    json.field("ncu", kernel ? std::optional(ncu_command(*kernel)) : std::nullopt);
  });
}

void write_limits(JsonWriter& json, const analysis::JobResult& /*job*/, const analysis::RankResult& rank) {
  json.field("gpu_limit", name_of(rank.verdict.gpu_limit));
  const bool knows_grids = rank.info.gpu.sm_count > 0 && analysis::kernels_stand_for(rank.steady);
  json.field("small_grid_share",
             knows_grids ? std::optional(analysis::small_grid_share(rank.steady)) : std::nullopt);
  write_counters(json, analysis::steady_counters(rank.steps));
}

void write_limits(JsonWriter& json, const Step& step) { write_counters(json, step.counters); }

void write_limits(JsonWriter& json, const analysis::RankResult& rank, const analysis::KernelTotal& kernel) {
  const auto found = rank.limits.find(kernel.name);
  const analysis::KernelLimit limit = found == rank.limits.end() ? analysis::KernelLimit{} : found->second;
  json.field("gpu_limit", name_of(limit.limit));
  json.field("samples", limit.samples);
  json.field("exclusive", limit.samples > 0 ? std::optional(limit.exclusive) : std::nullopt);
  write_counters(json, limit.counters);
  json.field("tensor_cores", name_of(analysis::tensor_use(kernel.name, kernel.kind, &limit)));
  write_launch(json, rank.info.gpu, limit);
}

}  // namespace stepscope::report
