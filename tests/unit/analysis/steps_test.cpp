// Finding the steps of jobs that give no help, or misleading help.
#include <gtest/gtest.h>

#include "trace/text.h"
#include "unit/simulated_job.h"

namespace stepscope::analysis {
namespace {

/// A loop of `count` steps may lose its first and last to the phase at which it is cut. Those that are found
/// must follow one another.
void expect_steps(const RankResult& rank, StepSource source, std::size_t count) {
  EXPECT_EQ(name_of(rank.step_source), name_of(source));
  EXPECT_LE(rank.steps.size(), count);
  EXPECT_GE(rank.steps.size() + 2, count);
  for (std::size_t i = 1; i < rank.steps.size(); ++i) EXPECT_EQ(rank.steps[i].start, rank.steps[i - 1].end);
}

/// An update that no name gives away, as XLA's fusions are.
void anonymous_update(SimulatedJob& job) {
  for (int i = 0; i < 12; ++i) job.kernel(sformat("fusion_{}", i % 3), 50us);
}

TEST(Steps, MicroBatchRangesAreNotSteps) {
  SimulatedJob job;
  for (int step = 0; step < 10; ++step) {
    for (int micro = 0; micro < 4; ++micro) {
      const Time since = job.now;
      job.micro_batch();
      job.range(sformat("iteration {}", step * 4 + micro), since);
    }
    job.update();
  }
  expect_steps(job.judge(), StepSource::optimizer, 10);
  expect_steps(job.judge({.step_range = "iteration"}), StepSource::user, 40);
}

TEST(Steps, EpochRangesAreNotSteps) {
  SimulatedJob job;
  for (int epoch = 0; epoch < 4; ++epoch) {
    const Time since = job.now;
    for (int step = 0; step < 8; ++step) job.micro_batch(), job.update();
    job.range(sformat("epoch {}", epoch), since);
  }
  expect_steps(job.judge(), StepSource::optimizer, 32);
}

TEST(Steps, AccumulationIsSeenWithoutNamedOptimizerKernels) {
  for (const bool copies : {false, true}) {
    SimulatedJob job;
    for (int step = 0; step < 10; ++step) {
      for (int micro = 0; micro < 4; ++micro) {
        if (copies) job.load_batch();
        job.micro_batch();
      }
      anonymous_update(job);
    }
    expect_steps(job.judge(), StepSource::period, 10);
  }
}

TEST(Steps, LoggingEveryFewStepsDoesNotMakeALongerStep) {
  SimulatedJob job;
  for (int step = 0; step < 60; ++step) {
    job.load_batch();
    job.micro_batch();
    anonymous_update(job);
    if (step % 10 != 9) continue;
    job.kernel("mean", 5us);
    job.copy(CopyDirection::to_host, 4, 2us);
    job.synchronize();
  }
  expect_steps(job.judge(), StepSource::period, 60);
}

TEST(Steps, EvaluationPhasesAreSlowStepsWithThatCause) {
  for (const bool named : {true, false}) {
    SimulatedJob job;
    for (int step = 1; step <= 90; ++step) {
      job.load_batch();
      job.micro_batch();
      named ? job.update() : anonymous_update(job);
      for (int batch = 0; step % 20 == 0 && batch < 10; ++batch) job.load_batch(), job.forward();
    }
    const RankResult rank = job.judge();
    expect_steps(rank, named ? StepSource::optimizer : StepSource::period, 90);
    EXPECT_EQ(rank.verdict.step_class, StepClass::gpu);
    ASSERT_NE(finding(rank, FindingId::slow_steps), nullptr);
    EXPECT_PRED2(contains, finding(rank, FindingId::slow_steps)->evidence, "evaluation");
  }
}

TEST(Steps, LayersOfADeepForwardPassAreNotSteps) {
  SimulatedJob job;
  for (int step = 0; step < 8; ++step) job.forward(48);
  expect_steps(job.judge(), StepSource::period, 8);
}

TEST(Steps, ShapesThatChangeEveryStepKeepThePeriod) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    SimulatedJob job;
    std::mt19937 random(seed);
    for (int step = 0; step < 40; ++step) {
      const auto shape = random() % 9;
      job.kernel("embed", 100us);
      for (int layer = 0; layer < 6; ++layer) {
        job.kernel("norm", 50us);
        job.kernel(sformat("gemm_tile_{}", shape), 100us * (shape + 1));
        job.kernel("gelu", 50us);
        for (int more = 0; more < 4; ++more) job.kernel("add", 20us);
        if (shape == 3) job.kernel("split_k", 20us);
      }
    }
    expect_steps(job.judge(), StepSource::period, 40);
  }
}

