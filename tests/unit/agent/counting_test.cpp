#include <gtest/gtest.h>

#include "agent/counting/step_counter.h"
#include "trace/statistics.h"
#include "unit/simulated_job.h"

namespace stepscope::agent {
namespace {

using analysis::CallKind;

/// A loop whose kernels are traced for half a second in every two.
class WindowedLoop : public testing::TestWithParam<bool> {
 protected:
  void run(int steps, const std::function<void(int)>& body, const std::function<void(int)>& between = {}) {
    for (int step = 0; step < steps; ++step) {
      const Time began = job.now;
      body(step);
      if (GetParam()) job.range("step #", began);
      job.pause(1us);
      if (between) between(step);
    }
    job.synchronize();
    record();
  }

  void train(int layers = 4) {
    job.forward(layers, 500us);
    job.thread = 2;
    for (int i = 0; i < layers; ++i) job.kernel("gemm_nt", 1ms), job.kernel("norm_backward", 500us);
    job.thread = 1;
  }
  void train_and_wait(int layers = 4) { train(layers), job.update(), job.synchronize(); }

  RecordingLevel level_at(Time time) const {
    return blind.holds(time)                      ? RecordingLevel::none
           : time.time_since_epoch() % 2s < 500ms ? RecordingLevel::gpu
                                                  : RecordingLevel::steps;
  }

  /// What the agent gives the analysis and the history of calls.
  Activity recorded_part(CallHistory& history) {
    Activity seen;
    for (Time tick{}; tick < job.now + 500ms; tick += 500ms) {
      history.cover(tick, level_at(tick));
      seen.coverage.push_back(
          {tick, level_at(tick) == RecordingLevel::gpu ? Coverage::gpu : Coverage::nothing});
    }
    std::vector<ApiCall> calls = job.activity.calls;
    for (const GpuOp& op : job.activity.ops)
      if (level_at(calls[op.correlation - 1].start) == RecordingLevel::gpu) seen.ops.push_back(op);
    std::ranges::shuffle(calls, std::mt19937(1));
    analysis::CallCatalog catalog(*job.names);
    for (const ApiCall& call : calls) {
      history.add({call.start, call.end}, call.thread, catalog.traits(call.name).kind, false);
      if (level_at(call.end) == RecordingLevel::gpu) seen.calls.push_back(call);
    }
    for (const Range& range : job.activity.ranges) {
      history.add({range.end, range.name});
      if (level_at(range.end) == RecordingLevel::gpu) seen.ranges.push_back(range);
    }
    return seen;
  }

  void record() {
    CallHistory history;
    StepCounter counter(history, *job.names, [&](Step step) { stored.push_back(std::move(step)); });
    analysis::Analyzer analyzer(*job.names, {}, {},
                                {.step = [&](Step step) { counter.add(std::move(step)); },
                                 .cut = [&](const analysis::StepView& view) { counter.note_cut(view); }});
    analyzer.feed(recorded_part(history), kMinTime);
    for (Time tick{}; tick < job.now; tick += 500ms) {
      history.complete_until(tick);
      analyzer.feed({}, tick);
      counter.advance(analyzer.settled_until());
      history.forget_before(counter.needs_calls_from());
    }
    history.complete_until(kMaxTime);
    analyzer.finish();
    counter.finish();
  }

  /// Each step is stored once, and begins where the one before it ended.
  void expect_all(int steps, Duration usual) const {
    std::vector<Duration> lengths;
    for (std::size_t i = 0; i < stored.size(); ++i) {
      ASSERT_EQ(stored[i].index, std::ssize(lengths));
      ASSERT_EQ(to_ns(stored[i].start), to_ns(i > 0 ? stored[i - 1].end : stored[i].start)) << i;
      lengths.insert(lengths.end(), static_cast<std::size_t>(stored[i].count), stored[i].mean_length());
    }
    ASSERT_EQ(std::ssize(lengths), steps);
    EXPECT_NEAR(ratio(median(lengths), usual), 1, 0.03);
    EXPECT_LT(3 * std::ranges::count(stored, true, &Step::measured), steps);
  }

  std::vector<Step> slow_steps() const {
    std::vector<Step> slow;
    std::ranges::copy_if(stored, std::back_inserter(slow), &Step::slow);
    return slow;
  }

