#include "analysis/replay/loader.h"

#include "analysis/rules/habits.h"
#include "analysis/rules/rule.h"

namespace stepscope::analysis {
namespace {

Loader loader_by_site(const Site& site) {
  using enum HostReason;
  if (site.samples == 0) return Loader::unknown;
  if (site.process == HostProcess::worker) return Loader::workers;
  const bool own_work = std::ranges::count(std::array{python, native, disk, gil, gc}, site.reason) > 0;
  return own_work ? Loader::in_the_loop : Loader::unknown;
}

/// Taking a batch from workers that are ahead costs a little time too, so only a material wait shows them.
Loader loader_by_ranges(const RankResult& rank) {
  const std::optional<bool> workers = loader_has_workers(*rank.names);
  if (workers == false) return Loader::in_the_loop;
  const Duration waiting =
      std::min(time_loading(rank.steady, *rank.names), rank.steady.idle[IdleCause::input]);
  return workers && ratio(waiting, rank.steady.length) >= kMaterial ? Loader::workers : Loader::unknown;
}

}  // namespace

Loader loader_of(const RankResult& rank, const std::vector<Finding>& findings) {
  const auto input = std::ranges::find(findings, FindingId::input_stall, &Finding::id);
  if (input == findings.end()) return Loader::unknown;
  Loader loader = input->sites.empty() ? Loader::unknown : loader_by_site(input->sites[0]);
  if (loader == Loader::unknown) loader = loader_by_ranges(rank);
  // Waits in a few slow steps may be the start of an epoch, when even quick workers have nothing ready.
  return loader == Loader::workers && input->overlaps ? Loader::unknown : loader;
}

}  // namespace stepscope::analysis
