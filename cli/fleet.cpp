// stepscope fleet: which jobs wasted the most, why, whose they are, and which nodes are bad.
#include "job/fleet.h"

#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "job/period.h"
#include "report/fleet/fleet_report.h"
#include "settings/environment.h"
#include "settings/settings.h"
#include "trace/error.h"
#include "trace/text.h"

namespace stepscope::cli {
namespace {

struct FleetArguments {
  job::FleetRequest request;
  std::string since, until, format, table, sort = "hours", out;
  bool json = false, csv = false;
  int top = 10;
};

/// An option decides, or else the name of the file.
std::string fleet_format(const FleetArguments& arguments) {
  if (static_cast<int>(arguments.json) + static_cast<int>(arguments.csv) +
          static_cast<int>(!arguments.format.empty()) >
      1)
    throw Error("give only one of --json, --csv and --format");
  if (!arguments.format.empty()) return arguments.format;
  if (arguments.json || arguments.csv) return arguments.json ? "json" : "csv";
  const std::string suffix = lowercase(std::filesystem::path(arguments.out).extension().native());
  if (suffix == ".html" || suffix == ".htm") return "html";
  return suffix == ".json" ? "json" : suffix == ".csv" || !arguments.table.empty() ? "csv" : "text";
}

int run_fleet(FleetArguments& arguments) {
  const std::string format = fleet_format(arguments);
  if (!arguments.table.empty() && format != "csv")
    throw Error("--table goes with CSV, which holds one table");
  job::FleetRequest& request = arguments.request;
  request.period = job::parse_period(arguments.since, arguments.until, std::time(nullptr));
  request.order = arguments.sort == "cost" ? analysis::FleetOrder::cost : analysis::FleetOrder::hours;
  request.progress = show_progress;
  std::ranges::for_each(request.paths, protect_input);
  const analysis::Fleet fleet = job::load_fleet(request);
  const bool on_screen = arguments.out.empty() || arguments.out == "-";
  write_output(arguments.out, [&](std::ostream& out) {
    if (format == "json") return report::write_fleet_json(out, fleet);
    if (format == "html") return report::write_fleet_page(out, fleet);
    if (format == "csv")
      return report::write_fleet_csv(
          out, fleet, parse_enum<report::FleetTable>(arguments.table).value_or(report::FleetTable::jobs));
    report::print_fleet(out, fleet, arguments.top,
                        on_screen ? report::Terminal::of(STDOUT_FILENO) : report::Terminal{});
  });
  if (format != "text" || !on_screen)
    for (const analysis::FileProblem& problem : fleet.problems) notice(problem.message);
  return kDone;
}

int parse_top(const std::string& text) {
  const std::optional<int> top = lowercase(text) == "all" ? INT32_MAX : settings::whole_number(text);
  if (!top || *top == 0) settings::refuse_value(text, "a number of rows, or all");
  return *top;
}

double parse_price(const std::string& text) {
  settings::Settings chosen;
  std::ranges::find(settings::efficiency_settings(), "gpu-hour-cost", &settings::Setting::name)
      ->parse(chosen, text);
  return *chosen.analysis.efficiency.gpu_hour_cost;
}

std::function<int()> declare_fleet(Command& command) {
  const auto arguments = std::make_shared<FleetArguments>();
  constexpr auto kTables = names_of(report::FleetTable{});
  command.arguments("PATH", arguments->request.paths,
                    "Summaries and recordings, or folders of them at any depth");
  command.option("--since", "TIME", arguments->since,
                 "Count from this date ('2026-03-01 14:00'), age (7d) or day (monday)");
  command.option("--until", "TIME", arguments->until, "Count up to this time, or to the end of this day");
  command.option("--gpu-hour-cost", "PRICE", arguments->request.gpu_hour_cost, parse_price,
                 "The price of one GPU for an hour, in the place of each job's own");
  command.choice("--sort", arguments->sort, {"hours", "cost"}, "What makes a job the most wasteful (hours)");
  command.option("--top", "N", arguments->top, parse_top,
                 "Rows in each table of the text: a number (10), or all");
  command.choice("--format", arguments->format, {"text", "json", "csv", "html"},
                 "The form of the output; by default, as the name given to -o says");
  command.flag("--json", arguments->json, "The same as --format json");
  command.flag("--csv", arguments->csv, "The same as --format csv");
  command.choice("--table", arguments->table, {kTables.begin(), kTables.end()},
                 "The table to write as CSV (jobs)");
  command.option("-o,--out", "FILE", arguments->out, "Write here instead of to stdout");
  return [arguments] { return run_fleet(*arguments); };
}

const CommandEntry kFleetCommand(
    45, "fleet", "Rank many jobs by wasted GPU-hours, and find bad nodes",
    "stepscope fleet --since 7d /scratch/*/stepscope\n"
    "stepscope fleet --since 2026-03-01 --until 2026-03-31 -o march.html /shared/stepscope\n"
    "stepscope fleet --gpu-hour-cost 2.50 --csv --table accounts /shared/stepscope",
    declare_fleet);

}  // namespace
}  // namespace stepscope::cli
