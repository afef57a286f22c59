// Reads a rank's summed replays as its mean step under a set of remedies.
#pragma once

#include "analysis/model/result.h"

namespace stepscope::analysis {

struct ReplayedStep {
  Duration length{};
  StepClass limit = StepClass::gpu;  ///< The class of such a step.
  Duration lost{};                   ///< To its largest wait, material or not.
};

class ReplaySum {
 public:
  explicit ReplaySum(const RankResult& rank);

  /// The mean step with nothing changed, as the replay gives it. Empty if too few steps were replayed.
  std::optional<Duration> unchanged() const;
  /// How far that is from the recorded step, as a share of it.
  double error() const { return error_; }
  /// Whether any step was replayed with this remedy.
  bool tried(Remedy remedy) const;
  /// The mean step with these remedies. unchanged() must not be empty.
  ReplayedStep with(Remedies remedies) const;

 private:
  /// A replay's share of the recorded time, as a time in a mean step.
  Duration in_a_step(Duration total) const;

  const Step& sum_;
  Duration recorded_;
  Duration unchanged_{};
  /// What the replay lacks because something outside the recording, such as another process, held the GPU.
  /// No remedy changes that.
  Duration held_{};
  double error_ = 0;
};

}  // namespace stepscope::analysis
