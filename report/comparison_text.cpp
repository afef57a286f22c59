#include "report/comparison_text.h"

#include <cmath>
#include <ostream>
#include <span>

#include "analysis/compare/places.h"
#include "analysis/compare/wording.h"
#include "report/terminal.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

using Row = std::vector<std::string>;
/// The first row holds the headings.
using Rows = std::vector<Row>;

constexpr std::size_t kShownKernels = 8;

std::string side_text(const analysis::RunProfile& run) {
  std::string text =
      sformat("{}: {}, {}", run.label, run.steps > 0 ? count_text(run.steps, "step") : "no loop",
              name_of(run.step_class));
  if (run.ranks > 1) text += ", " + count_text(run.ranks, "rank");
  return sformat("{}, recorded by {}", text, analysis::recorder_title(run.recorder));
}

Row change_row(std::string name, const analysis::Change& change, std::string remark) {
  return {std::move(name), duration_text(change.before), duration_text(change.after),
          analysis::signed_text(change.delta()), std::move(remark)};
}

std::string interval_text(const analysis::Change& step) {
  if (!step.margin) return "noise unknown";
  return sformat("98% interval {} to {}", analysis::signed_text(step.delta() - *step.margin),
                 analysis::signed_text(step.delta() + *step.margin));
}

std::string part_remark(const analysis::Comparison& runs, const analysis::PartChange& part) {
  if (part.outcome == analysis::Outcome::not_comparable) return "not comparable";
  if (part.outcome == analysis::Outcome::unchanged) return "within noise";
  return part.name == runs.cause ? "main cause" : "";
}

void add_rate(Rows& rows, const char* name, std::optional<double> before, std::optional<double> after,
              std::string (*text)(double)) {
  if (before.value_or(0) <= 0 || after.value_or(0) <= 0) return;
  rows.push_back({name, text(*before), text(*after), sformat("{:+.1f}%", 100 * (*after / *before - 1)), ""});
}

Rows part_rows(const analysis::Comparison& runs) {
  const bool loop = runs.before.steps > 0;
  if (loop != (runs.after.steps > 0)) return {};
  Rows rows{{"", ">before", ">after", ">change", ""},
            change_row(loop ? "step" : "active span", runs.step, interval_text(runs.step))};
  // Parts too small to see are summed rather than dropped, so that the column still adds up.
  const Duration visible = std::max(runs.step.before, runs.step.after) / 200;
  analysis::Change rest;
  for (const analysis::PartChange& part : runs.parts) {
    if (std::max(part.before, part.after) >= visible)
      rows.push_back(change_row((part.idle ? "  idle: " : "  ") + part.name, part, part_remark(runs, part)));
    else
      rest = {rest.before + part.before, rest.after + part.after};
  }
  if (rest.before + rest.after > 0ns) rows.push_back(change_row("  other", rest, ""));
  const auto whole = [](double number) { return number_text(std::llround(number)); };
  add_rate(rows, "tokens/s", runs.before.tokens_per_second, runs.after.tokens_per_second, whole);
  add_rate(rows, "MFU", runs.before.mfu, runs.after.mfu, percent_text);
  add_rate(rows, "SM clock, MHz", runs.before.sm_clock_mhz, runs.after.sm_clock_mhz, whole);
  return rows;
}

std::string launches_text(double launches) {
  return launches >= 100 ? number_text(std::llround(launches)) : sformat("{:.3g}", launches);
}

Rows kernel_rows(const analysis::Comparison& runs) {
  if (runs.kernels.empty()) return {};
  Rows rows{{"kernel work per step", ">before", ">after", ">change", "", ">launches"}};
  for (const analysis::KernelChange& kernel :
       std::span(runs.kernels).first(std::min(kShownKernels, runs.kernels.size()))) {
    Row& row = rows.emplace_back(change_row(kernel.short_name, kernel, std::string(name_of(kernel.fate))));
    const std::string before = launches_text(kernel.launches_before),
                      after = launches_text(kernel.launches_after);
    row.push_back(before == after ? after : sformat("{} to {}", before, after));
  }
  return rows;
}

