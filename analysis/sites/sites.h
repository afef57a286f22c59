// Groups stacks into the user's lines, and picks the stacks that a finding is about.
#pragma once

#include "analysis/model/result.h"

namespace stepscope::analysis {

/// With fewer samples than this, a line that takes a tenth of the time could come first by chance.
inline constexpr std::int64_t kFewestForASite = 5;

using ReasonTimes = PerEnum<HostReason, Duration>;
/// The reason that says most about a stretch of time, which need not be the most frequent.
HostReason chief_reason(const ReasonTimes& times);

Duration time_of(std::span<const StackShare> stacks);
std::int64_t sample_count(std::span<const StackShare> stacks);
/// The entries of one occasion.
std::span<const StackShare> stacks_at(const StackShares& stacks, Occasion occasion);

/// Every site of `stacks`, largest share first, however few its samples. Those with no frames make one site
/// that has only a reason.
std::vector<Site> all_sites(const RankResult& rank, std::span<const StackShare> stacks);
/// The few of those that have a visible share, and at least `fewest` samples.
std::vector<Site> worth_showing(std::vector<Site> sites, std::int64_t fewest = kFewestForASite);

/// For a recording without stacks: the NVTX ranges around the idle time of one cause, in a sum of steps.
std::vector<Site> range_sites(const RankResult& rank, const Step& sum, IdleCause cause);

/// The occasions on which the host keeps the GPU idle.
inline constexpr std::array kIdleOccasions{Occasion::input, Occasion::host, Occasion::launch,
                                           Occasion::allocator, Occasion::sync};
/// The idle time of a sum of steps on those occasions, divided among the stacks in proportion to their
/// samples. An occasion with too few samples has one entry, with no stack. Empty if nothing was sampled.
StackShares idle_stacks(const Step& sum);

/// The same for all of a rank's traced steps after warm-up, pauses included.
StackShares all_idle_stacks(const RankResult& rank);

/// What the host does in some slow steps, traced or not, beyond what it does in as many ordinary ones.
StackShares excess_stacks(const RankResult& rank, const std::vector<const Step*>& slow);
/// The workers' samples in all the steps after warm-up.
StackShares worker_stacks(const RankResult& rank);

}  // namespace stepscope::analysis
