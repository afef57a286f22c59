#include "report/verdict_json.h"

#include "analysis/model/breakdown.h"
#include "analysis/model/job_steps.h"
#include "analysis/ranks/hangs.h"
#include "analysis/rules/bars.h"
#include "report/job_identity.h"
#include "report/json_writer.h"
#include "report/ledger_view.h"
#include "report/operators_section.h"
#include "report/prediction_json.h"
#include "report/sections.h"
#include "report/sites_view.h"

namespace stepscope::report {
namespace {

template <class E>
void write_times(JsonWriter& json, std::string_view name, const PerEnum<E, Duration>& times, bool known,
                 std::int64_t steps) {
  if (!known) return json.field(name, std::nullopt);
  json.object(name, [&] {
    for (const E part : all_of<E>())
      json.field(name_of(part), to_ms(times[part]) / static_cast<double>(steps));
  });
}

void write_step(JsonWriter& json, const RankInfo& rank, const Step& step) {
  json.field("index", step.index);
  json.field("count", step.count);
  json.field("job_step", step.job_step);
  json.field("unix_ns", analysis::unix_ns(rank, step));
  json.field("tokens", analysis::tokens_of(step));
  json.field("start_ns", to_ns(step.start));
  json.field("end_ns", to_ns(step.end));
  json.field("length_ms", step.length);
  json.field("warmup", step.warmup);
  json.field("slow", step.slow);
  json.field("class", name_of(step.step_class));
  json.field("gpu_limit", name_of(step.limit));
  write_times(json, "budget_ms", step.budget, step.measured, 1);
  write_times(json, "idle_ms", step.idle, step.measured, 1);
  write_limits(json, step);
}

void write_agent(JsonWriter& json, const std::optional<AgentStatus>& agent) {
  if (!agent) return json.field("agent", std::nullopt);
  json.object("agent", [&] {
    const AgentCost& cost = agent->cost;
    json.field("state", agent->state);
    json.field("finished", agent->finished);
    json.field("stalled", agent->stall.has_value());
    json.field("elapsed_ms", cost.elapsed);
    json.field("traced_share", ratio(cost.traced, cost.elapsed));
    json.field("records", cost.records);
    json.field("dropped", cost.dropped);
    json.field("cpu_ms", cost.cpu);
    json.field("memory_bytes", cost.memory_bytes);
    json.field("bytes_written", cost.bytes_written);
    json.field("step_inside_ms", cost.step_inside);
    json.field("step_outside_ms", cost.step_outside);
  });
}

void write_identity(JsonWriter& json, const RankInfo& info) {
  json.field("file", info.path);
  json.field("recorder", name_of(info.recorder));
  json.field("host", if_known(info.process.host));
  json.field("pid", info.process.pid);
  json.field("device", info.device);
  json.field("gpu", if_known(info.gpu.name));
  json.field("epoch_ns", info.epoch_ns);
  write_agent(json, info.agent);
  json.object("losses", [&] {
    for (const Loss loss : all_of<Loss>()) json.field(name_of(loss), info.losses[loss]);
  });
}

void write_rank(JsonWriter& json, const analysis::JobResult& job, const analysis::RankResult& rank) {
  const bool loop = rank.step_source != StepSource::none,
             measured = rank.steady.count > 0 && rank.steady.measured;
  json.field("rank", rank.rank);
  write_identity(json, rank.info);
  json.field("class", name_of(rank.verdict.step_class));
  json.field("step_source", name_of(rank.step_source));
  json.field("step_marker", if_known(rank.step_marker));
  json.field("step_ms", rank.step_time);
  write_ledger(json, rank.ledger);
  write_times(json, "budget_ms", rank.steady.budget, measured, loop ? rank.steady.count : 1);
  write_times(json, "idle_ms", rank.steady.idle, measured, loop ? rank.steady.count : 1);
  write_limits(json, job, rank);
  write_ranks(json, job, rank);
  write_sites(json, rank);
  const auto list_of = [&](const Step& step) {
    return step.measured != rank.steady.measured ? "untraced_steps" : loop ? "steps" : "slices";
  };
  for (const std::string_view list : {"steps", "untraced_steps", "slices"}) {
    json.array(list, [&] {
      for (const Step& step : rank.steps)
        if (list_of(step) == list) json.object([&] { write_step(json, rank.info, step); });
    });
  }
  json.objects("kernels", rank.kernels, [&](const analysis::KernelTotal& kernel) {
    json.field("name", kernel.name);
    json.field("short_name", kernel.short_name);
    json.field("kind", name_of(kernel.kind));
    json.field("launches", kernel.launches);
    json.field("work_ms", kernel.work);
    write_limits(json, rank, kernel);
  });
  write_operators(json, rank);
  const analysis::Breakdown breakdown = analysis::break_down(rank);
  for (const auto& [key, entries] :
       {std::pair("kernel_kinds", &breakdown.kinds), std::pair("ranges", &breakdown.ranges)}) {
    json.objects(key, *entries, [&](const analysis::Breakdown::Entry& entry) {
      json.field("name", entry.name);
      json.field("count", entry.count);
      json.field("work_ms", entry.work);
    });
  }
}

}  // namespace

void write_verdict_json(std::ostream& out, const analysis::JobResult& job) {
  JsonWriter json(out);
  json.object([&] {
    json.field("format", 1);
    write_job_identity(json, job);
    json.object("verdict", [&] {
      json.field("class", name_of(job.verdict.step_class));
      json.field("gpu_limit", name_of(job.verdict.gpu_limit));
      json.field("stalled", analysis::is_stalled(job));
      json.field("summary", job.verdict.summary);
      const analysis::Bars bars = analysis::bars_of(job);
      write_times(json, "bars_ms", bars, bars.total() > 0ns, 1);
      write_predictions(json, job.verdict);
      json.values("ruled_out", job.verdict.ruled_out);
      json.values("not_measured", job.verdict.not_measured);
    });
    json.objects("findings", job.verdict.findings, [&](const analysis::Finding& finding) {
      json.field("id", name_of(finding.id));
      json.field("recoverable_ms", finding.recoverable);
      json.field("speedup_ceiling", finding.speedup_ceiling);
      write_prediction(json, finding);
      json.field("cost_per_day", finding.cost_per_day);
      json.field("evidence", finding.evidence);
      json.field("remedy", finding.remedy);
      write_sites(json, "sites", finding.sites);
      json.field("time_left_ms", finding.time_left);
      json.field("since_step", finding.onset ? std::optional(finding.onset->first) : std::nullopt);
      json.field("since_ns", finding.onset ? std::optional(to_ns(finding.onset->second)) : std::nullopt);
    });
    write_ranks(json, job);
    write_limits(json, job);
    json.objects("warnings", job.warnings, [&](const Warning& warning) {
      json.field("id", warning.id);
      json.field("message", warning.message);
    });
    json.objects("ranks", job.ranks, [&](const analysis::RankResult& rank) { write_rank(json, job, rank); });
  });
}

}  // namespace stepscope::report
