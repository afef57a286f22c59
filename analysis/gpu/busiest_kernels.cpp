#include "analysis/gpu/busiest_kernels.h"

#include <algorithm>

#include "trace/sort.h"

namespace stepscope::analysis {

std::vector<KernelWork> steady_kernels(const RankResult& rank) {
  constexpr std::size_t kMostKernels = 256;  // Each of the rest has under 0.4% of the work.
  std::map<std::string_view, Share> steady;
  for (const Share& share : rank.steady.shares)
    if (share.topic == Topic::kernel) steady[(*rank.names)[share.name]] = share;

  std::vector<KernelWork> kernels;
  double total = 0;
  for (const KernelTotal& kernel : rank.kernels) {
    // Start-up and autotuning run kernels that the steps do not.
    const auto found = steady.find(kernel.name);
    if (kernel.kind == KernelKind::communication || found == steady.end()) continue;
    const auto limit = rank.limits.find(kernel.name);
    kernels.push_back({kernel.name, kernel.kind, kernel.launches, to_ms(found->second.time),
                       limit == rank.limits.end() ? nullptr : &limit->second, found->second});
    total += kernels.back().share;
  }
  // Whole-graph records are work that no kernel's name accounts for.
  total = std::max(total, to_ms(rank.steady.budget[BudgetPart::compute]));
  for (KernelWork& kernel : kernels) kernel.share = total > 0 ? kernel.share / total : 0;
  sort_by(kernels, &KernelWork::share, std::greater{});
  std::erase_if(kernels,
                [&](const KernelWork& kernel) { return kernel.name == (*rank.names)[Names::kOverflow]; });
  kernels.resize(std::min(kernels.size(), kMostKernels));
  return kernels;
}

const RankResult& limit_rank(const JobResult& job) {
  const auto sampled = [](const RankResult& rank) {
    return std::ranges::any_of(
        rank.steps, [](const Step& step) { return mean_of(step.counters, Counter::sm_active).has_value(); });
  };
  const RankResult& typical = job.ranks[job.typical_rank];
  if (sampled(typical)) return typical;
  const auto other = std::ranges::find_if(job.ranks, sampled);
  return other == job.ranks.end() ? typical : *other;
}

bool limit_matters(const RankResult& rank, StepClass step_class) {
  constexpr double kSomeCompute = 0.1;  // Of the time. With less, faster kernels could gain next to nothing.
  const Step& sum = rank.steady;
  return step_class == StepClass::gpu ||
         (step_class == StepClass::unknown &&
          (!sum.measured || ratio(sum.budget[BudgetPart::compute], sum.length) >= kSomeCompute));
}

std::optional<KernelWork> key_kernel(const RankResult& rank) {
  constexpr double kWorthALook = 0.05;  // Of the work. Profiling a smaller kernel is not worth a run of ncu.
  const std::vector<KernelWork> kernels = steady_kernels(rank);
  const GpuLimit limit = rank.verdict.gpu_limit;
  for (const KernelWork& kernel : kernels)
    if (limit != GpuLimit::unknown && kernel.share >= kWorthALook && kernel.limit != nullptr &&
        kernel.limit->limit == limit)
      return kernel;
  return kernels.empty() ? std::nullopt : std::optional(kernels.front());
}

}  // namespace stepscope::analysis
