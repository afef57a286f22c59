// What the collectors have last seen of the job.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "agent/policy/host_load.h"
#include "trace/info.h"
#include "trace/names.h"

namespace stepscope::agent {

/// Collectors keep this up at every level, so that a stall shows between windows too.
struct JobState {
  Time last_work_end, last_range_end, last_call_end, last_kernel_start;
  std::string_view last_call, last_collective;  ///< Empty if there was none. Their text is never freed.
  bool last_call_enqueued = false;
  Time last_launch;
  std::uint32_t launching_thread = 0;
  std::set<std::uint32_t> new_launchers;  ///< Threads that launching has passed to. Emptied at each poll.
  std::int64_t launch_handovers = 0;      ///< At least how often launching has passed to another thread.
  NameId last_kernel = kNoName;
  bool records_held_back = false;  ///< Some are overdue, as happens while a kernel runs on and on.
  bool unobservable = false;       ///< No records would come even if the job were working.

  std::int64_t records = 0;
  HostCounter host;
  std::map<std::uint64_t, CommunicatorCount> communicators;
  std::map<std::uint32_t, std::uint32_t> context_devices;
  std::map<int, std::optional<float>> utilization;  ///< NVML's recent figure for each device, from 0 to 100.
};

}  // namespace stepscope::agent
