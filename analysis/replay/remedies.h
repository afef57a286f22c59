// What each remedy does to a program.
#pragma once

#include "analysis/replay/program.h"

namespace stepscope::analysis {

/// Empty for a class that no remedy removes.
std::optional<Remedy> remedy_for(StepClass cause);
std::optional<Remedy> remedy_for(KernelFix fix);

/// The program of the job that has taken these remedies. Copies that run beside the kernels get two streams
/// of their own, one for each direction.
Program with_remedies(Program program, Remedies remedies);

}  // namespace stepscope::analysis
