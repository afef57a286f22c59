// A GPU is slowed by heat or by a limit on its power. The finding names the rank that is slowed most.
#include "analysis/gpu/throttle.h"
#include "analysis/rules/rule.h"

namespace stepscope::analysis {
namespace {

struct ThrottleReason {
  Counter counter;
  std::string_view cause, remedy;
};

constexpr ThrottleReason kThrottleReasons[] = {
    {Counter::throttled_thermal, "by its temperature",
     "Have this GPU's cooling checked, or move the job off its node."},
    {Counter::throttled_hardware, "by a hardware slowdown or power brake",
     "Have this node's power supply and cooling checked, or move the job off it."},
    {Counter::throttled_power, "by its power cap",
     "Compare the cap with its default (nvidia-smi -q -d POWER), and raise it if allowed (nvidia-smi -pl)."},
};

}  // namespace

std::optional<Finding> rules::throttling(const JobFacts& facts) {
  std::optional<Finding> finding;
  float worst = 0;
  int throttled = 0;
  for (const RankResult& rank : facts.job.ranks) {
    const std::vector<CounterMean> counters = steady_counters(rank.steps);
    const std::optional<float> clock = mean_of(counters, Counter::sm_clock_mhz);
    const double top_clock = static_cast<double>(rank.info.gpu.clock_hz) / 1e6;
    const bool knows_clock = clock && top_clock > 0;
    const auto* reason = std::ranges::find(kThrottleReasons, throttle_reason(counters, rank.info.gpu),
                                           &ThrottleReason::counter);
    if (reason == std::end(kThrottleReasons)) continue;
    ++throttled;
    const float percent = *mean_of(counters, reason->counter);
    if (percent <= worst) continue;
    worst = percent;
    const std::string gpu = facts.job.ranks.size() > 1 ? sformat("The GPU of rank {}", rank.rank) : "The GPU";
    const std::string clocks =
        knows_clock ? sformat(", and its SMs average {:.0f} of {:.0f} MHz", *clock, top_clock) : "";
    finding = {.evidence = sformat("{} is throttled {} for {} of the time{}.", gpu, reason->cause,
                                   percent_text(percent / 100), clocks),
               .remedy = std::string(reason->remedy),
               .in_every_step = false};
  }
  if (finding && throttled > 1) finding->evidence += sformat(" {} ranks in all are throttled.", throttled);
  return finding;
}

}  // namespace stepscope::analysis
