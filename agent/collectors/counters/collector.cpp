// Collects the GPU's counters. NVML and DCGM can hang, so they run on a helper thread. PM sampling is part of
// CUPTI, and runs on the session's. Nothing is loaded until the job uses a device.
#include <map>
#include <set>
#include <system_error>
#include <utility>

#include "agent/collector.h"
#include "agent/collectors/counters/driver_sources.h"
#include "agent/collectors/counters/helper_thread.h"
#include "agent/collectors/counters/reader.h"
#include "agent/collectors/cupti/ownership.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// The session waits for the helper for no longer than the shortest tick.
constexpr Duration kHelperTimeout = 250ms;
/// Opening NVML can take a second or two, so only a longer wait means that it hangs.
constexpr Duration kHungAfter = 3s;
/// Steps wait for their samples, so a source that falls further behind than this loses them.
constexpr Duration kLongestLag = 3s;
/// A trace is short, so it reads NVML and DCGM more often.
constexpr Duration kMonitorSamplePeriod = 1s, kTraceSamplePeriod = 200ms;

struct SampledDevice {
  GpuInfo gpu;
  /// The helper's while it is busy, and otherwise ours.
  std::unique_ptr<DriverSources> driver;
  Time driver_since = kMaxTime;
  bool wants_pm = false;
  std::unique_ptr<PmReader> pm;
  /// Whether `driver` must take over from PM sampling, once it is ours again.
  bool falling_back = false;
  std::optional<CounterSample> utilization;

  /// It makes no CUPTI call.
  void give_up_pm() {
    falling_back |= std::exchange(wants_pm, false);
    pm = nullptr;
  }
};

class CounterCollector final : public Collector {
 public:
  explicit CounterCollector(const CollectorContext& context)
      : router_(context.router),
        source_(context.settings.counters),
        period_(context.settings.mode == settings::Mode::trace ? kTraceSamplePeriod : kMonitorSamplePeriod),
        pm_context_{context.cupti.api(), router_.clock().epoch_ns(),
                    [this](const Warning& warning) { warn(warning); }} {}

  /// Counters cost the job nothing, so they are read between windows too.
  void set_level(RecordingLevel /*level*/, bool paused) override { paused_ = paused; }
  void stop() override { paused_ = true; }
  Time complete_until() const override { return paused_ || devices_.empty() ? kMaxTime : complete_until_; }

  void end_tick() override {
    if (router_.stood_down()) leave_cupti_alone();
    for (const int index : router_.devices_in_use()) add_device(index);
    const Time before = std::exchange(now_, router_.now());
    if (now_ < before) due_ = now_;  // The clock was set back.
    paused_ ? release() : sample();
    for (const auto& [index, device] : devices_) {
      const bool recent = device.utilization && now_ - device.utilization->end <= kLongestLag;
      router_.job().utilization[index] = recent ? std::optional(device.utilization->value) : std::nullopt;
    }
  }

 private:
  void add_device(int index) {
    const GpuInfo& gpu = router_.gpu(index);
    if (source_ == CounterSource::off || gpu.uuid.empty() || devices_.contains(index)) return;
    const bool pm = source_ == CounterSource::pm;
    auto driver = std::make_unique<DriverSources>(gpu.uuid, pm ? CounterSource::basic : source_, period_,
                                                  router_.clock().epoch_ns());
    devices_.emplace(index, SampledDevice{.gpu = gpu, .driver = std::move(driver), .wants_pm = pm});
    due_ = kMinTime;
  }

  void sample() {
    for (auto& [index, device] : devices_)
      if (device.wants_pm) read_pm(index, device);
    if (take_from_helper() && now_ >= due_ && !devices_.empty()) {
      // The first call only opens the sources, so the next follows at once.
      // Ticks jitter, and one that came a little early would put the sample off by a whole tick.
      due_ = due_ == kMinTime ? now_ : now_ + period_ * 9 / 10;
      ask_helper(&DriverSources::advance);
    }
    Time open = now_;
    for (const auto& [index, device] : devices_)
      open = std::min({open, device.driver_since, device.pm ? device.pm->open_since() : kMaxTime});
    complete_until_ = std::max({complete_until_, open, now_ - kLongestLag});
  }

