// The fleet's tables, field by field. JSON, CSV and the page all take them from here.
#include <variant>

#include "report/csv.h"
#include "report/fleet/fleet_report.h"
#include "report/fleet/wording.h"
#include "report/page/frame.h"

namespace stepscope::report {
namespace {

using analysis::Fleet, analysis::FleetJob, analysis::Waste;

/// One row's named values. Empty text stands for no value.
class FleetRow {
 public:
  using Value = std::variant<std::nullopt_t, std::string, double, std::int64_t, bool>;

  void text(std::string name, std::string_view text) {
    add(std::move(name), text.empty() ? Value(std::nullopt) : Value(std::string(text)));
  }
  void number(std::string name, std::optional<double> number) {
    add(std::move(name), number ? Value(*number) : Value(std::nullopt));
  }
  void hours(std::string name, std::optional<double> seconds) {
    number(std::move(name), seconds ? std::optional(*seconds / kSecondsInAnHour) : std::nullopt);
  }
  void ms(std::string name, std::optional<Duration> time) {
    number(std::move(name), time ? std::optional(to_ms(*time)) : std::nullopt);
  }
  void count(std::string name, std::int64_t count) { add(std::move(name), count); }
  void add(std::string name, Value value) { fields.emplace_back(std::move(name), std::move(value)); }

  std::vector<std::pair<std::string, Value>> fields;
};

void fill_time(FleetRow& row, const analysis::GpuTime& time, std::optional<double> wasted_cost) {
  row.hours("gpu_hours", time.total());
  row.hours("wasted_gpu_hours", time.wasted.total());
  row.hours("compute_gpu_hours", time.compute);
  row.hours("unobserved_gpu_hours", time.unobserved);
  row.number("wasted_share", time.wasted_share());
  row.number("wasted_cost", wasted_cost);
  row.text("cause", time.chief_cause() ? name_of(*time.chief_cause()) : "");
}

void fill_causes(FleetRow& row, const analysis::GpuTime& time) {
  for (const Waste cause : all_of<Waste>())
    row.hours(sformat("{}_gpu_hours", name_of(cause)), time.wasted[cause]);
}

void fill_verdict(FleetRow& row, const FleetJob& job) {
  const analysis::ChiefFinding finding = job.finding.value_or(analysis::ChiefFinding{});
  const std::optional<analysis::Prediction>& prediction = finding.prediction;
  row.text("class", name_of(job.step_class));
  row.text("finding", job.finding ? name_of(finding.id) : "");
  row.text("site", finding.site);
  row.ms("step_ms", job.step);
  row.ms("predicted_step_ms", prediction ? std::optional(prediction->step) : std::nullopt);
  row.number("predicted_speedup", prediction ? std::optional(prediction->speedup()) : std::nullopt);
  row.hours("recoverable_gpu_hours", job.gain);
  row.ms("earlier_step_ms", job.slowdown ? std::optional(job.slowdown->before) : std::nullopt);
  row.text("slowdown", job.slowdown ? slowdown_text(*job.slowdown) : "");
  row.text("summary", job.summary);
  row.text("remedy", finding.remedy);
}

void fill(FleetRow& row, const FleetJob& job) {
  row.text("job_id", job.job_id);
  row.text("name", job.title());
  row.text("user", job.user);
  row.text("account", job.account);
  row.text("partition", job.partition);
  row.count("gpus", job.gpus);
  row.count("gpus_recorded", job.gpus_recorded);
  fill_time(row, job.time, job.wasted_cost);
  fill_verdict(row, job);
  row.text("state", name_of(job.state));
  row.count("runs", job.runs);
  row.count("started_unix_ns", job.started_ns);
  row.text("id", job.id);
  row.text("path", job.path);
  fill_causes(row, job.time);
}

void fill(FleetRow& row, const analysis::FleetTotal& total) {
  row.text("name", total.name);
  row.count("jobs", total.jobs);
  row.count("priced_jobs", total.priced_jobs);
  fill_time(row, total.time, total.wasted_cost);
  fill_causes(row, total.time);
}

void fill(FleetRow& row, const analysis::CauseTotal& total) {
  row.text("cause", name_of(total.cause));
  row.count("jobs", total.jobs);
  row.hours("wasted_gpu_hours", total.seconds);
  row.number("wasted_cost", total.cost);
}

void fill(FleetRow& row, const analysis::SiteTotal& total) {
  row.text("site", total.site);
  row.text("finding", name_of(total.finding));
  row.count("jobs", total.jobs);
  row.count("users", total.users);
  row.hours("recoverable_gpu_hours", total.seconds);
}

void fill(FleetRow& row, const analysis::FleetGpu& gpu) {
  row.text("host", gpu.host);
  row.text("gpu", gpu_uuid_text(gpu.uuid));
  row.count("device", gpu.device);
  row.text("model", gpu.model);
  row.add("suspect", gpu.suspect);
  row.text("evidence", gpu.evidence);
  row.count("jobs", gpu.jobs);
  row.count("compared_jobs", gpu.compared);
  row.count("late_jobs", gpu.late);
  row.count("throttled_jobs", gpu.throttled);
  row.count("slower_jobs", gpu.slower);
}

void fill(FleetRow& row, const analysis::FileProblem& problem) {
  row.text("path", problem.path);
  row.text("message", problem.message);
}

/// A table, whatever it lists.
struct FleetRows {
  template <class Item>
  explicit FleetRows(const std::vector<Item>& items)
      : count(items.size()), at([&items](std::size_t index) {
          FleetRow row;
          index < items.size() ? fill(row, items[index]) : fill(row, Item{});
          return row;
        }) {}

