// The agent saw the job stall. A rank that has ended, or the counts of collectives, may show whom it waits
// for.
#include <set>

#include "analysis/ranks/hangs.h"
#include "analysis/ranks/membership.h"
#include "analysis/rules/site_words.h"
#include "analysis/rules/words.h"
#include "analysis/sites/peers.h"

namespace stepscope::analysis {
namespace {

/// The ranks that are waited for and wait for nobody. Empty where the ranks wait in a circle.
std::vector<int> culprits_of(const std::vector<Hang>& hangs) {
  std::set<int> culprits;
  for (const Hang& hang : hangs) culprits.insert(hang.missing.begin(), hang.missing.end());
  for (const Hang& hang : hangs)
    for (const int rank : hang.enqueued) culprits.erase(rank);
  return {culprits.begin(), culprits.end()};
}

std::string last_seen_text(const RankResult& rank) {
  const Stall& stall = *rank.info.agent->stall;
  const auto or_none = [](const std::string& name) { return name.empty() ? "none" : name; };
  return sformat("Last seen on rank {}, {} into the run: call {}, kernel {}, collective {}.", rank.rank,
                 duration_text(stall.since.time_since_epoch()), or_none(stall.last_call),
                 or_none(short_kernel_name(stall.last_kernel)), or_none(stall.last_collective));
}

std::string blocked_text(const std::vector<Hang>& hangs, const std::vector<int>& culprits) {
  const auto blocked = std::ranges::find_if(hangs, [&](const Hang& one) {
    return !culprits.empty() && std::ranges::binary_search(one.missing, culprits.front());
  });
  const Hang& shown = blocked == hangs.end() ? hangs.front() : *blocked;
  return sformat("{} enqueued collective {}{} of communicator {:#x}, and {} did not.",
                 capitalized(ranks_text(shown.enqueued)), number_text(shown.sequence),
                 shown.operation.empty() ? "" : " (" + shown.operation + ")", shown.communicator,
                 ranks_text(shown.missing));
}

/// "Rank 2 stands at data.py:14, waiting for the network. Ranks 0, 1 and 3 stand at train.py:90."
std::string standing_text(const std::vector<Site>& groups, bool several_ranks) {
  constexpr std::size_t kMostGroups = 4;
  std::string text;
  for (Site group : std::span(groups).first(std::min(groups.size(), kMostGroups))) {
    // A call that has not returned has no record, so a wait for the GPU cannot be told from native code.
    if (group.reason == HostReason::native && !group.path.empty()) group.reason = HostReason::unknown;
    const bool many = group.ranks.size() > 1;
    const std::string_view verb = group.path.empty() ? (many ? "are" : "is") : (many ? "stand" : "stands");
    const std::string who = sformat("{}{}", group.process == HostProcess::worker ? "a worker of " : "",
                                    several_ranks ? ranks_text(group.ranks) : "the job");
    text += sformat("{}{} {} {}.", text.empty() ? "" : " ", capitalized(who), verb, activity_text(group));
  }
  if (groups.size() > kMostGroups)
    text += sformat(" Others stand at {}.",
                    count_text(std::ssize(groups) - std::int64_t{kMostGroups}, "more line"));
  return text;
}

/// What to do once the first of `groups` is known to be the place to look. Empty if it is not.
std::string remedy_at(const std::vector<Site>& groups, const std::vector<int>& culprits, bool several_ranks) {
  if (groups.empty() || groups[0].path.empty()) return "";
  const Site& first = groups[0];
  const bool waited_for = std::ranges::find_first_of(first.ranks, culprits) != first.ranks.end();
  const bool apart = culprits.empty() && groups.size() > 1 && first.ranks.size() < groups.back().ranks.size();
  if (waited_for || apart)
    return sformat("Find out what holds {} at {}: the others have gone on without it.",
                   ranks_text(first.ranks), place_text(first));
  if (several_ranks) return "";
  return sformat(
      "Find out what {} waits for{}.", place_text(first),
      first.reason == HostReason::native ? ". If that is the GPU, look for Xid errors in dmesg" : "");
}

}  // namespace

std::optional<Finding> rules::hang(const JobFacts& facts) {
  const std::vector<RankResult>& ranks = facts.job.ranks;
  const auto stalled = std::ranges::find_if(ranks, has_stalled);
  if (stalled == ranks.end()) return std::nullopt;
  const AgentStatus& agent = *stalled->info.agent;
  const auto first_of = [&](const std::vector<int>& numbers) -> const RankResult& {
    return *std::ranges::find(ranks, numbers.front(), &RankResult::rank);
  };
  Finding finding{.headline = "nothing has happened for " + duration_text(stalled_for(agent)),
                  .evidence = last_seen_text(*stalled),
                  .in_every_step = false};
  const auto lead_with = [&](const std::string& sentence) { finding.evidence.insert(0, sentence + " "); };

  const std::vector<Hang>& hangs = facts.peers.hangs;
  const bool communicates = !agent.communicators.empty() || workload_of(*stalled).communicates;
  const std::vector<int> ended = communicates ? ended_ranks(facts.job) : std::vector<int>{},
                         culprits = culprits_of(hangs);
  finding.sites = stalled_sites(facts.job, culprits);
  if (!finding.sites.empty()) lead_with(standing_text(finding.sites, ranks.size() > 1));
  if (!ended.empty()) {
    const RankResult& first = first_of(ended);
    finding.headline += sformat(", and the job waits for {}, which ended early", ranks_text(ended));
    lead_with(sformat("{} {}.", capitalized(rank_and_host(first)),
                      first.info.agent->finished
                          ? "has exited"
                          : "stopped reporting without closing its recording, so it was probably killed"));
    finding.remedy = sformat(
        "Find out why rank {} ended: read its output, the scheduler's log, and dmesg on its "
        "host for the out-of-memory killer.",
        first.rank);
  } else if (hangs.empty()) {
    const bool level = ranks.size() > 1 && !agent.communicators.empty();
    if (level) lead_with("No rank here is seen to lack a collective.");
    finding.remedy =
        communicates && lacks_ranks(facts.job)
            ? "Look first at the ranks that have no recording here, since one may have been killed. Then "
              "read "
              "the NCCL_DEBUG=WARN output, and look for Xid errors in dmesg."
        : level ? "Suspect the network or a GPU: read the NCCL_DEBUG=WARN output, and look for Xid errors in "
                  "dmesg."
                : "See where the process stands (py-spy dump, gdb), and look for Xid errors in dmesg.";
  } else if (culprits.empty()) {
    finding.headline += ", and the ranks wait for each other on different communicators";
    lead_with(blocked_text(hangs, culprits));
    finding.remedy = "Make every rank call its collectives in the same order.";
  } else {
    finding.headline += ", and the job waits for " + ranks_text(culprits);
    lead_with(blocked_text(hangs, culprits));
    finding.remedy = sformat(
        "See where {} stands (py-spy dump), or why it exited: it has taken another path than its peers.",
        rank_and_host(first_of(culprits)));
  }
  if (std::string remedy = remedy_at(finding.sites, culprits, communicates || ranks.size() > 1);
      ended.empty() && !remedy.empty())
    finding.remedy = std::move(remedy);
  return finding;
}

}  // namespace stepscope::analysis
