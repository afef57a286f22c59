// What NVTX ranges and torch.profiler's annotations say about the steps.
#pragma once

#include <string_view>

#include "analysis/steps/rule.h"

namespace stepscope::analysis {

/// The range that `--step-range` names, if it holds any work.
std::optional<StepRule> users_rule(const Launches& launches, std::string_view step_range);

/// The steps that the job marks through the Python package, if they hold any work.
std::optional<StepRule> marked_rule(const Launches& launches);

/// The range family that marks the steps. `unaided` is the rule that the launches give by themselves; ranges
/// that disagree with it mark epochs, micro-batches or layers. If one of those calls itself a step, it
/// becomes the other reading of `unaided`.
std::optional<StepRule> range_rule(const Launches& launches, std::optional<StepRule>& unaided,
                                   bool last_chance);

/// A loop guessed before any long step had closed may be that of its layers. This finds a range that says
/// it is a step, and lasts for many such turns.
std::optional<StepRule> enclosing_step_range(const Launches& launches, const StepRule& guess, Duration turn);

/// How many ops were launched until the last range that calls itself warm-up ended.
std::size_t end_of_warmup(const Launches& launches);

}  // namespace stepscope::analysis
