// Tells from a stack's frames whether the job is loading, saving, logging, compiling or importing.
#pragma once

#include "analysis/model/site.h"
#include "trace/stack.h"
#include "trace/step.h"

namespace stepscope::analysis {

/// The frames that the user's innermost line has called. All of them if there is no such line.
std::span<const StackFrame> library_frames(std::span<const StackFrame> frames);

/// `frames` go outermost first.
HostPhase phase_of(std::span<const StackFrame> frames);

/// The part of the steps' wait for input that their frames show to be in a DataLoader.
Duration time_in_loader(const Step& steps, const Names& names);

/// Moves idle time between `input` and `host` in the steps, where their frames show a known phase that the
/// timeline took for the other. Returns whether it moved any; the steps' classes are then out of date.
bool overrule_by_phases(std::vector<Step>& steps, const Names& names);

}  // namespace stepscope::analysis
