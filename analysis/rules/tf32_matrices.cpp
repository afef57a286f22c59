#include "analysis/rules/words.h"

namespace stepscope::analysis {

std::optional<Finding> rules::tf32_matrices(const KernelFacts&) { return std::nullopt; }

}  // namespace stepscope::analysis
