// One step as a program: what the host does, in order, and the ops that it enqueues.
//
// A program holds durations and dependencies, and no instant. So a replay has nothing to copy the recorded
// timeline from: when an op starts, and how long a call waits, follow from the work before them.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/model/savings.h"
#include "analysis/timeline/work.h"

namespace stepscope::analysis {

/// An op's place in the order of launches. -1 is the last op of the step before, and so on backwards.
using OpIndex = std::int32_t;
inline constexpr OpIndex kNoOp = INT32_MIN;

struct ProgramOp {
  Duration length{};
  Duration pinned_length{};  ///< Of a copy to or from the host, if its memory were pinned.
  Saving saving;
  OpIndex after = kNoOp;    ///< The op on another stream that it waits for.
  std::uint8_t stream = 0;  ///< Its place in Program::streams.
  OpRole role = OpRole::compute;
  bool in_graph = false;
  bool to_host = false;
  bool removed = false;  ///< A remedy has done away with it, or made what is left of it part of a neighbour.
  bool reads_value = false;  ///< A small copy that the host waits for, as `.item()` makes.
};

/// One call, with the host's own work that leads up to it.
struct Action {
  enum class Kind : std::uint8_t {
    launch,     ///< Enqueues `op`. The later nodes of a graph are launches that cost nothing.
    copy_wait,  ///< The rest of a call that enqueued the copy `op`, and returns when that is done.
    wait,       ///< Blocks until `op` is done, or every stream.
    allocation,
    compilation,
  };

  Duration lead_up{};
  Duration cost{};  ///< The call's length, less any time that it waited for the GPU.
  OpIndex op = kNoOp;
  Kind kind = Kind::launch;
  IdleCause lead_up_is = IdleCause::launch;  ///< Or `input` or `host`, for a silence.
  bool waits_for_all = false;
};

struct Program {
  std::vector<Action> actions;
  std::vector<ProgramOp> ops;
  std::vector<std::uint32_t> streams;  ///< Their ids.
  OpIndex queue_depth = 0;
  /// Means over the step: from a launch's return to its op on an idle stream, and between two queued ops.
  Duration launch_latency{}, op_gap{}, node_gap{};
  /// A mean too. A collective needs SMs of its own, and can wait far longer for them than other kernels do.
  Duration collective_delay{};
};

}  // namespace stepscope::analysis
