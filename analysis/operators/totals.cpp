#include "analysis/operators/totals.h"

#include <algorithm>

namespace stepscope::analysis {
namespace {

Share share_named(const Step& step, Topic topic, NameId name) {
  const auto key = [](const Share& share) { return std::pair(share.topic, share.name); };
  const auto found = std::ranges::lower_bound(step.shares, std::pair(topic, name), {}, key);
  return found != step.shares.end() && key(*found) == std::pair(topic, name) ? *found : Share{};
}

/// What a share counts in thousands, in each nanosecond.
std::optional<double> amount_per_ns(const Share& counted, Duration work) {
  if (counted.count <= 0 || !over_half(counted.time, work)) return std::nullopt;
  return 1e3 * static_cast<double>(counted.count) / static_cast<double>(counted.time.count());
}

}  // namespace

std::vector<OperatorTotal> operators_of(const RankResult& rank) {
  std::vector<OperatorTotal> totals;
  for (const Share& all : ranked(rank.steady.shares, Topic::operator_work, *rank.names)) {
    const auto part = [&](Topic topic) {
      return all.name == Names::kOverflow ? Share{} : share_named(rank.steady, topic, all.name);
    };
    OperatorTotal total{std::string((*rank.names)[all.name]), per_step(rank, all.count),
                        per_step(rank, all.time)};
    if (const auto gflops = amount_per_ns(part(Topic::operator_flops), all.time))
      total.tflops = *gflops / 1e3;
    total.gb_per_second = amount_per_ns(part(Topic::operator_bytes), all.time);
    if (const Share judged = part(Topic::operator_slack); over_half(judged.time, all.time))
      total.reachable = per_step(rank, all.time - Duration{judged.count});
    totals.push_back(std::move(total));
  }
  return totals;
}

std::vector<ModuleTotal> modules_of(const RankResult& rank) {
  std::vector<ModuleTotal> totals;
  for (const Share& share : ranked(rank.steady.shares, Topic::module, *rank.names))
    totals.push_back(
        {std::string((*rank.names)[share.name]), per_step(rank, share.count), per_step(rank, share.time)});
  return totals;
}

std::optional<double> counted_flops(const RankResult& rank) {
  // Whatever has no shapes is missing from the count, so this bounds the error of an MFU at about a tenth.
  constexpr double kLeastShaped = 0.9;
  const Step& sum = rank.steady;
  if (sum.tallies[Tally::shaped_matrix_ns] == 0 || has_whole_graphs(sum)) return std::nullopt;
  Duration matrix_work{};
  double flops = 0;
  for (const Share& share : sum.shares) {
    if (share.topic == Topic::operator_flops) flops += 1e3 * per_step(rank, share.count);
    if (share.topic == Topic::kernel && KernelTraits{kernel_kind((*rank.names)[share.name])}.heavy())
      matrix_work += share.time;
  }
  return sum.time(Tally::shaped_matrix_ns) >= scaled(matrix_work, kLeastShaped) ? std::optional(flops)
                                                                                : std::nullopt;
}

}  // namespace stepscope::analysis
