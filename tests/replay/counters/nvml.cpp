// A fake libnvidia-ml.so.1 with one GPU. Its types follow nvml.h, and on purpose not the agent's copies.
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "replay/counters/recorded.h"

namespace {

using namespace replay;

enum Result { kSuccess, kUninitialized, kInvalidArgument, kNotSupported, kNoPermission, kNotFound = 6 };

struct GpmMetric {
  unsigned id;
  Result status;
  double value;
  char *short_name, *long_name, *unit;
};

struct GpmMetrics {
  unsigned version, count;
  const Nanos *first, *second;
  GpmMetric metrics[333];
};

std::atomic<bool> initialized;
int gpu, mig_slice;  // Their addresses are the handles.
constexpr unsigned kMigInstance = 7;

Result query(const void* device) {
  if (!initialized) return kUninitialized;
  while (cue_due("nvml-hangs")) pause();
  return device == &gpu ? kSuccess : kInvalidArgument;
}

template <class T>
Result answer(const void* device, T* out, T value) {
  const Result result = query(device);
  if (result == kSuccess) *out = value;
  return result;
}

Result text(char* out, unsigned size, const char* value) {
  std::snprintf(out, size, "%s", value);
  return kSuccess;
}

/// The real figure covers the last 1/6 to 1 s.
double busy() { return busy_share(now() - 1'000'000'000 / 6, now()); }

std::optional<double> gpm_value(unsigned id, const Counters& counters) {
  switch (id) {
    case 2: return counters[kSmActive];
    case 3: return counters[kOccupancy];
    case 5: return counters[kTensor];
    case 10: return counters[kDramRead] + counters[kDramWrite];
    case 12: return counters[kIssue];
    default: return std::nullopt;
  }
}

Result snapshot(const void* device, Nanos* sample) {
  return cue("nvml-forbidden") ? kNoPermission : answer(device, sample, now());
}

}  // namespace

extern "C" {

Result nvmlInit_v2() {
  initialized = true;
  return kSuccess;
}
Result nvmlShutdown() { return kSuccess; }
Result nvmlSystemGetDriverVersion(char* out, unsigned size) { return text(out, size, "580.65.06"); }
Result nvmlDeviceGetName(void* /*device*/, char* out, unsigned size) {
  return text(out, size, "NVIDIA H100 80GB HBM3");
}
Result nvmlDeviceGetCount_v2(unsigned* count) { return answer(&gpu, count, 1U); }

Result nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  return answer<void*>(index == 0 ? &gpu : nullptr, device, &gpu);
}

Result nvmlDeviceGetHandleByUUID(const char* uuid, void** device) {
  const bool mig = cue("nvml-mig").has_value();
  if (std::strlen(uuid) != 40 || std::strncmp(uuid, mig ? "MIG-" : "GPU-", 4) != 0) return kNotFound;
  jobs_uuid() = uuid;
  return answer<void*>(&gpu, device, mig ? &mig_slice : &gpu);
}

Result nvmlDeviceGetDeviceHandleFromMigDeviceHandle(void* slice, void** device) {
  return answer<void*>(slice == &mig_slice ? &gpu : nullptr, device, &gpu);
}

Result nvmlDeviceGetGpuInstanceId(void* slice, unsigned* id) {
  return answer(slice == &mig_slice ? &gpu : nullptr, id, kMigInstance);
}

Result nvmlDeviceGetUtilizationRates(void* device, std::array<unsigned, 2>* gpu_and_memory) {
  if (cue("nvml-mig")) return kNotSupported;
  return answer(device, gpu_and_memory, {static_cast<unsigned>(std::lround(100 * busy())), 0});
}

Result nvmlDeviceGetClockInfo(void* device, int type, unsigned* mhz) {
  return answer(device, mhz, type == 2 ? 2619U : cue_due("nvml-throttle") ? 1200U : 1980U);
}

Result nvmlDeviceGetPowerUsage(void* device, unsigned* milliwatts) {
  return answer(device, milliwatts, static_cast<unsigned>(100'000 + 500'000 * busy()));
}

Result nvmlDeviceGetMemoryInfo(void* device, std::array<std::uint64_t, 3>* total_free_used) {
  if (device == &mig_slice) return answer(&gpu, total_free_used, {10ULL << 30U, 7ULL << 30U, 3ULL << 30U});
  static const Nanos first = now();
  const double mib_a_second = std::strtod(cue("nvml-leak").value_or("0").c_str(), nullptr);
  const auto leaked = static_cast<std::uint64_t>(mib_a_second * static_cast<double>(now() - first) / 1e9)
                      << 20U;
  return answer(device, total_free_used, {80ULL << 30U, (60ULL << 30U) - leaked, (20ULL << 30U) + leaked});
}

Result nvmlDeviceGetCurrentClocksEventReasons(void* device, std::uint64_t* reasons) {
  const bool throttled = cue_due("nvml-throttle");
  return answer<std::uint64_t>(device, reasons,
                               throttled ? std::strtoull(cue("nvml-throttle")->c_str(), nullptr, 0) : 0);
}

Result nvmlGpmQueryDeviceSupport(void* device, unsigned* version_and_support) {
  if (version_and_support[0] != 1) return kInvalidArgument;
  return answer(device, &version_and_support[1], cue("nvml-no-gpm") ? 0U : 1U);
}

Result nvmlGpmSampleAlloc(Nanos** sample) {
  *sample = new Nanos{};
  return kSuccess;
}

Result nvmlGpmSampleFree(const Nanos* sample) {
  delete sample;
  return kSuccess;
}

Result nvmlGpmSampleGet(void* device, Nanos* sample) {
  return cue("nvml-mig") ? kNotSupported : snapshot(device, sample);
}

Result nvmlGpmMigSampleGet(void* device, unsigned instance, Nanos* sample) {
  return instance == kMigInstance ? snapshot(device, sample) : kInvalidArgument;
}

Result nvmlGpmMetricsGet(GpmMetrics* request) {
  if (request->version != 1 || *request->second - *request->first <= 100'000'000) return kInvalidArgument;
  const std::optional<Counters> counters = estimated_counters(*request->first, *request->second);
  for (unsigned i = 0; i < request->count; ++i) {
    GpmMetric& metric = request->metrics[i];
    const std::optional<double> value = counters ? gpm_value(metric.id, *counters) : std::nullopt;
    metric.status = value ? kSuccess : kNotSupported;
    metric.value = value.value_or(0);
  }
  return kSuccess;
}

}  // extern "C"
