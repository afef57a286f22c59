// Turns the findings' ceilings into the steps to expect.
#pragma once

#include "analysis/rules/rule.h"

namespace stepscope::analysis {

/// Sets each finding's prediction, and that of the first few together. The findings are in their final order.
void add_predictions(const JobFacts& facts, Verdict& verdict);

}  // namespace stepscope::analysis
