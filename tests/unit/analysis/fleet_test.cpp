#include "analysis/fleet/fleet.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "analysis/fleet/running_totals.h"
#include "analysis/verdict.h"
#include "support/lockstep.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

using Hosts = std::set<std::string>;

Hosts suspect_gpus(std::vector<FleetJob> jobs) {
  Hosts found;
  for (const FleetGpu& gpu : judge_fleet(std::move(jobs)).gpus)
    if (gpu.suspect) found.insert(sformat("{}:{}", gpu.host, gpu.device));
  return found;
}

FleetJob job_on(int node, int device, bool late, double kernel_ns = 100) {
  return {.visits = {{.host = sformat("node{}", node),
                      .device = device,
                      .work = 1,
                      .kernels = {kernel_ns, kernel_ns},
                      .compared = true,
                      .late = late}}};
}

/// One job that does well on each of the GPUs of twenty nodes.
std::vector<FleetJob> sound_fleet() {
  std::vector<FleetJob> jobs(80);
  for (int gpu = 0; gpu < 80; ++gpu) jobs[gpu] = job_on(gpu / 4, gpu % 4, false);
  return jobs;
}

TEST(Suspects, OneJobCondemnsNoNodeHoweverOftenItRestarts) {
  std::vector<FleetJob> jobs = sound_fleet();
  for (int run = 0; run < 5; ++run) jobs.emplace_back(job_on(3, 0, true)).job_id = "restarted";
  EXPECT_EQ(suspect_gpus(jobs), Hosts{});
}

TEST(Suspects, ABadGpuLeavesItsNeighboursAlone) {
  std::vector<FleetJob> jobs = sound_fleet();
  for (const int device : {0, 0, 0, 0, 1}) jobs.push_back(job_on(3, device, true));
  EXPECT_EQ(suspect_gpus(jobs), Hosts{"node3:0"});
}

TEST(Suspects, ABadNodeShowsOnWhicheverGpuAJobGets) {
  std::vector<FleetJob> jobs = sound_fleet();
  for (const int device : {0, 1, 2}) jobs.push_back(job_on(3, device, true));
  EXPECT_EQ(suspect_gpus(jobs), (Hosts{"node3:0", "node3:1", "node3:2"}));
}

TEST(Suspects, AGpuIsFollowedFromPodToPod) {
  std::vector<FleetJob> jobs = sound_fleet();
  for (const int pod : {100, 101, 102}) {
    GpuVisit& visit = jobs.emplace_back(job_on(pod, 0, true)).visits.front();
    visit.in_pod = true;
    visit.uuid = "f00";
  }
  EXPECT_EQ(suspect_gpus(jobs).size(), 1U);
}

TEST(Suspects, KernelsMustBeSlowerThanHealthyGpusDiffer) {
  for (const auto& [kernel_ns, expected] : {std::pair{106, 0U}, std::pair{108, 1U}}) {
    std::vector<FleetJob> jobs = sound_fleet();
    for (int job = 0; job < 3; ++job) jobs.push_back(job_on(30, 0, false, kernel_ns));
    EXPECT_EQ(suspect_gpus(jobs).size(), expected);
  }
}

TEST(Suspects, AGpuWhoseQuickestStepIsAsQuickAsItsPeersIsNotSlow) {
  std::vector<FleetJob> jobs = sound_fleet();
  for (int job = 0; job < 3; ++job) jobs.emplace_back(job_on(30, 0, false)).visits[0].kernels = {130, 106};
  EXPECT_EQ(suspect_gpus(jobs), Hosts{});
}

TEST(Suspects, LatenessThatFallsByChanceSeldomMakesOneAndHidesNone) {
  int alarms = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    std::vector<FleetJob> jobs(200);
    for (FleetJob& job : jobs) job = job_on(static_cast<int>(random() % 20), 0, random() % 10 == 0);
    alarms += suspect_gpus(jobs).empty() ? 0 : 1;
    for (int job = 0; job < 8; ++job) jobs.push_back(job_on(20, 0, job > 0));
    EXPECT_TRUE(suspect_gpus(jobs).contains("node20:0")) << seed;
  }
  EXPECT_LE(alarms, 20) << "one fleet in twenty may have a false alarm";
}

/// Four ranks, on four nodes in a row.
FleetJob lockstep_digest(int first_node, Lockstep::Plan plan) {
  const Lockstep lockstep(std::move(plan));
  std::vector<RankResult> ranks;
  for (int rank = 0; rank < 4; ++rank) {
    const auto names = std::make_shared<Names>();
    const RankInfo info{
        .epoch_ns = 0,
        .process = {.host = sformat("node{}", (first_node + rank) % 20), .pid = rank, .rank = rank}};
    std::vector<Step> steps = lockstep.steps_of(rank, *names);
    ranks.push_back(judge_rank(info, names, std::move(steps), {}, {}));
  }
  return digest_of(judge_job(std::move(ranks), {}));
}

