// Decides when to take the next sample, so that sampling stays within its part of the budget.
#pragma once

#include <optional>

#include "agent/collectors/host/observation.h"
#include "agent/collectors/host/sightings.h"

namespace stepscope::agent {

/// Pure. The sampler earns CPU time as the clock runs, and spends it on samples. What it saves at its usual
/// rate pays for bursts, which name a new stall quickly.
class SamplingRate {
 public:
  /// `hertz` is the user's rate, if there is one. `budget` is that of the settings.
  SamplingRate(std::optional<double> hertz, double budget);

  /// After each round of samples: the time since the round before, and the CPU time used in it.
  void spend(Duration passed, Duration cpu);
  /// Starts a burst if the thread has stayed since its last sample in a place that few samples have shown.
  void observe(const PythonStack& before, const PythonStack& now);
  void start_burst();

  /// The mean time until the next round. `silent` says that the job has long done nothing.
  Duration period(bool silent) const;

 private:
  const std::optional<double> hertz_;
  const double allowance_;  ///< As a share of a core.
  Duration savings_, cost_{}, burst_left_{};
  Sightings places_;
};

}  // namespace stepscope::agent
