// Counts and times every step of one rank. The traced steps come from the analysis, and the others from the
// calls alone. docs/internals/agent.md#counting-steps tells how.
#pragma once

#include <optional>
#include <string>

#include "agent/counting/gpu_pace.h"
#include "agent/counting/step_pattern.h"
#include "analysis/passes/step_series.h"

namespace stepscope::agent {

class StepCounter {
 public:
  /// `emit` gets each of the job's steps once, in order and numbered. The other two must outlive this.
  StepCounter(const CallHistory& history, const Names& names, std::function<void(Step)> emit);

  /// Takes each step of the analysis twice: as it is cut, and then, unless it is left out, as it is finished.
  /// Those without kernels serve only as examples.
  void note_cut(const analysis::StepView& view);
  void add(Step found);

  /// The analysis has given all the steps that it will find before `settled`.
  void advance(Time settled);
  void finish();

  /// The number of the oldest call that is still needed.
  std::int64_t needs_calls_from() const { return boundary_ ? boundary_->call : next_call_; }
  /// False if a range with this label, closed between windows, cannot be a step.
  bool may_be_a_step(std::string_view label) const;
  /// True once for each long stretch in which the job launches work and no step ends.
  bool take_lost_track();

 private:
  struct Found {
    Step step;
    analysis::StepBounds bounds;
  };
  /// Where the open step began.
  struct Boundary {
    Time time;
    std::int64_t call = 0;
  };

  void take_example(const Found& found);
  void learn();
  bool awaits_kernels() const;
  void count_found();
  void take_untraced(const Found& found);
  void take_traced(Found found);
  void give_up_loop(const Found& slice);

  void scan(Time until);
  void take_calls(Time until);
  void take(const SeenCall& call);
  void count_wait(analysis::CallKind kind, Duration length);
  void skip_to(Time time);
  void open_step(Time time);
  void end_step(Time time);
  void end_last_step();
  void interrupt();
  bool overdue() const;

  void gather(const Step& step);
  void emit_short_steps();
  void flush();
  void emit(Step step);

  const CallHistory& history_;
  const Names& names_;
  std::function<void(Step)> emit_;
  std::deque<analysis::StepBounds> cuts_;
  std::deque<Found> found_;
  Time settled_ = kMinTime;

  // What a step looks like. With no source, time is cut into slices.
  ExampleSteps examples_;
  bool examples_traced_ = false, new_examples_ = false;
  Time examples_until_ = kMinTime, warm_from_ = kMinTime;
  StepSource example_source_ = StepSource::none, source_ = StepSource::none;
  NameId example_range_ = kNoName, range_ = kNoName;
  std::string range_prefix_;
  StepPattern pattern_;
  Duration recent_length_{};
  std::int64_t recent_steps_ = 0;

  // The step that is open.
  bool begun_ = false, told_lost_ = false;
  std::optional<Boundary> boundary_;  ///< Empty after a hole, until a step ends.
  HostStep open_;
  Duration longest_held_launch_{};  ///< Since the host last waited for the GPU.
  PatternMatcher matcher_;
  std::int64_t next_call_ = 0;
  Time scanned_ = kMinTime, active_until_ = kMinTime, last_launch_;

  // The way out.
  GpuPace pace_{[this](Step step) { series_.add(std::move(step)); }};
  analysis::StepSeries series_{[this](const Step& step) { gather(step); }};
  Step short_steps_{.count = 0};
  std::int64_t emitted_ = 0;
};

}  // namespace stepscope::agent
