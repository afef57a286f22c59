#include "report/prediction_json.h"

#include "analysis/replay/gain_words.h"
#include "analysis/rules/finding_id.h"

namespace stepscope::report {
namespace {

void write_range(JsonWriter& json, std::string_view name,
                 const std::optional<std::pair<Duration, Duration>>& range) {
  range ? json.values(name, std::array{range->first, range->second}) : json.field(name, std::nullopt);
}

void write_predicted_step(JsonWriter& json, const std::optional<analysis::Prediction>& prediction) {
  if (!prediction) {
    for (const char* name : {"predicted_step_ms", "predicted_range_ms", "predicted_speedup", "next_limit"})
      json.field(name, std::nullopt);
    return;
  }
  json.field("predicted_step_ms", prediction->step);
  write_range(json, "predicted_range_ms", prediction->range);
  json.field("predicted_speedup", prediction->speedup());
  json.field("next_limit", name_of(prediction->next_limit));
}

void write_sentence(JsonWriter& json, std::string_view name, std::string_view sentence) {
  json.field(name, sentence.empty() ? std::nullopt : std::optional(sentence));
}

}  // namespace

void write_prediction(JsonWriter& json, const analysis::Finding& finding) {
  write_range(json, "recoverable_range_ms", finding.recoverable_range);
  write_predicted_step(json, finding.prediction);
  write_sentence(json, "expectation", analysis::gain_sentence(finding));
  write_sentence(json, "assumption", finding.assumption);
}

void write_predictions(JsonWriter& json, const analysis::Verdict& verdict) {
  json.field("replayed_step_ms", verdict.replayed_step);
  if (!verdict.together) return json.field("together", std::nullopt);
  json.object("together", [&] {
    json.array("findings", [&] {
      for (const analysis::FindingId id : verdict.fixed_together) json.value(name_of(id));
    });
    write_predicted_step(json, verdict.together);
    write_sentence(json, "expectation", analysis::together_sentence(verdict));
  });
}

}  // namespace stepscope::report
