// The summary of a step. The agent stores these, and every verdict follows from them.
#pragma once

#include <cstdint>
#include <vector>

#include "trace/counters.h"
#include "trace/enum.h"
#include "trace/names.h"
#include "trace/replay.h"
#include "trace/stack_share.h"
#include "trace/step_mark.h"
#include "trace/time.h"

namespace stepscope {

/// Each instant of a step belongs to the first of these that applies.
enum class BudgetPart : std::uint8_t { compute, communication, transfer, idle };
constexpr auto names_of(BudgetPart) {
  return std::to_array<std::string_view>({"compute", "communication", "transfer", "idle"});
}
using Budget = PerEnum<BudgetPart, Duration>;

/// Why the GPU was idle; docs/internals/analysis.md defines each.
enum class IdleCause : std::uint8_t { input, host, launch, sync, allocator, queued, unexplained };
constexpr auto names_of(IdleCause) {
  return std::to_array<std::string_view>(
      {"input", "host", "launch", "sync", "allocator", "queued", "unexplained"});
}
using IdleCauses = PerEnum<IdleCause, Duration>;

/// What holds a step, a rank or a job back: the `class` of the JSON report.
enum class StepClass : std::uint8_t {
  unknown,
  gpu,
  input,
  host,
  launch,
  sync,
  transfer,
  allocator,
  communication,
  straggler
};
constexpr auto names_of(StepClass) {
  return std::to_array<std::string_view>({"unknown", "gpu_bound", "input_bound", "host_bound", "launch_bound",
                                          "sync_bound", "transfer_bound", "allocator_bound",
                                          "communication_bound", "straggler"});
}

/// What told one step from the next. With `none` there is no loop, and a Step is a slice of time.
enum class StepSource : std::uint8_t { none, user, nvtx, optimizer, collective, period };
constexpr auto names_of(StepSource) {
  return std::to_array<std::string_view>({"none", "user", "nvtx", "optimizer", "collective", "period"});
}

/// Evidence that adds up over steps. Stored by name, so the list may grow. `_ns` marks a time.
enum class Tally : std::uint8_t {
  kernels,    ///< Kernels run, graph nodes included.
  kernel_ns,  ///< Their summed work.
  launches,   ///< Calls that enqueued GPU work.
  graph_launches,
  input_stalls,  ///< Silences of the host that left the GPU idle and ended in a copy to it.
  host_stalls,   ///< Such silences with no copy.
  drains,        ///< Blocking calls that emptied the GPU.
  refill_ns,     ///< Launch gaps after drains that a queue of work would have hidden.
  to_device_bytes,
  to_device_ns,
  to_host_bytes,
  to_host_ns,
  pageable_bytes,
  pageable_ns,
  exposed_host_copy_ns,  ///< The part of BudgetPart::transfer that crossed between host and device.
  host_copy_ns,          ///< Time in which any such copy ran, hidden or not. Copies that overlap count once.
  staging_ns,            ///< Launch gaps spent inside a copy call, while it staged pageable memory.
  small_grid_ns,      ///< Compute time in which the running kernels had too few blocks for half of the SMs.
  host_wait_ns,       ///< The host inside blocking calls, whatever the GPU did.
  host_launch_ns,     ///< The host inside launches, or between two that are close together.
  host_silent_ns,     ///< The host making no call for 1 ms or more.
  inferred_input_ns,  ///< The part of IdleCause::input for which no call was recorded, only the gap and the
                      ///< copy.
  wrong_graph_ids,    ///< Graph nodes that carry the correlation id of another launch.
  held_ns,          ///< The part of IdleCause::queued in gaps too long to be the GPU's own, between kernels.
  silent_drain_ns,  ///< Idle time in silences that had begun while the GPU was still working.
  unseen_wait_ns,   ///< The part of that, and of IdleCause::host, where the host resumed as the GPU finished.
  upload_drain_ns,  ///< The part of IdleCause::sync that follows a copy to the GPU.
  side_copy_ns,     ///< Copies and memsets on other streams than the one that computes most.
  tokens,           ///< Of the whole job, if it says.
  shaped_matrix_ns,  ///< Matrix, convolution and attention kernels whose FLOPs follow from their operator's
                     ///< shapes.
  // For each KernelFix, in its order: the length of its kernels, what it would save, and their number.
  precision_ns,
  precision_saved_ns,
  precision_kernels,
  alignment_ns,
  alignment_saved_ns,
  alignment_kernels,
  fusion_ns,
  fusion_saved_ns,
  fusion_kernels,
  attention_ns,
  attention_saved_ns,
  attention_kernels,
  optimizer_ns,
  optimizer_saved_ns,
  optimizer_kernels,
  layout_ns,
  layout_saved_ns,
  layout_kernels,
  replayed_ns,  ///< The length of the steps that Step::replays stand for.
};
constexpr auto names_of(Tally) {
  return std::to_array<std::string_view>({"kernels",
                                          "kernel_ns",
                                          "launches",
                                          "graph_launches",
                                          "input_stalls",
                                          "host_stalls",
                                          "drains",
                                          "refill_ns",
                                          "to_device_bytes",
                                          "to_device_ns",
                                          "to_host_bytes",
                                          "to_host_ns",
                                          "pageable_bytes",
                                          "pageable_ns",
                                          "exposed_host_copy_ns",
                                          "host_copy_ns",
                                          "staging_ns",
                                          "small_grid_ns",
                                          "host_wait_ns",
                                          "host_launch_ns",
                                          "host_silent_ns",
                                          "inferred_input_ns",
                                          "wrong_graph_ids",
                                          "held_ns",
                                          "silent_drain_ns",
                                          "unseen_wait_ns",
                                          "upload_drain_ns",
                                          "side_copy_ns",
                                          "tokens",
                                          "shaped_matrix_ns",
                                          "precision_ns",
                                          "precision_saved_ns",
                                          "precision_kernels",
                                          "alignment_ns",
                                          "alignment_saved_ns",
                                          "alignment_kernels",
                                          "fusion_ns",
                                          "fusion_saved_ns",
                                          "fusion_kernels",
                                          "attention_ns",
                                          "attention_saved_ns",
                                          "attention_kernels",
                                          "optimizer_ns",
                                          "optimizer_saved_ns",
                                          "optimizer_kernels",
                                          "layout_ns",
                                          "layout_saved_ns",
                                          "layout_kernels",
                                          "replayed_ns"});
}

/// What a Share's name is, and what its time measures.
enum class Topic : std::uint8_t {
  kernel,          ///< A kernel; its work.
  range,           ///< An NVTX range family; the work launched inside it.
  sync_call,       ///< A blocking call; the idle time after it.
  sync_kernel,     ///< The kernel before such a call; the same.
  sync_range,      ///< The innermost range around such a call; the same.
  allocator_call,  ///< An allocation or free; the idle time in it.
  stall_range,     ///< The innermost range around a silence of the host; the idle time in it.
  compile_call,    ///< A call that loads or builds GPU code; the idle time in it.
  input_range,     ///< The part of `stall_range` that is IdleCause::input.
  module,          ///< A module's class; the work of its kernels.
  operator_work,   ///< An operator; the same. The count is of its calls.
  operator_flops,  ///< The same, for the calls whose FLOPs are known. The count is of those, in thousands.
  operator_bytes,  ///< Likewise for the bytes that they move.
  operator_slack,  ///< Likewise, and the count is the nanoseconds that reachable rates would save.
  // For each KernelFix, in its order: a module's class, and a Python line; what the fix would save there.
  precision_module,
  precision_line,
  alignment_module,
  alignment_line,
  fusion_module,
  fusion_line,
  attention_module,
  attention_line,
  optimizer_module,
  optimizer_line,
  layout_module,
  layout_line,
};
constexpr auto names_of(Topic) {
  return std::to_array<std::string_view>(
      {"kernel",           "range",          "sync_call",        "sync_kernel",
       "sync_range",       "allocator_call", "stall_range",      "compile_call",
       "input_range",      "module",         "operator_work",    "operator_flops",
       "operator_bytes",   "operator_slack", "precision_module", "precision_line",
       "alignment_module", "alignment_line", "fusion_module",    "fusion_line",
       "attention_module", "attention_line", "optimizer_module", "optimizer_line",
       "layout_module",    "layout_line"});
}

struct Share {
  Topic topic{};
  NameId name = kNoName;
  std::int64_t count = 0;
  Duration time{};

