// A source of records, such as CUPTI. docs/internals/adding-a-collector.md says how to add one.
#pragma once

#include <memory>
#include <vector>

#include "agent/pipeline/router.h"

namespace stepscope::agent {

/// The session calls these on its own thread, in the order below. Each is called on every collector, in the
/// order of the list, before the next one is. An exception ends the recording, and never the job.
/// A collector is never destroyed, so threads of its own may use it until the process ends.
class Collector {
 public:
  virtual ~Collector() = default;

  /// At each tick. No level is chosen or set while any collector answers false.
  virtual bool ready() { return true; }
  /// At each tick. `paused` says that the user wants nothing recorded, whereas the level is also `none`
  /// between windows.
  virtual void set_level(RecordingLevel /*level*/, bool /*paused*/) {}
  /// At each tick, and about ten times a second between them: gives the router the records that are waiting.
  virtual void poll() {}
  /// At each tick, once all have been polled: for work that is due only this often.
  virtual void end_tick() {}
  /// No record from before this time is still to come. Steps are analysed up to the earliest answer.
  virtual Time complete_until() const { return kMaxTime; }
  /// The memory that it holds besides what it has from `new`, which is counted already.
  virtual std::int64_t resident_bytes() const { return 0; }
  /// After each poll, and after the tick if there was one: asks a vendor's library what it has dropped.
  virtual void check_drops() {}

  /// Once, when recording ends. One last poll() and end_tick() follow.
  virtual void stop() {}
};

using Collectors = std::vector<std::unique_ptr<Collector>>;

class CuptiOwnership;
class NvtxChannel;

/// All of it outlives the collectors.
struct CollectorContext {
  const settings::Settings& settings;
  Router& router;
  // These two have taken in records since cuInit, before the session's thread existed.
  CuptiOwnership& cupti;
  NvtxChannel& nvtx;
  std::uint32_t first_thread;  ///< The job's thread that started CUDA.
};

using CollectorFactory = std::unique_ptr<Collector>(const CollectorContext& context);

}  // namespace stepscope::agent
