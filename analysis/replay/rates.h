// The rates that a replay assumes because the recording cannot show them.
#pragma once

#include "trace/time.h"

namespace stepscope::analysis {

/// The mean gap between two nodes of a CUDA graph, measured on an H100 with a graph of 443 short kernels.
inline constexpr Duration kGraphNodeGap = 500ns;

/// What pinned copies reach over 16 lanes of PCIe 4, in bytes a second: four fifths of the link's 31.5 GB/s.
/// Newer links are faster, so copies that this hides are hidden there too.
inline constexpr double kPinnedBytesPerSecond = 25e9;

/// A launch that finds room in the queue returns in about this long on an H100's host, while it is traced.
/// It is used only until the job has shown launches of its own that were not held back.
inline constexpr Duration kUsualLaunch = 7us;

}  // namespace stepscope::analysis
