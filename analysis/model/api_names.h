// What a CUDA call's name says about it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "trace/names.h"

namespace stepscope::analysis {

enum class CallKind : std::uint8_t {
  other,   ///< Getters and queries, which cost next to nothing and prove nothing.
  launch,  ///< Enqueues a kernel or a memset.
  graph_launch,
  copy,  ///< Enqueues a copy, and returns at once unless the memory is pageable.
  blocking_copy,
  wait,         ///< Blocks until GPU work is done.
  ordering,     ///< Records an event, or makes a stream wait for one.
  allocation,   ///< Allocates, frees, maps or pins memory.
  compilation,  ///< Loads or builds GPU code.
  capture,      ///< Begins or ends the capture of a graph, during which launches run nothing.
};

constexpr bool enqueues(CallKind kind) { return kind >= CallKind::launch && kind <= CallKind::blocking_copy; }

CallKind call_kind(std::string_view name);

/// `cudaLaunchKernel_ptsz_v7000` gives `cudaLaunchKernel`.
std::string_view plain_call_name(std::string_view name);

/// What the passes need to know of a call.
struct CallTraits {
  CallKind kind = CallKind::other;
  bool driver = false;  ///< Of the driver API, which the runtime's calls are made of.
  bool sets_memory = false;
  bool waits_for_device = false, waits_for_stream = false;
  bool holds_stream = false;  ///< Makes a stream wait for an event.
  bool frees_now = false;     ///< A free that first waits for the device.
  bool begins_capture = false;
  bool ends_capture = false;  ///< Or builds the graph, which follows that.
};

/// The traits of one table's names, each worked out once.
class CallCatalog {
 public:
  explicit CallCatalog(const Names& names) : names_(names) {}

  CallTraits traits(NameId name) {
    return name < traits_.size() && traits_[name] ? *traits_[name] : learn(name);
  }

 private:
  CallTraits learn(NameId name);

  const Names& names_;
  std::vector<std::optional<CallTraits>> traits_;
};

}  // namespace stepscope::analysis
