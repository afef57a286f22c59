// A rank's kernels by the operator and the module that launched them, in a mean step.
#pragma once

#include "analysis/model/result.h"

namespace stepscope::analysis {

/// The rates are of the calls whose shapes are known. They are empty if those do under half of the work.
struct OperatorTotal {
  std::string name;
  double calls = 0;
  Duration work{};
  std::optional<double> tflops, gb_per_second;
  std::optional<Duration> reachable;  ///< Its work if every call ran at a reachable rate.

  std::optional<double> flops_per_byte() const {
    return tflops && gb_per_second ? std::optional(1e3 * *tflops / *gb_per_second) : std::nullopt;
  }
};

struct ModuleTotal {
  std::string name;  ///< Its class.
  double kernels = 0;
  Duration work{};
};

/// Most work first. With no loop, these are sums over the recording.
std::vector<OperatorTotal> operators_of(const RankResult& rank);
std::vector<ModuleTotal> modules_of(const RankResult& rank);

/// Where a step keeps what a fix would save in each module, and at each Python line.
struct FixTopics {
  Topic module, line;
};

/// `fix` is not `none`.
constexpr FixTopics topics_of(KernelFix fix) {
  const int first = static_cast<int>(Topic::precision_module) + 2 * (static_cast<int>(fix) - 1);
  return {static_cast<Topic>(first), static_cast<Topic>(first + 1)};
}
static_assert(topics_of(KernelFix::layout).line == Topic::layout_line);

/// The rank's own FLOPs in a mean step. Empty unless nearly all of its matrix work has shapes.
std::optional<double> counted_flops(const RankResult& rank);

}  // namespace stepscope::analysis
