// PyTorch's operators and modules on the host, from torch.profiler's events or from emit_nvtx's ranges.
#pragma once

#include <cstdint>
#include <tuple>

#include "trace/enum.h"
#include "trace/names.h"
#include "trace/time.h"

namespace stepscope {

enum class ElementType : std::uint8_t { unknown, fp64, fp32, bf16, fp16, fp8, integer };
constexpr auto names_of(ElementType) {
  return std::to_array<std::string_view>({"unknown", "fp64", "fp32", "bf16", "fp16", "fp8", "integer"});
}

/// What one call of an operator has to do, by the shapes of its inputs. 0 stands for unknown.
struct OperatorCost {
  double flops = 0;
  /// Each input read once, and the output written once. emit_nvtx gives no types, and so only the elements.
  double elements = 0, bytes = 0;
  ElementType type = ElementType::unknown;  ///< Of the largest input.
};

/// One call of an operator or, if it has no `name`, of a module.
struct OperatorRange {
  Time start, end;
  OperatorCost cost;
  /// Autograd's number, which a backward node shares with the forward operator that made it. Negative if
  /// none.
  std::int64_t sequence = -1;
  std::uint32_t thread = 0;
  NameId name = kNoName;    ///< "aten::mm".
  NameId module = kNoName;  ///< A module's class: "Linear".
  NameId line = kNoName;    ///< The innermost Python frame outside PyTorch, as a stack of one frame.
  NameId shapes = kNoName;  ///< Of its tensors: "bf16[96, 64] bf16[64, 128]".
  bool backward = false;
};
/// Like any range, it is known only once it closes.
constexpr Time stream_time(const OperatorRange& range) { return range.end; }
/// The inner range comes first, and an operator lies inside a module with the same times.
inline auto tie_break(const OperatorRange& range, const Names& names) {
  return std::tuple(-to_ns(range.start), names[range.module], range.cost.elements == 0, names[range.name],
                    range.thread);
}

}  // namespace stepscope
