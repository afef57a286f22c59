// Says what to expect of a remedy. Every view for people uses these words.
#pragma once

#include "analysis/model/result.h"

namespace stepscope::analysis {

/// "Expect 32 ms a step, 2.2x faster. The kernels are the limit after that." With no prediction, "That would
/// save at most 41 ms a step." Empty for a finding with no gain.
std::string gain_sentence(const Finding& finding);
/// The same for a table: "2.2x faster", "no gain alone" or "saves at most 41 ms a step".
std::string gain_phrase(const Finding& finding);
/// "With the first two fixed together, expect 20 ms a step, 3.6x faster. Launches are the limit after that."
/// Empty unless Verdict::together is set.
std::string together_sentence(const Verdict& verdict);

}  // namespace stepscope::analysis
