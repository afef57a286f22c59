// Reads the Chrome trace that torch.profiler exports: its JSON as plain values, and those as records.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>

#include "source/input/byte_stream.h"
#include "source/trace.h"
#include "trace/info.h"
#include "trace/operator_cost.h"
#include "trace/records.h"

namespace stepscope::source {

enum class TorchKind : std::uint8_t {
  kernel,
  copy,
  memset,
  call,
  python,  ///< A call of a function or a module.
  annotation,
  op,
  link_start,  ///< A mark on a forward operator, which has the id of a `link_end` on its backward one.
  link_end,
};

/// Its text lives until the next event.
struct TorchEvent {
  TorchKind kind{};
  std::string_view name;
  std::optional<Duration> start, length;  ///< `start` counts from TorchHeader::base.
  std::int64_t pid = 0, tid = 0;
  std::optional<std::int64_t> device, stream;
  std::int64_t correlation = 0, bytes = 0;
  LaunchShape shape;
  /// PyTorch 2.2 and later describe the collective that an NCCL kernel carries out.
  std::string_view collective, element_type, group_name, group_ranks;
  std::int64_t elements_in = 0, elements_out = 0;
  /// An operator's sequence number, a Python call's id, or a link's id.
  std::int64_t number = -1;
  std::int64_t caller = 0, forward_thread = 0;  ///< Of a Python call, and of a backward operator.
  OperandText operands;
  std::string_view call_stack;  ///< As JSON.
};

constexpr bool on_gpu(TorchKind kind) { return kind <= TorchKind::memset; }
constexpr bool is_link(TorchKind kind) { return kind >= TorchKind::link_start; }

struct TorchHeader {
  Duration base{};  ///< Since the Unix epoch.
  ProcessInfo process;
  std::map<int, GpuInfo> gpus;
  std::int64_t unreadable_events = 0;
};

/// Visits the events of the kinds above, in the file's order, while `visit` returns true. Throws Error, and
/// ForeignFile or NoGpuWork where one of those is the cause.
TorchHeader read_torch_events(ByteStream& bytes, const std::function<bool(const TorchEvent&)>& visit);

/// Whose trace it is and when it began, without reading its events. Throws as above, but never NoGpuWork.
struct TorchPreview {
  ProcessInfo process;
  std::optional<Duration> started;  ///< Since the Unix epoch.
};
TorchPreview preview_torch_trace(ByteStream& bytes);

/// Fills `trace` and leaves it unsealed. Throws as read_torch_events() does.
void read_torch_trace(ByteStream& bytes, Trace& trace, const ReadOptions& options);

}  // namespace stepscope::source
