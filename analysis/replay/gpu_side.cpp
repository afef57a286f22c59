#include "analysis/replay/gpu_side.h"

#include "analysis/replay/rates.h"
#include "analysis/timeline/call_log.h"

namespace stepscope::analysis {
namespace {

/// Other kernels, or another process that shares the GPU, give the SMs up within this.
constexpr Duration kLongestSmWait = 5ms;

/// The mean of the delays that are the GPU's own. A longer one is a wait for something, and is left out.
class MeanDelay {
 public:
  explicit MeanDelay(Duration longest = kLaunchLatency) : longest_(longest) {}

  void add(Duration delay) {
    if (delay < -kLaunchLatency || delay > longest_) return;
    sum_ += delay;
    ++count_;
  }
  Duration value_or(Duration fallback) const { return count_ > 0 ? sum_ / count_ : fallback; }

 private:
  Duration longest_, sum_{};
  std::int64_t count_ = 0;
};

/// The op on another stream that op `i` waits for. `fence` counts the ops that were launched before the host
/// last made a stream wait for an event, and is kNoOp if it has not yet.
OpIndex dependency_of(const LaunchedOps& ops, OpIndex i, OpIndex fence) {
  if (ops.streams() == 1) return kNoOp;
  const Work& op = ops[i];
  const OpIndex previous = ops.previous(i);
  // A graph has waits of its own. So may a recording that leaves such calls out, if the op was held up.
  const bool held = op.start - std::max(op.launched + op.launching, ops.end_of(previous)) > kLaunchLatency;
  if (op.in_graph || held) return ops.last_done(i, op.start, ops.stream(i));
  return fence > previous ? ops.last_done(fence, op.start, ops.stream(i)) : kNoOp;
}

Duration length_if_pinned(const Work& op) {
  const Duration at_pinned_rate = from_ms(static_cast<double>(op.bytes) / kPinnedBytesPerSecond * 1e3);
  return op.memory == HostMemory::pageable ? std::min(op.length(), at_pinned_rate) : op.length();
}

/// What a collective waited beyond the usual latencies, once it had been launched and its inputs were ready.
Duration wait_for_sms(Duration delay) {
  return delay > kLaunchLatency && delay <= kLongestSmWait ? delay : 0ns;
}

void measure_latencies(const LaunchedOps& ops, Program& program) {
  MeanDelay latency(kLongestSmWait), op_gap, node_gap;
  Duration collective_delays{};
  std::int64_t collectives = 0;
  for (OpIndex i = 0; i < ops.count(); ++i) {
    const Work& op = ops[i];
    const Time free = ready_at(ops, program, i);
    const Time returned = op.launched + op.launching;
    if (returned <= free)
      (op.in_graph ? node_gap : op_gap).add(op.start - free);
    else if (op.has_launch && op.kind != OpKind::copy && op.role != OpRole::communication)
      latency.add(op.start - returned);
    if (op.role != OpRole::communication) continue;
    collective_delays += wait_for_sms(op.start - std::max(free, returned));
    ++collectives;
  }
  program.collective_delay = collective_delays / std::max<std::int64_t>(collectives, 1);
  // On real GPUs the two are much the same, so each stands in where a step shows only the other.
  program.op_gap = op_gap.value_or(std::clamp(latency.value_or(0ns), 0ns, kLaunchLatency));
  program.launch_latency = latency.value_or(program.op_gap);
  program.node_gap = node_gap.value_or(program.op_gap);
}

/// The driver's usual depth, or more if the host got further ahead than that.
OpIndex queue_depth_of(const LaunchedOps& ops) {
  constexpr OpIndex kDeepest = 1 << 20;
  OpIndex depth = kLaunchQueueDepth;
  for (OpIndex i = 0; i < ops.count(); ++i)
    while (depth < kDeepest && ops.end_of(i - depth) > ops[i].launched + ops[i].launching) ++depth;
  return depth;
}

}  // namespace

Time ready_at(const LaunchedOps& ops, const Program& program, OpIndex op) {
  const Time free = ops.end_of(ops.previous(op));
  const OpIndex after = program.ops[op].after;
  return after == kNoOp ? free : std::max(free, ops.end_of(after));
}

void add_gpu_side(const StepView& view, const LaunchedOps& ops, Program& program) {
  program.ops.reserve(ops.size());
  auto call = view.calls.begin();
  OpIndex fence = kNoOp;
  for (OpIndex i = 0; i < ops.count(); ++i) {
    const Work& op = ops[i];
    for (; call != view.calls.end() && call->when.start <= op.launched; ++call)
      if (call->traits.holds_stream) fence = i;
    program.ops.push_back({.length = op.length(),
                           .pinned_length = length_if_pinned(op),
                           .saving = ops.saving(i),
                           .after = dependency_of(ops, i, fence),
                           .stream = ops.stream(i),
                           .role = op.role,
                           .in_graph = op.in_graph,
                           .to_host = op.direction == CopyDirection::to_host});
  }
  for (std::size_t i = 0; i < ops.streams(); ++i) program.streams.push_back(ops.stream_id(i));
  program.queue_depth = queue_depth_of(ops);
  measure_latencies(ops, program);
}

}  // namespace stepscope::analysis