Rows place_rows(const analysis::Comparison& runs, analysis::PlaceKind kind) {
  constexpr std::size_t kShownPlaces = 5;
  constexpr PerEnum<analysis::PlaceKind, const char*> kHeadings{
      {"GPU idle per step, by line", "operator work per step", "module work per step"}};
  Rows rows{{kHeadings[kind], ">before", ">after", ">change", ""}};
  for (const analysis::PlaceChange& change : runs.places)
    if (change.place.kind == kind && rows.size() <= kShownPlaces)
      rows.push_back(
          change_row(analysis::place_name(change.place), change, change.delta() > 0ns ? "grew" : "shrank"));
  return rows.size() > 1 ? rows : Rows{};
}

std::string more_kernels_text(const analysis::Comparison& runs) {
  if (runs.kernels.size() <= kShownKernels) return "";
  return sformat("and {} more; --json lists all", runs.kernels.size() - kShownKernels);
}

/// Below `roomy` columns, the times before and after give way to the names, and then the launches do.
void print_rows(std::ostream& out, Rows rows, const Terminal& terminal, int roomy) {
  if (rows.empty()) return;
  for (Row& row : rows) {
    if (terminal.width < roomy) row.erase(row.begin() + 1, row.begin() + 3);
    if (terminal.width < 60) row.resize(3);
  }
  TextTable table(rows.front());
  for (const Row& row : std::span(rows).subspan(1)) table.add(row);
  table.print(out << '\n', terminal, 2);
}

struct Remark {
  std::string label, text;
  Style style;
};

std::vector<Remark> remarks_of(const analysis::Comparison& runs) {
  std::vector<Remark> remarks;
  for (const auto& [label, findings] : {std::pair{"Resolved", &runs.resolved}, {"New", &runs.introduced}})
    for (const analysis::FindingProfile& finding : *findings) {
      const bool repeats = !remarks.empty() && remarks.back().text.ends_with(finding.evidence);
      remarks.push_back({label,
                         finding.id + (repeats || finding.evidence.empty() ? "." : ". " + finding.evidence),
                         Style::plain});
    }
  for (const Warning& warning : runs.warnings) remarks.push_back({"Warning", warning.message, Style::warn});
  return remarks;
}

}  // namespace

void print_comparison(std::ostream& out, const analysis::Comparison& runs, const Terminal& terminal) {
  constexpr PerEnum<analysis::Outcome, Style> kStyles{
      {Style::warn, Style::bold, Style::good, Style::bad, Style::warn}};
  terminal.paragraph(out, runs.summary, "",
                     analysis::has_problems(runs) ? Style::bad : kStyles[runs.outcome]);
  out << '\n';
  terminal.paragraph(out, side_text(runs.before), "  before  ", Style::dim);
  terminal.paragraph(out, side_text(runs.after), "  after   ", Style::dim);
  print_rows(out, part_rows(runs), terminal, 80);
  for (const auto kind : all_of<analysis::PlaceKind>()) print_rows(out, place_rows(runs, kind), terminal, 80);
  print_rows(out, kernel_rows(runs), terminal, 100);
  terminal.paragraph(out, more_kernels_text(runs), "  ", Style::dim);
  const std::vector<Remark> remarks = remarks_of(runs);
  if (!remarks.empty()) out << '\n';
  for (const Remark& remark : remarks)
    terminal.paragraph(out, remark.text, remark.label + ": ", remark.style);
}

void write_comparison_markdown(std::ostream& out, const analysis::Comparison& runs) {
  out << "**" << markdown_text(runs.summary) << "**\n\n";
  out << "- Before: " << markdown_text(side_text(runs.before)) << '\n';
  out << "- After: " << markdown_text(side_text(runs.after)) << '\n';
  std::vector<Rows> tables{part_rows(runs)};
  for (const auto kind : all_of<analysis::PlaceKind>()) tables.push_back(place_rows(runs, kind));
  tables.push_back(kernel_rows(runs));
  for (const Rows& rows : tables)
    if (!rows.empty()) write_markdown_table(out << '\n', rows);
  if (const std::string more = more_kernels_text(runs); !more.empty()) out << '\n' << more << '\n';
  for (const Remark& remark : remarks_of(runs))
    out << "\n**" << remark.label << ":** " << markdown_text(remark.text) << '\n';
}

}  // namespace stepscope::report
