#include "analysis/stats/report.h"

#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::analysis {

void Section::add_row(std::initializer_list<CellView> cells) {
  const auto owned = []<class T>(T value) -> Cell {
    return std::conditional_t<std::is_same_v<T, std::string_view>, std::string, T>(value);
  };
  Cells& row = rows.emplace_back();
  for (const CellView& cell : cells) row.push_back(std::visit(owned, cell));
}

void Section::sort_rows(std::size_t column, RowOrder order) {
  sort_by(rows, [&](const Cells& row) {
    const Duration time = std::get<Duration>(row[column]);
    return order == RowOrder::longest_first ? -time : time;
  });
}

std::vector<Section> rank_sections(std::span<const StatsReport> reports, const StatsInput& input,
                                   const PlayActivity& play) {
  std::vector<Section> sections(reports.size());
  std::vector<std::pair<Section*, std::unique_ptr<StatsPass>>> passes;
  for (std::size_t i = 0; i < reports.size(); ++i) {
    if (reports[i].from_tables != nullptr) sections[i] = reports[i].from_tables(input);
    if (reports[i].from_activity != nullptr)
      passes.emplace_back(&sections[i], reports[i].from_activity(input));
  }
  if (passes.empty()) return sections;

  bool has_holes = false;
  play([&](const Activity& stretch, Time until) {
    for (const CoverageChange& change : stretch.coverage) has_holes |= change.coverage != Coverage::gpu;
    for (const auto& [section, pass] : passes) pass->feed(stretch, until);
  });
  for (const auto& [section, pass] : passes) {
    *section = pass->finish();
    if (has_holes)
      section->notes.emplace_back("Only the parts of the run that the file holds in detail are counted.");
    if (const std::int64_t lost = input.rank.losses.total(); lost > 0)
      section->notes.push_back(sformat("Lost or damaged, and not counted: {}.", count_text(lost, "record")));
  }
  return sections;
}

std::vector<StatsReport> all_stats_reports() {
  return {kInfoReport,      kKernelsReport,      kCommReport,    kStreamsReport,     kApiReport,
          kQueueingReport,  kDependenciesReport, kMemcpyReport,  kCollectivesReport, kMetricsReport,
          kAlignmentReport, kOperatorsReport,    kModulesReport, kShapesReport};
}

}  // namespace stepscope::analysis
