// The sources of counters, and what they have in common.
#pragma once

#include <dlfcn.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

#include "agent/collectors/cupti/api.h"
#include "trace/counters.h"
#include "trace/info.h"

namespace stepscope::agent {

/// Why a source gives nothing, and what the user can do about it.
struct CountersUnavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline Warning no_counters(const std::string& reason) {
  return {"counters_unavailable", "no hardware counters: " + reason + ". Tracing goes on"};
}

/// One source of one device's counters. Its constructor and read() throw CountersUnavailable.
class CounterReader {
 public:
  CounterReader() = default;
  CounterReader(const CounterReader&) = delete;
  CounterReader& operator=(const CounterReader&) = delete;
  virtual ~CounterReader() = default;

  /// Appends the samples that have ended since the last call. The first call only starts the clock.
  virtual void read(Time now, std::vector<CounterSample>& samples) = 0;

  /// Where the next sample will start.
  Time open_since() const { return since_; }

 protected:
  bool started() const { return since_ != kMaxTime; }

  Time since_ = kMaxTime;
};

/// What nvidia-smi shows: utilization, clocks, power, memory and throttle reasons.
std::unique_ptr<CounterReader> open_nvml(std::string_view uuid);
/// The host's memory, which is the same for each of the process's devices.
std::unique_ptr<CounterReader> open_host_memory();
/// GPU performance monitoring (GPM). Null on a GPU that lacks it, as those before Hopper do.
std::unique_ptr<CounterReader> open_gpm(std::string_view uuid);
/// DCGM's profiling fields, from the host engine on this machine. `epoch_ns` is the Unix time of Time{}.
std::unique_ptr<CounterReader> open_dcgm(std::string_view uuid, Duration period, std::int64_t epoch_ns);

/// A driver library whose functions all return 0 for success. It is never unloaded: it may run threads.
class DriverLibrary {
 public:
  /// What call() returns for a function that this version lacks; it is NVML's code for that.
  static constexpr int kNoSuchFunction = 13;

  explicit DriverLibrary(const char* soname) : handle_(dlopen(soname, RTLD_LAZY | RTLD_LOCAL)) {}

  bool loaded() const { return handle_ != nullptr; }

  /// The arguments' types must be exactly the function's.
  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(loaded() ? dlsym(handle_, name) : nullptr);
    return function != nullptr ? function(arguments...) : kNoSuchFunction;
  }

 private:
  void* handle_;
};

/// CUPTI's PM sampling: counters often enough to tell one kernel from the next.
/// Destroying one makes no CUPTI call, since CUPTI may no longer be ours: release() first where it is.
class PmReader : public CounterReader {
 public:
  /// Appends the last samples, and hands the GPU's counters back.
  virtual void release(std::vector<CounterSample>& samples) = 0;
};

struct PmContext {
  const CuptiApi& cupti;
  std::int64_t epoch_ns;  ///< CUPTI's timestamp at Time{}.
  std::function<void(const Warning&)> warn;
};

/// A failure, here or in read(), leaves the counters released. `context` must outlive the reader.
std::unique_ptr<PmReader> open_pm(int device, const GpuInfo& gpu, const PmContext& context);

}  // namespace stepscope::agent
