#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "analysis/rules/finding_id.h"
#include "analysis/verdict.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// MiB, by step.
using MemoryCurve = std::function<double(double)>;

struct MemoryRun {
  int steps = 1000;
  Duration step = 1s;
  MemoryCurve gpu = [](double) { return 20'000; }, held = [](double) { return 3000; },
              free = [](double) { return 100'000; };
  int thinning = 0;  ///< If set, an entry spans its age divided by this.

  RankResult rank(int number = 0) const {
    std::vector<Step> all;
    for (int i = 0; i < steps; ++i) {
      Step one{.start = Time{i * step}, .end = Time{(i + 1) * step}, .length = step, .index = i};
      one.source = StepSource::nvtx;
      one.budget[BudgetPart::compute] = step;
      one.counters = {{Counter::memory_used_mib, static_cast<float>(gpu(i)), 1},
                      {Counter::host_memory_mib, static_cast<float>(held(i)), 1},
                      {Counter::host_free_mib, static_cast<float>(free(i)), 1}};
      if (i > 0 && thinning > 0 && all.back().count < (steps - i) / thinning)
        merge(all.back(), one);
      else
        all.push_back(one);
    }
    const RankInfo info{.process = {.rank = number}, .gpu = {.memory_bytes = std::int64_t{80'000} << 20}};
    return judge_rank(info, std::make_shared<Names>(), all, {}, {});
  }
};

std::optional<Finding> growth_in(std::initializer_list<MemoryRun> runs) {
  std::vector<RankResult> ranks;
  for (const MemoryRun& run : runs) ranks.push_back(run.rank(static_cast<int>(ranks.size())));
  for (const Finding& finding : judge_job(std::move(ranks), {}).verdict.findings)
    if (finding.id == FindingId::memory_growth) return finding;
  return std::nullopt;
}

/// 0 without the finding.
double seconds_left_in(const MemoryRun& run) {
  const std::optional<Finding> finding = growth_in({run});
  return finding ? ratio(*finding->time_left, 1s) : 0;
}

MemoryCurve memory_line(double from, double each_step) {
  return [=](double step) { return from + each_step * step; };
}

TEST(MemoryGrowth, ALeakOnTheGpuRunsOutWhenItReachesTheGpusSize) {
  const MemoryRun run{.gpu = memory_line(20'000, 10)};
  EXPECT_NEAR(seconds_left_in(run), 5000, 50);
  EXPECT_TRUE(growth_in({run})->evidence.starts_with("GPU memory has grown by 10 MiB a step"));
}

TEST(MemoryGrowth, ALeakShowsThroughWhatElseMemoryDoes) {
  const std::map<std::string, MemoryCurve> curves{
      {"in blocks", [](double i) { return 1024 * std::floor(10 * i / 1024); }},
      {"after a warm-up", [](double i) { return 10 * i - 9000 * std::exp(-i / 30); }},
      {"with a jump", [](double i) { return 10 * i - (i < 600 ? 9000 : 0); }},
      {"under a sawtooth", [](double i) { return 10 * i + 100 * std::fmod(i + 1, 25); }},
      {"from halfway", [](double i) { return 10 * std::max(i, 500.0); }},
      {"in the last quarter", [](double i) { return 10 * std::max(i, 750.0); }}};
  for (const auto& [name, curve] : curves)
    EXPECT_NEAR(seconds_left_in({.gpu = [&, &leak = curve](double i) { return 20'000 + leak(i); }}), 5000,
                1000)
        << name;
}

TEST(MemoryGrowth, ThinnedSummariesGiveTheSameAnswer) {
  for (const int thinning : {16, 64})
    EXPECT_NEAR(seconds_left_in({.steps = 10'000, .gpu = memory_line(20'000, 1), .thinning = thinning}),
                50'000, 2500);
}

TEST(MemoryGrowth, ACacheThatFillsIsNoLeak) {
  for (const double steps : {10, 100, 300, 600})
    EXPECT_EQ(seconds_left_in({.gpu = [=](double i) { return 40'000 - 30'000 * std::exp(-i / steps); }}), 0)
        << steps;
  EXPECT_EQ(seconds_left_in({.gpu = [](double i) { return 5000 * std::log(i + 1); }}), 0);
  for (const double full : {100, 500, 850})
    EXPECT_EQ(seconds_left_in({.gpu = [=](double i) { return 30 * std::min(i, full); }}), 0) << full;
}

TEST(MemoryGrowth, AnAllocatorThatGrowsWithTheLongestBatchSoFarIsNoLeak) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::lognormal_distribution length;
    double longest = 0;
    const auto reserved = [&](double) { return 500 * (longest = std::max(longest, length(random))); };
    EXPECT_EQ(seconds_left_in({.steps = 200, .gpu = reserved}), 0) << seed;
  }
}

TEST(MemoryGrowth, ASawtoothAndJumpsAreNoLeak) {
  for (int tooth = 7; tooth < 200; tooth += 3)
    EXPECT_EQ(seconds_left_in({.steps = 400, .gpu = [=](double i) { return 100 * std::fmod(i, tooth); }}), 0)
        << tooth;
  for (const double at : {100, 500, 900, 990})
    EXPECT_EQ(seconds_left_in({.gpu = [=](double i) { return i < at / 2 ? 1000
                                                             : i < at   ? 9000
                                                                        : 30'000; }}),
              0)
        << at;
}

TEST(MemoryGrowth, ItTakesSecondsOfStepsAndTensOfMebibytes) {
  EXPECT_EQ(seconds_left_in({.step = 6ms, .gpu = memory_line(0, 10)}), 0);
  EXPECT_GT(seconds_left_in({.step = 7ms, .gpu = memory_line(0, 10)}), 0);
  EXPECT_EQ(seconds_left_in({.steps = 16, .gpu = memory_line(0, 100)}), 0);
  EXPECT_GT(seconds_left_in({.steps = 18, .gpu = memory_line(0, 100)}), 0);
  EXPECT_EQ(seconds_left_in({.step = 10ms, .gpu = memory_line(0, 0.045)}), 0);
  EXPECT_GT(seconds_left_in({.step = 10ms, .gpu = memory_line(0, 0.055)}), 0);
}

TEST(MemoryGrowth, ALeakThatNoJobWouldLiveToSeeIsLeftOut) {
  EXPECT_GT(seconds_left_in({.step = 100s, .gpu = memory_line(20'000, 10)}), 0);  // 5.8 days.
  EXPECT_EQ(seconds_left_in({.step = 130s, .gpu = memory_line(20'000, 10)}), 0);
}

TEST(MemoryGrowth, HostMemoryRunsOutAtTheRateOfAllThatShareIt) {
  EXPECT_NEAR(seconds_left_in({.held = memory_line(3000, 5)}), 20'000, 200);
  EXPECT_NEAR(seconds_left_in({.held = memory_line(3000, 5), .free = memory_line(100'000, -40)}), 1500, 15);
}

TEST(MemoryGrowth, GrowthOutsideTheProcessNeedsMoreEvidenceAndIsNotBlamedOnIt) {
  EXPECT_TRUE(contains(growth_in({{.free = memory_line(100'000, -40)}})->evidence, "not the process's own"));
  EXPECT_EQ(seconds_left_in({.step = 900ms, .free = memory_line(100'000, -40)}), 0);
  EXPECT_EQ(seconds_left_in({.free = memory_line(100'000, -7)}), 0);
}

TEST(MemoryGrowth, TheRankThatRunsOutFirstIsNamed) {
  const auto finding =
      growth_in({{.gpu = memory_line(0, 10)}, {}, {.gpu = memory_line(0, 30)}, {.held = memory_line(0, 1)}});
  EXPECT_TRUE(finding->headline.starts_with("GPU memory of rank 2 is growing")) << finding->headline;
  EXPECT_TRUE(
      finding->evidence.ends_with("It grows on 2 ranks in all. Host memory grows too, by 1 MiB a step."));
}

}  // namespace
}  // namespace stepscope::analysis