  std::size_t count;
  std::function<FleetRow(std::size_t)> at;  ///< Past the end it gives a blank row, which has the names.
};

FleetRows rows_of(const Fleet& fleet, FleetTable table) {
  switch (table) {
    case FleetTable::jobs: return FleetRows(fleet.jobs);
    case FleetTable::nodes: return FleetRows(fleet.gpus);
    case FleetTable::users: return FleetRows(fleet.users);
    case FleetTable::accounts: return FleetRows(fleet.accounts);
    case FleetTable::causes: return FleetRows(fleet.causes);
    case FleetTable::sites: return FleetRows(fleet.sites);
    case FleetTable::problems: break;
  }
  return FleetRows(fleet.problems);
}

/// A page holds less than the JSON does.
struct FleetLimits {
  std::size_t rows = SIZE_MAX;
  std::optional<std::size_t> text_bytes;
};

void write_row(JsonWriter& json, FleetRow row, const FleetLimits& limits) {
  for (auto& [name, value] : row.fields) {
    if (auto* text = std::get_if<std::string>(&value); text != nullptr && limits.text_bytes)
      *text = embeddable(*text, *limits.text_bytes);
    json.key(name);
    std::visit([&](const auto& content) { json.value(content); }, value);
  }
}

void write_fleet_fields(JsonWriter& json, const Fleet& fleet, const FleetLimits& limits) {
  const auto if_closed = [](Time end) {
    return end == kMinTime || end == kMaxTime ? std::nullopt : std::optional(to_ns(end));
  };
  json.field("format", 1);
  json.field("summary", fleet_headline(fleet));
  json.field("since_unix_ns", if_closed(fleet.period.start));
  json.field("until_unix_ns", if_closed(fleet.period.end));
  FleetRow total;
  fill(total, fleet.total);
  total.fields.erase(total.fields.begin());
  json.object("total", [&] { write_row(json, total, limits); });
  for (const FleetTable table : all_of<FleetTable>()) {
    const FleetRows rows = rows_of(fleet, table);
    json.array(name_of(table), [&] {
      for (std::size_t i = 0; i < std::min(rows.count, limits.rows); ++i)
        json.object([&] { write_row(json, rows.at(i), limits); });
    });
  }
}

}  // namespace

void write_fleet_json(std::ostream& out, const Fleet& fleet) {
  JsonWriter json(out);
  json.object([&] { write_fleet_fields(json, fleet, {}); });
}

void write_fleet_csv(std::ostream& out, const Fleet& fleet, FleetTable table) {
  const FleetRows rows = rows_of(fleet, table);
  CsvWriter csv(out);
  for (const auto& [name, value] : rows.at(rows.count).fields) csv.value(name);
  csv.end_row();
  for (std::size_t i = 0; i < rows.count; ++i) {
    for (const auto& [name, value] : rows.at(i).fields)
      std::visit([&](const auto& content) { csv.value(content); }, value);
    csv.end_row();
  }
}

void write_fleet_page(std::ostream& out, const Fleet& fleet) {
  const auto fields = [&](JsonWriter& json) {
    write_fleet_fields(json, fleet, {.rows = 1000, .text_bytes = 400});
    json.field("period", period_text(fleet.period));
    json.field("unobserved", unobserved_text(fleet));
    json.object("labels", [&] {
      for (const Waste cause : all_of<Waste>()) json.field(name_of(cause), waste_label(cause));
    });
    json.object("counts", [&] {
      for (const FleetTable table : all_of<FleetTable>())
        json.field(name_of(table), rows_of(fleet, table).count);
    });
  };
  const std::string headline = fleet_headline(fleet);
  write_page(out, {.title = headline, .fallback = headline, .scripts = {"fleet_page.js"}, .fields = fields});
}

}  // namespace stepscope::report
