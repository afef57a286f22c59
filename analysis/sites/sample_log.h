// The samples of a whole run, in bounded memory. They serve the times that no step pass sees: steps between
// windows, start-up and stalls.
#pragma once

#include "trace/info.h"
#include "trace/stack_share.h"

namespace stepscope::analysis {

class SampleLog {
 public:
  /// At least half of this many are the newest, unthinned: over a minute at the highest rate.
  static constexpr std::size_t kMostOfAProcess = 1 << 14;

  /// Samples come nearly in order.
  void add(const HostSample& sample);
  /// The sum of those that were taken during `when`.
  StackShares sum(Interval when, Occasion occasion) const;
  /// Where the job stood when the stall was noticed. Its beginning may still hold other work.
  StackShares during(const Stall& stall) const {
    return sum({stall.since + (stall.noticed - stall.since) / 2, stall.noticed}, Occasion::stall);
  }

 private:
  PerEnum<HostProcess, std::vector<HostSample>> samples_;  ///< By start.
};

}  // namespace stepscope::analysis
