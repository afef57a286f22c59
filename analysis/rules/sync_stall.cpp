// Blocking calls empty the GPU, which then waits for the next launch.
#include <cmath>

#include "analysis/model/api_names.h"
#include "analysis/rules/words.h"
#include "analysis/sites/evidence.h"

namespace stepscope::analysis {
namespace {

/// "3 times a step", "once a step", or "14 times in 15 steps".
std::string how_often(const RankFacts& facts, std::int64_t total) {
  const auto times = [](std::int64_t count) { return count == 1 ? "once" : count_text(count, "time"); };
  const double mean = per_step(facts.rank, total);
  return facts.loop && mean < kAboutOnce
             ? sformat("{} in {}", times(total), count_text(facts.sum.count, "step"))
             : sformat("{} {}", times(std::llround(mean)), per_text(facts.rank));
}

std::string sync_remedy(const RankFacts& facts, std::string_view call, bool line_is_known) {
  const Step& sum = facts.sum;
  const Habits habits = habits_of(facts.rank);
  if (call == "cudaDeviceSynchronize" || call == "cuCtxSynchronize")
    return sformat(
        "Remove the explicit synchronization{}: time with CUDA events, and order streams with events.",
        habits.if_pytorch(" (torch.cuda.synchronize)"));
  if (over_half(sum.time(Tally::upload_drain_ns), sum.idle[IdleCause::sync]))
    return sformat("Copies to the GPU are blocking: {} {}, and make constants on the GPU once.",
                   sum.tallies[Tally::pageable_bytes] > 0 ? "use pinned memory with" : "use",
                   habits.pytorch() ? "non_blocking=True" : "asynchronous copies");
  if (per_step(facts.rank, sum.tallies[Tally::to_host_bytes]) >= kLargeReadBack)
    return "Launch the next work before waiting for results: copy them out asynchronously, and read them a "
           "step late.";
  if (sum.tallies[Tally::to_host_bytes] > 0)
    return habits.pytorch()
               ? sformat(
                     "Keep values on the GPU: replace .item(), .cpu(), printing and `if tensor` with one "
                     "read every few steps.{}",
                     line_is_known ? "" : " torch.cuda.set_sync_debug_mode(1) shows each line.")
               : "Keep values on the GPU: read them back together, every few steps, or a step late.";
  return "Let the host run ahead: wait only where a result is needed, and order streams with events.";
}

/// No call shows the wait, so the finding names the other reading too.
Finding unseen_wait_finding(const RankFacts& facts, Duration waits) {
  return cause_finding(
      facts, StepClass::sync, "is idle after the host has waited for it",
      sformat("The host is silent while the GPU works, and launches again just after it has finished, which "
              "leaves it idle for {} {}. That is how a wait with no blocking call looks, but CPU work of the "
              "same length would too.",
              time_text(facts, waits), per_text(facts.rank)),
      sformat(
          "If the host waits for each result{}, launch the next step first, and wait only every few steps.",
          habits_of(facts.rank).pytorch() ? ""
                                          : " (block_until_ready() in JAX, or a loop that polls an event)"),
      " (inferred)");
}

}  // namespace

std::optional<Finding> rules::sync_stall(const RankFacts& facts) {
  if (!worth_a_finding(facts, StepClass::sync)) return std::nullopt;
  const Step& sum = facts.sum;
  const Names& names = *facts.rank.names;
  const Duration total = facts.recoverable[StepClass::sync], drained = sum.idle[IdleCause::sync];
  const Duration waits = std::min(sum.time(Tally::unseen_wait_ns), total - drained),
                 refill = total - drained - waits;
  if (over_half(waits, total)) return unseen_wait_finding(facts, waits);
  const std::vector<Share> calls = ranked(sum.shares, Topic::sync_call, names);
  const std::string_view call = calls.empty() ? "A blocking call" : plain_call_name(names[calls[0].name]);
  std::string evidence =
      sformat("{} drains the GPU {}", call,
              how_often(facts, calls.empty() ? sum.tallies[Tally::drains] : calls[0].count));
  if (const auto kernel = chief_name(facts, Topic::sync_kernel, drained))
    evidence += sformat(", mostly after {}", short_kernel_name(*kernel));
  evidence += sformat("{}. That leaves it idle for {}", inside_range(facts, Topic::sync_range, drained),
                      time_text(facts, drained));
  if (refill > scaled(drained, kWorthMentioning))
    evidence += sformat(", and for {} more while the queue refills", time_text(facts, refill));
  evidence += ".";
  const std::vector<Site> sites = evidence_at(facts.rank, Occasion::sync).sites;
  const bool named = !sites.empty() && !sites[0].path.empty();
  if (named)
    evidence += sformat(" The call at {} causes {} of that ({}).", site_text(sites[0]),
                        percent_text(sites[0].share), count_text(sites[0].samples, "sample"));
  return cause_finding(facts, StepClass::sync, "is idle after blocking calls", evidence,
                       sync_remedy(facts, call, named));
}

}  // namespace stepscope::analysis
