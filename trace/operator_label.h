// Reads the labels that PyTorch gives to operators and modules.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "trace/operator_range.h"

namespace stepscope {

/// Whether a range's label, or its range_family(), is that of one of PyTorch's own operators. There are
/// several for each kernel and they say nothing of the job's loop, so they are kept apart from users' ranges.
bool names_an_operator(std::string_view label);

/// "nn.Module: Linear_3" gives "Linear", and any other label nothing.
std::string_view module_class(std::string_view label);

/// A label without the counters that emit_nvtx appends, with which no two labels would be the same.
std::string_view without_counters(std::string_view label);

/// A job with dynamic shapes has new ones in every step. Past this many, they still give costs but get no
/// name.
inline constexpr std::size_t kMostNamedShapes = 1 << 15;

/// Reads labels such as "aten::mm, seq = 7, op_id = 9, sizes = [[64, 32], [32, 8]]". Each operator and its
/// sizes are worked out once, since a job repeats them in every step.
class OperatorLabels {
 public:
  using Intern = std::function<NameId(std::string_view)>;

  /// Only the first `most_shapes` sets of sizes get a name.
  OperatorLabels(Intern intern, std::size_t most_shapes)
      : intern_(std::move(intern)), shapes_left_(most_shapes) {}

  /// Empty for a range that is neither an operator nor a module.
  std::optional<OperatorRange> read(std::string_view label, Interval when, std::uint32_t thread);

 private:
  const OperatorRange& known(std::string_view name, std::string_view sizes);

  Intern intern_;
  std::size_t shapes_left_;
  std::unordered_map<std::size_t, OperatorRange> known_;  ///< By the hash of name and sizes; without times.
};

}  // namespace stepscope
