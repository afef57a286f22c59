#include "analysis/replay/replayer.h"

namespace stepscope::analysis {

void Replayer::replay(const StepView&, Step&) { static_cast<void>(kernels_); }

}  // namespace stepscope::analysis
