// Ops that have been joined to their launches, and the rest of what waits for its step to end.
#pragma once

#include <cstdint>
#include <deque>

#include "analysis/model/api_names.h"
#include "analysis/model/kernel_names.h"
#include "analysis/timeline/other_records.h"
#include "trace/step.h"

namespace stepscope::analysis {

/// What an op is for. Where ops overlap, the time belongs to the role that is listed first.
enum class OpRole : std::uint8_t { compute, communication, host_copy, other_transfer };
constexpr auto names_of(OpRole) {
  return std::to_array<std::string_view>({"compute", "communication", "host_copy", "other_transfer"});
}

/// One op with its launch. Keep it small: learning a loop of long steps holds several hundred thousand.
struct Work {
  Time launched;  ///< When its launch began. With no launch record, when that of the op before did.
  Time start, end;
  Duration launching{};  ///< How long its launch took to return.
  std::uint64_t bytes = 0;
  NameId name = kNoName;
  std::uint32_t stream = 0;
  std::uint8_t thread = 0;  ///< CallLog's small number for the launching thread.
  OpKind kind = OpKind::kernel;
  OpRole role = OpRole::compute;
  CopyDirection direction = CopyDirection::none;
  HostMemory memory = HostMemory::unknown;
  IdleCause gap_cause = IdleCause::unexplained;  ///< Of the gap before it, where no GapPart applies.
  bool in_graph : 1 = false;
  bool has_launch : 1 = false;
  bool opens_launch : 1 = false;  ///< The first op of its call; a graph launch has many.
  bool after_wait : 1 = false;    ///< The first op since a blocking call.
  bool brings_data : 1 = false;   ///< A copy to the device of more than a few scalars.
  bool after_hole : 1 = false;    ///< Records seem to be missing from the gap before it.
  bool damaged : 1 = false;       ///< Its end cannot be true.
  bool wrong_id : 1 = false;      ///< A graph node whose correlation id is not that of its launch.

  bool computes() const { return kind == OpKind::kernel || kind == OpKind::graph; }
  Duration length() const { return end - start; }
};

/// What the host was doing while the GPU was idle.
enum class HostState : std::uint8_t {
  other,        ///< Launching, or nothing that was recorded.
  silence,      ///< Making no call.
  drain,        ///< Catching up after a blocking call had emptied the GPU.
  allocation,   ///< Allocating or freeing memory.
  compilation,  ///< Loading or building GPU code.
  staging,      ///< Inside a copy call, moving pageable memory to a pinned buffer.
  queue,        ///< Done with the launch, so something on the GPU held the work back.
  unseen,       ///< The recording holds no calls at all, so it can only be inferred.
};

/// A part of a gap in which the host was in one state.
struct GapPart {
  Interval when;
  HostState host{};
  std::uint8_t thread = 0;
  NameId call = kNoName;
  NameId kernel = kNoName;  ///< The last one that ran before the gap.
  Time called;              ///< A moment inside the call or the silence, to find its NVTX range by.
};

/// A stretch in which the host was not launching.
struct HostSpan {
  enum class Kind : std::uint8_t {
    waiting,    ///< In a blocking call.
    throttled,  ///< In a launch that had to wait for room in the queue.
    silent,
  };

  Interval when;
  Kind kind{};
};
constexpr auto names_of(HostSpan::Kind) {
  return std::to_array<std::string_view>({"waiting", "throttled", "silent"});
}

/// A call that enqueues no work: a wait, an allocation, the loading of code, or a wait between streams.
struct HostCall {
  Interval when;
  CallTraits traits;
  std::uint8_t thread = 0;
};

/// Everything that belongs to no finished step yet.
struct Backlog {
  std::deque<Work> work;       ///< By start.
  std::deque<GapPart> parts;   ///< By start.
  std::deque<HostSpan> spans;  ///< By start, and not overlapping.
  std::deque<Range> ranges;    ///< By end. Names are families, and threads are CallLog's numbers.
  std::deque<HostCall> calls;  ///< By start.
  OtherRecords others;
};

}  // namespace stepscope::analysis
