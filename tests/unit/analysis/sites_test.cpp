// Samples of the host are planted beside a job on paper, and the findings must name their lines.
#include <gtest/gtest.h>

#include "analysis/fleet/gpu_time.h"
#include "analysis/rules/bars.h"
#include "analysis/rules/finding_id.h"
#include "analysis/sites/evidence.h"
#include "analysis/sites/phases.h"
#include "analysis/sites/sample_log.h"
#include "analysis/sites/sites.h"
#include "analysis/sites/user_line.h"
#include "trace/text.h"
#include "unit/simulated_job.h"

namespace stepscope::analysis {
namespace {

using Frames = std::vector<StackFrame>;
constexpr StackFrame kMain{"/work/train.py", "main", 88}, kGetItem{"/work/dataset.py", "__getitem__", 41},
    kNext{"/env/lib/python3.12/site-packages/torch/utils/data/dataloader.py", "__next__", 701},
    kSave{"/env/lib/python3.12/site-packages/torch/serialization.py", "save", 850},
    kResize{"/env/lib/python3.12/site-packages/PIL/Image.py", "Image.resize", 2300},
    kWorkerLoop{"/env/lib/python3.12/site-packages/torch/utils/data/_utils/worker.py", "_worker_loop", 351};

Frames at_line(int line) { return {{"/work/train.py", "main", line}}; }

/// A job whose host is sampled each millisecond.
struct SampledJob : SimulatedJob {
  NameId stack(const Frames& frames) {
    return intern_stack(frames, [&](std::string_view text) { return names->intern(text); });
  }

