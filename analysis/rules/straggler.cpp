// The same rank, or ranks, hold the others up step after step. ranks/ finds them.
#include <cmath>

#include "analysis/rules/site_words.h"
#include "analysis/rules/words.h"
#include "analysis/sites/barriers.h"
#include "analysis/sites/peers.h"
#include "trace/sort.h"

namespace stepscope::analysis {
namespace {

constexpr PerEnum<LateCause, std::string_view> kStragglerRemedies{{
    "Check whether another process shares that GPU, and analyze the rank's file alone.",
    "Look at what that rank does before each batch: its shard of the data, its storage, its loader's "
    "workers and the CPU cores it was given.",
    "Look for work that only that rank does, such as logging or metrics, and for other processes on its CPU "
    "cores.",
    "Check that rank's CPU: its affinity, its NUMA node, and what else runs there.",
    "Look for values that only that rank reads from its GPU, as for printing or logging.",
    "That rank may be short of memory: look for what else it keeps on its GPU.",
    "Check that GPU's PCIe link and NUMA node, and whether the rank copies more than its peers.",
    "If its batches are no larger than its peers', check that GPU's clocks, cooling and power cap "
    "(nvidia-smi -q), or move the rank to another.",
    "Share that rank's extra work out among its peers.",
}};

/// What the counters add to slower kernels, as the end of a clause.
std::string why_kernels_are_slower(const RankResult& rank, const PerEnum<Counter, float>& of_peers) {
  constexpr float kSlowerClock = 0.97F;  // The clocks of healthy GPUs differ by a percent or two.
  constexpr float kMoreThrottled = 20;   // In points, since all the GPUs of a busy job touch their power cap.
  const auto own = [&](Counter counter) { return mean_of(rank.steady.counters, counter).value_or(0); };
  std::string text;
  const float clock = own(Counter::sm_clock_mhz), usual = of_peers[Counter::sm_clock_mhz];
  if (clock > 0 && clock < kSlowerClock * usual)
    text = sformat(", at an SM clock of {:.0f} MHz against {:.0f}", clock, usual);
  for (const auto& [counter, reason] : {std::pair{Counter::throttled_thermal, "its temperature"},
                                        std::pair{Counter::throttled_hardware, "a hardware slowdown"},
                                        std::pair{Counter::throttled_power, "its power cap"}})
    if (own(counter) > of_peers[counter] + kMoreThrottled)
      return text + sformat(", throttled by {} {} of the time", reason, percent_text(own(counter) / 100));
  return text;
}

/// The peers' wait is a stall of their own hosts too, and this finding says more of it.
void explain_barrier(const JobFacts& facts, Finding& finding) {
  const RankResult& peer = facts.typical;
  const StackShares waits = barrier_stacks(peer);
  if (waits.empty()) return;
  finding.evidence += sformat(" The others wait for it at {}.", site_text(all_sites(peer, waits).front()));
  const IdleCauses lost = idle_for_stragglers(facts.job, facts.job.typical_rank);
  for (const auto& [cause, stall] : {std::pair{IdleCause::input, FindingId::input_stall},
                                     std::pair{IdleCause::host, FindingId::host_stall}}) {
    if (lost[cause] == 0ns) continue;
    finding.replaces.push_back(stall);
    if (const Duration own = per_step(peer, peer.steady.idle[cause]) - lost[cause];
        facts.share(own) >= kMaterial)
      finding.evidence +=
          sformat(" Apart from that, they lose {} a step to {}.", duration_text(own),
                  cause_phrase(cause == IdleCause::input ? StepClass::input : StepClass::host));
  }
}

/// The step in which the straggler is nearest its mean lateness or, where steps show none, its mean length.
const Step& example_of(const JobFacts& facts, const Straggler& straggler) {
  const RankResult& rank = facts.job.ranks[straggler.index];
  const std::vector<PeerStep>& compared = facts.peers.ranks[straggler.index].steps;
  return *std::ranges::min_element(rank.steps, {}, [&](const Step& step) {
    if (facts.peers.gain_at_barrier)
      return is_steady(rank, step) ? std::abs(to_ms(step.mean_length() - rank.steady.mean_length()))
                                   : HUGE_VAL;
    const std::optional<float> late_ms = compared[&step - rank.steps.data()].late_ms;
    return late_ms ? std::abs(*late_ms - to_ms(straggler.late)) : HUGE_VAL;
  });
}

}  // namespace

std::string straggler_detail(const JobResult& job, const Straggler& straggler) {
  if (!straggler.peers_time) return "";
  const bool kernels = straggler.cause == LateCause::kernels;
  return sformat("{} for {} a step, against {} on its peers{}", late_activity(straggler.cause),
                 duration_text(straggler.time), duration_text(*straggler.peers_time),
                 kernels ? why_kernels_are_slower(job.ranks[straggler.index], straggler.peers_counters) : "");
}

std::optional<Finding> rules::straggler(const JobFacts& facts) {
  const std::vector<Straggler>& all = facts.peers.stragglers;
  if (all.empty()) return std::nullopt;
  const Straggler& worst = all.front();
  const RankResult& rank = facts.job.ranks[worst.index];
  const bool rough = std::ranges::any_of(facts.peers.ranks,
                                         [](const PeerRank& peer) { return peer.clock && peer.clock->weak; });
  const std::string_view roughly = rough ? "roughly " : "";

  Finding finding = job_finding(facts, StepClass::straggler, gain_without_stragglers(facts.job, facts.step));
  finding.headline = sformat("{} holds the others up for {}{}.", rank_and_host(rank), roughly,
                             of_the_step(facts, worst.late));
  if (all.size() > 1) {
    const std::string& host = rank.info.process.host;
    bool one_host = !host.empty();
    std::vector<int> numbers;
    for (const Straggler& one : all) {
      numbers.push_back(facts.job.ranks[one.index].rank);
      one_host = one_host && facts.job.ranks[one.index].info.process.host == host;
    }
    sort_by(numbers, std::identity{});
    finding.headline = sformat("{}{} hold the others up for as much as {}{}.", ranks_text(numbers),
                               one_host ? " (" + host + ")" : "", roughly, of_the_step(facts, worst.late));
  }
  finding.evidence =
      sformat("{} is late in {} of {}, by {}{} on average: {}.", capitalized(rank_and_host(rank)),
              number_text(worst.late_steps), count_text(worst.steps, "step"), roughly,
              duration_text(worst.late), straggler_detail(facts.job, worst));
  if (facts.peers.gain_at_barrier) explain_barrier(facts, finding);
  finding.remedy = kStragglerRemedies[worst.cause];
  if (HostEvidence unlike_peers = evidence_of_straggler(facts.job, worst); !unlike_peers.sites.empty()) {
    finding.evidence += " Its host takes longer than theirs.";
    add_sites(finding, rank, std::move(unlike_peers), worst.cause == LateCause::input);
  }

  const Step& example = example_of(facts, worst);
  finding.example = Interval{example.start, example.end};
  finding.example_rank = worst.index;
  return finding;
}

}  // namespace stepscope::analysis
