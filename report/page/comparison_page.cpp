#include "analysis/compare/places.h"
#include "analysis/verdict.h"
#include "report/page/frame.h"
#include "report/page/page.h"

namespace stepscope::report {
namespace {

void write_side(JsonWriter& json, std::string_view name, const analysis::RunProfile& run) {
  json.object(name, [&] {
    json.field("label", embeddable(run.label));
    json.field("title", analysis::bound_title(run.step_class));
    json.field("gpu", run.gpu);
    json.field("recorder", name_of(run.recorder));
    json.field("ranks", run.ranks);
    json.field("steps", run.steps);
    json.field("tokens_per_second", run.tokens_per_second);
    json.field("mfu", run.mfu);
  });
}

void write_change_for_page(JsonWriter& json, const analysis::Change& change) {
  json.field("before_ms", change.before);
  json.field("after_ms", change.after);
  json.field("margin_ms", change.margin);
  json.field("outcome", name_of(change.outcome));
}

void write_fields(JsonWriter& json, const analysis::Comparison& comparison) {
  json.field("outcome", name_of(comparison.outcome));
  json.field("unreliable", analysis::has_problems(comparison));
  json.field("summary", comparison.summary);
  write_side(json, "before", comparison.before);
  write_side(json, "after", comparison.after);
  json.object("step", [&] { write_change_for_page(json, comparison.step); });
  json.objects("parts", comparison.parts, [&](const analysis::PartChange& part) {
    json.field("name", part.name);
    write_change_for_page(json, part);
  });
  json.objects("kernels", first_of(comparison.kernels, kMostPageKernels),
               [&](const analysis::KernelChange& kernel) {
                 json.field("name", embeddable(kernel.name, 1000));
                 json.field("short_name", embeddable(kernel.short_name));
                 json.field("fate", name_of(kernel.fate));
                 json.field("launches_before", kernel.launches_before);
                 json.field("launches_after", kernel.launches_after);
                 write_change_for_page(json, kernel);
               });
  json.objects("places", first_of(comparison.places, kMostPageKernels),
               [&](const analysis::PlaceChange& change) {
                 json.field("kind", name_of(change.place.kind));
                 json.field("name", embeddable(analysis::place_name(change.place)));
                 write_change_for_page(json, change);
               });
  const auto write_finding = [&](const analysis::FindingProfile& finding) {
    json.field("id", finding.id);
    json.field("recoverable_ms", finding.recoverable);
  };
  json.objects("resolved", comparison.resolved, write_finding);
  json.objects("introduced", comparison.introduced, write_finding);
  write_page_warnings(json, comparison.warnings);
}

}  // namespace

void write_comparison_page(std::ostream& out, const analysis::Comparison& comparison) {
  write_page(out, {.title = comparison.summary,
                   .fallback = comparison.summary,
                   .scripts = {"comparison_page.js"},
                   .fields = [&](JsonWriter& json) { write_fields(json, comparison); }});
}

}  // namespace stepscope::report
