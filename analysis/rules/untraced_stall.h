// A stall on the host, in a job whose kernels were never traced.
//
// If the host is silent for 80% of each step and the GPU is busy for 20%, the GPU is idle in that silence for
// at least 60%. The samples then name the line, and their frames tell input from other work.
#pragma once

#include "analysis/rules/rule.h"

namespace stepscope::analysis {

/// Adds the idle time that is so proved to the recoverable time of input or of host work.
void blame_untraced_silence(RankFacts& facts);

/// The finding for that time. `waits` is as in cause_finding().
Finding untraced_stall_finding(const RankFacts& facts, StepClass step_class, std::string_view waits);

}  // namespace stepscope::analysis
