// What a job did, in the form that the passes read. Every source and the agent produce these records.
// docs/internals/adding-a-record.md says how to add a kind.
#pragma once

#include <cstdint>
#include <tuple>
#include <variant>
#include <vector>

#include "trace/counters.h"
#include "trace/host_sample.h"
#include "trace/names.h"
#include "trace/operator_range.h"
#include "trace/step_mark.h"
#include "trace/time.h"

namespace stepscope {

/// `graph` is a whole CUDA graph launch, recorded without its nodes.
enum class OpKind : std::uint8_t { kernel, graph, copy, memset };

enum class CopyDirection : std::uint8_t { none, to_device, to_host, on_device, peer, other };
constexpr auto names_of(CopyDirection) {
  return std::to_array<std::string_view>({"none", "to_device", "to_host", "on_device", "peer", "other"});
}

/// The direction of a CUpti_ActivityMemcpyKind, which Nsight's `copyKind` equals.
constexpr CopyDirection copy_direction(std::int64_t copy_kind) {
  switch (copy_kind) {
    case 1:
    case 3:
    case 11: return CopyDirection::to_device;
    case 2:
    case 4:
    case 12: return CopyDirection::to_host;
    case 5:
    case 6:
    case 7:
    case 8: return CopyDirection::on_device;
    case 10:
    case 13: return CopyDirection::peer;
    default: return CopyDirection::other;
  }
}

/// The host's side of a copy.
enum class HostMemory : std::uint8_t { unknown, pageable, pinned };

/// The host's side of a copy whose memory kinds follow Nsight's convention (CUPTI's less 1).
constexpr HostMemory host_memory(CopyDirection direction, std::int64_t source_kind,
                                 std::int64_t target_kind) {
  if (direction != CopyDirection::to_device && direction != CopyDirection::to_host)
    return HostMemory::unknown;
  const std::int64_t kind = direction == CopyDirection::to_device ? source_kind : target_kind;
  return kind == 0 ? HostMemory::pageable : kind == 1 ? HostMemory::pinned : HostMemory::unknown;
}

/// How a kernel was launched. All 0 where the source does not say.
struct LaunchShape {
  std::uint32_t blocks = 0;        ///< In the grid; saturates.
  std::uint32_t shared_bytes = 0;  ///< Static and dynamic, per block.
  std::uint16_t threads = 0;       ///< Per block.
  std::uint16_t registers = 0;     ///< Per thread.

