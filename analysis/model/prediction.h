// What a job would be like after a remedy.
#pragma once

#include <optional>
#include <utility>

#include "trace/step.h"

namespace stepscope::analysis {

struct Prediction {
  Duration before{};  ///< The mean step today. For the finding `pauses` it includes a step's share of them.
  Duration step{};    ///< The mean step to expect, with whatever becomes the limit next.
  StepClass next_limit = StepClass::unknown;  ///< The class that the job would then have.
  /// The shortest and the longest step to expect, where the estimate is rough.
  std::optional<std::pair<Duration, Duration>> range;

  Duration saving() const { return before - step; }
  double speedup() const { return ratio(before, step); }
};

}  // namespace stepscope::analysis
