#include "analysis/rules/words.h"

namespace stepscope::analysis {

std::optional<Finding> rules::layout_conversions(const KernelFacts&) { return std::nullopt; }

}  // namespace stepscope::analysis
