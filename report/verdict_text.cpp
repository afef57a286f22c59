#include "report/verdict_text.h"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <utility>

#include "analysis/model/breakdown.h"
#include "analysis/ranks/hangs.h"
#include "analysis/replay/gain_words.h"
#include "analysis/rules/bars.h"
#include "report/ledger_view.h"
#include "report/sections.h"
#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

/// The verdict has to fit one screen. The JSON has them all.
constexpr std::size_t kMostFindings = 3, kMostWarnings = 4;

std::string joined(const std::vector<std::string>& items) {
  std::string list;
  for (const std::string& item : items) list += (list.empty() ? "" : ", ") + item;
  return list;
}

struct BudgetRow {
  std::string_view label;
  Duration time{};
  Style style = Style::dim;
};

/// Compute comes first, then the larger losses, and then all the rest as "other".
std::vector<BudgetRow> budget_rows(const analysis::Bars& bars) {
  using analysis::BarName;
  constexpr double kVisible = 0.0005;  // Less would be printed as 0.0%.
  std::vector<BudgetRow> rows;
  Duration other{};
  for (const BarName name : all_of<BarName>()) {
    const double share = ratio(bars[name], bars.total());
    if (name == BarName::compute) continue;
    if (share < analysis::kOwnBar) {
      other += bars[name];
      continue;
    }
    rows.push_back({name == BarName::no_calls ? "no calls" : name_of(name), bars[name],
                    name != BarName::queued && share >= analysis::kMaterial ? Style::warn : Style::dim});
  }
  sort_by(rows, &BudgetRow::time, std::greater{});
  rows.insert(rows.begin(), {name_of(BarName::compute), bars[BarName::compute], Style::good});
  if (ratio(other, bars.total()) >= kVisible) rows.push_back({"other", other});
  return rows;
}

void print_budget(std::ostream& out, const analysis::JobResult& job, const Terminal& terminal) {
  const analysis::Bars bars = analysis::bars_of(job);
  const std::vector<BudgetRow> rows = budget_rows(bars);
  std::size_t label_width = 0;
  for (const BudgetRow& row : rows) label_width = std::max(label_width, row.label.size());
  constexpr int kFiguresWidth = 20, kLongestBar = 28;
  const int bar_width =
      std::clamp(terminal.width - static_cast<int>(label_width) - kFiguresWidth, 0, kLongestBar);
  for (const auto& [label, time, style] : rows) {
    const double share = ratio(time, bars.total());
    out << sformat("  {:<{}}  {} {:>8} {:>5}\n", label, label_width,
                   terminal.styled(terminal.bar(share, bar_width), style), duration_text(time),
                   percent_text(share));
  }
}

std::string source_text(const analysis::RankResult& rank) {
  switch (rank.step_source) {
    case StepSource::user:
    case StepSource::nvtx:
      return rank.step_marker.empty() ? "NVTX ranges" : sformat("the range \"{}\"", rank.step_marker);
    case StepSource::optimizer: return "the optimizer's kernels";
    case StepSource::collective: return "a recurring collective";
    default: return "the period of the launches";
  }
}

std::string steps_text(const analysis::JobResult& job, const analysis::RankResult& rank) {
  const std::string whose =
      job.ranks.size() > 1 ? sformat("Rank {} of {}: ", rank.rank, count_text(std::ssize(job.ranks), "rank"))
                           : "";
  if (rank.step_source == StepSource::none)
    return whose + "No loop was found, so this covers the whole active span.";
  std::int64_t warmup = 0, traced = 0, untraced = 0;
  for (const Step& step : rank.steps) {
    if (step.warmup && !is_steady(rank, step))
      warmup += step.count;
    else
      (step.measured == rank.steady.measured ? traced : untraced) += step.count;
  }
  return sformat(
      "{}{}{}{}, found by {}. Median {}.", whose, count_text(traced, untraced > 0 ? "traced step" : "step"),
      untraced > 0 ? sformat(" of {}", number_text(untraced + traced)) : "",
      warmup > 0 && !rank.steady.warmup ? sformat(" after {} of warm-up", number_text(warmup)) : "",
      source_text(rank), duration_text(rank.step_time.value_or(0ns)));
}

/// For a job that keeps its GPU busy, the next question is with what.
void print_kinds(std::ostream& out, const analysis::RankResult& rank, const Terminal& terminal) {
  const analysis::Breakdown breakdown = analysis::break_down(rank);
  Duration total{};
  for (const analysis::Breakdown::Entry& kind : breakdown.kinds) total += kind.work;
  std::vector<std::string> items;
  for (const analysis::Breakdown::Entry& kind : breakdown.kinds)
    if (ratio(kind.work, total) >= analysis::kNotable)
      items.push_back(sformat("{} {}", kind.name, percent_text(ratio(kind.work, total))));
  if (items.empty() || !analysis::kernels_stand_for(rank.steady)) return;
  if (breakdown.kinds[0].name == name_of(analysis::KernelKind::other))
    items = {
        sformat("{} {}", breakdown.kernels[0].name, percent_text(ratio(breakdown.kernels[0].work, total)))};
  terminal.paragraph(out, sformat("Kernel work: {}.", joined(items)), "  ");
}

