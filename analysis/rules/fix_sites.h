// Names the modules and the lines in which a fix would save its time.
#pragma once

#include "analysis/model/result.h"

namespace stepscope::analysis {

/// Where the recording has operators, gives `finding` its sites and adds them to its evidence.
void name_the_code(const RankResult& rank, Finding& finding);

}  // namespace stepscope::analysis
