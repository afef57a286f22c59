// One device's sources in the driver and in DCGM. Any call here may hang.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/collectors/counters/reader.h"
#include "trace/text.h"

namespace stepscope::agent {

class DriverSources {
 public:
  /// `uuid` may start with "GPU-" or "MIG-". `source` is `automatic`, `gpm`, `dcgm` or `basic`.
  DriverSources(std::string_view uuid, CounterSource source, Duration period, std::int64_t epoch_ns)
      : uuid_(uuid.starts_with("GPU-") || uuid.starts_with("MIG-") ? uuid.substr(4) : uuid),
        mig_(uuid.starts_with("MIG-")),
        source_(source),
        period_(period),
        epoch_ns_(epoch_ns) {}

  /// Opens the sources if they are closed, and otherwise reads them. One that fails is left out.
  void advance(Time now) noexcept {
    try {
      // Opening can take seconds, after which `now` would be no time to start a sample at.
      open_ ? read(now) : open();
    } catch (...) {
      readers_.clear();  // Only a lack of memory gets here, and the job needs that more than we do.
    }
  }

  /// Reads them a last time, and closes them.
  void close(Time now) noexcept {
    if (open_) advance(now);
    readers_.clear();
    open_ = false;
  }

  /// From the next advance(), samples `source` as well as what nvidia-smi shows.
  void switch_to(CounterSource source) {
    source_ = source;
    open_ = false;
  }

  Time open_since() const {
    Time since = kMaxTime;
    for (const auto& reader : readers_) since = std::min(since, reader->open_since());
    return since;
  }

  // What has come of the calls so far; the owner takes these away.
  std::vector<CounterSample> samples;
  std::vector<Warning> warnings;

 private:
  void open() {
    open_ = true;
    readers_.clear();
    try {
      readers_.push_back(open_nvml(uuid_));
      readers_.push_back(open_host_memory());
      if (source_ != CounterSource::basic) readers_.push_back(open_profiling());
    } catch (const CountersUnavailable& failure) {
      warnings.push_back(no_counters(failure.what()));
    }
  }

  std::unique_ptr<CounterReader> open_profiling() const {
    const auto dcgm = [&] {
      if (mig_) throw CountersUnavailable("stepscope does not read DCGM's counters of a MIG instance");
      return open_dcgm(uuid_, period_, epoch_ns_);
    };
    if (source_ == CounterSource::dcgm) return dcgm();
    if (auto gpm = open_gpm(uuid_)) return gpm;
    constexpr std::string_view kNoGpm = "this GPU has no GPM, which came with Hopper";
    if (source_ == CounterSource::gpm) throw CountersUnavailable(std::string(kNoGpm));
    try {
      return dcgm();
    } catch (const CountersUnavailable& failure) {
      throw CountersUnavailable(sformat("{}, and {}", kNoGpm, failure.what()));
    }
  }

  void read(Time now) {
    for (auto& reader : readers_) {
      try {
        reader->read(now, samples);
      } catch (const CountersUnavailable& failure) {
        warnings.push_back(no_counters(failure.what()));
        reader = nullptr;
      }
    }
    std::erase(readers_, nullptr);
  }

  std::string uuid_;
  bool mig_;
  CounterSource source_;
  Duration period_;
  std::int64_t epoch_ns_;
  bool open_ = false;
  std::vector<std::unique_ptr<CounterReader>> readers_;
};

}  // namespace stepscope::agent
