// A fleet as text, JSON, CSV or a page.
#pragma once

#include <iosfwd>

#include "analysis/fleet/fleet.h"
#include "report/terminal.h"

namespace stepscope::report {

/// The lists of the JSON, each of which can also be written as CSV.
enum class FleetTable : std::uint8_t { jobs, nodes, users, accounts, causes, sites, problems };
constexpr auto names_of(FleetTable) {
  return std::to_array<std::string_view>(
      {"jobs", "nodes", "users", "accounts", "causes", "sites", "problems"});
}

/// Shows the first `top` rows of each table.
void print_fleet(std::ostream& out, const analysis::Fleet& fleet, int top, const Terminal& terminal);
void write_fleet_json(std::ostream& out, const analysis::Fleet& fleet);
void write_fleet_csv(std::ostream& out, const analysis::Fleet& fleet, FleetTable table);
/// One HTML file that fetches nothing. Its tables end after their first thousand rows.
void write_fleet_page(std::ostream& out, const analysis::Fleet& fleet);

}  // namespace stepscope::report
