// The reports of `stats`. Each describes its table, and has one way to fill it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "analysis/model/options.h"
#include "analysis/model/result.h"
#include "trace/records.h"
#include "trace/side_tables.h"
#include "trace/time.h"

namespace stepscope::analysis {

/// std::nullopt stands for what was not measured. A Duration is shown in milliseconds.
using Cell = std::variant<std::nullopt_t, std::int64_t, double, Duration, std::string>;
using Cells = std::vector<Cell>;

/// A Cell that borrows its text. A row of these has nothing to destroy, so it is quick to compile.
using CellView = std::variant<std::nullopt_t, std::int64_t, double, Duration, std::string_view>;

inline CellView cell_if(bool known, CellView value) { return known ? value : std::nullopt; }

inline double to_us(Duration duration) { return to_ms(duration) * 1e3; }

/// How a column appears on a terminal. CSV and JSON hold every column, unformatted.
enum class Look : std::uint8_t {
  text,
  number,
  id,       ///< A number with no thousands separators.
  percent,  ///< A share from 0 to 1.
  bytes,
  hidden,
};

struct Column {
  Column(const char* name, Look look = Look::number) : name(name), look(look) {}

  std::string_view name;
  Look look;
};

inline Column text_column(const char* name) { return {name, Look::text}; }
inline Column id_column(const char* name) { return {name, Look::id}; }
inline Column percent_column(const char* name) { return {name, Look::percent}; }
inline Column bytes_column(const char* name) { return {name, Look::bytes}; }
inline Column hidden_column(const char* name) { return {name, Look::hidden}; }

enum class RowOrder : std::uint8_t { shortest_first, longest_first };

/// One rank's part of a table.
struct Section {
  int rank = 0;
  std::vector<Cells> rows;
  std::vector<std::string> notes;

  void add_row(std::initializer_list<CellView> cells);
  /// By the Duration in `column`. Rows that tie keep their order.
  void sort_rows(std::size_t column, RowOrder order = RowOrder::longest_first);
};

/// All of it outlives the pass.
struct StatsInput {
  const RankInfo& rank;
  const Names& names;
  const AnalysisOptions& options;
  const SideTables& tables;

  /// Whether a record starts within the part that the user asked for.
  bool wants(const auto& record) const { return options.part.holds(record.start); }
};

/// Sums up one rank's activity, in memory that does not grow with its length.
class StatsPass {
 public:
  explicit StatsPass(const StatsInput& input) : input_(input) {}
  virtual ~StatsPass() = default;

  /// `stretch` is sorted by start, and holds what lies between the stretch before it and `until`.
  virtual void feed(const Activity& stretch, Time until) = 0;
  virtual Section finish() = 0;

 protected:
  StatsInput input_;
};

struct StatsReport {
  std::string_view name, title;
  std::vector<Column> columns;
  std::string_view caveat;    ///< How not to misread it.
  std::string_view if_empty;  ///< Why there may be no rows.
  /// The rows are a label and a long text each, so a terminal wraps them and shows them all.
  bool prose = false;
  // Exactly one of these is set.
  Section (*from_tables)(const StatsInput& input) = nullptr;
  std::unique_ptr<StatsPass> (*from_activity)(const StatsInput& input) = nullptr;
  std::vector<Section> (*from_job)(const JobResult& job) = nullptr;
};

struct Table {
  const StatsReport* report = nullptr;
  std::vector<Section> sections;  ///< By rank.
};

template <class Pass>
std::unique_ptr<StatsPass> make_pass(const StatsInput& input) {
  return std::make_unique<Pass>(input);
}

extern const StatsReport kInfoReport, kKernelsReport, kCommReport, kStreamsReport, kApiReport,
    kQueueingReport, kDependenciesReport, kMemcpyReport, kCollectivesReport, kMetricsReport, kAlignmentReport,
    kOperatorsReport, kModulesReport, kShapesReport;

using PlayActivity = std::function<void(const std::function<void(const Activity& stretch, Time until)>&)>;

/// One rank's section of each report, from at most one call of `play`. A whole job's reports get empty ones.
std::vector<Section> rank_sections(std::span<const StatsReport> reports, const StatsInput& input,
                                   const PlayActivity& play);

std::vector<StatsReport> all_stats_reports();

}  // namespace stepscope::analysis
