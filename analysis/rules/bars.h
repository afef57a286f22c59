// A mean step, divided by what each part of it is put down to. Every view draws these, and the findings'
// gains and the headline quote them. They differ from Step::idle, which says only what the host was doing at
// the time.
#pragma once

#include "analysis/rules/rule.h"

namespace stepscope::analysis {

/// A part of the step gets a bar of its own from this share. Less would be under one character long.
inline constexpr double kOwnBar = 0.03;

enum class BarName : std::uint8_t {
  compute,
  communication,
  straggler,  ///< Waiting for the stragglers, in collectives or at a barrier.
  waiting,    ///< In collectives, waiting for other ranks.
  transfer,
  input,
  host,
  launch,
  sync,
  allocator,
  queued,
  unexplained,
  no_calls,  ///< With no loop, a silence may be a wait for work, whatever follows it.
};
constexpr auto names_of(BarName) {
  return std::to_array<std::string_view>({"compute", "communication", "straggler", "waiting", "transfer",
                                          "input", "host", "launch", "sync", "allocator", "queued",
                                          "unexplained", "no_calls"});
}
using Bars = PerEnum<BarName, Duration>;

/// `steps`, with its budget and its idle time moved to the causes that `recoverable` blames.
Step as_blamed(Step steps, const PerEnum<StepClass, Duration>& recoverable);
/// The part of the steady steps that is blamed on a silent host, whether or not a batch follows.
Duration time_without_calls(const RankFacts& facts);
/// Of a rank taken alone. All 0 unless it has steps whose kernels were traced.
Bars bars_of(const RankResult& rank);
/// Of the job's typical rank, with its communication divided by what its peers show.
Bars bars_of(const JobResult& job);

}  // namespace stepscope::analysis
