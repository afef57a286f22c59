// Reads the labels that PyTorch gives to operators and modules.
#pragma once

#include <optional>
#include <string_view>

#include "trace/operator_range.h"

namespace stepscope {

/// Whether a range's label, or its range_family(), is that of one of PyTorch's own operators. There are
/// several for each kernel and they say nothing of the job's loop, so they are kept apart from users' ranges.
bool names_an_operator(std::string_view label);

/// "nn.Module: Linear_3" gives "Linear", and any other label nothing.
std::string_view module_class(std::string_view label);

/// A label without the counters that emit_nvtx appends, with which no two labels would be the same.
std::string_view without_counters(std::string_view label);

/// The operator or module of an NVTX range. Its text points into the label.
struct OperatorLabel {
  std::string_view name, module, sizes;
  std::int64_t sequence = -1;

  /// With no names, which only the caller can intern.
  OperatorRange range(Interval when, std::uint32_t thread) const;
};

/// Reads a label such as "aten::mm, seq = 7, op_id = 9, sizes = [[64, 32], [32, 8]]". Empty for a user's
/// range.
std::optional<OperatorLabel> read_operator_label(std::string_view label);

}  // namespace stepscope
