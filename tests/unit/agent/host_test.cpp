#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "agent/collectors/host/contention.h"
#include "agent/collectors/host/line_history.h"
#include "agent/collectors/host/proc_file.h"
#include "agent/collectors/host/sampling_rate.h"
#include "agent/collectors/host/stack_table.h"
#include "trace/stack.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// A frame in train.py for each of the lines.
PythonStack stack_at(std::initializer_list<int> lines) {
  static const auto function = std::make_shared<PythonFunction>(PythonFunction{"train.py", "main", 1});
  PythonStack stack;
  for (const int line : lines) stack.push_back({function, line});
  return stack;
}

struct Spending {
  int rounds = 0;
  double share = 0;  ///< Of a core.
};

/// Samples for `length`, at `cost` a round. The thread stands at the line that `line_in` gives for a round.
Spending sample_for(SamplingRate& rate, Duration length, Duration cost,
                    const std::function<int(int)>& line_in) {
  int rounds = 0;
  for (Duration passed{}; passed < length; ++rounds) {
    const Duration period = rate.period(false);
    passed += period;
    rate.observe(stack_at({line_in(rounds)}), stack_at({line_in(rounds)}));
    rate.spend(period, cost);
  }
  return {rounds, ratio(rounds * cost, length)};
}

int same_line(int) { return 1; }

TEST(SamplingRate, LeftOnItTakesUnderHalfAPercentWhateverASampleCostsAndHoweverOftenStallsAreNew) {
  for (const Duration cost : {50us, 200us, 1000us, 10000us}) {
    SamplingRate rate(std::nullopt, 0.01);
    const Spending spent = sample_for(rate, 1min, cost, [](int round) { return round; });
    EXPECT_LT(spent.share, 0.005) << cost.count();
    EXPECT_GT(spent.share, 0.002) << cost.count();
  }
}

TEST(SamplingRate, ItRisesForANewStallAndFallsOnceThatHasAName) {
  SamplingRate rate(std::nullopt, 0.01);
  sample_for(rate, 1min, 200us, same_line);
  EXPECT_LE(sample_for(rate, 10s, 200us, same_line).rounds, 200);
  const auto new_line = [](int) { return 2; };
  EXPECT_GT(sample_for(rate, 500ms, 200us, new_line).rounds, 40);
  sample_for(rate, 1s, 200us, new_line);
  EXPECT_LE(sample_for(rate, 10s, 200us, new_line).rounds, 200);
}

TEST(SamplingRate, TheUsersRateHoldsUntilItCostsFiveBudgets) {
  SamplingRate cheap(100, 0.01), dear(100, 0.01);
  EXPECT_EQ(sample_for(cheap, 1min, 400us, same_line).rounds, 6000);
  EXPECT_NEAR(sample_for(dear, 1min, 2ms, same_line).share, 0.045, 0.008);
}

TEST(StackTable, StacksThatNeverRepeatLeaveRoomForALineThatTheJobThenStandsOn) {
  NameTable table(0);
  StackTable stacks(table);
  for (int line = 0; line < 100'000; ++line) stacks.intern(stack_at({1, line, line, line}));
  EXPECT_GT(table.room_for_frames(), 0.3);

  const auto depth_kept = [&] {
    return frames_of(table.names(), stacks.intern(stack_at({1, -5, -6}))).size();
  };
  EXPECT_EQ(depth_kept(), 1) << "at first its caller gets the time";
  for (int sample = 0; sample < 10; ++sample) depth_kept();
  EXPECT_EQ(depth_kept(), 3);
}

TEST(StackTable, AFullTableKeepsItsStacksAndCrowdsOutNoOtherName) {
  NameTable table(0);
  StackTable stacks(table);
  const NameId first = stacks.intern(stack_at({1, 2}));
  for (int line = 0; table.room_for_frames() > 0; ++line) table.frame(sformat("{:10000}", line));
  for (int sample = 0; sample < 100; ++sample) EXPECT_EQ(stacks.intern(stack_at({3})), Names::kOverflow);
  EXPECT_EQ(stacks.intern(stack_at({1, 2})), first);
  EXPECT_NE(table.label("step"), Names::kOverflow);
}

/// The reasons of 100 samples of a thread, which runs and is queued for these parts of each 10 ms.
PerEnum<HostReason, int> marks(Duration running, Duration queued, double throttled) {
  Contention contention;
  PerEnum<HostReason, int> reasons;
  for (int sample = 0; sample < 100; ++sample) {
    contention.measure(SchedulerTimes{sample * running, sample * queued}, Instant{sample * 10ms}, throttled);
    ++reasons[contention.mark(HostReason::python)];
  }
  return reasons;
}

TEST(Contention, SamplesAreMarkedInTheShareOfTheTimeThatTheThreadWaitedForACpu) {
  EXPECT_EQ(marks(10ms, 0ms, 0)[HostReason::python], 100);
  EXPECT_NEAR(marks(3ms, 7ms, 0)[HostReason::descheduled], 70, 1);
}

TEST(Contention, AQuotaIsToBlameWhetherOrNotTheKernelCountsItsTimeAsQueued) {
  EXPECT_NEAR(marks(3ms, 7ms, 0.7)[HostReason::throttled], 70, 1);
  EXPECT_NEAR(marks(3ms, 0ms, 0.7)[HostReason::throttled], 70, 1);
  EXPECT_EQ(marks(3ms, 7ms, 0.1)[HostReason::throttled], 0);
}

TEST(LineHistory, AThreadOffItsCpuIsInALongCallOnlyIfItKeepsToOneInstruction) {
  LineHistory call, loop;
  for (int sample = 0; sample < 20; ++sample) {
    call.add(7, false);
    loop.add(sample % 4 == 1 ? 9 : 7, false);
    EXPECT_EQ(call.shows_a_long_call(false), sample >= 2);
    EXPECT_FALSE(loop.shows_a_long_call(false));
  }
  EXPECT_TRUE(loop.shows_a_long_call(true)) << "on its CPU, it stands in one of two long calls";
}

TEST(ProcFile, ADescriptorThatTheJobHasTakenOverIsLeftToItAndReplacedAtOnce) {
  const int empty = open("/dev/null", O_RDONLY | O_CLOEXEC), next = dup(empty);
  close(next);
  {
    ProcFile file("/proc/self/comm");
    const std::string name(file.text());
    ASSERT_NE(fcntl(next, F_GETFD), -1) << "it has the lowest free number";
    dup2(empty, next);
    EXPECT_EQ(file.text(), name);
  }
  EXPECT_EQ(close(next), 0);
  close(empty);
}

}  // namespace
}  // namespace stepscope::agent
