// Runs a program on a host and a GPU on paper.
#pragma once

#include "analysis/replay/program.h"

namespace stepscope::analysis {

/// Runs the program several times in a row, so that the host gets as far ahead as its waits and the queue let
/// it. Gives the mean of the last runs as a Step with a length, a budget and idle causes, to be judged like a
/// measured one. The program has at least one op.
Step simulate(const Program& program);

}  // namespace stepscope::analysis
