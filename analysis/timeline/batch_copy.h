// The sign by which a silence of the host is taken for a wait for data.
#pragma once

#include "analysis/timeline/work.h"

namespace stepscope::analysis {

/// Whether a batch is copied to the GPU at `ops[next]`, or just after it.
bool batch_comes_next(const auto& ops, std::size_t next, KernelCatalog& kernels) {
  // A few small kernels may be launched between a wait for a batch and its copy. Allowing more would blame
  // the loader for host work that merely comes before the next batch.
  constexpr std::size_t kMostOpsBeforeBatch = 32;
  constexpr Duration kLongestBeforeBatch = 2ms;
  for (std::size_t i = next; i < std::min(ops.size(), next + kMostOpsBeforeBatch); ++i) {
    if (ops[i].launched > ops[next].launched + kLongestBeforeBatch || kernels.traits(ops[i].name).heavy())
      break;
    if (ops[i].brings_data) return true;
  }
  return false;
}

}  // namespace stepscope::analysis
