// One line of the job takes long before the first step.
#include "analysis/rules/words.h"

namespace stepscope::analysis {

std::optional<Finding> rules::slow_startup(const RankFacts&) { return std::nullopt; }

}  // namespace stepscope::analysis