TEST(Steps, ALoopOfOneKernelHasAStepForEach) {
  SimulatedJob job;
  job.load_batch();
  for (int step = 0; step < 30; ++step) job.kernel("stencil", 2ms);
  const RankResult rank = job.judge();
  expect_steps(rank, StepSource::period, 30);
  EXPECT_EQ(rank.step_time, 2001us);
}

TEST(Steps, APipelineOnAnotherThreadAndStreamDoesNotDisturbThem) {
  SimulatedJob job;
  std::mt19937 random(2);
  for (int step = 0; step < 30; ++step) {
    job.micro_batch(8);
    std::tie(job.thread, job.stream) = std::pair(2, 9);
    for (auto n = random() % 5; n > 0; --n) job.kernel("decode_jpeg", 100us);
    std::tie(job.thread, job.stream) = std::pair(1, 7);
    anonymous_update(job);
    job.synchronize();
  }
  expect_steps(job.judge(), StepSource::period, 30);
}

TEST(Steps, AGraphLaunchIsAStepAndItsCaptureIsNot) {
  SimulatedJob job;
  for (int eager = 0; eager < 3; ++eager) job.micro_batch(), job.update();
  for (int step = 0; step < 12; ++step) job.graph(std::vector<std::string>(40, "gemm"), 200us);
  expect_steps(job.judge(), StepSource::period, 12);
}

TEST(Steps, ACaptureThatStartsAndStopsMidStepKeepsOnlyWholeSteps) {
  SimulatedJob job;
  job.micro_batch(2), job.update();
  for (int step = 0; step < 6; ++step) job.micro_batch(), job.update();
  job.forward();
  const RankResult rank = job.judge();
  ASSERT_EQ(rank.steps.size(), 6U);
  for (const Step& step : rank.steps) EXPECT_EQ(step.tallies[Tally::kernels], 32);
}

TEST(Steps, ARangeWhoseWorkTheCaptureCutShortIsNoStep) {
  SimulatedJob job;
  for (int step = 0; step < 6; ++step) {
    const Time since = job.now;
    job.micro_batch(), job.update();
    job.range("step", since);
  }
  job.activity.ops.resize(4 * 32 + 10);
  const RankResult rank = job.judge();
  expect_steps(rank, StepSource::nvtx, 4);
  for (const Step& step : rank.steps) EXPECT_EQ(step.tallies[Tally::kernels], 32);
}

TEST(Steps, LaunchesForAnotherGpuAtTheEndOfEachRangeDoNotCostTheLast) {
  SimulatedJob job;
  for (int step = 0; step < 4; ++step) {
    const Time since = job.now;
    job.micro_batch(), job.update();
    job.call("cudaLaunchKernel");
    job.range("step", since);
  }
  EXPECT_EQ(job.judge().steps.size(), 4U);
}

TEST(Steps, AFewShortStepsAreNotSplitIntoTheirLayers) {
  for (const int layers : {2, 3, 4}) {
    SimulatedJob job;
    for (int step = 0; step < 4; ++step) {
      for (int i = 0; i < 6 * layers; ++i) job.kernel(sformat("layer_{}", i % 6), 1ms);
      job.kernel("apply", 1ms);
    }
    expect_steps(job.judge(), StepSource::period, 4);
  }
}