TEST(Suspects, TheNodeThatHoldsUpItsPeersIsFoundAndTheyAreNot) {
  for (const auto delay : {&Lockstep::Plan::input, &Lockstep::Plan::extra_compute}) {
    std::vector<FleetJob> jobs;
    for (int first = 0; first < 20; ++first) {
      Lockstep::Plan plan{.seed = static_cast<unsigned>(first)};
      plan.*delay = [first](int rank, int) { return first + rank == 7 ? 20ms : 0ms; };
      jobs.push_back(lockstep_digest(first, plan));
    }
    EXPECT_EQ(jobs[5].time.chief_cause(), Waste::startup);
    EXPECT_NEAR(jobs[5].time.wasted[Waste::straggler], 3 * 30 * 0.020, 0.1);
    EXPECT_EQ(suspect_gpus(jobs), Hosts{"node7:0"});
  }
}

/// Whether the last of these runs of one job is slower than before. Each is a step in ms, and its work.
bool last_run_slowed(const std::vector<std::pair<int, WorkId>>& history, const std::string& name = "gpt") {
  std::vector<FleetJob> runs;
  runs.reserve(history.size());
  for (const auto& [ms, work] : history)
    runs.push_back({.name = name, .step = ms * 1ms, .work = work, .visits = {{}}});
  find_slowdowns(runs);
  return runs.back().slowdown.has_value();
}

TEST(Slowdowns, ARunMustBeATenthSlowerAndBeyondItsJobsUsualSpread) {
  EXPECT_FALSE(last_run_slowed({{100, 1}, {109, 1}}));
  EXPECT_TRUE(last_run_slowed({{100, 1}, {111, 1}}));
  EXPECT_FALSE(last_run_slowed({{80, 1}, {100, 1}, {120, 1}, {155, 1}}));
  EXPECT_TRUE(last_run_slowed({{80, 1}, {100, 1}, {120, 1}, {165, 1}}));
}

TEST(Slowdowns, OtherKernelsCountOnlyUnderANameThatHasStoodForOneThing) {
  EXPECT_TRUE(last_run_slowed({{100, 1}, {100, 1}, {200, 2}}));
  EXPECT_FALSE(last_run_slowed({{100, 1}, {100, 3}, {200, 2}}));
  EXPECT_FALSE(last_run_slowed({{100, 1}, {100, 1}, {200, 2}}, ""));
}

TEST(Slowdowns, APaceThatLastsBecomesTheUsualOne) {
  EXPECT_TRUE(last_run_slowed({{100, 1}, {100, 1}, {100, 1}, {150, 1}, {150, 1}, {150, 1}}));
  EXPECT_FALSE(last_run_slowed({{100, 1}, {100, 1}, {100, 1}, {150, 1}, {150, 1}, {150, 1}, {150, 1}}));
}

TEST(FleetSites, ASiteIsListedOnceSeveralJobsLoseTimeThere) {
  const SiteLoss resize{"data.py:41", FindingId::input_stall, 10}, save{"train.py:9", FindingId::pauses, 99};
  const Fleet fleet = judge_fleet({{.job_id = "1", .user = "ada", .sites = {resize, save}},
                                   {.job_id = "1", .user = "ada", .sites = {save}},
                                   {.job_id = "2", .user = "bob", .sites = {resize}}});
  ASSERT_EQ(fleet.sites.size(), 1U);
  EXPECT_EQ(std::tie(fleet.sites[0].site, fleet.sites[0].jobs, fleet.sites[0].users, fleet.sites[0].seconds),
            std::tuple("data.py:41", 2, 2, 20));
}

TEST(RunningTotals, NeverFallAndEndAtTheTruthHoweverLongTheRun) {
  RunningTotals totals;
  RankInfo info{.agent = AgentStatus{}};
  GpuSeconds last;
  Time now{5s};
  for (int index = 0; index < 20'000; ++index) {
    const Duration pause = index % 1000 == 999 ? 30s : 0s;
    Step step{.start = now,
              .end = now + 100ms + pause,
              .length = 100ms + pause,
              .index = index,
              .source = StepSource::nvtx,
              .slow = pause > 0s};
    step.budget[BudgetPart::compute] = 60ms;
    step.budget[BudgetPart::idle] = step.idle[IdleCause::input] = 40ms + pause;
    totals.add(step);
    info.agent->updated = now = step.end;
    if (index % 250 != 249) continue;
    const GpuSeconds seconds = totals.advance(info, Time{});
    for (const Waste cause : all_of<Waste>()) EXPECT_GE(seconds.wasted[cause], last.wasted[cause]);
    last = seconds;
  }
  EXPECT_NEAR(last.compute, 1200, 0.1);
  EXPECT_NEAR(last.wasted[Waste::startup], 5, 0.1);
  EXPECT_NEAR(last.wasted[Waste::input], 800, 1);
  EXPECT_NEAR(last.wasted[Waste::pauses], 600, 1);
  EXPECT_NEAR(last.parts.total(), 2605, 0.1);
}

}  // namespace
}  // namespace stepscope::analysis
