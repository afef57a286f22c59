// Where in the user's code a step's time goes, and what changed there between two runs.
#pragma once

#include "analysis/compare/profile.h"

namespace stepscope::analysis {

/// A rank's operators and modules by their work, and its lines by the idle time and the pauses that they
/// cause.
std::vector<PlaceProfile> places_of(const RankResult& rank, const RunProfile& profile);

/// Adds one of `ranks` ranks to their mean.
void add_places(std::vector<PlaceProfile>& mean, const std::vector<PlaceProfile>& rank, std::int64_t ranks);

/// The same place before and after. One that only one run has is paired with a place that takes no time.
std::vector<std::pair<PlaceProfile, PlaceProfile>> pair_places(const RunProfile& before,
                                                               const RunProfile& after);

/// "dataset.py:41 in __getitem__", or the name of an operator or module.
std::string place_name(const PlaceProfile& place);

}  // namespace stepscope::analysis
