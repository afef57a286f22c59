#include "analysis/gpu/savings_finder.h"

namespace stepscope::analysis {
namespace {

/// What a kernel would save whatever its neighbours are.
Saving saving_alone(KernelRole role, Duration length, const Speedups& speedups) {
  if (role.form == KernelRole::Form::layout) return {length, KernelFix::layout, true};
  if (speedups.of[role.shortfall] <= 1) return {};
  return {speedups.saved(role.shortfall, length), fix_for(role.shortfall)};
}

/// The more a pattern says of its kernels, the earlier it may claim them.
void find_patterns(std::span<const StreamKernel> kernels, const Speedups& speedups) {
  find_plain_attention(kernels, speedups);
  const auto ends_run = [](const StreamKernel& kernel) {
    return kernel.role.form != KernelRole::Form::pointwise || kernel.claimed();
  };
  for (auto start = kernels.begin(); start != kernels.end();) {
    const auto end = std::find_if(start, kernels.end(), ends_run);
    find_tensor_loops({start, end});
    start = std::find_if_not(end, kernels.end(), ends_run);
  }
  find_fusible_chains(kernels);
}

}  // namespace

KernelRole SavingsFinder::role_of(NameId name) {
  if (name >= roles_.size()) roles_.resize(name + 1);
  std::optional<KernelRole>& role = roles_[name];
  if (!role) role = kernel_role(catalog_.names()[name], catalog_.kind(name));
  return *role;
}

std::vector<StreamKernel>& SavingsFinder::kernels_on(std::uint32_t stream) {
  const auto found = std::ranges::find(streams_, stream, &Stream::id);
  return (found == streams_.end() ? streams_.emplace_back(Stream{stream}) : *found).kernels;
}

std::span<const Saving> SavingsFinder::find(const StepView& view) {
  // A job may make new streams for ever, so only those of the last step keep their memory.
  std::erase_if(streams_, [](const Stream& stream) { return stream.kernels.empty(); });
  for (Stream& stream : streams_) stream.kernels.clear();
  savings_.assign(view.ops.size(), {});
  Saving* saving = savings_.data();
  for (const Work& op : view.ops) {
    if (op.kind == OpKind::kernel) {
      const KernelRole role = role_of(op.name);
      *saving = saving_alone(role, op.length(), speedups_);
      kernels_on(op.stream).push_back({op.length(), saving, op.name, role});
    }
    ++saving;
  }
  for (const Stream& stream : streams_) find_patterns(stream.kernels, speedups_);
  return savings_;
}

}  // namespace stepscope::analysis
