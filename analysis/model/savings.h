// What a change to the job would take off the time of its kernels.
#pragma once

#include "trace/step.h"

namespace stepscope::analysis {

/// A change that makes kernels shorter or fewer. Each op belongs to at most one, so their gains add up.
enum class KernelFix : std::uint8_t { none, precision, alignment, fusion, attention, optimizer, layout };
constexpr auto names_of(KernelFix) {
  return std::to_array<std::string_view>(
      {"none", "precision", "alignment", "fusion", "attention", "optimizer", "layout"});
}

/// What its fix would do to one op.
struct Saving {
  Duration time{};  ///< How much shorter it would be; never more than its length.
  KernelFix fix = KernelFix::none;
  /// It would need no launch of its own. What is left of its length would run as a part of a neighbour.
  bool merged = false;
};

/// Where a step keeps the length of a fix's kernels, what the fix would save of that, and their number.
struct FixTallies {
  Tally work, saved, kernels;
};

/// `fix` is not `none`.
constexpr FixTallies tallies_of(KernelFix fix) {
  const int first = static_cast<int>(Tally::precision_ns) + 3 * (static_cast<int>(fix) - 1);
  return {static_cast<Tally>(first), static_cast<Tally>(first + 1), static_cast<Tally>(first + 2)};
}
static_assert(tallies_of(KernelFix::layout).kernels == Tally::layout_kernels);

}  // namespace stepscope::analysis
