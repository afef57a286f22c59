// The numbers and the tokens that a job gives its own steps.
#pragma once

#include <span>

#include "analysis/model/result.h"

namespace stepscope::analysis {

/// A number on a range may be a batch size or part of a model's name. Unless the numbers count up, this
/// clears them. `steps` are by start.
void check_job_steps(std::span<Step> steps);

/// The Unix time of the step's start in ns, if the recording says when it began.
std::optional<std::int64_t> unix_ns(const RankInfo& rank, const Step& step);

/// The tokens of all the steps that `step` sums, if the job gave any.
std::optional<std::int64_t> tokens_of(const Step& step);

/// Where the user gave no tokens for a step, takes those of the rank's mean step.
EfficiencyOptions with_marked_tokens(EfficiencyOptions options, const RankResult& rank);

}  // namespace stepscope::analysis
