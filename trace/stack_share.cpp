#include "trace/stack_share.h"

#include <algorithm>
#include <tuple>

#include "trace/sort.h"
#include "trace/stack.h"

namespace stepscope {
namespace {

auto triple_of(const StackShare& share) { return std::tuple(share.occasion, share.stack, share.reason); }

void add_up(StackShare& sum, const StackShare& share) {
  sum.workers = std::max(sum.workers, share.workers);
  sum.samples += share.samples;
  sum.time += share.time;
}

/// The stack as far as the call that the user's innermost line makes. All of it if there is no such line.
NameId up_to_library_call(const Names& names, NameId stack) {
  NameId callee = stack, at = stack;
  while (const std::optional<StackNode> node = node_of(names, at)) {
    if (owner_of(node->frame.file) == CodeOwner::user) return callee;
    callee = at;
    at = node->caller;
  }
  return stack;
}

/// Changes the stacks of each occasion but for its `spared` longest.
void replace_lesser(StackShares& shares, std::size_t spared, const Names& names,
                    const std::function<NameId(NameId)>& replacement) {
  // Ids depend on the order of reading, so equal times go by their frames.
  const auto weight = [&](const StackShare& share) {
    return std::pair(share.time, node_of(names, share.stack).value_or(StackNode{}).frame);
  };
  sort_by(shares, weight, std::greater{});
  PerEnum<Occasion, std::size_t> seen;
  for (StackShare& share : shares)
    if (share.stack > Names::kOverflow && ++seen[share.occasion] > spared)
      share.stack = replacement(share.stack);
  normalize(shares);
}

bool has_too_many(const StackShares& shares, std::size_t most) {
  PerEnum<Occasion, std::size_t> counts;
  for (const StackShare& share : shares) counts[share.occasion] += share.stack > Names::kOverflow ? 1 : 0;
  return std::ranges::max(counts.values) > most;
}

}  // namespace

void normalize(StackShares& shares) {
  std::ranges::sort(shares, {}, triple_of);
  std::size_t kept = 0;
  for (const StackShare share : shares) {
    if (kept > 0 && triple_of(shares[kept - 1]) == triple_of(share))
      add_up(shares[kept - 1], share);
    else
      shares[kept++] = share;
  }
  shares.resize(kept);
}

void merge(StackShares& sum, const StackShares& more) {
  // A step has few stacks, and a sum of steps has many.
  for (const StackShare& share : more) {
    const auto at = std::ranges::lower_bound(sum, triple_of(share), {}, triple_of);
    if (at == sum.end() || triple_of(*at) != triple_of(share))
      sum.insert(at, share);
    else
      add_up(*at, share);
  }
}

void trim(StackShares& shares, std::size_t most, const Names& names) {
  if (!has_too_many(shares, most)) return;
  replace_lesser(shares, most / 2, names, [&](NameId stack) { return up_to_library_call(names, stack); });
  replace_lesser(shares, most, names, [](NameId) { return Names::kOverflow; });
  shares.shrink_to_fit();
}

}  // namespace stepscope
