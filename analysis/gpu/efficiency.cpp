#include "analysis/gpu/efficiency.h"

#include <algorithm>
#include <climits>
#include <tuple>

#include "analysis/operators/totals.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

std::optional<double> flops_per_step(const EfficiencyOptions& options) {
  if (options.flops_per_step || !options.params || !options.tokens_per_step) return options.flops_per_step;
  return 6 * *options.params * *options.tokens_per_step;
}

Precision default_precision(std::string_view gpu_name) {
  const bool before_bf16 = !peak_tflops(gpu_name, Precision::bf16) && peak_tflops(gpu_name, Precision::fp16);
  return before_bf16 ? Precision::fp16 : Precision::bf16;
}

std::string impossible_mfu(const Efficiency& efficiency) {
  return sformat(
      "an MFU of {:.0f}% is impossible ({:.4g} TFLOPS a GPU on {}, against a peak of {:.4g}): FLOPs and "
      "tokens are the whole job's for one step, so check them, --gpus and --dtype",
      100 * *efficiency.mfu, *efficiency.tflops_per_gpu, count_text(efficiency.gpus, "GPU"),
      *efficiency.peak_tflops);
}

}  // namespace

GpuCount count_gpus(const JobResult& job) {
  // Where NCCL has numbered the GPUs of a process one by one, the world size counts them already.
  const auto place = [](const RankInfo& info) {
    return std::tie(info.process.rank, info.process.pid, info.path);
  };
  // A GPU that the process merely touched has no steps, and does none of the model's arithmetic.
  const auto in_a_process = std::ranges::count_if(job.ranks, [&](const RankResult& rank) {
    return rank.step_time && place(rank.info) == place(job.ranks[job.typical_rank].info);
  });
  return {.seen = static_cast<int>(job.ranks.size()), .in_a_process = static_cast<int>(in_a_process)};
}

Efficiency efficiency_of(const EfficiencyOptions& options, std::optional<Duration> step_time,
                         const RankInfo& rank, GpuCount gpus) {
  Efficiency result;
  const std::int64_t in_the_world =
      std::int64_t{rank.process.world_size.value_or(1)} * std::max(gpus.in_a_process, 1);
  result.gpus = options.gpus.value_or(
      static_cast<int>(std::clamp<std::int64_t>(in_the_world, std::max(gpus.seen, 1), INT_MAX)));
  result.dtype = options.dtype.value_or(default_precision(rank.gpu.name));
  result.peak_tflops = options.peak_tflops ? options.peak_tflops : peak_tflops(rank.gpu.name, result.dtype);
  if (options.gpu_hour_cost) result.cost_per_day = 24 * *options.gpu_hour_cost * result.gpus;

  const std::optional<double> flops = flops_per_step(options);
  if (options.params && !flops) result.input_error = "--params needs --tokens-per-step to give an MFU";
  if (!step_time || *step_time <= Duration{}) return result;

  const double seconds = to_ms(*step_time) / 1e3;
  if (options.tokens_per_step) result.tokens_per_second = *options.tokens_per_step / seconds;
  if (flops) result.tflops_per_gpu = *flops / result.gpus / seconds / 1e12;
  if (flops && result.peak_tflops) result.mfu = *result.tflops_per_gpu / *result.peak_tflops;
  if (result.mfu > 1.0) {
    result.input_error = impossible_mfu(result);
    result.mfu = result.tflops_per_gpu = std::nullopt;
  }
  return result;
}

Efficiency efficiency_of(const EfficiencyOptions& options, const JobResult& job) {
  const RankResult& rank = job.ranks[job.typical_rank];
  Efficiency given = efficiency_of(options, rank.step_time, rank.info, count_gpus(job));
  const std::optional<double> flops = counted_flops(rank);
  if (options.flops_per_step || options.params || !flops) return given;
  EfficiencyOptions with_flops = options;
  with_flops.flops_per_step = *flops * given.gpus;
  Efficiency counted = efficiency_of(with_flops, rank.step_time, rank.info, count_gpus(job));
  counted.flops_from_shapes = true;
  return counted.tflops_per_gpu ? counted : given;
}

Roof roof_of(const GpuInfo& gpu) {
  Roof roof;
  for (const Precision precision : all_of<Precision>())
    roof.flops_per_second[precision] = {1e12 * peak_tflops(gpu.name, precision).value_or(0),
                                        1e12 * reachable_tflops(gpu, precision).value_or(0)};
  roof.bytes_per_second = {peak_bytes_per_second(gpu).value_or(0),
                           reachable_bytes_per_second(gpu).value_or(0)};
  return roof;
}

}  // namespace stepscope::analysis
