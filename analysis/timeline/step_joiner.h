// Takes steps off the front of the backlog, and builds the view of each.
#pragma once

#include <optional>
#include <utility>

#include "analysis/timeline/collective_join.h"
#include "analysis/timeline/step_view.h"

namespace stepscope::analysis {

class StepJoiner {
 public:
  /// `on_gap`, if it is set, gets every gap in order, whether or not it lies in a step.
  StepJoiner(Backlog& backlog, KernelCatalog& kernels, GapListener on_gap)
      : backlog_(backlog), kernels_(kernels), on_gap_(std::move(on_gap)) {
    reset();
  }

  /// Where the last stretch ended.
  std::optional<Time> position() const { return position_; }

  /// The step from position(), or from the first op, until `bounds.end`. It is valid until the next call.
  StepView take(const StepBounds& bounds, const LaunchOrder& launches);
  /// Passes over a stretch that is no step.
  void skip_to(Time end) { join({.end = end}); }

  /// Removes the ops that have been taken. Between a take() and this, the backlog must not change.
  void commit();
  /// Forgets the backlog and the position.
  void reset();

 private:
  StepView join(const StepBounds& bounds);
  Interval launch_window(const StepView& view);
  void join_op(Work& op);
  void split_gap(Interval gap, IdleCause rest, NameId step_range);
  IdleGap explain(const GapPart& part, Interval when, NameId step_range);
  void add_gap(const IdleGap& gap);
  bool batch_follows() const;

  Backlog& backlog_;
  KernelCatalog& kernels_;
  GapListener on_gap_;
  RangeIndex range_index_;  ///< Of the backlog, from the first step that is taken until commit().
  bool indexed_ = false;
  CollectiveJoin collective_join_{backlog_.ranges, range_index_, kernels_.names()};
  std::optional<Time> position_;
  Time launched_until_ = kMinTime;  ///< Where the last stretch ended on the host.
  std::size_t next_op_ = 0;
  PerEnum<OpRole, Time> ops_end_;
  Time last_drain_ = kMinTime;
  std::int64_t copies_out_ = 0, bytes_out_ = 0;  ///< To the host, since the model's own work last ran.
  // What the current view points to.
  std::vector<IdleGap> gaps_;
  std::vector<HostSpan> host_spans_;
  std::vector<Collective> collectives_;
};

}  // namespace stepscope::analysis
