// What the sampler's thread hands to the session's, which makes a HostSample of it.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "trace/host_sample.h"

namespace stepscope::agent {

/// The sampler keeps the machine's time, since it must not call CUPTI.
using Instant = std::chrono::steady_clock::time_point;
inline Instant instant_now() { return std::chrono::steady_clock::now(); }

/// One hash of two, in which their order counts.
constexpr std::uint64_t mixed(std::uint64_t hash, std::uint64_t more) {
  hash = (hash * 0x9E37'79B9'7F4A'7C15 + more + 1) * 0xD6E8'FEB8'6659'FD93;
  return hash ^ (hash >> 32U);
}

struct PythonFunction {
  std::string file, name;  ///< From 3.11 on, the name is qualified: "Image.resize".
  std::uint64_t hash = 0;
};

struct PythonFrame {
  std::shared_ptr<const PythonFunction> function;
  int line = 0;

  std::uint64_t hash() const { return mixed(function->hash, line); }
  /// Whether its file's path ends so and, unless `name` is empty, its function or method has that name.
  bool is(std::string_view file_end, std::string_view name = {}) const {
    const std::string_view qualified = function->name;
    return function->file.ends_with(file_end) &&
           (name.empty() || qualified.substr(qualified.rfind('.') + 1) == name);
  }
};

/// Outermost first.
using PythonStack = std::vector<PythonFrame>;

struct Observation {
  Instant start, end;
  Duration weight{};
  std::uint32_t thread = 0;
  HostReason reason = HostReason::unknown;
  PythonStack stack, holder;
  std::uint16_t workers = 0;  ///< 0 unless it is of a worker.
};

}  // namespace stepscope::agent
