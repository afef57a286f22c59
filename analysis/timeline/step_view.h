// One step, with its records joined to each other. This is all that a step pass gets.
#pragma once

#include <functional>
#include <ranges>
#include <span>

#include "analysis/model/savings.h"
#include "analysis/timeline/launch_order.h"
#include "analysis/timeline/range_index.h"

namespace stepscope::analysis {

class OperatorLog;

/// A stretch in which the GPU did nothing, for one cause.
struct IdleGap {
  Interval when;
  IdleCause cause = IdleCause::unexplained;
  HostState host = HostState::other;
  bool resumes_drain = false;  ///< An earlier gap had the same blocking call as its cause.
  NameId call = kNoName;       ///< The call that was to blame.
  NameId kernel = kNoName;     ///< The last one that ran before the gap.
  NameId range = kNoName;      ///< The innermost range around a silence or a blocking call.
};
using GapListener = std::function<void(const IdleGap&)>;

/// What the step finder says of a step. It begins where the one before it ended.
struct StepBounds {
  Time end;          ///< On the GPU.
  Interval on_host;  ///< When the host launched it, which can be several steps earlier.
  StepSource source = StepSource::none;
  NameId step_range = kNoName;   ///< The range that is the step itself, if there is one.
  std::uint8_t loop_thread = 0;  ///< The thread that runs the loop.
  bool follows_step = false;     ///< False after set-up, and for a slice of time.
};

/// Valid only during the call that it is passed to.
struct StepView {
  Interval when;  ///< On the GPU.
  StepBounds bounds;
  /// The ops that start in the step, by start. Some may end after it.
  std::ranges::subrange<std::deque<Work>::const_iterator> ops;
  /// When the ops of earlier steps end, which can be inside this one.
  PerEnum<OpRole, Time> earlier_ops_end;
  std::span<const IdleGap> gaps;            ///< By start. They cover all of the step's idle time.
  std::span<const HostSpan> host_spans;     ///< Those that overlap the step.
  std::span<const Collective> collectives;  ///< By start, and named by NCCL's ranges.
  /// The ranges that end within `bounds.on_host`, by end.
  std::ranges::subrange<std::deque<Range>::const_iterator> ranges;
  /// On the host, from the return of the last launch of the step before to that of its own last launch.
  /// Unlike `bounds.on_host`, this holds the host's work that the GPU waits for in this step.
  Interval launched;
  /// The calls without an op that begin within `launched`, by start.
  std::ranges::subrange<std::deque<HostCall>::const_iterator> calls;
  const LaunchOrder* launches = nullptr;
  const RangeIndex* range_index = nullptr;
  OtherRecords* others = nullptr;
  OperatorLog* operators = nullptr;  ///< Says which operator launched an op. Null if none was recorded.
  /// What a fix would save of each of `ops`. Empty where no SavingsFinder has looked.
  std::span<const Saving> savings;

  std::size_t ops_without_launch = 0;
  bool has_hole = false;  ///< Records seem to be missing from one of its gaps.
  bool damaged = false;   ///< Its records cannot all be true, so it is left out.

  /// The records of any other kind whose stream_time() lies in the step, in order.
  template <class Record>
  requires(!Joined<Record>) std::span<const Record> records()
  const { return others->in<Record>(when); }

  /// The innermost closed range around the op's launch, or null. RangeIndex::around() leads outwards.
  const RangeIndex::Node* range_of(const Work& op) const {
    return op.has_launch ? range_index->around(op.thread, op.launched, bounds.loop_thread) : nullptr;
  }

  /// The other way round: calls `visit(op)` for each op that was launched inside `range`, at any depth.
  void for_each_op_in(const Range& range, auto&& visit) const {
    for (std::size_t i = launches->count_before(range.start); i < launches->size(); ++i) {
      const Work& op = (*launches)[i];
      if (op.launched >= range.end) break;
      if (op.thread == range.thread || range.thread == bounds.loop_thread) visit(op);
    }
  }
};

}  // namespace stepscope::analysis