/// The larger lines that the evidence does not name.
std::string other_sites_text(const analysis::Finding& finding) {
  constexpr std::size_t kMostLines = 2;
  constexpr double kLargeSite = 0.2;  // The JSON and the page have the smaller ones.
  std::vector<std::string> lines;
  bool named = false;
  for (const analysis::Site& site : finding.sites) {
    if (site.path.empty() || site.process != finding.sites.front().process) continue;
    if (contains(finding.evidence, analysis::place_text(site)))
      named = true;
    else if (site.share >= kLargeSite && lines.size() < kMostLines)
      lines.push_back(sformat("{}, {}", analysis::site_text(site), percent_text(site.share)) +
                      (site.samples > 0 ? sformat(" ({})", count_text(site.samples, "sample")) : ""));
  }
  if (lines.empty()) return "";
  return sformat(" {} {}{}.", named ? "Also at" : "At", lines[0],
                 lines.size() > 1 ? ", and " + lines[1] : "");
}

std::string gain_text(const analysis::Finding& finding) {
  std::string gain = analysis::gain_sentence(finding);
  if (!finding.cost_per_day) return gain;
  return sformat("{}{}The time lost costs ${} a day.", gain, gain.empty() ? "" : " ",
                 number_text(std::llround(*finding.cost_per_day)));
}

void print_findings(std::ostream& out, const analysis::Verdict& verdict, const Terminal& terminal) {
  std::vector<analysis::FindingId> shown;
  for (const analysis::Finding& finding : verdict.findings) {
    const analysis::FindingId topic = finding.overlaps.value_or(finding.id);
    if (std::ranges::count(shown, topic) > 0) continue;
    if (shown.size() == kMostFindings) break;
    shown.push_back(topic);
    const auto fuller = std::ranges::find(verdict.findings, topic, &analysis::Finding::id);
    out << '\n';
    const analysis::Finding& told = fuller != verdict.findings.end() ? *fuller : finding;
    terminal.paragraph(out, told.evidence + other_sites_text(told), sformat("{}. ", shown.size()));
    terminal.paragraph(out, finding.remedy, "   ");
    terminal.paragraph(out, gain_text(finding), "   ", Style::good);
    terminal.paragraph(out, finding.assumption, "   ", Style::dim);
  }
  if (const std::string together = analysis::together_sentence(verdict); !together.empty())
    terminal.paragraph(out << '\n', together, "", Style::good);
}

std::string cost_text(const AgentCost& cost) {
  std::string text = sformat(
      "Own cost: kernels traced {} of the time, {} ({} dropped), {} of CPU, {} of memory, {} written",
      percent_text(ratio(cost.traced, cost.elapsed)), count_text(cost.records, "record"),
      number_text(cost.dropped), duration_text(cost.cpu), bytes_text(static_cast<double>(cost.memory_bytes)),
      bytes_text(static_cast<double>(cost.bytes_written)));
  if (cost.step_inside && cost.step_outside)
    text += sformat("; steps take {} traced and {} untraced", duration_text(*cost.step_inside),
                    duration_text(*cost.step_outside));
  return text + ".";
}

void print_caveats(std::ostream& out, const analysis::JobResult& job, const Terminal& terminal) {
  out << '\n';
  const analysis::Verdict& verdict = job.verdict;
  if (!verdict.ruled_out.empty())
    terminal.paragraph(out, sformat("Ruled out: {}.", joined(verdict.ruled_out)), "", Style::dim);
  if (!verdict.not_measured.empty())
    terminal.paragraph(out, sformat("Not measured: {}.", joined(verdict.not_measured)), "", Style::dim);
  const std::optional<AgentStatus>& agent = job.ranks[job.typical_rank].info.agent;
  if (agent) terminal.paragraph(out, cost_text(agent->cost), "", Style::dim);
  std::size_t count = 0;
  for (const Warning& warning : job.warnings) {
    // A stall leads the verdict, so its warning can add only which ranks have it.
    if (warning.is(WarningId::export_note) ||
        (warning.is(WarningId::stalled) && job.ranks.size() == 1 && agent && agent->stall))
      continue;
    if (++count <= kMostWarnings) terminal.paragraph(out, warning.message, "! ", Style::warn);
  }
  if (count > kMostWarnings)
    terminal.paragraph(out, sformat("and {} more: see --json.", count - kMostWarnings), "! ", Style::warn);
}

/// What follows the summary of a stalled job. How well it ran before is beside the point, and gets one line.
void print_stall(std::ostream& out, const analysis::JobResult& job, const Terminal& terminal) {
  print_findings(out, job.verdict, terminal);
  const analysis::RankResult& rank = *std::ranges::find_if(job.ranks, analysis::has_stalled);
  const std::string pace = rank.step_time ? sformat(" A step took {}.", duration_text(*rank.step_time)) : "";
  terminal.paragraph(out << '\n', ledger_text(rank.ledger) + pace, "  ");
  print_caveats(out, job, terminal);
}

}  // namespace

void print_verdict(std::ostream& out, const analysis::JobResult& job, const Terminal& terminal) {
  const analysis::RankResult& rank = job.ranks[job.typical_rank];
  terminal.paragraph(out, job.verdict.summary, "", Style::bold);
  if (analysis::is_stalled(job)) return print_stall(out, job, terminal);
  out << '\n';
  if (rank.steady.count > 0) {
    terminal.paragraph(out, ledger_text(rank.ledger), "  ");
    if (rank.steady.measured) print_budget(out, job, terminal);
    terminal.paragraph(out, steps_text(job, rank), "  ", Style::dim);
    if (job.verdict.step_class == StepClass::gpu) print_kinds(out, rank, terminal);
  }
  print_limits(out, job, terminal);
  print_ranks(out, job, terminal);
  print_findings(out, job.verdict, terminal);
  print_caveats(out, job, terminal);
}

}  // namespace stepscope::report
