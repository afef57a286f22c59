// Works out, for each op of a step, which fix would shorten it and by how much.
#pragma once

#include <memory>
#include <span>

#include "analysis/model/savings.h"
#include "analysis/timeline/step_view.h"
#include "trace/info.h"

namespace stepscope::analysis {

/// It keeps what it has learnt of each kernel's name, and nothing of earlier steps.
class SavingsFinder {
 public:
  SavingsFinder(const GpuInfo& gpu, KernelCatalog& kernels);
  ~SavingsFinder();
  SavingsFinder(const SavingsFinder&) = delete;
  SavingsFinder& operator=(const SavingsFinder&) = delete;

  /// One entry for each of `view.ops`, valid until the next call.
  std::span<const Saving> find(const StepView& view);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stepscope::analysis
