// Gives each step its replays, at a cost that stays a small part of measuring it.
#pragma once

#include <map>

#include "analysis/replay/rates.h"
#include "analysis/timeline/step_view.h"

namespace stepscope::analysis {

/// Steps with the same causes and about the same length are alike. The first few of each kind are replayed,
/// and then one now and again. The others take the results of the last one, scaled to their own length.
class Replayer {
 public:
  explicit Replayer(KernelCatalog& kernels) : kernels_(kernels) {}

  /// Sets Step::replays and Tally::replayed_ns. The passes have measured `step`.
  void replay(const StepView& view, Step& step);

 private:
  struct Kind {
    std::int64_t steps = 0;
    Duration length{};  ///< Of the last one that was replayed.
    std::vector<Replay> replays;
  };

  std::vector<Replay> replays_of(const StepView& view, const Step& step, ReplayPlan plan);

  KernelCatalog& kernels_;
  Duration usual_launch_ = kUsualLaunch;
  std::map<std::pair<ReplayPlan, int>, Kind> kinds_;
};

}  // namespace stepscope::analysis
