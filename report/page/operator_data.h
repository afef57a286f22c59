// The data of the page's operators, modules and roofline.
#pragma once

#include "analysis/model/result.h"
#include "report/json_writer.h"

namespace stepscope::report {

/// The fields `operators`, `modules` and `roof` of a rank.
void write_operator_data(JsonWriter& json, const analysis::RankResult& rank);

}  // namespace stepscope::report
