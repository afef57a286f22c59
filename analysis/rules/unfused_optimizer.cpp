#include "analysis/rules/words.h"

namespace stepscope::analysis {

std::optional<Finding> rules::unfused_optimizer(const KernelFacts&) { return std::nullopt; }

}  // namespace stepscope::analysis