  static constexpr Duration kStep = 15400us;
  analysis::SimulatedJob job;
  Interval blind;
  std::vector<Step> stored;
};

INSTANTIATE_TEST_SUITE_P(WithAndWithoutRanges, WindowedLoop, testing::Bool());

TEST_P(WindowedLoop, NoStepIsLostOrCountedTwiceAtAWindowsEdge) {
  run(600, [&](int) { train_and_wait(); });
  expect_all(600, kStep);
  EXPECT_EQ(slow_steps().size(), 0U);
}

TEST_P(WindowedLoop, AHostThatOnlyLaunchesIntoAFullQueueIsTimedAtTheGpusPace) {
  run(500, [&](int) { job.micro_batch(40, 50us), job.update(); });
  expect_all(500, 14780us);
  EXPECT_EQ(slow_steps().size(), 0U);
}

TEST_P(WindowedLoop, StepsThatAreLaunchedAtOnceShareTheWaitForThem) {
  run(600, [&](int step) {
    train(), job.update();
    if (step % 10 == 9) job.synchronize();
  });
  expect_all(600, kStep);
  EXPECT_EQ(slow_steps().size(), 0U);
}

TEST_P(WindowedLoop, MicroBatchesAreNotSteps) {
  run(200, [&](int) { train(), train(), train_and_wait(); });
  expect_all(200, 45400us);
}

TEST_P(WindowedLoop, StepsMayDifferInTheirLaunches) {
  std::mt19937 random(1);
  run(600, [&](int) { train_and_wait(random() % 2 == 0 ? 4 : 3 + static_cast<int>(random() % 3)); });
  expect_all(600, kStep);
}

TEST_P(WindowedLoop, EverySilenceIsOneSlowStepWhereverItFalls) {
  constexpr Duration kPause = 710ms;
  run(
      1000, [&](int) { train_and_wait(); }, [&](int step) { job.pause(step % 50 == 45 ? kPause : 0ms); });
  expect_all(1000, kStep);
  EXPECT_EQ(slow_steps().size(), 20U);
  for (const Step& step : slow_steps()) {
    EXPECT_EQ(step.count, 1);
    EXPECT_NEAR(ratio(step.time(Tally::host_silent_ns), kPause), 1, 0.01);
  }
}

TEST_P(WindowedLoop, AnEvaluationIsOneSlowStepAndLoggingIsNone) {
  const auto log_and_evaluate = [&](int step) {
    if (step % 70 == 69) job.kernel("norm", 10us), job.synchronize();
    for (int batch = 0; step == 200 && batch < 300; ++batch) job.forward(4, 500us), job.synchronize();
  };
  run(
      600, [&](int) { train_and_wait(); }, log_and_evaluate);
  expect_all(600, kStep);
  ASSERT_EQ(slow_steps().size(), 1U);
  EXPECT_NEAR(ratio(slow_steps()[0].length, 2700ms), 1, 0.02);
}

TEST_P(WindowedLoop, ANewPatternIsLearnedInTheNextWindowAndCountedFromItsStart) {
  run(600, [&](int step) {
    if (step < 200) return train_and_wait();
    job.load_batch(), job.micro_batch(4, 500us), job.update(), job.synchronize("cudaMemcpy");
  });
  expect_all(600, kStep);
}

TEST_P(WindowedLoop, TimeThatWasNotObservedHasNoStep) {
  blind = {Time{3s}, Time{5s}};
  run(600, [&](int) { train_and_wait(); });
  Duration covered{};
  for (const Step& step : stored) {
    EXPECT_EQ(overlap({step.start, step.end}, blind), Duration{});
    covered += step.length;
  }
  EXPECT_GT(covered + 3 * kStep, job.now.time_since_epoch() - blind.length());
  EXPECT_EQ(slow_steps().size(), 0U);
}

/// The longest of 20 untraced steps of 200 ms and 200 launches, whose host a full queue holds back. The first
/// traced step begins `lead` after the host has launched them.
Duration longest_before_a_window(Duration lead) {
  Duration longest{};
  GpuPace pace([&](const Step& step) { longest = std::max(longest, step.length); });
  pace.set_usual_length(200ms);
  Time now{};
  pace.begin(now, now);
  for (; now < Time{4s}; now += 200ms)
    pace.add({.when = {now, now + 200ms}, .source = StepSource::nvtx, .launches = 200, .throttled = 199ms});
  pace.end_at(now + lead);
  return longest;
}

TEST(GpuPace, TheLeadThatAFullQueueHoldsIsNoPauseButALongerOneIs) {
  EXPECT_EQ(longest_before_a_window(1024ms), 200ms);
  EXPECT_EQ(longest_before_a_window(5s), 5200ms);
}

TEST(CallHistory, KeepsNeitherAPollingThreadNorTheDriverCallInsideARuntimeCall) {
  CallHistory history;
  history.add({Time{21us}, Time{29us}}, 1, CallKind::launch, true);
  history.add({Time{40us}, Time{50us}}, 2, CallKind::wait, false);
  history.add({Time{20us}, Time{30us}}, 1, CallKind::launch, false);
  history.add({Time{60us}, Time{70us}}, 1, CallKind::wait, false);
  history.complete_until(Time{1s});
  ASSERT_EQ(history.count(), 2);
  EXPECT_EQ(history.at(0)->start, Time{20us});
  EXPECT_EQ(history.at(1)->context.kind(), CallKind::wait);
}

}  // namespace
}  // namespace stepscope::agent
