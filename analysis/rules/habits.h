// What a recording shows of how the job is written, so that a remedy advises nothing that is done already.
#pragma once

#include "analysis/model/result.h"

namespace stepscope::analysis {

enum class Framework : std::uint8_t { other, pytorch, xla, tensorrt };

/// From the names of the kernels. False means "not seen": with no kernels traced, everything is.
struct Habits {
  Framework framework = Framework::other;
  bool trains = false;
  bool compiled = false;  ///< torch.compile, XLA or TensorRT has fused its kernels.

  bool pytorch() const { return framework == Framework::pytorch; }
  /// `text` for a PyTorch job, and otherwise nothing.
  std::string_view if_pytorch(std::string_view text) const { return pytorch() ? text : ""; }
  /// " (torch.compile)", where that would be news.
  std::string_view how_to_fuse() const { return compiled ? "" : if_pytorch(" (torch.compile)"); }
};
Habits habits_of(const RankResult& rank);

/// The idle time in silences that lie in a range which is named after a loader.
Duration time_loading(const Step& steps, const Names& names);
/// By the ranges that PyTorch puts around its waits for a batch. Empty if there are none, or both kinds.
std::optional<bool> loader_has_workers(const Names& names);
/// What to do about a slow loader. `in_bursts`: only some steps wait, which shows that it has workers.
std::string_view loader_advice(const RankResult& rank, bool in_bursts);
std::string recompile_advice(const RankResult& rank);
/// A sentence, with a space after it, if an optimizer that runs tensor by tensor makes many of the launches.
std::string optimizer_advice(const RankResult& rank);

}  // namespace stepscope::analysis
