#include <algorithm>
#include <ostream>

#include "analysis/model/breakdown.h"
#include "report/operators_section.h"
#include "report/verdict_text.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

std::vector<std::string> step_row(const Step& step) {
  const auto mean = [&](Duration time) {
    return step.measured ? sformat("{:.3f}", to_ms(time / step.count)) : "-";
  };
  const auto* const longest = std::ranges::max_element(step.idle.values);
  const bool idle = step.measured && *longest * 50 > step.length;
  return {step.count > 1 ? sformat("{} +{}", step.index, step.count - 1) : std::to_string(step.index),
          sformat("{:.3f}", to_ms(step.start - Time{}) / 1e3),
          sformat("{:.3f}", to_ms(step.mean_length())),
          mean(step.budget[BudgetPart::compute]),
          mean(step.budget[BudgetPart::communication]),
          mean(step.budget[BudgetPart::transfer]),
          mean(step.budget[BudgetPart::idle]),
          idle ? std::string(name_of(static_cast<IdleCause>(longest - step.idle.values.begin()))) : "",
          step.warmup ? "warm-up" : sformat("{}{}", name_of(step.step_class), step.slow ? ", slow" : "")};
}

void print_entries(std::ostream& out, std::string heading,
                   const std::vector<analysis::Breakdown::Entry>& entries, Duration total,
                   const Terminal& terminal) {
  if (entries.empty()) return;
  constexpr std::size_t kMostRows = 12;
  total = std::max(total, entries.front().work);
  TextTable table({">work", ">share", ">count", std::move(heading)});
  for (std::size_t i = 0; i < std::min(entries.size(), kMostRows); ++i)
    table.add({duration_text(entries[i].work), percent_text(ratio(entries[i].work, total)),
               sformat("{:.{}f}", entries[i].count, entries[i].count < 0.95 ? 2 : 0), entries[i].name});
  out << '\n';
  table.print(out, terminal, 2);
}

}  // namespace

void print_steps(std::ostream& out, const analysis::JobResult& job, const Terminal& terminal) {
  for (const analysis::RankResult& rank : job.ranks) {
    const bool loop = rank.step_source != StepSource::none;
    out << '\n';
    terminal.paragraph(out, sformat("{} of rank {}, in ms:", loop ? "Steps" : "Time slices", rank.rank), "",
                       Style::bold);
    TextTable table({loop ? ">step" : ">slice", ">at (s)", ">length", ">compute", ">comm", ">transfer",
                     ">idle", "mostly", "class"});
    for (const Step& step : rank.steps) table.add(step_row(step));
    table.print(out, terminal);
  }
}

void print_breakdown(std::ostream& out, const analysis::JobResult& job, const Terminal& terminal) {
  const analysis::RankResult& rank = job.ranks[job.typical_rank];
  const analysis::Breakdown breakdown = analysis::break_down(rank);
  Duration total{};
  for (const analysis::Breakdown::Entry& kind : breakdown.kinds) total += kind.work;
  out << '\n';
  if (breakdown.kinds.empty())
    return terminal.paragraph(out, "No single kernels were recorded in the steady steps.");
  terminal.paragraph(out,
                     sformat("Work {} (summed durations, not wall time):",
                             rank.step_source == StepSource::none ? "in all" : "in one step"),
                     "", Style::bold);
  print_entries(out, "kind of kernel", breakdown.kinds, total, terminal);
  print_entries(out, "kernel", breakdown.kernels, total, terminal);
  print_operators(out, rank, terminal);
  print_entries(out, "launched inside the NVTX range (copies too)", breakdown.ranges, total, terminal);
}

}  // namespace stepscope::report
