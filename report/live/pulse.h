// How a running rank is doing now. `watch`, `serve` and the agent's textfile all show this.
#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <vector>

#include "analysis/fleet/running_totals.h"
#include "analysis/live/stall_watch.h"
#include "analysis/model/result.h"
#include "trace/info.h"
#include "trace/step.h"

namespace stepscope::report {

using WallTime = std::chrono::system_clock::time_point;

struct Pulse {
  RankInfo info;     ///< `agent` is set.
  WallTime updated;  ///< When the agent last gave its status.
  std::int64_t steps = 0;
  std::optional<Duration> step_time;  ///< The median of the recent steps.
  /// The sum of the most recent steps whose kernels were traced. Its `count` is 0 if there are none.
  Step traced{.count = 0};
  StepClass step_class = StepClass::unknown;  ///< As `analyze` would judge the newest steps.
  GpuLimit limit = GpuLimit::unknown;
  std::vector<CounterMean> counters;
  /// Whether this GPU does a part of the steps' work. Libraries leave stray work on GPUs that do not.
  bool trains = false;
  analysis::Efficiency efficiency;  ///< For the caller to fill in, since it takes a count of the job's GPUs.
  std::optional<Time> last_step;    ///< When it ended.
  analysis::GpuSeconds totals;      ///< For the caller to fill in, since they take every step of the run.
  bool ended = false;               ///< The job has exited or was killed, so only its totals still hold.

  /// Whether the job is doing nothing now, so that the figures above are those of the steps before that.
  bool stopped() const { return info.agent->stall || info.agent->state == analysis::kSilentState; }

  /// A job's clock may have drifted from the machine's, so this counts back from the last status.
  WallTime wall_time(Time time) const { return updated - (info.agent->updated - time); }
};

/// The class comes from this many of the newest traced steps, and as many untraced ones.
inline constexpr std::size_t kMostLiveSteps = 512;
/// Pauses are too rare for those steps to show their share, so it comes from the time since this many pauses
/// ago.
inline constexpr std::size_t kMostLivePauses = 24;

/// Judges a rank by its newest steps and `pauses`, which are its newest slow steps of a second or more, by
/// start.
analysis::RankResult judge_newest(const RankInfo& info, std::shared_ptr<const Names> names,
                                  std::vector<Step> steps, const std::vector<Step>& pauses);

/// The last half minute of a rank's steps, in memory that does not depend on how short they are.
class RecentSteps {
 public:
  void add(const Step& step);
  /// For a reader that adds only the newest steps, and so must give the older pauses too.
  void set_pauses(std::vector<Step> pauses) { pauses_ = std::move(pauses); }

  /// `info.agent` must be set.
  Pulse pulse(const RankInfo& info, const Names& names, WallTime updated) const;

 private:
  struct Length {
    Time end;
    Duration length{};
  };

  /// Sums of about a second of steps. Traced steps may be minutes apart, so they are kept by themselves.
  std::deque<Step> traced_, untraced_;
  std::deque<Length> lengths_;
  std::deque<Step> newest_traced_, newest_untraced_;
  std::vector<Step> pauses_;
  std::int64_t count_ = 0;
  std::optional<Time> last_end_;
};

}  // namespace stepscope::report
