// What a job itself says of a step: its number, and its tokens.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace stepscope {

/// How the label of a step from the Python package begins. Its number follows, and its payload is its tokens.
inline constexpr std::string_view kMarkedStep = "stepscope.step";
inline constexpr std::int64_t kNoNumber = -1;

struct StepMark {
  std::int64_t number = kNoNumber;
  std::int64_t tokens = 0;  ///< Of the whole job; 0 if it does not say.

  std::optional<std::int64_t> job_step() const { return number >= 0 ? std::optional(number) : std::nullopt; }
};

/// What a range says, should it turn out to be a step. The number is the first of these that it has:
///  - one that the label calls a step or an iteration, or else a batch: "epoch 2, step 17/500" gives 17;
///  - its integer NVTX payload;
///  - the label's only number: "train 17".
StepMark step_mark(std::string_view label, std::int64_t payload = kNoNumber);

}  // namespace stepscope
