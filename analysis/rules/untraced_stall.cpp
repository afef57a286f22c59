#include "analysis/rules/untraced_stall.h"

#include "analysis/rules/words.h"
#include "analysis/sites/evidence.h"

namespace stepscope::analysis {
namespace {

/// NVML's figure looks back for up to a second, so an early one may still show the idle time before the loop.
bool first_reading_is_of_the_loop(const RankResult& rank) {
  constexpr Duration kLongestLookBack = 1s;
  Duration looped{};
  for (const Step& step : rank.steps) {
    if (!is_steady(rank, step)) continue;
    if (mean_of(step.counters, Counter::utilization)) break;
    looped += step.length;
  }
  return looped >= kLongestLookBack;
}

/// The time in which the host is silent and the GPU idle, where the two must mostly coincide.
Duration idle_in_silence(const RankFacts& facts) {
  constexpr double kMostlyIdle = 0.5;  // NVML's figure is too coarse to prove a lesser stall.
  const Step& sum = facts.sum;
  const auto readings = std::ranges::find(sum.counters, Counter::utilization, &CounterMean::counter);
  if (readings == sum.counters.end()) return {};
  const float trusted = readings->samples - (first_reading_is_of_the_loop(facts.rank) ? 0.F : 1.F);
  if (trusted <= 0) return {};
  const double busy = readings->value / 100.0, most_busy = busy * readings->samples / trusted;
  // What slow steps lose is their own finding's.
  const Duration slow = facts.slow ? facts.slow->lost * sum.count : Duration{};
  const Duration silent = sum.time(Tally::host_silent_ns);
  const Duration least = silent - scaled(sum.length, most_busy) - slow,
                 most = std::min(silent, scaled(sum.length, 1 - busy)) - slow;
  return most_busy < kMostlyIdle && ratio(least, sum.length) >= kMaterial ? most : Duration{};
}

}  // namespace

void blame_untraced_silence(RankFacts& facts) {
  const Duration idle = facts.sum.measured || !facts.loop ? Duration{} : idle_in_silence(facts);
  if (idle == Duration{}) return;
  const HostEvidence evidence = evidence_at(facts.rank, Occasion::host);
  if (evidence.sites.empty() || evidence.sites.front().path.empty()) return;
  const bool loading = evidence.workers || evidence.sites.front().phase == HostPhase::loader;
  facts.recoverable[loading ? StepClass::input : StepClass::host] = idle;
}

Finding untraced_stall_finding(const RankFacts& facts, StepClass step_class, std::string_view waits) {
  const Step& sum = facts.sum;
  return cause_finding(
      facts, step_class, waits,
      sformat("The GPU is busy {} of the time, and the host makes no CUDA call for {} a step.",
              percent_text(mean_of(sum.counters, Counter::utilization).value_or(0) / 100.0),
              time_text(facts, sum.time(Tally::host_silent_ns))),
      "Move that work to another thread, or do it less often.", " (inferred)");
}

}  // namespace stepscope::analysis
