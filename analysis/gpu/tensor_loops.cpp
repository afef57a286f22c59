// An optimizer that loops over its tensors runs the same few pointwise kernels again and again, with
// nothing between them. Adam and its kin take a square root in each turn. SGD only scales and adds, so it is
// known by its turns' lengths, which differ as much as a weight matrix does from a bias.
#include "analysis/gpu/kernel_patterns.h"

namespace stepscope::analysis {
namespace {

/// Three layers have this many weights and biases. An expression seldom repeats itself so often.
constexpr std::size_t kFewestTensors = 6;
/// PyTorch's AdamW takes 8 kernels for a tensor, and one written by hand up to twice that.
constexpr std::size_t kLongestTurn = 24;

struct TensorLoop {
  std::span<const StreamKernel> kernels;  ///< Whole turns; empty if there is no loop.
  std::size_t turn = 1;
};

/// The loop with the shortest turn that `run` begins with.
TensorLoop loop_at_front(std::span<const StreamKernel> run) {
  for (std::size_t turn = 1; turn <= kLongestTurn && turn * kFewestTensors <= run.size(); ++turn) {
    std::size_t end = turn;
    while (end < run.size() && run[end].name == run[end - turn].name) ++end;
    if (end >= turn * kFewestTensors) return {run.first(end - end % turn), turn};
  }
  return {};
}

bool tensors_differ(const TensorLoop& loop) {
  constexpr int kOtherSize = 4;  // The same kernel on tensors of one size varies far less than this.
  Duration shortest = Duration::max(), longest{};
  for (std::size_t i = 0; i < loop.kernels.size(); i += loop.turn) {
    shortest = std::min(shortest, loop.kernels[i].length);
    longest = std::max(longest, loop.kernels[i].length);
  }
  return longest > kOtherSize * shortest;
}

void claim_loop(const TensorLoop& loop) {
  int moved = 0;
  bool adam = false, sgd = true;
  for (const StreamKernel& kernel : loop.kernels.first(loop.turn)) {
    moved += kernel.role.tensors();
    adam |= kernel.role.does == KernelRole::Does::root;
    sgd &= kernel.role.does == KernelRole::Does::add_or_scale;
  }
  // One kernel for each tensor may as well be accumulating gradients, or clipping them.
  if (loop.turn == 1 || !(adam || (sgd && tensors_differ(loop)))) return;
  const double kept =
      std::min(1.0, (adam ? kFusedAdamTensors : kFusedMomentumTensors) / kFusedUpdatePace / moved);
  for (const StreamKernel& kernel : loop.kernels)
    *kernel.saving = {kernel.length - scaled(kernel.traffic(), kept), KernelFix::optimizer, true};
  loop.kernels.front().saving->merged = false;
}

}  // namespace

void find_tensor_loops(std::span<const StreamKernel> run) {
  while (run.size() >= 2 * kFewestTensors) {
    const TensorLoop loop = loop_at_front(run);
    if (!loop.kernels.empty()) claim_loop(loop);
    run = run.subspan(std::max<std::size_t>(loop.kernels.size(), 1));
  }
}

}  // namespace stepscope::analysis
