// The predictions, as the JSON report and the page both give them.
#pragma once

#include "analysis/model/result.h"
#include "report/json_writer.h"

namespace stepscope::report {

/// Adds fields to a finding's object.
void write_prediction(JsonWriter& json, const analysis::Finding& finding);
/// Adds fields to the verdict's object.
void write_predictions(JsonWriter& json, const analysis::Verdict& verdict);

}  // namespace stepscope::report
