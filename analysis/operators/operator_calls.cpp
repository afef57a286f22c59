#include "analysis/operators/operator_calls.h"

#include <unordered_map>

#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// Only matrix work runs on the tensor cores. For fp32 inputs, the kernel's name says whether it does.
std::optional<Precision> precision_of_call(ElementType type, std::string_view matrix_kernel) {
  if (type == ElementType::fp64) return std::nullopt;
  if (matrix_kernel.empty()) return Precision::fp32;
  switch (type) {
    case ElementType::bf16: return Precision::bf16;
    case ElementType::fp16: return Precision::fp16;
    case ElementType::fp8: return Precision::fp8;
    case ElementType::fp32:
      return contains_any(matrix_kernel, {"tf32", "tensorop", "s1688", "nvjet", "fmha"}) ? Precision::tf32
                                                                                         : Precision::fp32;
    default: return std::nullopt;
  }
}

/// The roofline: the call takes as long as the slower of its arithmetic and its memory traffic.
std::optional<Duration> reachable_time(const OperatorCall& call, std::string_view matrix_kernel,
                                       const Roof& roof) {
  const OperatorCost& cost = call.origin.cost;
  const std::optional<Precision> precision = precision_of_call(cost.type, matrix_kernel);
  const double arithmetic = precision ? roof.flops_per_second[*precision].reachable : 0;
  if (cost.bytes <= 0 || arithmetic <= 0 || roof.bytes_per_second.reachable <= 0) return std::nullopt;
  constexpr double kShortestKernel = 1e-6;  // In seconds. No kernel takes less, however little it has to do.
  const double ns = 1e9 * std::max({cost.flops / arithmetic, cost.bytes / roof.bytes_per_second.reachable,
                                    kShortestKernel});
  return Duration{std::llround(std::min(ns, static_cast<double>(call.work.count())))};
}

/// Shapes that the kernels had no time for are damage, and enough of them would overflow the sums.
bool could_have_run(const OperatorCall& call) {
  constexpr double kMostFlopsInANanosecond = 1e8;  // Ten times the highest peak of any GPU, in any type.
  return call.origin.cost.flops <= kMostFlopsInANanosecond * static_cast<double>(call.work.count());
}

}  // namespace

std::vector<OperatorCall> operator_calls(const StepView& view) {
  if (view.operators == nullptr) return {};
  KernelCatalog& kernels = view.operators->kernels();
  std::vector<OperatorCall> calls;
  std::vector<Work> main_kernels;  // Each call's longest matrix kernel, if it has one.
  std::unordered_map<std::int64_t, std::size_t> places;
  for (const Work& op : view.ops) {
    const LaunchOrigin* origin = op.kind == OpKind::kernel ? view.operators->origin_of(op) : nullptr;
    if (origin == nullptr || origin->name == kNoName) continue;
    const std::size_t place = places.try_emplace(origin->call, calls.size()).first->second;
    if (place == calls.size()) {
      calls.push_back({*origin});
      main_kernels.emplace_back();
    }
    calls[place].work += op.length();
    if (!kernels.traits(op.name).heavy()) continue;
    calls[place].matrix_work += op.length();
    if (op.length() <= main_kernels[place].length()) continue;
    main_kernels[place] = op;
    calls[place].origin = *origin;  // A helper kernel's name may not show the type.
  }
  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (!could_have_run(calls[i])) calls[i].origin.cost = {};
    calls[i].reachable =
        reachable_time(calls[i], kernels.names()[main_kernels[i].name], view.operators->roof());
  }
  return calls;
}

}  // namespace stepscope::analysis
