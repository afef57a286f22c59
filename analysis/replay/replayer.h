// Gives each step its replays, at a cost that stays a small part of measuring it.
#pragma once

#include <map>

#include "analysis/replay/program.h"
#include "analysis/replay/rates.h"
#include "analysis/timeline/step_view.h"

namespace stepscope::analysis {

/// Replays a burst of steps in a row, and then rests for far longer. Steps with the same causes and about the
/// same length are of one kind. While it rests, a step takes the results of its kind, scaled to its own
/// length, and only a step of a new kind is replayed. So every step carries replays, and any sum of steps has
/// them.
class Replayer {
 public:
  explicit Replayer(KernelCatalog& kernels) : kernels_(kernels) {}

  /// Sets Step::replays and Tally::replayed_ns. The passes have measured `step`.
  void replay(const StepView& view, Step& step);

 private:
  /// The sum of a kind's steps in the last burst that had any.
  struct Kind {
    std::int64_t burst = -1;
    Duration length{};
    std::vector<Replay> replays;
  };

  bool takes_turn(std::size_t ops);
  std::vector<Replay> replays_of(const StepView& view, const Step& step, ReplayPlan plan);

  KernelCatalog& kernels_;
  Duration usual_launch_ = kUsualLaunch;
  std::map<std::pair<ReplayPlan, int>, Kind> kinds_;
  std::int64_t burst_ = 0, burst_steps_ = 0, burst_ops_ = 0, steps_to_rest_ = 0;
  /// The last step that was replayed and those just before it, which say how far ahead the host is.
  std::deque<Program> recent_;
  Time recent_end_ = kMinTime;
};

}  // namespace stepscope::analysis