TEST(Steps, WorkQueuedBeforeTheCaptureBeganIsNotShuffledIntoLaterSteps) {
  SimulatedJob job;
  Time began;
  for (int step = 0; step < 12; ++step) {
    if (step == 4) began = job.now;
    job.micro_batch(), job.update();
  }
  std::erase_if(job.activity.calls, [&](const ApiCall& call) { return call.start < began; });
  const RankResult rank = job.judge();
  expect_steps(rank, StepSource::optimizer, 12);
  for (const Step& step : rank.steps) EXPECT_EQ(step.tallies[Tally::kernels], 32);
}

TEST(Steps, WorkQueuedBeforeTheCaptureBeganIsNoPartOfTheFirstRange) {
  SimulatedJob job;
  for (int step = 0; step < 4; ++step) job.micro_batch(), job.update();
  job.activity.calls.clear();
  const Time since = job.now;
  job.pause(10us);
  job.micro_batch(), job.update();
  job.range("step", since);
  const RankResult rank = job.judge();
  ASSERT_FALSE(rank.steps.empty());
  for (const Step& step : rank.steps) EXPECT_EQ(step.tallies[Tally::kernels], 32);
}

TEST(Steps, StepsQueuedBeforeTheCaptureBeganAreNotTakenForLayersOfOneThread) {
  SimulatedJob job;
  Time began;
  for (int step = 0; step < 6; ++step) {
    if (step == 5) began = job.now;
    job.forward();
    job.thread = 2;
    for (int i = 0; i < 4; ++i) job.kernel("gemm_nt", 200us), job.kernel("norm_backward", 200us);
    job.thread = 1;
    anonymous_update(job);
  }
  std::erase_if(job.activity.calls, [&](const ApiCall& call) { return call.start < began; });
  expect_steps(job.judge(), StepSource::period, 6);
}

TEST(Steps, AKernelThatComesTwiceAStepAmongStreamsThatRaceDoesNotHalveIt) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    SimulatedJob job;
    std::mt19937 random(seed);
    for (int half = 0; half < 14; ++half) {
      job.kernel("reduce", 100us);
      std::vector<int> order(40 + random() % 2);
      std::iota(order.begin(), order.end(), 0);
      for (std::size_t i = 1; i + 4 < order.size(); i += 4) std::shuffle(&order[i], &order[i + 4], random);
      for (const int kernel : order) job.kernel(sformat("part_{}_{}", half % 2, kernel), 100us);
    }
    job.activity.calls.clear();
    expect_steps(job.judge(), StepSource::period, 7);
  }
}

TEST(Steps, GapsBetweenAGraphsNodesAreQueuedEvenWithNoRecordOfItsLaunch) {
  SimulatedJob job;
  for (int step = 0; step < 12; ++step) job.graph({"embed", "gemm", "gelu", "gemm", "loss", "adam"}, 3us);
  job.activity.calls.clear();
  EXPECT_EQ(name_of(job.judge().verdict.step_class), "gpu_bound");
}

TEST(Steps, AnOptimizerInsideTheBackwardPassDoesNotMakeEachLayerAStep) {
  SimulatedJob job;
  for (int step = 0; step < 12; ++step) {
    job.thread = 1;
    job.load_batch(), job.forward(8);
    job.thread = 2;
    for (int layer = 0; layer < 8; ++layer)
      job.kernel("gemm_nt", 200us), job.kernel("norm_backward", 200us), job.update();
  }
  const RankResult rank = job.judge();
  expect_steps(rank, StepSource::period, 12);
  EXPECT_TRUE(rank.verdict.findings.empty());
}

TEST(Steps, WarmUpIsFoundNotAssumed) {
  for (const int warmup : {0, 1, 7}) {
    SimulatedJob job;
    for (int step = 0; step < 30; ++step) {
      const Time since = job.now;
      job.micro_batch(4, step < warmup ? 900us : 200us);
      job.range("step", since);
    }
    const RankResult rank = job.judge();
    EXPECT_EQ(std::ranges::count_if(rank.steps, &Step::warmup), warmup);
    EXPECT_EQ(std::ranges::count_if(rank.steps, &Step::slow), 0);
  }
}

