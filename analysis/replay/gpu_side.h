// Fills in the GPU's side of a program: its ops, what each waits for, and the GPU's latencies.
#pragma once

#include "analysis/replay/launched_ops.h"

namespace stepscope::analysis {

/// The driver stages no more than this at once, and a loss or a few metrics are far smaller.
inline constexpr std::uint64_t kSmallCopy = 64 << 10;

void add_gpu_side(const StepView& view, const LaunchedOps& ops, Program& program);

/// When the op's stream was free in the recording, and the op that it waits for on another stream was done.
Time ready_at(const LaunchedOps& ops, const Program& program, OpIndex op);

}  // namespace stepscope::analysis
