// Works out, for each op of a step, which fix would shorten it and by how much.
#pragma once

#include "analysis/gpu/kernel_patterns.h"
#include "analysis/timeline/step_view.h"

namespace stepscope::analysis {

/// It keeps what it has learnt of each kernel's name, and nothing of earlier steps.
class SavingsFinder {
 public:
  SavingsFinder(const GpuInfo& gpu, KernelCatalog& kernels)
      : catalog_(kernels), speedups_(speedups_on(gpu)) {}

  /// One entry for each of `view.ops`, valid until the next call.
  std::span<const Saving> find(const StepView& view);

 private:
  struct Stream {
    std::uint32_t id = 0;
    std::vector<StreamKernel> kernels;
  };

  KernelRole role_of(NameId name);
  std::vector<StreamKernel>& kernels_on(std::uint32_t stream);

  KernelCatalog& catalog_;
  Speedups speedups_;
  std::vector<std::optional<KernelRole>> roles_;  ///< By name.
  std::vector<Stream> streams_;
  std::vector<Saving> savings_;
};

}  // namespace stepscope::analysis
