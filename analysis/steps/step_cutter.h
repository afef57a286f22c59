// Learns the loop from the backlog, and then cuts steps off its front.
#pragma once

#include <string>

#include "analysis/steps/rule.h"
#include "analysis/steps/step_listener.h"
#include "analysis/timeline/step_joiner.h"

namespace stepscope::analysis {

/// It looks at the backlog only at moments that the records themselves fix, so it cannot tell how the
/// stream was cut into chunks: the agent and a later `analyze` find the same steps.
class StepCutter {
 public:
  StepCutter(KernelCatalog& kernels, std::string step_range, StepListener& listener, GapListener on_gap = {});

  Backlog& backlog() { return backlog_; }
  void add(const Range& range);

  /// Call before adding each record, with its time, and as time passes without any.
  void advance(Time now) {
    if (now >= next_look_ || backlog_.work.size() >= look_at_size_) catch_up(now);
  }

  /// Recording stops at `now`. The rule is kept for when it resumes.
  void interrupt(Time now);
  /// The work launched from `unanswered_since` on is missing, so a range that lasts until then is no step.
  void finish(std::optional<Time> unanswered_since = {});

  /// Of the last loop that was told by this source.
  NameId marker(StepSource source) const { return markers_[source]; }
  /// The warning `ambiguous_steps`, if that loop was a close choice.
  std::optional<Warning> ambiguity(StepSource source) const;

 private:
  enum class Moment : std::uint8_t { running, interrupted, finished };

  void catch_up(Time now);
  void look(Time now, Moment moment);
  void close(Time now, Moment moment);
  void move_out_to_range(const Launches& launches);
  bool rule_has_failed(Time now, Moment moment) const;
  bool guessed() const {
    return rule_->source == StepSource::period || rule_->source == StepSource::collective;
  }
  void cut_steps(const Launches& launches, Time now, Moment moment);
  bool open_first_step(const Launches& launches, const Cut& cut);
  void emit(StepView step);
  void cut_slices(Time now);
  void schedule(Time now);
  void forget_ranges_before(Time time);

  KernelCatalog& kernels_;
  std::string step_range_;
  StepListener& listener_;
  Backlog backlog_;
  StepJoiner joiner_;

  std::optional<StepRule> rule_;
  PerEnum<StepSource, NameId> markers_;
  PerEnum<StepSource, OtherReadings> others_;
  bool at_boundary_ = false;                     ///< The joiner's position is the end of a step.
  bool resumed_ = false;                         ///< Recording began in the middle of the run.
  bool saw_updates_ = false;                     ///< Weight updates were in sight when the rule was learned.
  std::size_t marks_ = 0;                        ///< Steps that the job marked while there was no rule.
  int misfits_ = 0;                              ///< Steps in a row that were far from the rule's size.
  int empty_windows_ = 0;                        ///< Windows in a row in which it found no step.
  Time host_boundary_ = kMinTime, step_opened_;  ///< On the host: the last step's end, and the first's start.

  Time next_look_ = kMaxTime;  ///< Never, while the backlog is empty.
  std::size_t look_at_size_ = 1;
};

}  // namespace stepscope::analysis
