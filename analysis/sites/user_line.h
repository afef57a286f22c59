// Finds the line of a stack that the user can change.
#pragma once

#include "analysis/model/site.h"
#include "trace/stack.h"

namespace stepscope::analysis {

/// The user's innermost line, with the library call that it makes and the stack's phase. `frames` go
/// outermost first. Files whose paths hold an entry of `user_code` come before all others.
///
/// Some paths do not say whether they are the user's or a library's. Such a frame is taken only if it is
/// among the `shared` outermost ones, which hold nearly all of the time in question.
Site site_of(std::span<const StackFrame> frames, std::span<const std::string> user_code,
             std::size_t shared = SIZE_MAX);

}  // namespace stepscope::analysis