  bool operator==(const Share&) const = default;
};

/// One communication kernel.
struct Collective {
  Time start, end;
  Duration exposed{};  ///< Its part of BudgetPart::communication.
  NameId kernel = kNoName;
  NameId operation = kNoName;  ///< The NCCL range that it was launched in, such as `ncclAllReduce`.
  std::uint32_t stream = 0;
  std::uint64_t communicator = 0, bytes = 0;  ///< 0 if unknown.

  bool operator==(const Collective&) const = default;
};

/// One step or, once thinned, the sum of `count` neighbouring steps that share their flags.
struct Step {
  Time start, end;
  /// The steps' summed length. Less than `end - start` only where thinned steps span a hole.
  Duration length{};
  std::int64_t index = 0;  ///< Of the first step, counted from 0 in the order found.
  std::int64_t count = 1;
  StepSource source = StepSource::none;
  /// False for a step seen through the host's calls alone: it has no budget and no idle causes.
  bool measured = true;
  bool warmup = false;
  bool slow = false;
  StepClass step_class = StepClass::unknown;
  GpuLimit limit = GpuLimit::unknown;
  Budget budget;    ///< Adds up to `length`.
  IdleCauses idle;  ///< Adds up to the budget's idle part.
  PerEnum<Tally, std::int64_t> tallies;
  std::vector<Share> shares;            ///< By topic, then by name id; one entry for each pair.
  std::vector<Collective> collectives;  ///< By start. Empty once thinned; their time stays in `shares`.
  std::vector<CounterMean> counters;
  StackShares stacks;
  std::vector<Replay> replays;
  std::optional<std::int64_t> job_step;  ///< The job's own number for the first step.

  void take(const StepMark& mark) {
    job_step = mark.job_step();
    tallies[Tally::tokens] = mark.tokens;
  }

  /// The number by which the user knows the step.
  std::int64_t number() const { return job_step.value_or(index); }
  Duration mean_length() const { return length / std::max<std::int64_t>(count, 1); }
  Duration time(Tally tally) const { return Duration{tallies[tally]}; }
  bool operator==(const Step&) const = default;
};

/// Whether merging the two would keep what their flags say.
bool alike(const Step& a, const Step& b);

/// Adds a later step to `sum`, which may be empty (`count` 0). The class and limit become the longer one's.
void merge(Step& sum, const Step& later);

/// Restores the order of `shares`, adding up entries that share a topic and a name.
void normalize(std::vector<Share>& shares);

/// The shares of one topic, longest first.
std::vector<Share> ranked(const std::vector<Share>& shares, Topic topic, const Names& names);

/// Keeps the `most` longest shares of each topic, and folds the rest into one named Names::kOverflow.
void trim(std::vector<Share>& shares, std::size_t most, const Names& names);

}  // namespace stepscope
