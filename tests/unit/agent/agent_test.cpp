#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <map>
#include <random>

#include "agent/pipeline/bad_timestamps.h"
#include "agent/pipeline/coverage_log.h"
#include "agent/pipeline/name_table.h"
#include "agent/pipeline/watermark.h"
#include "agent/policy/governor.h"
#include "agent/policy/leak_watch.h"

namespace stepscope::agent {
using namespace settings;
namespace {

/// A job of even steps, which the governor sees whole wherever it records throughout.
struct SimulatedJob {
  Duration step = 20ms;
  std::int64_t launches = 2000;  ///< In a step.
  double starved = 0.7;          ///< The share of a step in which the GPU waits for launches.
  float utilization = 30;
  Duration epoch = 1'700'000'000s;
  Settings settings{.kernels = KernelPolicy::on};
  Abilities abilities;
  std::optional<Duration> changes_at;

  Step seen_step(bool measured) const {
    Step seen{.length = step, .source = StepSource::nvtx, .measured = measured};
    seen.tallies[Tally::launches] = launches;
    seen.tallies[Tally::kernels] = measured ? launches : 0;
    seen.idle[IdleCause::launch] = measured ? scaled(step, starved) : Duration{};
    seen.tallies[Tally::host_launch_ns] = step.count();
    seen.counters = {{Counter::utilization, utilization, 1}};
    return seen;
  }

  /// The decision at each tick, by the wall clock.
  std::map<Duration, RecordingLevel> run(Duration length) const {
    Governor governor(settings, abilities);
    std::map<Duration, RecordingLevel> decisions;
    RecordingLevel level = RecordingLevel::none;
    Duration unbroken{};
    for (Duration now{}; now < length; now += Governor::kTick) {
      const std::int64_t launched = now * launches / step;
      if (now == changes_at) governor.trace_soon(step);
      const RecordingLevel next =
          governor.decide({Time{now}, epoch + now, {launched, launched, 0, now}, utilization});
      if (next != level) unbroken = -step;
      decisions[epoch + now] = level = next;
      for (unbroken += Governor::kTick; unbroken >= step; unbroken -= step) {
        if (level >= RecordingLevel::calls) governor.observe(seen_step(level == RecordingLevel::gpu));
        if (level != RecordingLevel::gpu) governor.observe_counted(seen_step(false));
      }
    }
    return decisions;
  }