/// A running job's marked steps of about 100 ms, of which the first `warmup` wait for the host.
std::vector<Step> early_steps(int count, int warmup, Coverage coverage = Coverage::gpu, bool waits = true) {
  SimulatedJob job;
  job.cover(coverage);
  for (int step = 0; step < count; ++step) {
    const Time since = job.now;
    job.pause(step < warmup ? 900ms : waits ? 0ms : 50ms);
    job.micro_batch(4, 3300us);
    if (waits) job.synchronize();
    job.range(sformat("{} {}", kMarkedStep, step), since);
  }
  Analyzer analyzer(*job.names, {}, {}, {[](const Step&) { ADD_FAILURE() << "warm-up was judged"; }});
  analyzer.feed(job.activity, job.now + 1s);
  return analyzer.early_steps();
}

TEST(Steps, MarkedStepsAreShownEarlyOnceTheyHaveSettled) {
  EXPECT_TRUE(early_steps(3, 0).empty());
  EXPECT_TRUE(early_steps(7, 3).empty());
  for (const auto& [count, warmup] : {std::pair(5, 0), {5, 1}, {9, 3}}) {
    const std::vector<Step> steps = early_steps(count, warmup);
    ASSERT_EQ(std::ssize(steps), count - 1);
    EXPECT_EQ(std::ranges::count_if(steps, &Step::warmup), warmup);
    EXPECT_EQ(steps.back().step_class, StepClass::gpu);
  }
}

TEST(Steps, CallsAloneShowNoEarlyStepsOfAHostThatMayRunAhead) {
  EXPECT_TRUE(early_steps(12, 0, Coverage::calls, false).empty());
  const std::vector<Step> steps = early_steps(12, 0, Coverage::calls);
  ASSERT_FALSE(steps.empty());
  EXPECT_NEAR(to_ms(steps.back().length), 99, 1);
  EXPECT_EQ(steps.back().step_class, StepClass::unknown);
}

TEST(Steps, MarkedStepsComeOutPromptlyAfterALongPause) {
  SimulatedJob job;
  for (int step = 0; step < 130; ++step) {
    job.pause(step == 100 ? 70s : 0s);
    const Time since = job.now;
    job.micro_batch(4, 3300us), job.synchronize();
    job.range(sformat("{} {}", kMarkedStep, step), since);
  }
  int count = 0;
  Analyzer analyzer(*job.names, {}, {}, {[&](const Step&) { ++count; }});
  analyzer.feed(job.activity, job.now);
  EXPECT_GE(count, 118);
}

TEST(Steps, ARecurringPauseInTheSecondStepIsNotWarmUp) {
  SimulatedJob job;
  for (int step = 0; step < 30; ++step) {
    job.pause(step % 10 == 1 ? 100ms : 0ms);
    job.micro_batch(), job.update(), job.synchronize();
  }
  const RankResult rank = job.judge();
  EXPECT_EQ(std::ranges::count_if(rank.steps, &Step::slow), 3);
}

TEST(Steps, ALongLoopOfSetUpGivesWayToTheTraining) {
  SimulatedJob job;
  for (int shard = 0; shard < 700; ++shard) job.pause(50ms), job.load_batch(), job.kernel("cast", 100us);
  for (int step = 0; step < 2000; ++step) job.load_batch(), job.micro_batch(), job.update();
  const RankResult rank = job.judge();
  EXPECT_EQ(rank.step_source, StepSource::optimizer);
  EXPECT_GT(rank.steps.size(), 1800U);
  EXPECT_EQ(rank.verdict.step_class, StepClass::gpu);
}

TEST(Steps, AutotuningThatOutweighsAShortRunIsNotTheLoop) {
  for (const Duration between_trials : {1ms, 100ms}) {  // The longer is judged before the run begins.
    SimulatedJob job;
    for (int trial = 0; trial < 400; ++trial) {
      job.pause(between_trials);
      for (const char* name : {"redzone_fill", "gemm_tn", "redzone_check"}) job.kernel(name, 1ms);
    }
    for (int step = 0; step < 12; ++step) job.micro_batch(), anonymous_update(job);
    const RankResult rank = job.judge();
    expect_steps(rank, StepSource::period, 12);
    EXPECT_EQ(rank.verdict.step_class, StepClass::gpu);
  }
}

