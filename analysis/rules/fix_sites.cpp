#include "analysis/rules/fix_sites.h"

#include "analysis/operators/totals.h"
#include "analysis/rules/words.h"
#include "trace/stack.h"

namespace stepscope::analysis {
namespace {

/// The few names of a topic that hold a part of `saved` that is worth mentioning.
std::vector<Share> chief_shares(const RankResult& rank, Topic topic, Duration saved) {
  constexpr std::size_t kMostNamed = 3;
  std::vector<Share> shares = ranked(rank.steady.shares, topic, *rank.names);
  std::erase_if(shares, [&](const Share& share) {
    return share.name == kNoName || share.name == Names::kOverflow ||
           ratio(share.time, saved) < kWorthMentioning;
  });
  shares.resize(std::min(shares.size(), kMostNamed));
  return shares;
}

}  // namespace

void name_the_code(const RankResult& rank, Finding& finding) {
  const Duration saved = rank.steady.time(tallies_of(finding.fix).saved);
  const FixTopics topics = topics_of(finding.fix);
  for (const Share& line : chief_shares(rank, topics.line, saved))
    if (const std::optional<StackNode> node = node_of(*rank.names, line.name))
      finding.sites.push_back({.path = std::string(node->frame.file),
                               .line = node->frame.line,
                               .function = std::string(node->frame.function),
                               .share = ratio(line.time, saved)});
  const std::string line = finding.sites.empty() ? ""
                                                 : sformat("{} ({})", site_text(finding.sites.front()),
                                                           percent_text(finding.sites.front().share));

  const std::vector<Share> modules = chief_shares(rank, topics.module, saved);
  std::string list;
  for (const Share& module : modules) {
    const Site site{.function = std::string((*rank.names)[module.name]), .share = ratio(module.time, saved)};
    list += sformat("{}{} ({})",
                    list.empty()                 ? ""
                    : &module == &modules.back() ? " and "
                                                 : ", ",
                    site.function, percent_text(site.share));
    finding.sites.push_back(site);
  }
  if (!list.empty())
    finding.evidence += sformat(" The gain is in {}{}.", list, line.empty() ? "" : ", led by " + line);
  else if (!line.empty())
    finding.evidence += sformat(" The largest gain is at {}.", line);
}

}  // namespace stepscope::analysis