  /// Whatever `act` does, the host's samples meanwhile show these frames.
  void during(const Frames& frames, HostReason reason, const std::function<void()>& act,
              std::uint16_t workers = 0) {
    const Time from = now;
    act();
    const NameId id = stack(frames);
    for (Time at = Time{(from.time_since_epoch() / 1ms + 1) * 1ms}; at < now; at += 1ms)
      activity.samples.push_back({at, at, 1ms, 1U + workers, id, kNoName, workers, reason,
                                  workers > 0 ? HostProcess::worker : HostProcess::main});
  }
  void spend(Duration time, const Frames& frames, HostReason reason = HostReason::python) {
    during(frames, reason, [&] { pause(time); });
  }
  void train() {
    micro_batch();
    update();
    during(at_line(99), HostReason::native, [&] { synchronize(); });
  }
  /// Each step calls `before` and then copies a batch.
  RankResult loop(int steps, const std::function<void(int)>& before) {
    for (int step = 0; step < steps; ++step) {
      before(step);
      load_batch();
      train();
    }
    return judge();
  }
};

const Finding& found(const RankResult& rank, FindingId id) {
  static const Finding kNone{.sites = {{}}};
  const Finding* one = finding(rank, id);
  EXPECT_TRUE(one != nullptr && !one->sites.empty()) << name_of(id);
  return one != nullptr && !one->sites.empty() ? *one : kNone;
}

TEST(Sites, TheUsersLineComesWithItsLibraryCall) {
  EXPECT_EQ(site_text(site_of(Frames{kMain, kNext, kGetItem, kResize}, {})),
            "dataset.py:41 in __getitem__ (Image.resize)");
  EXPECT_EQ(site_text(site_of(Frames{kMain, kSave}, {})), "train.py:88 in main (serialization.save)");
}

TEST(Sites, AScriptThatOnlyStartsATrainerGivesWayToTheTrainersLine) {
  const Frames frames{kMain,
                      {"/env/site-packages/kit/trainer.py", "Trainer.fit", 10},
                      {"/env/site-packages/ours/data.py", "read", 5},
                      kResize};
  EXPECT_EQ(place_text(site_of(std::span(frames).first(3), {})), "data.py:5");
  EXPECT_EQ(place_text(site_of(frames, {})), "Image.py:2300");
  EXPECT_EQ(place_text(site_of(frames, std::vector<std::string>{"ours"})), "data.py:5");
}

TEST(Sites, PhasesAreToldFromWhatOnlyLooksLikeThem) {
  const StackFrame import{"<frozen importlib._bootstrap>", "_find_and_load", 1},
      bar{"/env/site-packages/tqdm/std.py", "tqdm.__iter__", 1},
      recompute{"/env/site-packages/torch/utils/checkpoint.py", "checkpoint", 1};
  EXPECT_EQ(phase_of(Frames{kMain, import}), HostPhase::import);
  EXPECT_EQ(phase_of(Frames{import, kMain}), HostPhase::unknown);
  EXPECT_EQ(phase_of(Frames{kMain, bar, kNext}), HostPhase::loader);
  EXPECT_EQ(phase_of(Frames{kMain, recompute}), HostPhase::unknown);
  EXPECT_EQ(phase_of(Frames{kMain, kSave}), HostPhase::checkpoint);
}

TEST(Sites, OnlyWorkThatLeavesTheGpuIdleIsBlamed) {
  SampledJob job;
  for (int step = 0; step < 20; ++step) {
    job.kernel("forward", 30ms);
    job.kernel("multi_tensor_apply_kernel<FusedAdam>", 1ms);
    job.spend(30ms, at_line(10));
    job.spend(10ms, {kMain, kGetItem});
    job.load_batch();
  }
  const RankResult rank = job.judge();
  const std::vector<Site>& sites = found(rank, FindingId::input_stall).sites;
  EXPECT_EQ(place_text(sites[0]), "dataset.py:41");
  EXPECT_EQ(sites[0].reason, HostReason::python);
  EXPECT_GT(sites[0].share, 0.95);
}

TEST(Sites, ALineNeedsFiveSamples) {
  for (const std::size_t samples : {4, 5}) {
    SampledJob job;
    job.loop(20, [&](int) { job.pause(10ms); });
    job.activity.samples.clear();
    const std::vector<Step> steps = job.steps();
    for (std::size_t i = 0; i < samples; ++i)
      job.activity.samples.push_back(
          {steps[5 + i].start + 5ms, steps[5 + i].start + 5ms, 50ms, 1, job.stack({kGetItem})});
    EXPECT_EQ(finding(job.judge(), FindingId::input_stall)->sites.size(), samples - 4);
  }
}

TEST(Sites, TheBlockingCallThatCostsMostComesFirstThoughAnotherWaitsLonger) {
  SampledJob job;
  for (int step = 0; step < 30; ++step) {
    for (int i = 0; i < 100; ++i) {
      job.kernel(sformat("norm_{}", i % 3), 100us);
      job.during(at_line(20), HostReason::native, [&] { job.synchronize(); });
      job.pause(203us);
    }
    job.kernel("multi_tensor_apply_kernel<FusedAdam>", 30ms);
    job.during(at_line(30), HostReason::native, [&] { job.synchronize(); });
  }
  const RankResult rank = job.judge();
  const Site& site = found(rank, FindingId::sync_stall).sites[0];
  EXPECT_EQ(site.line, 20);
  EXPECT_EQ(site.reason, HostReason::gpu);
  EXPECT_GT(site.share, 0.9);
}

TEST(Sites, FramesOverruleTheTimelineOnlyWithAKnownPhase) {
  const auto class_with = [](const Frames& frames) {
    SampledJob job;
    return job.loop(20, [&](int) { job.spend(10ms, frames); }).verdict.step_class;
  };
  EXPECT_EQ(class_with({kMain, {"/usr/lib/python3.11/logging/__init__.py", "info", 1}}), StepClass::host);
  EXPECT_EQ(class_with({kMain, kSave}), StepClass::host);
  EXPECT_EQ(class_with({kMain, {"/work/util.py", "log_metrics", 3}}), StepClass::input);
}

TEST(Sites, ALoaderIsInputEvenWhereNoCopyFollows) {
  SampledJob job;
  for (int step = 0; step < 20; ++step) {
    job.spend(10ms, {kMain, kNext, kGetItem});
    job.train();
  }
  const RankResult rank = job.judge();
  EXPECT_EQ(rank.verdict.step_class, StepClass::input);
  EXPECT_TRUE(contains(found(rank, FindingId::input_stall).remedy, "has no workers"));
}

TEST(Sites, ALoaderThatIsStartingItsWorkersIsNotSaidToHaveNone) {
  const StackFrame fork{"/usr/lib/python3.12/multiprocessing/popen_fork.py", "Popen._launch", 66};
  SampledJob job;
  const RankResult rank = job.loop(20, [&](int) {
    job.spend(10ms, {kMain, kNext, fork}, HostReason::native);
  });
  EXPECT_TRUE(contains(found(rank, FindingId::input_stall).remedy, "persistent_workers"));
}

TEST(Sites, WorkersThatImportShouldBeKeptAndNotMultiplied) {
  const Frames importing{kWorkerLoop, kGetItem, {"<frozen importlib._bootstrap>", "_find_and_load", 1}};
  SampledJob job;
  const RankResult rank = job.loop(20, [&](int) {
    job.during(
        importing, HostReason::python,
        [&] {
          job.spend(10ms, {kMain, kNext}, HostReason::lock);
        },
        2);
  });
  EXPECT_TRUE(contains(found(rank, FindingId::input_stall).remedy, "persistent_workers"));
}

TEST(Sites, MoreThreadsAreAdvisedOnlyForWorkOutsidePython) {
  const auto finding_for = [](HostReason reason) {
    const Frames thread{{"/usr/lib/python3.12/threading.py", "Thread.run", 1}, kGetItem},
        waiting{kMain, {"/usr/lib/python3.12/queue.py", "Queue.get", 1}};
    SampledJob job;
    const RankResult rank = job.loop(20, [&](int) {
      job.during(
          thread, reason, [&] { job.spend(10ms, waiting, HostReason::lock); }, 2);
    });
    return found(rank, FindingId::input_stall);
  };
  EXPECT_TRUE(contains(finding_for(HostReason::python).remedy, "more of them will not help"));
  const Finding fetching = finding_for(HostReason::network);
  EXPECT_TRUE(contains(fetching.remedy, "Add workers"));
  EXPECT_TRUE(
      contains(fetching.evidence, "its 2 worker threads, which spend 100% of their time at dataset.py:41"));
}

TEST(Sites, AThreadThatWasTakenForTheProducerInAFewWaitsIsNotBlamed) {
  const Frames thread{{"/usr/lib/python3.12/threading.py", "Thread.run", 1}, kGetItem},
      waiting{kMain, {"/usr/lib/python3.12/queue.py", "Queue.get", 1}};
  SampledJob job;
  const RankResult rank = job.loop(20, [&](int step) {
    const auto wait = [&] { job.spend(10ms, waiting, HostReason::lock); };
    step % 4 == 3 ? job.during(thread, HostReason::sleep, wait, 1) : wait();
  });
  EXPECT_EQ(found(rank, FindingId::input_stall).sites.at(0).process, HostProcess::main);
}

TEST(Sites, TheWorkersStateChoosesTheRemedy) {
  const auto with_workers = [](HostReason waits_in, int starved_of_20) {
    SampledJob job;
    const RankResult rank = job.loop(20, [&](int) {
      job.during({kMain, kNext}, waits_in, [&] {
        job.during(
            {kWorkerLoop, kGetItem}, HostReason::descheduled, [&] { job.pause(starved_of_20 * 1ms); }, 4);
        job.during(
            {kWorkerLoop, kGetItem}, HostReason::python, [&] { job.pause((20 - starved_of_20) * 1ms); }, 4);
      });
    });
    return found(rank, FindingId::input_stall);
  };
  const Finding busy = with_workers(HostReason::lock, 7), starved = with_workers(HostReason::lock, 9);
  EXPECT_EQ(busy.sites[0].process, HostProcess::worker);
  EXPECT_EQ(busy.sites[0].reason, HostReason::python);
  EXPECT_EQ(place_text(busy.sites.back()), "train.py:88");
  EXPECT_TRUE(contains(busy.remedy, "Add more"));
  EXPECT_EQ(starved.sites[0].reason, HostReason::descheduled);
  EXPECT_TRUE(contains(starved.remedy, "more workers will not help"));
  EXPECT_EQ(with_workers(HostReason::network, 0).sites[0].process, HostProcess::main);
}

TEST(Sites, WorkersAreBlamedOnlyForAWaitThatTheyCanEnd) {
  constexpr StackFrame kChild{"/usr/lib/python3.12/multiprocessing/process.py", "_bootstrap", 1},
      kThreadQueue{"/usr/lib/python3.12/queue.py", "get", 1},
      kProcessQueue{"/usr/lib/python3.12/multiprocessing/queues.py", "get", 1},
      kProgram{"/usr/lib/python3.12/subprocess.py", "run", 1};
  const auto blamed = [](const StackFrame& wait, const Frames& child,
                         HostReason reason = HostReason::python) {
    SampledJob job;
    const RankResult rank = job.loop(20, [&](int) {
      job.during({kMain, wait}, HostReason::lock, [&] {
        job.during(
            child, reason, [&] { job.pause(20ms); }, 1);
      });
    });
    return found(rank, FindingId::input_stall).sites[0].process;
  };
  EXPECT_EQ(blamed(kProcessQueue, {kChild, kGetItem}), HostProcess::worker);
  EXPECT_EQ(blamed(kThreadQueue, {kChild, kGetItem}), HostProcess::main);
  EXPECT_EQ(blamed(kThreadQueue, {kWorkerLoop, kGetItem}), HostProcess::worker);
  EXPECT_EQ(blamed(kProgram, {kWorkerLoop, kGetItem}), HostProcess::main);
  EXPECT_EQ(blamed(kNext, {kWorkerLoop, kGetItem, kProgram}, HostReason::lock), HostProcess::worker);
  EXPECT_EQ(blamed(kNext, {kWorkerLoop, kProcessQueue}, HostReason::lock), HostProcess::main);
}

TEST(Sites, AChildThatOnlySleepsIsNoWorkerBesideOneThatIsBusy) {
  constexpr StackFrame kChild{"/usr/lib/python3.12/multiprocessing/process.py", "_bootstrap", 1},
      kQueue{"/usr/lib/python3.12/multiprocessing/queues.py", "get", 1}, kNap{"/work/train.py", "nap", 7};
  const auto finding_beside = [&](const Frames& other, HostReason reason) {
    SampledJob job;
    const RankResult rank = job.loop(20, [&](int) {
      job.during({kMain, kQueue}, HostReason::lock, [&] {
        job.during(
            {kChild, kNap}, HostReason::sleep, [&] { job.pause(11ms); }, 2);
        job.during(
            {kChild, kGetItem}, HostReason::python, [&] { job.pause(1ms); }, 2);
        job.during(
            other, reason, [&] { job.pause(9ms); }, 2);
      });
    });
    return found(rank, FindingId::input_stall);
  };
  const Finding busy = finding_beside({kChild, kGetItem}, HostReason::python);
  EXPECT_TRUE(contains(busy.evidence, "its worker, which spends 100% of its time at dataset.py:41"))
      << busy.evidence;
  EXPECT_EQ(finding_beside({kChild, kGetItem, kQueue}, HostReason::lock).sites.at(0).line, kNap.line);
}

TEST(Sites, AQueueThatRefillsSlowlyForWantOfTheGilIsTheHoldersDoing) {
  SampledJob job;
  for (int step = 0; step < 30; ++step) {
    for (int i = 0; i < 20; ++i) {
      job.spend(510us, at_line(7), HostReason::gil);
      job.kernel(sformat("norm_{}", i % 3), 100us);
    }
    job.kernel("multi_tensor_apply_kernel<FusedAdam>", 15ms);
    job.during(at_line(30), HostReason::native, [&] { job.synchronize(); });
  }
  const RankResult rank = job.judge();
  EXPECT_EQ(found(rank, FindingId::sync_stall).sites[0].line, 7);
}

/// Steps of 50 ms that were timed by their calls. The host is silent at `frames` for 38 ms of each.
std::vector<Step> untraced_steps(SampledJob& job, const Frames& frames) {
  std::vector<Step> steps;
  for (int index = 0; index < 100; ++index) {
    Step& step = steps.emplace_back(Step{.start = Time{index * 50ms},
                                         .end = Time{(index + 1) * 50ms},
                                         .length = 50ms,
                                         .source = StepSource::period,
                                         .measured = false});
    step.index = index;
    step.tallies[Tally::host_silent_ns] = Duration(38ms).count();
    step.stacks = {{job.stack(frames), Occasion::other, HostReason::python, 0, 4, 40ms},
                   {job.stack(at_line(99)), Occasion::other, HostReason::native, 0, 1, 10ms}};
  }
  return steps;
}

RankResult untraced_job(const Frames& frames, float utilization, int readings, int first_read_in = 0) {
  SampledJob job;
  std::vector<Step> steps = untraced_steps(job, frames);
  for (Step& step : std::span(steps).subspan(first_read_in, readings))
    step.counters = {{Counter::utilization, utilization, 1}};
  return judge_rank({}, job.names, std::move(steps), {}, {});
}

TEST(Sites, WithoutKernelsASilentHostIsBlamedOnlyWhileTheGpuIsMostlyIdle) {
  const RankResult loading = untraced_job({kMain, kNext, kGetItem}, 20, 5);
  const Finding& stall = found(loading, FindingId::input_stall);
  EXPECT_EQ(stall.recoverable, 38ms);
  ASSERT_EQ(stall.sites.size(), 1U);
  EXPECT_EQ(place_text(stall.sites[0]), "dataset.py:41");
  EXPECT_EQ(untraced_job({kMain}, 39, 5).verdict.step_class, StepClass::host);
  EXPECT_EQ(untraced_job({kMain}, 41, 5).verdict.step_class, StepClass::unknown);
  EXPECT_EQ(untraced_job({kMain}, 0, 1).verdict.step_class, StepClass::unknown);
  EXPECT_EQ(untraced_job({}, 20, 5).verdict.step_class, StepClass::unknown);
}

TEST(Sites, OneReadingOfTheGpuIsEnoughOnceTheLoopHasRunForASecond) {
  EXPECT_EQ(untraced_job({kMain}, 20, 1, 19).verdict.step_class, StepClass::unknown);
  EXPECT_EQ(untraced_job({kMain}, 20, 1, 20).verdict.step_class, StepClass::host);
}

TEST(Sites, UntracedStepsNameTheLineOfALargeStallThatTheTracedOnesHaveNoSamplesOf) {
  const auto sites_with = [](Duration stall) {
    SampledJob job;
    std::vector<Step> steps = untraced_steps(job, {kMain, kGetItem});
    for (Step& step : std::span(steps).last(4)) {
      step.measured = true;
      step.stacks.clear();
      step.budget[BudgetPart::compute] = step.length - stall;
      step.budget[BudgetPart::idle] = step.idle[IdleCause::input] = stall;
    }
    return evidence_at(judge_rank({}, job.names, std::move(steps), {}, {}), Occasion::input).sites;
  };
  EXPECT_EQ(place_text(sites_with(38ms).at(0)), "dataset.py:41");
  EXPECT_TRUE(sites_with(15ms).empty()) << "the GPU's work may hide most of that line";
}

TEST(Sites, APauseIsPutDownToWhatOrdinaryStepsDoNotDo) {
  SampledJob job;
  const RankResult rank = job.loop(300, [&](int step) {
    job.spend(2ms, {kMain, kGetItem});
    if (step == 200) job.spend(2s, {{"/work/train.py", "main", 131}, kSave}, HostReason::disk);
  });
  const Finding& pauses = found(rank, FindingId::pauses);
  ASSERT_EQ(pauses.sites.size(), 1U);
  EXPECT_EQ(pauses.sites[0].line, 131);
  EXPECT_EQ(pauses.sites[0].reason, HostReason::disk);
  EXPECT_TRUE(contains(pauses.remedy, "Save asynchronously"));
}

TEST(Sites, StartUpIsAFindingOnlyWhenOneLineTakesLong) {
  for (const Duration time : {4900ms, 5100ms}) {
    SampledJob job;
    job.spend(time, at_line(12), HostReason::disk);
    const RankResult rank = job.loop(40, [](int) {});
    EXPECT_EQ(finding(rank, FindingId::slow_startup) != nullptr, time > 5s);
  }
}

TEST(Sites, RangesStandInWhereThereAreNoStacks) {
  SimulatedJob job;
  for (int step = 0; step < 20; ++step) {
    for (const auto& [label, time] : {std::pair{"fetch", 20ms}, {"metrics", 8ms}}) {
      const Time since = job.now;
      job.pause(time);
      job.range(label, since);
      if (time == 20ms) job.load_batch();
      time == 20ms ? job.micro_batch() : job.update();
      job.synchronize();
    }
  }
  const RankResult rank = job.judge();
  EXPECT_EQ(found(rank, FindingId::input_stall).sites[0].function, "fetch");
  EXPECT_EQ(found(rank, FindingId::host_stall).sites[0].function, "metrics");
}

TEST(Sites, AStragglerIsBlamedForWhatItsPeersDoNotDo) {
  std::vector<RankResult> ranks;
  for (int number = 0; number < 4; ++number) {
    SampledJob job;
    for (int step = 0; step < 30; ++step) {
      job.spend(20ms, {kMain, kGetItem});
      if (number == 2) job.spend(10ms, at_line(55), HostReason::network);
      job.load_batch();
      job.micro_batch();
      job.kernel("ncclDevKernel_AllReduce", number == 2 ? 1ms : 11ms);
      job.update();
      job.synchronize();
    }
    ranks.push_back(job.judge());
    ranks.back().info.process.rank = number;
  }
  const std::vector<Finding> findings = judge_job(ranks, {}).verdict.findings;
  const auto straggler = std::ranges::find(findings, FindingId::straggler, &Finding::id);
  ASSERT_NE(straggler, findings.end());
  ASSERT_EQ(straggler->sites.size(), 1U);
  EXPECT_EQ(straggler->sites[0].line, 55);
  EXPECT_EQ(straggler->sites[0].ranks, std::vector{2});
}

/// Four ranks of 30 steps, each of which begins with what `before` does for that rank and step.
JobResult four_ranks(
    const std::function<void(SampledJob&, int, int)>& before,
    const std::function<std::size_t(int)>& one_sample_in = [](int) { return 1; }) {
  std::vector<RankResult> ranks;
  for (int number = 0; number < 4; ++number) {
    SampledJob job;
    job.loop(30, [&](int step) { before(job, number, step); });
    std::erase_if(job.activity.samples, [&, seen = std::size_t{0}](const HostSample&) mutable {
      return ++seen % one_sample_in(number) != 0;
    });
    ranks.push_back(job.judge());
    ranks.back().info.process.rank = number;
  }
  return judge_job(ranks, {});
}

/// Rank 2 spends `own` at a line of its own while the others spend 20 ms in `wait`.
JobResult ranks_that_wait_in(const Frames& wait, Duration own, Duration common = 3ms) {
  return four_ranks([&](SampledJob& job, int rank, int) {
    job.spend(common, {kMain, kGetItem});
    rank == 2 ? job.spend(own, at_line(55)) : job.spend(20ms, wait, HostReason::lock);
  });
}

constexpr StackFrame kBarrier{"/usr/lib/python3.12/threading.py", "Barrier.wait", 1};

TEST(Sites, TheRankThatTheOthersWaitForOnTheHostIsAStraggler) {
  for (const StackFrame& wait :
       {kBarrier,
        {"/usr/lib/python3.10/threading.py", "_wait", 1},
        {"/env/site-packages/torch/distributed/distributed_c10d.py", "all_reduce", 1}}) {
    const JobResult job = ranks_that_wait_in({kMain, wait}, 20ms);
    EXPECT_EQ(job.verdict.step_class, StepClass::straggler);
    ASSERT_EQ(job.peers.stragglers.size(), 1U);
    EXPECT_EQ(job.peers.stragglers[0].late_steps, job.peers.stragglers[0].steps);
    ASSERT_EQ(job.verdict.findings.size(), 1U) << "the wait is not also a stall of the others";
    const Finding& finding = job.verdict.findings[0];
    EXPECT_NEAR(to_ms(*finding.recoverable), 20, 1);
    EXPECT_GT(finding.speedup_ceiling, 1.5);
    EXPECT_FALSE(finding.prediction);
    EXPECT_EQ(finding.sites.at(0).line, 55);
    EXPECT_EQ(finding.sites.at(0).ranks, std::vector{2});
    EXPECT_TRUE(contains(finding.evidence, "The others wait for it at train.py:88")) << finding.evidence;
    EXPECT_GT(finding.example->start, job.ranks[2].steps[0].start);
    EXPECT_NEAR(to_ms(bars_of(job)[BarName::straggler]), 20, 1);
    EXPECT_NEAR(to_ms(bars_of(job)[BarName::input]), 3, 1);
    EXPECT_EQ(gpu_time_of(job).chief_cause(), Waste::straggler);
  }
}

TEST(Sites, AStallThatAllRanksShareIsStillToldBesideTheWaitAtTheBarrier) {
  const JobResult job = ranks_that_wait_in({kMain, kBarrier}, 20ms, 8ms);
  EXPECT_EQ(job.verdict.step_class, StepClass::straggler);
  const std::string& evidence = job.verdict.findings.at(0).evidence;
  EXPECT_TRUE(contains(evidence, "Apart from that, they lose 8")) << evidence;
}

TEST(Sites, ARankIsNoStragglerIfTheOthersWaitForSomethingElseOrItKeepsAnotherPace) {
  const StackFrame outer{"/work/train.py", "train_with_barrier", 3};
  for (const Frames& wait : {Frames{kMain, kNext}, {outer, kNext}, {outer, kGetItem}})
    EXPECT_TRUE(ranks_that_wait_in(wait, 20ms).peers.stragglers.empty());
  EXPECT_TRUE(ranks_that_wait_in({kMain, kBarrier}, 5ms).peers.stragglers.empty());
}

TEST(Sites, NeitherChanceNorOneLongStallNorTooFewSamplesMakeAStragglerAtABarrier) {
  const auto meet = [](SampledJob& job, bool late, Duration time) {
    late ? job.spend(time, at_line(55)) : job.spend(time, {kMain, kBarrier}, HostReason::lock);
  };
  const auto by_turns = [&](SampledJob& job, int rank, int step) {
    meet(job, rank == (step < 14 ? 2 : step % 4 == 2 ? 3 : step % 4), 20ms);
  };
  const auto once = [&](SampledJob& job, int rank, int step) {
    step == 15 ? meet(job, rank == 2, 120ms) : meet(job, false, 2ms);
  };
  const auto alike = [&](SampledJob& job, int, int) { meet(job, false, 20ms); };
  EXPECT_TRUE(four_ranks(by_turns).peers.stragglers.empty());
  EXPECT_TRUE(four_ranks(once).peers.stragglers.empty());
  EXPECT_TRUE(four_ranks(alike, [](int rank) { return rank == 2 ? 151 : 1; }).peers.stragglers.empty());
}

TEST(Sites, AHangGroupsRanksByTheirLineAndLeadsWithTheOddOne) {
  std::vector<RankResult> ranks;
  for (int number = 0; number < 4; ++number) {
    SampledJob job;
    RankResult& rank = ranks.emplace_back(job.loop(10, [](int) {}));
    rank.info.process.rank = number;
    rank.info.agent = AgentStatus{.updated = job.now + 60s, .stall = Stall{job.now, job.now + 30s}};
    rank.stacks = {number == 2
                       ? StackShare{job.stack({kGetItem}), Occasion::stall, HostReason::network, 0, 9, 9s}
                       : StackShare{job.stack({kMain}), Occasion::stall, HostReason::native, 0, 9, 9s}};
  }
  const Finding hang = judge_job(ranks, {}).verdict.findings.at(0);
  EXPECT_TRUE(contains(hang.evidence,
                       "Rank 2 stands at dataset.py:41 in __getitem__, waiting for the network. "
                       "Ranks 0, 1 and 3 stand at train.py:88 in main."))
      << hang.evidence;
  EXPECT_TRUE(contains(hang.remedy, "rank 2 at dataset.py:41")) << hang.remedy;
}

TEST(Stacks, TrimmingKeepsTheSumsAndTheUsersLine) {
  SampledJob job;
  StackShares shares;
  for (int line = 1; line <= 200; ++line)
    shares.push_back({job.stack({kGetItem, kResize, {"/env/site-packages/PIL/Filter.py", "apply", line}}),
                      Occasion::input, HostReason::python, 0, 1, 1ms});
  shares.push_back({job.stack({kMain}), Occasion::input, HostReason::python, 0, 50, 50ms});
  normalize(shares);
  trim(shares, 8, *job.names);
  EXPECT_LE(shares.size(), 8U);
  const Site first = all_sites({.names = job.names}, shares).at(0);
  EXPECT_EQ(site_text(first), "dataset.py:41 in __getitem__ (Image.resize)");
  EXPECT_EQ(first.samples, 200);
  EXPECT_DOUBLE_EQ(first.share, 0.8);
}

TEST(Stacks, ALogThatIsThinnedKeepsTheSharesOfALongPause) {
  SampleLog log;
  constexpr int kSamples = 10 * SampleLog::kMostOfAProcess;
  std::mt19937 random(1);
  for (int i = 0; i < kSamples; ++i)
    log.add({Time{i * 50ms}, Time{i * 50ms}, 50ms, 1, random() % 4 == 0 ? 2U : 3U});
  const StackShares sum = log.sum(kAllTime, Occasion::other);
  EXPECT_EQ(time_of(sum), kSamples * 50ms);
  EXPECT_NEAR(ratio(sum.at(0).time, time_of(sum)), 0.25, 0.05);
  EXPECT_LE(sum[0].samples + sum[1].samples, std::int64_t{SampleLog::kMostOfAProcess});
}

}  // namespace
}  // namespace stepscope::analysis
