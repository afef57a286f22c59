#include "analysis/rules/habits.h"

#include "analysis/sites/phases.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// PyTorch names the range around each wait for a batch after the loader's class, which tells if it has
/// workers.
bool has_loader_range(const Names& names, std::string_view loader_class) {
  for (NameId id = 0; id < names.size(); ++id)
    if (names[id].starts_with("enumerate(DataLoader)") && contains(names[id], loader_class)) return true;
  return false;
}

bool names_a_loader(std::string_view range) {
  std::string letters = lowercase(range);
  std::erase_if(letters, [](char letter) { return letter == ' ' || letter == '_'; });
  return letters == "data" ||
         contains_any(letters, {"loader", "dataload", "loaddata", "loadbatch", "nextbatch", "getbatch"});
}

}  // namespace

Habits habits_of(const RankResult& rank) {
  Habits habits;
  std::array<Duration, 4> work{};
  for (const KernelTotal& kernel : rank.kernels) {
    const std::string_view name = kernel.name, function = function_name(name);
    const bool inductor =
        contains_any(function, {"triton_poi", "triton_red", "triton_per", "triton_tem", "triton__"});
    const Framework maker =
        inductor || function.starts_with("at::") || function.starts_with("at_cuda") ? Framework::pytorch
        : contains_any(function, {"_trt", "__myl", "nvinfer", "genericReformat", "cuInt8::"})
            ? Framework::tensorrt
        : function.starts_with("wrapped_") || function.starts_with("xla::") ||
                (contains(function, "fusion") && !contains(function, "::") &&
                 !contains(function, "diffusion"))
            ? Framework::xla
            : Framework::other;
    if (maker != Framework::other) work[static_cast<std::size_t>(maker)] += kernel.work + 1ns;
    habits.compiled |= inductor;
    habits.trains |= kernel.kind == KernelKind::optimizer ||
                     contains_any(lowercase(name), {"backward", "bwd", "dgrad", "wgrad", "bprop"});
  }
  // A TensorRT engine is often fed by PyTorch, so the one with the most work is the job's.
  habits.framework = static_cast<Framework>(std::ranges::max_element(work) - work.begin());
  habits.compiled |= habits.framework == Framework::xla || habits.framework == Framework::tensorrt;
  return habits;
}

Duration time_loading(const Step& steps, const Names& names) {
  Duration time{};
  for (const Share& share : steps.shares)
    if (share.topic == Topic::stall_range && names_a_loader(names[share.name])) time += share.time;
  return std::max(time, time_in_loader(steps, names));
}

std::optional<bool> loader_has_workers(const Names& names) {
  const bool workers = has_loader_range(names, "_MultiProcessing");
  return workers != has_loader_range(names, "_SingleProcess") ? std::optional(workers) : std::nullopt;
}

std::string_view loader_advice(const RankResult& rank, bool in_bursts) {
  const std::optional<bool> workers = loader_has_workers(*rank.names);
  if (workers == true)
    return "The DataLoader has workers, and they cannot keep up. Make each sample cheaper, decode on the "
           "GPU, "
           "or raise num_workers if CPU cores are free.";
  if (workers == false)
    return "The DataLoader has no workers. Set num_workers, so that batches load while the GPU works.";
  const bool pytorch = habits_of(rank).pytorch();
  if (in_bursts)
    return pytorch
               ? "For the loader, make each sample cheaper, or raise num_workers if CPU cores are free."
               : "For the loader, make each sample cheaper, or give it more threads if CPU cores are free.";
  return pytorch
             ? "If the DataLoader has no workers, set num_workers. If it has, make each sample cheaper, or "
               "decode on the GPU."
             : "If the next batch is not prepared while the GPU works, prefetch it on other threads. If it "
               "is, make each sample cheaper, or decode on the GPU.";
}

std::string optimizer_advice(const RankResult& rank) {
  constexpr double kManyLaunches = 0.2;  // With fewer, one flag would not be the first thing to try.
  const double share = per_step(rank, rank.steady.tallies[Tally::optimizer_kernels]) /
                       std::max(per_step(rank, rank.steady.tallies[Tally::kernels]), 1.0);
  if (share < kManyLaunches) return "";
  return sformat("The optimizer launches {} of the kernels, tensor by tensor, so give it fused=True first. ",
                 percent_text(share));
}

std::string recompile_advice(const RankResult& rank) {
  const Habits habits = habits_of(rank);
  return sformat("If the inputs' shapes vary, pad them to a few{}.",
                 habits.framework == Framework::xla ? " (in JAX, JAX_LOG_COMPILES=1 shows what compiles)"
                 : habits.compiled
                     ? habits.if_pytorch(" or mark them dynamic (TORCH_LOGS=recompiles gives the reasons)")
                     : "");
}

}  // namespace stepscope::analysis
