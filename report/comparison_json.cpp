#include "report/comparison_json.h"

#include "report/json_writer.h"

namespace stepscope::report {
namespace {

void write_estimate(JsonWriter& json, const std::string& name, const analysis::Estimate& estimate,
                    bool known = true) {
  json.field(name + "_ms", known ? std::optional(estimate.mean) : std::nullopt);
  json.field(name + "_error_ms", known ? std::optional(estimate.error) : std::nullopt);
}

template <class E>
void write_parts(JsonWriter& json, const std::string& name, const PerEnum<E, analysis::Estimate>& parts,
                 bool known) {
  for (const auto& [suffix, amount] :
       {std::pair{"_ms", &analysis::Estimate::mean}, {"_error_ms", &analysis::Estimate::error}}) {
    json.key(name + suffix);
    if (!known) {
      json.value(std::nullopt);
      continue;
    }
    json.object([&, amount = amount] {
      for (const E part : all_of<E>()) json.field(name_of(part), parts[part].*amount);
    });
  }
}

void write_findings(JsonWriter& json, std::string_view name,
                    const std::vector<analysis::FindingProfile>& findings) {
  json.objects(name, findings, [&](const analysis::FindingProfile& finding) {
    json.field("id", finding.id);
    json.field("recoverable_ms", finding.recoverable);
    json.field("evidence", finding.evidence);
  });
}

void write_profile(JsonWriter& json, const analysis::RunProfile& run) {
  json.field("recorder", name_of(run.recorder));
  json.field("gpu", run.gpu.empty() ? std::nullopt : std::optional(std::string_view(run.gpu)));
  json.field("ranks", run.ranks);
  json.field("class", name_of(run.step_class));
  json.field("steps", run.steps);
  json.field("samples", run.samples);
  write_estimate(json, "step", run.step, run.steps > 0);
  json.field("median_step_ms", run.median_step);
  json.field("slow_steps", run.slow_steps);
  write_estimate(json, "slow_excess", run.slow_excess, run.steps > 0);
  json.field("calls_only", !run.measured);
  write_parts(json, "budget", run.budget, run.measured);
  write_parts(json, "idle", run.idle, run.measured);
  json.field("communication_share", analysis::communication_share(run));
  json.field("tokens_per_second", run.tokens_per_second);
  json.field("mfu", run.mfu);
  json.field("sm_clock_mhz", run.sm_clock_mhz);
  json.field("counters", run.counters);
  json.field("graphs", name_of(run.graphs));
  write_findings(json, "findings", run.findings);
}

void write_change(JsonWriter& json, const analysis::Change& change, bool known = true) {
  const auto time = [&](Duration value) { return known ? std::optional(value) : std::nullopt; };
  json.field("outcome", name_of(change.outcome));
  json.field("before_ms", time(change.before));
  json.field("after_ms", time(change.after));
  json.field("change_ms", time(change.delta()));
  json.field("change_percent", known && change.before > 0ns
                                   ? std::optional(100 * ratio(change.delta(), change.before))
                                   : std::nullopt);
  json.key("interval_ms");
  if (!change.margin) return json.value(std::nullopt);
  json.array([&] {
    json.value(change.delta() - *change.margin);
    json.value(change.delta() + *change.margin);
  });
}

void write_place(JsonWriter& json, const analysis::PlaceProfile& place) {
  if (place.kind != analysis::PlaceKind::site) return json.field("name", place.name);
  json.field("file", place.file);
  json.field("line", place.line);
  json.field("function", place.name);
}

void write_details(JsonWriter& json, const analysis::Comparison& runs) {
  json.objects("parts", runs.parts, [&](const analysis::PartChange& part) {
    json.field("name", part.name);
    json.field("idle", part.idle);
    write_change(json, part);
  });
  json.objects("kernels", runs.kernels, [&](const analysis::KernelChange& kernel) {
    json.field("name", kernel.name);
    json.field("short_name", kernel.short_name);
    json.field("fate", name_of(kernel.fate));
    json.field("launches_before", kernel.launches_before);
    json.field("launches_after", kernel.launches_after);
    write_change(json, kernel);
  });
  for (const auto kind : all_of<analysis::PlaceKind>())
    json.array(name_of(kind), [&] {
      for (const analysis::PlaceChange& change : runs.places)
        if (change.place.kind == kind)
          json.object([&] {
            write_place(json, change.place);
            write_change(json, change);
          });
    });
  json.object("findings", [&] {
    write_findings(json, "resolved", runs.resolved);
    write_findings(json, "new", runs.introduced);
  });
  json.objects("warnings", runs.warnings, [&](const Warning& warning) {
    json.field("id", warning.id);
    json.field("message", warning.message);
  });
}

}  // namespace

void write_comparison_json(std::ostream& out, const analysis::Comparison& runs, const Gate& gate) {
  JsonWriter json(out);
  const bool loops = runs.before.steps > 0 && runs.after.steps > 0;
  json.object([&] {
    json.field("format", 1);
    json.field("outcome", name_of(runs.outcome));
    json.field("summary", runs.summary);
    json.field("cause", runs.cause.empty() ? std::nullopt : std::optional(std::string_view(runs.cause)));
    json.field("speedup", loops ? std::optional(ratio(runs.step.before, runs.step.after)) : std::nullopt);
    json.field("fail_above", gate.fail_above);
    json.field("strict", gate.strict);
    json.field("failed", gate.failed);
    json.object("step", [&] { write_change(json, runs.step, loops); });
    json.object("judged", [&] { write_change(json, runs.judged, loops); });
    write_details(json, runs);
    for (const analysis::RunProfile* run : {&runs.before, &runs.after})
      json.object(run == &runs.before ? "before" : "after", [&] {
        json.field("label", run->label);
        json.array("problems", [&] {
          for (const analysis::RunProblem& problem : run->problems) json.value(name_of(problem.kind));
        });
        write_profile(json, *run);
      });
  });
}

void write_baseline(std::ostream& out, const analysis::RunProfile& profile) {
  JsonWriter json(out, JsonWriter::Layout::indented);
  json.object([&] {
    json.field("kind", analysis::kBaselineKind);
    json.field("format", analysis::kBaselineFormat);
    write_profile(json, profile);
    json.field("unlisted_work_ms", profile.unlisted_work);
    json.objects("kernels", profile.kernels, [&](const analysis::KernelProfile& kernel) {
      json.field("name", kernel.name);
      json.field("launches", kernel.launches);
      write_estimate(json, "work", kernel.work);
    });
    json.field("sampled", profile.sampled);
    for (const auto kind : all_of<analysis::PlaceKind>())
      json.array(name_of(kind), [&] {
        for (const analysis::PlaceProfile& place : profile.places)
          if (place.kind == kind)
            json.object([&] {
              write_place(json, place);
              write_estimate(json, "time", place.time);
            });
      });
  });
}

}  // namespace stepscope::report
