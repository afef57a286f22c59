// Reads the names of one of our files, stacks among them, and the samples of the host.
#pragma once

#include "sink/tables/steps.h"
#include "source/trace.h"

namespace stepscope::source {

/// Looks names up as they are met, since steps mention few of them. A frame brings its callers with it.
sink::NameFromFile name_reader(const sink::Database& database, Names& names);

/// Adds the samples, if the file has any. `trace` has the ranks of the file already.
void read_host_samples(const sink::Database& database, Trace& trace);

}  // namespace stepscope::source