TEST(Steps, AFinalEvaluationIsNotTheLoop) {
  for (const int batches : {8, 40}) {
    SimulatedJob job;
    for (int step = 0; step < 20; ++step) job.load_batch(), job.micro_batch(), anonymous_update(job);
    for (int batch = 0; batch < batches; ++batch) job.load_batch(), job.forward();
    expect_steps(job.judge(), StepSource::period, 20);
  }
}

TEST(Steps, ALoaderThatDeliversInBurstsStillMakesALoop) {
  SimulatedJob job;
  for (int step = 0; step < 48; ++step) {
    const Duration lead = 3ms * (step / 2 % 20);  // Two workers that drift apart.
    job.pause(step % 2 == 0 ? 60ms - lead : lead);
    job.load_batch(), job.forward(), job.synchronize();
  }
  const RankResult rank = job.judge();
  expect_steps(rank, StepSource::period, 48);
  EXPECT_EQ(rank.verdict.step_class, StepClass::input);
}

TEST(Steps, StepsOfAMinuteAreFound) {
  SimulatedJob job;
  for (int step = 0; step < 5; ++step) {
    for (int micro = 0; micro < 40; ++micro) job.micro_batch(4, 50ms);
    job.update();
  }
  const RankResult rank = job.judge();
  expect_steps(rank, StepSource::optimizer, 5);
  EXPECT_NEAR(to_ms(rank.step_time.value_or(0s)), 60'000, 10);
}

TEST(Steps, ARangeThatClosesAfterItsLayersWereTakenForStepsTakesOver) {
  SimulatedJob job;
  for (int step = 0; step < 6; ++step) {
    const Time since = job.now;
    for (int micro = 0; micro < 200; ++micro) job.micro_batch(4, 10ms);
    job.synchronize();
    job.range(sformat("step {}", step), since);
  }
  expect_steps(job.judge(), StepSource::nvtx, 6);
}

TEST(Steps, AServerHasNoLoopAndGetsNoLoaderAdvice) {
  for (const int tokens : {1, 20}) {
    SimulatedJob job;
    std::mt19937 random(3);
    std::exponential_distribution<double> wait_ms(1 / 400.0);
    for (int request = 0; request < 400; ++request) {
      job.pause(from_ms(wait_ms(random)));
      job.load_batch();
      for (auto n = 1 + random() % tokens; n > 0; --n) job.forward(), job.synchronize();
    }
    const RankResult rank = job.judge();
    EXPECT_EQ(rank.step_source, StepSource::none);
    EXPECT_EQ(rank.verdict.step_class, StepClass::unknown);
    EXPECT_FALSE(rank.step_time);
    for (const Step& slice : rank.steps) EXPECT_LE(slice.length, 5s);
    ASSERT_EQ(rank.verdict.findings.size(), 1U);
    EXPECT_EQ(rank.verdict.findings[0].id, FindingId::idle_gaps);
    EXPECT_FALSE(rank.verdict.findings[0].speedup_ceiling);
  }
}

TEST(Steps, TimeBetweenWindowsIsNeverIdleTime) {
  SimulatedJob job;
  for (int step = 0; step < 100; ++step) {
    const std::size_t recorded = job.activity.ops.size();
    job.forward();
    if (step % 10 == 0) job.cover(step % 20 == 0 ? Coverage::gpu : Coverage::calls);
    job.micro_batch(), job.update(), job.synchronize();
    if (step % 20 > 10) job.activity.ops.resize(recorded);
  }
  const RankResult rank = job.judge();
  EXPECT_EQ(rank.verdict.step_class, StepClass::gpu);
  EXPECT_GE(rank.steady.count, 40);
  for (const Step& step : rank.steps) EXPECT_NEAR(ratio(step.length, rank.step_time.value_or(0s)), 1, 0.02);
  EXPECT_GE(std::ranges::count(rank.steps, false, &Step::measured), 30);
}

}  // namespace
}  // namespace stepscope::analysis
