// Something that watches one rank's steps while the job runs.
#pragma once

#include <array>
#include <functional>
#include <memory>

#include "settings/settings.h"
#include "trace/info.h"
#include "trace/step.h"

namespace stepscope::agent {

/// All of it outlives the observer. The agent keeps `rank` up to date, and `rank.agent` is always set.
struct ObserverContext {
  const settings::Settings& settings;  ///< With its folders expanded and absolute.
  const RankInfo& rank;
  const Names& names;  ///< For the ids in each step.
  /// Writes one line to the job's stderr, and stores it in the file. Every call is shown.
  std::function<void(const Warning&)> warn;
  std::function<std::vector<Step>()> early_steps;  ///< See Analyzer::early_steps.
};

/// Runs on the session's thread. One that throws is reported once and then left out.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_step(const Step& step) = 0;
  /// About once a second of the job's time, and last of all with `rank.agent->finished` set.
  virtual void on_status() {}
};

// Each of these is called for each rank, and gives null if the settings do not ask for its observer.

/// Warns when the job falls behind the baseline that the settings name.
std::unique_ptr<Observer> make_baseline_observer(const ObserverContext& context);
/// Keeps a file of the rank's metrics in Settings::prometheus_dir, and removes it when the job ends.
std::unique_ptr<Observer> make_prometheus_observer(const ObserverContext& context);
/// Keeps the figures that the job itself can ask for. See latest.h.
std::unique_ptr<Observer> make_latest_observer(const ObserverContext& context);

inline constexpr std::array kObserverFactories{make_baseline_observer, make_prometheus_observer,
                                               make_latest_observer};

}  // namespace stepscope::agent
