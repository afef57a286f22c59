// Moves steps that were timed on the host to the GPU's timeline, where the traced steps lie.
#pragma once

#include <deque>
#include <functional>

#include "trace/step.h"

namespace stepscope::agent {

/// A step as the host launched it.
struct HostStep {
  Interval when;
  StepSource source = StepSource::none;
  bool warmup = false;
  std::int64_t launches = 0, graph_launches = 0;
  Duration blocked{}, throttled{}, silent{};  ///< In blocking calls, held up by a full queue, and in no call.
  StepMark mark;
};

/// The host runs ahead of the GPU, by a lead that shows only beside a traced step, when the host waits for
/// the GPU, and when it fills the queue. In between, the lead is taken to stay the same. A host that launches
/// 19 steps at once and then waits for them all in the 20th has not timed any of them, so they share that
/// time evenly.
class GpuPace {
 public:
  explicit GpuPace(std::function<void(Step)> emit) : emit_(std::move(emit)) {}

  /// The next step begins at these times.
  void begin(Time on_gpu, Time on_host);
  void add(const HostStep& step);
  /// Gives out the steps whose times can no longer change.
  void release(Time now);
  /// Makes the last step end where a traced one begins, unless a full launch queue lies between them.
  void end_at(Time on_gpu);
  void flush();

  void set_usual_length(Duration length) { usual_ = length; }

 private:
  struct Held {
    HostStep step;
    Duration length;  ///< On the GPU.
  };

  void allow_for_a_filled_queue();
  bool went_into_the_queue(Duration missing) const;
  /// The lead if it is one of many steps, and otherwise 0.
  Duration long_lead() const;
  Duration length_of_last(std::size_t count) const;
  void share(std::size_t count, Duration total);
  void release_first();

  std::function<void(Step)> emit_;
  std::deque<Held> held_;
  std::size_t unwaited_ = 0;  ///< How many of the last held steps had no blocking call and no pause.
  Time start_;                ///< Of the first held step, on the GPU.
  Duration lead_{}, missed_silence_{}, usual_{};
};

}  // namespace stepscope::agent
