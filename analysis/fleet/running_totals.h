// A running rank's GPU-seconds so far, as counters that never go down.
#pragma once

#include "analysis/fleet/gpu_time.h"
#include "analysis/model/rank_summary.h"

namespace stepscope::analysis {

struct GpuSeconds {
  PerEnum<TimePart, double> parts;
  PerEnum<Waste, double> wasted;
  double compute = 0;
};

/// Keeps the whole run as a few hundred sums of steps, and books them as `fleet` does. Later steps can change
/// how earlier time is booked: a stall that ends becomes a pause. A counter cannot give time back, so the
/// others then wait until the total is right again.
class RunningTotals {
 public:
  void add(const Step& step);
  /// For a reader that is about to give all the steps again. The counters stay.
  void forget_steps() { steps_ = StepList(kMostBytes); }

  /// `info.agent` must be set. Time after the last step is booked once the job has stalled or ended.
  const GpuSeconds& advance(const RankInfo& info, Time observed_from);

 private:
  static constexpr std::size_t kMostBytes = std::size_t{128} << 10U;

  StepList steps_{kMostBytes};
  std::shared_ptr<const Names> no_names_ = std::make_shared<Names>();
  GpuSeconds counters_;
};

}  // namespace stepscope::analysis