  double traced_share(Duration length) const {
    const auto decisions = run(length);
    const auto traced =
        std::ranges::count_if(decisions, [](auto tick) { return tick.second == RecordingLevel::gpu; });
    return static_cast<double>(traced) / static_cast<double>(decisions.size());
  }
};

TEST(Governor, TracesWithoutPauseWhileTheHostRunsAhead) {
  EXPECT_EQ((SimulatedJob{.launches = 500, .starved = 0.01}).traced_share(10min), 1);
}

TEST(Governor, KeepsAHostBoundJobWithinTheBudget) {
  constexpr double kCostWhileOn = 0.13;
  const double share = SimulatedJob{}.traced_share(1h);
  EXPECT_LT(share * kCostWhileOn, 0.01);
  EXPECT_GT(share, 0.002);
  EXPECT_GT((SimulatedJob{.settings = {.budget = 0.1, .kernels = KernelPolicy::on}}).traced_share(1h),
            4 * share);
}

TEST(Governor, RanksThatStartedApartShareTheirWindows) {
  const SimulatedJob first, second{.epoch = first.epoch + 7500ms};
  const auto theirs = second.run(20min);
  int shared = 0;
  for (const auto& [wall, level] : first.run(20min)) {
    if (wall < first.epoch + 1min) continue;
    EXPECT_EQ(level == RecordingLevel::gpu, theirs.at(wall) == RecordingLevel::gpu);
    shared += level == RecordingLevel::gpu ? 1 : 0;
  }
  EXPECT_GT(shared, 5);
}

TEST(Governor, AWindowHoldsSeveralStepsHoweverLongTheyAre) {
  const SimulatedJob job{.step = 60s, .launches = 1'000'000};
  std::vector<Duration> windows;
  RecordingLevel last = RecordingLevel::none;
  for (const auto& [wall, level] : job.run(16h)) {
    if (level == RecordingLevel::gpu && last != level) windows.emplace_back();
    if (level == RecordingLevel::gpu) windows.back() += Governor::kTick;
    last = level;
  }
  ASSERT_GE(windows.size(), 3);
  windows.pop_back();
  EXPECT_GE(std::ranges::min(windows), 4 * job.step);
}

TEST(Governor, OnlyABusyGpuGetsALaunchingHostItsKernelsTraced) {
  EXPECT_EQ((SimulatedJob{.utilization = 30, .settings = {}}).traced_share(10min), 0);
  EXPECT_GT(
      (SimulatedJob{.launches = 500, .starved = 0, .utilization = 99, .settings = {}}).traced_share(10min),
      0.99);
}

TEST(Governor, KernelsAreTracedWhereTheCallsProveNoClass) {
  EXPECT_GT((SimulatedJob{.utilization = 60, .settings = {}}).traced_share(1min), 0);
  EXPECT_EQ((SimulatedJob{.utilization = 60, .settings = {.kernels = KernelPolicy::off}}).traced_share(1min),
            0);
}

TEST(Governor, AChangeInTheStepsBringsAWindowForwardAndAddsNone) {
  const SimulatedJob even, changing{.changes_at = 70s};
  const auto traces_soon = [](const SimulatedJob& job) {
    const auto decisions = job.run(80s);
    return std::any_of(decisions.find(job.epoch + 70s), decisions.find(job.epoch + 75s),
                       [](auto tick) { return tick.second == RecordingLevel::gpu; });
  };
  EXPECT_FALSE(traces_soon(even));
  EXPECT_TRUE(traces_soon(changing));
  EXPECT_EQ(changing.traced_share(10min), even.traced_share(10min));
}

TEST(Governor, NeverSwitchesACuptiThatCouldDeadlock) {
  EXPECT_EQ((SimulatedJob{.abilities = {.can_switch = false}}).traced_share(10min), 1);
}

TEST(HostLoad, WaitsDuringStartUpDoNotCount) {
  for (const std::int64_t setups : {0, 1}) {
    HostLoad load(true);
    for (int tick = 1; tick <= 10; ++tick)
      load.take({.now = Time{tick * 500ms}, .host = {tick * 100, tick * 100, tick * setups, tick * 50ms}});
    EXPECT_EQ(load.host_mostly_waits(), setups == 0);
  }
}

TEST(HostLoad, AHostThatIsBlockedBetweenItsLaunchesWaitsThoughNoMillisecondLacksOne) {
  for (const Duration blocked : {200ms, 300ms}) {
    HostLoad load(true);
    for (int tick = 1; tick <= 10; ++tick)
      load.take(
          {.now = Time{tick * 500ms}, .host = {tick * 900, tick * 600, 0, tick * 500ms, tick * blocked}});
    EXPECT_EQ(load.host_mostly_waits(), blocked > 250ms);
  }
}

TEST(CoverageLog, ItsChangesGiveTheLesserOfPlanAndCeilingAtEveryTime) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    CoverageLog log;
    std::map<Time, RecordingLevel> plan{{kMinTime, RecordingLevel::gpu}}, ceiling = plan, told = plan;
    for (Time now{10s}, cap_from; now < Time{40s}; now += 1s) {
      const auto level = static_cast<RecordingLevel>(random() % 4);
      if (random() % 2 == 0) {
        log.plan(now, plan[now] = level);
      } else if (level != log.ceiling()) {
        cap_from = std::max(cap_from + 1s, now - 1s * static_cast<int>(random() % 5));
        log.cap(cap_from, ceiling[cap_from] = level);
      }
      for (const auto& [start, level] : log.take_changes()) told.emplace(start, level);
    }
    const auto at = [](const auto& changes, Time time) {
      return std::prev(changes.upper_bound(time))->second;
    };
    for (Time time{500ms}; time < Time{41s}; time += 1s)
      ASSERT_EQ(at(told, time), std::min(at(plan, time), at(ceiling, time)));
  }
}

/// Flushes twice a second from `from` to `to`.
void flush_through(Watermark& watermark, Duration from, Duration to, std::optional<Time> oldest_lent = {}) {
  for (Duration now = from; now <= to; now += 500ms) watermark.flushed(Time{now}, oldest_lent, 0);
}

TEST(Watermark, WaitsForACallThatMayStillBeBlockingButNotForEver) {
  Watermark watermark;
  watermark.add_record(Watermark::call_source(1, false), Time{10s}, true);
  flush_through(watermark, 10s, 25s);
  EXPECT_EQ(watermark.time(), Time{10s});
  flush_through(watermark, 25s, 60s);
  EXPECT_GT(watermark.time(), Time{58s});
}

