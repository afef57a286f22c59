#include "analysis/gpu/kernel_roles.h"

#include "analysis/gpu/busiest_kernels.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

// All of these take a name from without_spelling().

/// Nsight writes "Array<char *, (int)3>" where other demanglers write "Array<char*, 3>".
std::string without_spelling(std::string_view name) {
  std::string plain = lowercase(name);
  std::erase(plain, ' ');
  for (const std::string_view cast : {"(int)", "(unsignedlong)", "(bool)"})
    for (std::size_t at = 0; (at = plain.find(cast, at)) != std::string::npos;) plain.erase(at, cast.size());
  return plain;
}

bool names_tf32(std::string_view name) {
  if (contains_any(name, {"c1688", "cf32"})) return false;  // Complex products have no form in 16 bits.
  if (contains_any(name, {"tf32", "tfloat32"})) return true;
  // An instruction of depth 8 that accumulates in FP32 takes TF32, unless the name gives a 16-bit type.
  return !half_precision(name) && contains_any(name, {"s1688", "s16168gemm", "x8gemm_f32", "_sss_"});
}

Shortfall shortfall_of(std::string_view name, KernelKind kind) {
  if (kind == KernelKind::attention)
    return contains_any(name, {"fmha_cutlassf_f32", "fmha_cutlassb_f32", "attentionkernel<float"}) ||
                   (contains(name, "attentionbackwardkernel<") && !half_precision(name))
               ? Shortfall::fp32_attention
               : Shortfall::none;
  switch (tensor_use(name)) {
    case TensorUse::missed:
      return kind == KernelKind::convolution || contains_any(name, {"_32x", "x32_", "tilesize32x", "smalln"})
                 ? Shortfall::plain_and_thin
                 : Shortfall::plain;
    case TensorUse::unaligned:
      return half_precision(name) && contains_any(name, {"_align1", "_aligna1"}) ? Shortfall::two_byte_loads
                                                                                 : Shortfall::narrow_loads;
    case TensorUse::used:
      return KernelTraits{kind}.heavy() && names_tf32(name) ? Shortfall::tf32 : Shortfall::none;
    default: return Shortfall::none;
  }
}

/// DeepSpeed's attn_softmax_v2 is named after the attention that it is one part of. A kernel that does all of
/// it can have a softmax among its template arguments, but is not called one.
bool names_only_a_softmax(std::string_view name) {
  return contains(name.substr(0, name.find('<')), "softmax") && tensor_use(name) == TensorUse::unknown;
}

KernelRole::Form form_of(std::string_view name, KernelKind kind) {
  using enum KernelRole::Form;
  if (kind == KernelKind::matrix) return matrix;
  if (kind == KernelKind::attention && names_only_a_softmax(name)) return fused;
  if (KernelTraits{kind}.heavy() || kind == KernelKind::communication || kind == KernelKind::normalization)
    return other;
  if (contains_any(name, {"nchwtonhwc", "nhwctonchw", "ncdhwtondhwc", "ndhwctoncdhw"})) return layout;
  if (contains_any(name, {"index_elementwise", "scatter_gather", "multi_tensor", "triton_for"})) return other;
  if (contains_any(name, {"elementwise_kernel", "catarraybatchedcopy", "fused_dropout_kernel", "triu_tril"}))
    return pointwise;
  if (contains_any(name, {"reduceop<", "native::reduce_kernel", "cunn_softmax", "::softmax_warp_"}))
    return reduction;
  // XLA calls any fused normalization triton_softmax, so that name shows nothing.
  if (name.starts_with("triton_softmax")) return other;
  return name.starts_with("triton_") || contains_any(name, {"fusion", "softmax"}) ? fused : other;
}

KernelRole::Does operation_of(std::string_view name) {
  using enum KernelRole::Does;
  if (contains_any(name, {"logsoftmax", "log_softmax", "nll_loss", "cross_entropy", "log_kernel", "_log_"}))
    return logarithm;
  // The last but one template argument of PyTorch's warp softmax says whether it takes the logarithm.
  if (contains(name, "::softmax_warp_") && contains_any(name, {",true,false>", ",1,0>", ",true>("}))
    return logarithm;
  if (contains(name, "softmax")) return contains_any(name, {"backward", "bwd"}) ? softmax_backward : softmax;
  if (contains_any(name, {"::exp_kernel", "exponential_fusion"})) return exponential;
  if (contains_any(name, {"divfunctor", "divide_fusion"})) return divide;
  if (contains_any(name, {"::sqrt_kernel", "addcdiv"})) return root;
  return contains_any(name, {"functor_add", "addfunctor", "mulfunctor", "mulscalarfunctor"}) ? add_or_scale
                                                                                             : other;
}

/// Its inputs and its output.
int operands_of(std::string_view name) {
  constexpr std::string_view kPointers = "array<char*,";
  if (const std::size_t at = name.find(kPointers); at != name.npos && at + kPointers.size() < name.size())
    return std::clamp(name[at + kPointers.size()] - '0', 1, 9);
  if (contains(name, "fillfunctor")) return 1;
  if (contains_any(name, {"unaryfunctor", "onself", "onother"})) return 2;
  return contains_any(name, {"binaryfunctor", "functor_add", "backward", "where_kernel", "addcmul"}) ? 3 : 2;
}

}  // namespace

KernelRole kernel_role(std::string_view name, KernelKind kind) {
  const std::string plain = without_spelling(name);
  KernelRole role{.form = form_of(plain, kind), .shortfall = shortfall_of(plain, kind)};
  if (role.form == KernelRole::Form::other || role.form == KernelRole::Form::matrix) return role;
  role.does = operation_of(plain);
  if (role.form == KernelRole::Form::reduction && !contains(plain, "softmax"))
    role.writes = 0;
  else
    role.reads = static_cast<std::uint8_t>(operands_of(plain) - 1);
  return role;
}

}  // namespace stepscope::analysis
