#include "analysis/gpu/savings_finder.h"

namespace stepscope::analysis {

class SavingsFinder::Impl {
 public:
  std::vector<Saving> savings;
};

SavingsFinder::SavingsFinder(const GpuInfo&, KernelCatalog&) : impl_(std::make_unique<Impl>()) {}
SavingsFinder::~SavingsFinder() = default;

std::span<const Saving> SavingsFinder::find(const StepView& view) {
  impl_->savings.assign(view.ops.size(), {});
  return impl_->savings;
}

}  // namespace stepscope::analysis