TEST(Watermark, WaitsThroughATenMinuteKernelWhoseBufferIsKept) {
  Watermark watermark;
  watermark.add_record(Watermark::kGpuSource, Time{10s}, true);
  flush_through(watermark, 10s, 10min, Time{10s});
  EXPECT_LE(watermark.time(), Time{10s});
}

TEST(Watermark, MovesOnWhenTooManyRecordsWaitBehindIt) {
  Watermark watermark;
  for (int second = 1; second <= 20; ++second) watermark.flushed(Time{1s * second}, Time{}, second * 100'000);
  EXPECT_GE(watermark.time(), Time{17s});
}

TEST(BadTimestamps, IdsPlaceUntimedWorkBetweenItsNeighboursEvenAsTheyWrap) {
  BadTimestamps bad_timestamps;
  bad_timestamps.good({.start = Time{5s}, .end = Time{6s}, .correlation = 2});
  bad_timestamps.bad(1);
  bad_timestamps.good({.start = Time{2s}, .end = Time{3s}, .correlation = UINT32_MAX});
  const BadTimestamps::Change change = bad_timestamps.review(Time{7s});
  EXPECT_EQ(change.began, Time{2s});
  EXPECT_EQ(change.ended, Time{6s});
}

TEST(ControlReader, AJobThatRunsOutOfDescriptorsDoesNotHearOldRequestsAgain) {
  const std::filesystem::path folder = testing::TempDir() + "stepscope-control-" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  send_request(folder, Request::pause);
  ControlReader reader(folder);

  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  reader.poll();
  setrlimit(RLIMIT_NOFILE, &usual);

  send_request(folder, Request::capture);
  EXPECT_EQ(reader.poll(), std::vector{Request::capture});
  std::filesystem::remove_all(folder);
}

/// When the watch acts on a job that made 2 MiB of records a second, and whose size in MiB is `resident`.
std::optional<double> seconds_until_leak(const std::function<double(double seconds)>& resident,
                                         Duration step = 30ms) {
  LeakWatch watch(2 << 20, step);
  for (Duration elapsed{}; elapsed < 10h; elapsed += watch.period())
    if (watch.leaks(elapsed, std::llround(resident(ratio(elapsed, 1s)) * (1 << 20))))
      return ratio(elapsed, 1s);
  return std::nullopt;
}

TEST(LeakWatch, ActsOnceRecordsHavePiledUpTo128MiB) {
  EXPECT_EQ(seconds_until_leak([](double seconds) { return 2 * seconds; }), 64);
}

TEST(LeakWatch, LeavesAloneATraceThatGrowsTheJobAndEnds) {
  EXPECT_EQ(seconds_until_leak([](double seconds) { return 50 * std::min(seconds, 30.0); }), std::nullopt);
}

TEST(LeakWatch, WaitsForEightStepsHoweverLongTheyAre) {
  EXPECT_EQ(seconds_until_leak([](double seconds) { return 2 * seconds; }, 60s), 480);
}

TEST(LeakWatch, FindsASlowLeakBeneathBatchesThatComeAndGo) {
  std::mt19937 random(1);
  const auto found = seconds_until_leak(
      [&](double seconds) { return 0.05 * seconds + 500.0 * static_cast<double>(random() % 2); });
  EXPECT_LT(0.05 * found.value_or(1e9), 128);
}

TEST(NameTable, KernelsHaveThreeNames) {
  NameTable name_table(1U << 20U);
  const KernelNames kernel = name_table.kernel("_ZN2at12_GLOBAL__N_14fillIiEEvPT_");
  EXPECT_EQ(name_table.names()[kernel.demangled], "void at::(anonymous namespace)::fill<int>(int*)");
  EXPECT_EQ(name_table.names()[kernel.bare], "fill");
  EXPECT_EQ(name_table.names()[name_table.kernel("f").demangled], "f");
}

TEST(NameTable, KernelNamesThatNeverRepeatLeaveRoomForLabelsAndCalls) {
  NameTable name_table(1U << 16U);
  for (int index = 0; index < 50'000; ++index) name_table.kernel(("kernel_" + std::to_string(index)).c_str());
  EXPECT_LT(name_table.names().size(), 300);
  EXPECT_NE(name_table.label("step #"), Names::kOverflow);
  EXPECT_NE(name_table.call("cudaFree"), Names::kOverflow);
}

}  // namespace
}  // namespace stepscope::agent
