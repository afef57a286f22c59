#include "analysis/model/kernel_names.h"

#include <algorithm>
#include <cctype>

#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// "ns::RaggedAllToAll" gives "_ns__ragged_all_to_all", in which every word follows an underscore.
std::string in_words(std::string_view function) {
  const auto lower = [&](std::size_t at) {
    return at < function.size() && std::islower(static_cast<unsigned char>(function[at])) != 0;
  };
  std::string words = "_";
  for (std::size_t i = 0; i < function.size(); ++i) {
    const auto letter = static_cast<unsigned char>(function[i]);
    if (std::isupper(letter) != 0 && words.back() != '_' && (lower(i - 1) || lower(i + 1))) words += '_';
    words += std::isalpha(letter) != 0 ? static_cast<char>(std::tolower(letter)) : '_';
  }
  return words;
}

/// Only at the start of a word: "small_reduce" is no all-reduce.
bool names_a_collective(std::string_view function) {
  return contains_any(in_words(function),
                      {"_allreduce", "_all_reduce", "_allgather", "_all_gather", "_reducescatter",
                       "_reduce_scatter", "_alltoall", "_allto_all", "_all_to_all", "_multi_gpu_barrier"});
}

// From here on, `name` is in lower case.

bool is_communication(std::string_view name, std::string_view as_written) {
  // `dispatch` and `combine` alone prove nothing: attention kernels have those words too.
  if (contains_any(name, {"nccl", "msccl", "nvshmem", "deep_ep", "deepep", "hybrid_ep", "hybridep",
                          "userbuffers", "cross_device_reduce", "multimem_all", "shot_all_reduce"}))
    return true;
  // The rest go by the function alone: a warp's all-reduce is a template argument of many a kernel that
  // computes.
  const std::string_view function = function_name(name);
  if (contains(function, "symmetric_memory::") || function.starts_with("dpsk::ep::") ||
      function.starts_with("rccl"))
    return true;
  // Triton names a kernel after the operators around it, and a product that is fused with a collective
  // computes.
  if (function.starts_with("triton_") || contains_any(function, {"gemm", "matmul", "warp", "block"}))
    return false;
  return names_a_collective(function_name(as_written));
}

bool names_an_optimizer(std::string_view name) {
  // Parts of longer words are avoided: "lamb" is in every "lambda", and "adam" in "hadamard".
  if (contains(name, "adam") && !contains(name, "hadamard")) return true;
  return contains_any(name, {"sgd", "adagrad", "adadelta", "adafactor", "rmsprop", "novograd", "lambstage",
                             "fusedlamb", "_lamb_", "lionfunctor", "larsfunctor", "optimizer",
                             "applymomentum", "applykerasmomentum", "applygradientdescent", "addcdiv"});
}

bool is_multi_tensor(std::string_view name) {
  return contains(name, "multi_tensor_apply") || name.starts_with("triton_for");
}

KernelKind kind_of(std::string_view name) {
  if (names_an_optimizer(name)) return KernelKind::optimizer;
  if (is_multi_tensor(name)) return contains(name, "copy") ? KernelKind::elementwise : KernelKind::optimizer;
  // Triton's pointwise and reduction kernels are named after the operators next to them.
  if (name.starts_with("triton_poi")) return KernelKind::elementwise;
  const bool triton_reduction = name.starts_with("triton_red") || name.starts_with("triton_per");
  if (!triton_reduction) {
    if (contains_any(name, {"flash", "fmha", "attention", "attn", "sdpa"})) return KernelKind::attention;
    if (contains_any(name, {"fprop", "dgrad", "wgrad", "convolve", "convolution", "conv1d", "conv2d",
                            "conv3d", "conv_depthwise", "winograd", "scudnn", "hcudnn", "implicit_gemm",
                            "4cudnn", "8cudnn", "6cudnn"}))
      return KernelKind::convolution;
    // FBGEMM is a library of embedding kernels, and cuDNN's pooling comes from the same family as its
    // products.
    const bool other_work =
        contains(name, "xmma_pooling") || (contains(name, "fbgemm") && !contains(name, "cutlass"));
    if (!other_work && contains_any(name, {"gemm", "gemv", "nvjet", "matmul", "xmma", "cutlass::kernel",
                                           "cutlass::device_kernel", "triton_tem", "triton_mm",
                                           "splitkreduce", "dot_kernel", "cijk_"}))
      return KernelKind::matrix;
  }
  if (contains_any(name, {"layer_norm", "layernorm", "batch_norm", "batchnorm", "group_norm", "groupnorm",
                          "rms_norm", "rmsnorm", "instance_norm", "bn_fw", "bn_bw", "ln_fwd", "ln_bwd",
                          "gammabeta", "rowwisemoments"}))
    return KernelKind::normalization;
  if (triton_reduction || contains_any(name, {"reduce", "reduction", "softmax", "nll_loss", "cross_entropy",
                                              "scan", "topk", "sort", "max_pool", "avg_pool", "pooling"}))
    return KernelKind::reduction;
  if (contains_any(name, {"elementwise", "pointwise", "dropout", "catarray", "loop_", "gelu", "relu", "silu",
                          "swiglu", "nchwtonhwc", "nhwctonchw"}))
    return KernelKind::elementwise;
  return KernelKind::other;
}

}  // namespace

std::string_view function_name(std::string_view name) {
  if (name.starts_with("void ")) name.remove_prefix(5);
  std::size_t end = 0;
  while ((end = name.find_first_of("<(", end)) != name.npos &&
         (name.substr(end).starts_with("(anonymous namespace)") || name.substr(end).starts_with("<unnamed>")))
    ++end;
  return name.substr(0, end);
}

KernelKind kernel_kind(std::string_view name, const std::vector<std::string>& communication_patterns) {
  const std::string lower = lowercase(name);
  const bool named_by_user = std::ranges::any_of(communication_patterns, [&](const std::string& pattern) {
    return contains(lower, lowercase(pattern));
  });
  return named_by_user || is_communication(lower, name) ? KernelKind::communication : kind_of(lower);
}

KernelTraits KernelCatalog::learn(NameId name) {
  const std::string lower = lowercase(names_[name]);
  KernelTraits traits{.kind = kernel_kind(names_[name], patterns_)};
  // Clipping, unscaling and averaging use multi-tensor kernels too, at other moments of a step.
  traits.updates_weights =
      traits.kind == KernelKind::optimizer && (names_an_optimizer(lower) || contains(lower, "pointwiseop"));
  traits.backward = contains_any(lower, {"backward", "bwd", "dgrad", "wgrad", "bprop", "_grad"});
  if (name >= traits_.size()) traits_.resize(names_.size());
  traits_[name] = traits;
  return traits;
}

}  // namespace stepscope::analysis