  auto operator<=>(const LaunchShape&) const = default;
};

/// What becomes of a record that arrives after the analysis has moved past its time.
enum class IfLate : std::uint8_t {
  drop,      ///< It is counted as lost, as is one whose times are impossible.
  postpone,  ///< It takes effect at the time that the analysis has reached.
  keep,      ///< It is used as it is.
};

/// How the stages that carry every kind of record treat one kind.
struct RecordTraits {
  IfLate if_late = IfLate::drop;
  Duration lead{};  ///< How far ahead of the other kinds it is handed on.
};
template <class Record>
inline constexpr RecordTraits kTraitsOf{};

/// Where a record stands in a stream of activity.
constexpr Time stream_time(const auto& record) { return record.start; }
/// Orders records of one instant by their content, so that the order in which they arrived never shows.
constexpr int tie_break(const auto&, const Names&) { return 0; }

/// A kernel, copy, memset or graph on the GPU.
struct GpuOp {
  Time start, end;
  std::uint64_t bytes = 0;
  std::uint32_t correlation = 0;  ///< 0 if unknown.
  std::uint32_t stream = 0;
  NameId name = kNoName;  ///< Kernels only: the demangled name.
  LaunchShape shape;
  OpKind kind = OpKind::kernel;
  CopyDirection direction = CopyDirection::none;
  HostMemory memory = HostMemory::unknown;
  bool graph_node = false;
};
inline auto tie_break(const GpuOp& op, const Names& names) {
  return std::tuple(op.end, op.kind, names[op.name], op.bytes, op.correlation, op.stream);
}

/// A runtime or driver call on the host.
struct ApiCall {
  Time start, end;
  std::uint32_t correlation = 0;
  std::uint32_t thread = 0;
  NameId name = kNoName;  ///< With or without its suffix: `cudaLaunchKernel_v7000`.
};
/// GPU times are interpolated onto the host's clock, so an op can seem to start a little before its launch.
template <>
inline constexpr RecordTraits kTraitsOf<ApiCall>{.lead = 1ms};
/// The outer call comes first.
inline auto tie_break(const ApiCall& call, const Names& names) {
  return std::tuple(-to_ns(call.end), names[call.name], call.correlation);
}

/// A closed NVTX range, or a torch.profiler annotation.
struct Range {
  Time start, end;
  std::uint32_t thread = 0;
  NameId name = kNoName;  ///< The label or, to save memory, its range_family().
  /// From the payload of NCCL's ranges; 0 where there is none.
  std::uint64_t communicator = 0, bytes = 0;
  StepMark mark;
};
/// A range is known only once it closes, and an outer one can stay open for the whole run.
constexpr Time stream_time(const Range& range) { return range.end; }
/// The inner range comes first.
inline auto tie_break(const Range& range, const Names& names) {
  return std::tuple(-to_ns(range.start), names[range.name], range.thread);
}

/// A sample covers a stretch that has passed, so a late one is still of use.
template <>
inline constexpr RecordTraits kTraitsOf<CounterSample>{.if_late = IfLate::keep};
inline auto tie_break(const CounterSample& sample, const Names&) {
  return std::tuple(sample.counter, sample.end);
}

template <>
inline constexpr RecordTraits kTraitsOf<HostSample>{.if_late = IfLate::keep};
inline auto tie_break(const HostSample& sample, const Names&) { return sample.thread; }

/// What was being recorded. A recording is at `gpu` until a CoverageChange says otherwise.
enum class Coverage : std::uint8_t {
  nothing,  ///< Paused, stood down, or records were lost.
  calls,    ///< API calls and NVTX, but no GPU work.
  gpu,      ///< GPU work too.
};
constexpr auto names_of(Coverage) { return std::to_array<std::string_view>({"nothing", "calls", "gpu"}); }

struct CoverageChange {
  Time start;
  Coverage coverage = Coverage::gpu;
};
template <>
inline constexpr RecordTraits kTraitsOf<CoverageChange>{.if_late = IfLate::postpone};

/// Work that a process gave to another of its GPUs. It shows that the launch was not lost.
struct OpElsewhere {
  Time start;
  std::uint32_t correlation = 0;
};
template <>
inline constexpr RecordTraits kTraitsOf<OpElsewhere>{.if_late = IfLate::postpone};
inline auto tie_break(const OpElsewhere& op, const Names&) { return op.correlation; }

/// A stretch of one rank's activity: a device's work and counters, and its process's calls and ranges.
struct Activity {
  std::vector<GpuOp> ops;
  std::vector<ApiCall> calls;
  std::vector<Range> ranges;
  std::vector<CounterSample> counters;
  std::vector<CoverageChange> coverage;
  std::vector<OpElsewhere> elsewhere;
  std::vector<OperatorRange> operators;
  std::vector<HostSample> samples;

  /// The one list of record kinds.
  static constexpr std::tuple kLists{&Activity::ops,       &Activity::calls,    &Activity::ranges,
                                     &Activity::counters,  &Activity::coverage, &Activity::elsewhere,
                                     &Activity::operators, &Activity::samples};

  template <class Record>
  std::vector<Record>& list() {
    return this->*std::get<std::vector<Record> Activity::*>(kLists);
  }

  /// Empties every list and keeps its memory.
  void clear();
};

/// Calls `visit` once for each kind of record, with that kind's list from each of the activities.
void for_each_kind(auto&& visit, auto&... activities) {
  const auto visit_kind = [&](auto list) { visit(activities.*list...); };
  std::apply([&](auto... lists) { (visit_kind(lists), ...); }, Activity::kLists);
}

inline void Activity::clear() {
  for_each_kind([](auto& records) { records.clear(); }, *this);
}

template <class... Records>
std::variant<Records...> any_of_kinds(std::tuple<std::vector<Records> Activity::*...>);
using AnyRecord = decltype(any_of_kinds(Activity::kLists));

template <template <class> class Holder, class... Records>
std::tuple<Holder<Records>...> one_for_each(std::variant<Records...>);
/// A tuple with one Holder for each kind of record.
template <template <class> class Holder>
using PerKind = decltype(one_for_each<Holder>(AnyRecord{}));

}  // namespace stepscope
