// Fills in the host's side of a program: its calls, the work between them, and what each call waits for.
#pragma once

#include "analysis/replay/launched_ops.h"

namespace stepscope::analysis {

/// What the whole step shows of the host, and one call cannot.
struct HostHabits {
  Duration usual_launch{};        ///< The cost of a launch that finds room in the queue.
  Duration shortest_silence{};    ///< Less than this between two calls is part of launching.
  bool waits_in_silence = false;  ///< It waits for the GPU with no blocking call, as JAX does.
};

/// The median length of the launches that found room in the queue, if there are enough of them.
std::optional<Duration> usual_launch_of(const LaunchedOps& ops);

/// Whether the step follows no other, and the GPU had nothing left to do when the host began it.
bool begins_idle(const StepView& view);

/// The program has its GPU side.
void add_host_side(const StepView& view, const LaunchedOps& ops, const HostHabits& habits,
                   KernelCatalog& kernels, Program& program);

}  // namespace stepscope::analysis
