// Tells memory that leaks from memory that settles, swings or jumps.
#pragma once

#include <optional>
#include <vector>

#include "trace/step.h"

namespace stepscope::analysis {

/// A figure, and the step or the thinned entry in which it was sampled.
struct MemoryLevel {
  const Step* step = nullptr;
  double mib = 0;
};

struct Climb {
  MemoryLevel from, to;
  double mib_per_step = 0, mib_per_second = 0;
};

/// A climb that is still going on at the end. `levels` are those after warm-up.
///
/// The last three quarters of the run are cut into six parts, and each part is reduced to its floor: its
/// lowest level. A sawtooth has the same floor in every part, and a jump raises one floor only. A leak raises
/// them all. So does a cache that is filling, but by less each time, so the last rises must keep up with the
/// first. A leak that began late is looked for in the same way, in shorter stretches before the end.
std::optional<Climb> steady_climb(std::vector<MemoryLevel> levels);

}  // namespace stepscope::analysis