  /// Takes the last samples, and hands the counters back. A later sample() opens them again.
  void release() {
    for (auto& [index, device] : devices_)
      if (device.pm) read_pm(index, device);
    if (helper_ && take_from_helper()) ask_helper(&DriverSources::close);
    due_ = kMinTime;
    complete_until_ = std::max(complete_until_, now_);
  }

  void leave_cupti_alone() {
    if (source_ == CounterSource::pm) source_ = CounterSource::automatic;
    for (auto& [index, device] : devices_) device.give_up_pm();
  }

  /// In a pause it releases the counters too. If PM sampling fails, the other sources replace it.
  void read_pm(int index, SampledDevice& device) {
    try {
      if (!device.pm) device.pm = open_pm(index, device.gpu, pm_context_);
      paused_ ? std::exchange(device.pm, nullptr)->release(pm_samples_) : device.pm->read(now_, pm_samples_);
    } catch (const CountersUnavailable& failure) {
      warn({"counters_unavailable", sformat("no counters per kernel: {}. Tracing goes on", failure.what())});
      device.give_up_pm();
    }
    deliver(index, pm_samples_);
  }

  /// False while the helper is still at work.
  bool take_from_helper() {
    if (helper_ && helper_->busy()) {
      if (std::chrono::steady_clock::now() - asked_ > kHungAfter)
        warn(no_counters("NVML or DCGM does not answer"));
      return false;
    }
    for (auto& [index, device] : devices_) {
      deliver(index, device.driver->samples);
      for (const Warning& warning : std::exchange(device.driver->warnings, {})) warn(warning);
      if (std::exchange(device.falling_back, false)) {
        device.driver->switch_to(CounterSource::automatic);
        due_ = kMinTime;
      }
      device.driver_since = device.driver->open_since();
    }
    return true;
  }

  void ask_helper(void (DriverSources::*action)(Time) noexcept) {
    std::vector<DriverSources*> sources;
    sources.reserve(devices_.size());
    for (const auto& [index, device] : devices_) sources.push_back(device.driver.get());
    try {
      if (!helper_) helper_.emplace();
    } catch (const std::system_error&) {
      return warn(no_counters("no thread could be started"));
    }
    asked_ = std::chrono::steady_clock::now();
    const auto task = [sources, action, time = now_] {
      for (DriverSources* source : sources) (source->*action)(time);
    };
    helper_->run(task, kHelperTimeout);
    take_from_helper();
  }

  void deliver(int index, std::vector<CounterSample>& samples) {
    // The heap keeps what we have freed, so our peak is what we may add to the process's memory.
    own_mib_ = std::max(own_mib_, static_cast<float>(router_.own_memory_bytes()) / (1 << 20));
    for (CounterSample& sample : samples) {
      if (sample.counter == Counter::host_memory_mib) sample.value = std::max(sample.value - own_mib_, 0.F);
      if (sample.counter == Counter::utilization) devices_.at(index).utilization = sample;
      if (sample.start < complete_until_) continue;
      router_.store(index, sample);
      router_.analyse(index, sample);
    }
    samples.clear();
  }

  /// Once for each reason, of which one id has several.
  void warn(const Warning& warning) {
    if (told_.insert(warning.message).second) router_.warn(warning);
  }

  Router& router_;
  CounterSource source_;
  const Duration period_;
  const PmContext pm_context_;
  std::map<int, SampledDevice> devices_;
  std::set<std::string> told_;
  std::vector<CounterSample> pm_samples_;
  std::optional<HelperThread> helper_;
  std::chrono::steady_clock::time_point asked_;
  Time now_ = kMinTime, due_ = kMinTime, complete_until_ = kMinTime;
  float own_mib_ = 0;
  bool paused_ = false;
};

}  // namespace

std::unique_ptr<Collector> make_counter_collector(const CollectorContext& context) {
  return std::make_unique<CounterCollector>(context);
}

}  // namespace stepscope::agent
