// Collects what the job's threads are doing on the host. docs/internals/host-sampler.md describes it.
#include "agent/collector.h"

#include <system_error>
#include <utility>

#include "agent/collectors/host/sampler.h"
#include "agent/collectors/host/stack_table.h"

namespace stepscope::agent {
namespace {

/// A trace records everything, whatever that costs.
constexpr double kTraceHertz = 100;
/// In percent. An input stall that leaves the GPU busier than this is too small for a finding.
constexpr float kUtilizationOfAFedGpu = 97;
constexpr Duration kSilentAfter = 10s;
/// Samples are joined with calls of some tens of microseconds, so the two clocks are read this close
/// together.
constexpr Duration kClockReadingsApart = 20us;
/// Between two polls, the clocks drift apart by far less than this, unless one of them has stepped.
constexpr Duration kMostClockDrift = 5ms;

class HostCollector final : public Collector {
 public:
  explicit HostCollector(const CollectorContext& context)
      : router_(context.router), stacks_(router_.name_table()), paused_(context.settings.delay > Duration{}) {
    const settings::Settings& settings = context.settings;
    if (settings.sampling == 0) return;
    const bool traces = settings.mode == settings::Mode::trace;
    const SamplingRate rate(traces ? settings.sampling.value_or(kTraceHertz) : settings.sampling,
                            settings.budget);
    follow_clock();
    try {
      sampler_ = Sampler::start(rate, {.launches = {{context.first_thread, kMinTime}}, .paused = paused_});
    } catch (const std::system_error&) {
      router_.warn({"no_stacks", "the host cannot be sampled, because no thread could be started"});
    }
  }

  /// Pauses and hangs come at any time, so the host is sampled between windows too.
  void set_level(RecordingLevel /*level*/, bool paused) override { paused_ = paused; }
  void stop() override { stopped_ = true; }

  void poll() override {
    JobNews news = gather_news();
    if (!sampler_) return;
    const SamplerOutput output = sampler_->exchange(std::move(news));
    for (const Warning& warning : output.warnings) router_.warn(warning);
    if (router_.stood_down() || !follow_clock() || paused_) return;
    for (const Observation& seen : output.samples) record(seen);
  }

 private:
  JobNews gather_news() {
    JobState& job = router_.job();
    JobNews news{.paused = paused_,
                 .stopped = stopped_,
                 .silent = !job.unobservable && router_.now() - job.last_launch > kSilentAfter};
    // The thread that launched last goes first.
    for (const std::uint32_t thread : std::exchange(job.new_launchers, {}))
      news.launches[thread] = job.last_launch - 1ns;
    if (std::exchange(last_launch_, job.last_launch) != job.last_launch)
      news.launches[job.launching_thread] = job.last_launch;
    // A rank that waits for its input leaves its own GPU idle, whatever its peers' GPUs do.
    news.gpu_busy = !job.utilization.empty() && std::ranges::all_of(job.utilization, [](const auto& device) {
      return device.second >= kUtilizationOfAFedGpu;
    });
    news.window_opened = router_.level() > std::exchange(level_, router_.level());
    return news;
  }

  /// Places the sampler's clock on the recording's. False if that has stepped, so the samples have no place.
  bool follow_clock() {
    const Instant before = instant_now();
    const Time time = router_.clock().peek();
    const Duration apart = instant_now() - before;
    const Time origin = time - before.time_since_epoch() - apart / 2;
    const bool steady = std::chrono::abs(origin - origin_) <= kMostClockDrift + apart;
    if (!steady || apart <= kClockReadingsApart) origin_ = origin;
    return steady;
  }

  void record(const Observation& seen) {
    const HostSample sample{.start = origin_ + seen.start.time_since_epoch(),
                            .end = origin_ + seen.end.time_since_epoch(),
                            .weight = seen.weight,
                            .thread = seen.thread,
                            .stack = stacks_.intern(seen.stack),
                            .holder = stacks_.intern(seen.holder),
                            .workers = seen.workers,
                            .reason = seen.reason,
                            .process = seen.workers > 0 ? HostProcess::worker : HostProcess::main};
    router_.store(sample);
    router_.analyse(sample);
  }

  Router& router_;
  StackTable stacks_;
  std::shared_ptr<Sampler> sampler_;
  Time origin_;  ///< The recording's time at the zero of the sampler's clock.
  Time last_launch_;
  RecordingLevel level_ = router_.level();
  bool paused_, stopped_ = false;
};

}  // namespace

std::unique_ptr<Collector> make_host_collector(const CollectorContext& context) {
  return std::make_unique<HostCollector>(context);
}

}  // namespace stepscope::agent
