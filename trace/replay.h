// What a step came to when it was replayed with some of its causes removed. analysis/replay/ makes these.
#pragma once

#include <cstdint>
#include <vector>

#include "trace/time.h"

namespace stepscope {

enum class StepClass : std::uint8_t;  // step.h has the values.

/// A change to the job that a replay can apply. Stored by number, so the list may only grow at its end.
enum class Remedy : std::uint8_t {
  input,
  host,
  launch,
  sync,
  transfer,
  allocator,
  communication,
  precision,
  alignment,
  fusion,
  attention,
  optimizer,
  layout,
};

/// A set of remedies, with a bit for each.
using Remedies = std::uint32_t;
constexpr Remedies only(Remedy remedy) { return Remedies{1} << static_cast<unsigned>(remedy); }
constexpr bool has(Remedies set, Remedy remedy) { return (set & only(remedy)) != 0; }

/// Which replays a step gets: one unchanged, one for each remedy in `tried`, and one for each subset of
/// `combined`. Steps with different causes have different plans, so their replays are summed apart.
struct ReplayPlan {
  Remedies tried = 0, combined = 0;

  auto operator<=>(const ReplayPlan&) const = default;
};

/// The sum of the replays that share a plan, the remedies that were applied, and the limit that they met.
struct Replay {
  ReplayPlan plan;
  Remedies applied = 0;
  StepClass limit{};  ///< The largest wait that was left, or `gpu` if there was none.
  Duration length{};
  Duration lost{};  ///< The part of `length` that went to that wait.

  bool operator==(const Replay&) const = default;
};

/// Adds `more` to `sum`, which keeps one entry for each plan, set of remedies and limit, in that order.
void merge(std::vector<Replay>& sum, const std::vector<Replay>& more);
void scale(std::vector<Replay>& replays, double factor);

}  // namespace stepscope
