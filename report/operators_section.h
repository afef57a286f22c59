// The operators and modules of the text and JSON verdicts.
#pragma once

#include <iosfwd>

#include "analysis/model/result.h"
#include "report/json_writer.h"
#include "report/terminal.h"

namespace stepscope::report {

/// The fields `operators` and `modules` of one entry of `ranks`.
void write_operators(JsonWriter& json, const analysis::RankResult& rank);

}  // namespace stepscope::report
