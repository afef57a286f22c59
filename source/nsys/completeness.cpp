#include <set>

#include "source/nsys/nsys.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

void compare_counts(std::int64_t held, std::int64_t counted, std::string_view counter, std::string_view noun,
                    std::vector<Warning>& warnings) {
  if (held < counted)
    warnings.push_back(
        {WarningId::missing_rows, sformat("Rows are missing from the file: {} counted {}, and it holds {}.",
                                          counter, count_text(counted, noun), number_text(held))});
}

void check_names(const RowCounts& rows, std::vector<Warning>& warnings) {
  if (rows.unnamed > 0)
    warnings.push_back(
        {WarningId::missing_names, sformat("The names of {} are missing from the file.",
                                           count_text(rows.unnamed, "kernel or call", "kernels and calls"))});
}

/// Recordings of every format have these, even when they are empty. Old files lack newer ones, so add none.
std::string missing_tables(const Database& database) {
  std::set<std::string, std::less<>> present;
  for (const Statement& row : database.prepare("SELECT name FROM sqlite_master"))
    present.emplace(row.text(0));
  std::string missing;
  for (const char* table :
       {"CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMSET",
        "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS", "STEPSCOPE_META",
        "STEPSCOPE_STATUS", "STEPSCOPE_STEPS", "STEPSCOPE_RANKS", "STEPSCOPE_COVERAGE", "STEPSCOPE_GAPS",
        "STEPSCOPE_LOSSES", "STEPSCOPE_WARNINGS"})
    if (!present.contains(table)) missing += sformat("{}{}", missing.empty() ? "" : ", ", table);
  return missing;
}

}  // namespace

std::vector<Warning> check_export(const Database& database, const RowCounts& rows) {
  std::vector<Warning> warnings;
  std::int64_t held = rows.cuda_events;
  const std::int64_t counted = cuda_events_collected(database);
  // Options of nsys add kinds of CUDA event that no pass reads, and its count may include those.
  for (Statement table =
           database.prepare("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'CUDA_*' "
                            "AND name NOT GLOB '*[^A-Z_]*' AND name NOT GLOB '*GRAPH*' "
                            "AND name <> 'CUDA_CALLCHAINS'");
       held < counted && table.next();)
    held += database.number(sformat("SELECT count(*) FROM {}", table.text(0)));
  compare_counts(held, counted, "nsys", "CUDA event", warnings);
  check_names(rows, warnings);
  return warnings;
}

std::vector<Warning> check_recording(const Database& database, const std::optional<RowCounts>& rows) {
  if (const std::string missing = missing_tables(database); !missing.empty())
    return {{WarningId::missing_tables, sformat("Tables are missing from the file: {}.", missing)}};
  std::vector<Warning> warnings;
  // The cap on the disk and failed writes remove rows too, and the file already says so.
  const bool pruned = database.number("SELECT EXISTS (SELECT 1 FROM STEPSCOPE_GAPS)") != 0;
  const bool summaries =
      database.number("SELECT value = 'summaries' FROM STEPSCOPE_META WHERE name = 'contents'") != 0;
  if (database.number("SELECT count FROM STEPSCOPE_LOSSES WHERE name = 'write_failed'") > 0) return warnings;
  compare_counts(database.number("SELECT total(count) FROM STEPSCOPE_STEPS WHERE source <> 'none'"),
                 database.number("SELECT total(steps) FROM STEPSCOPE_RANKS"), "the agent", "step", warnings);
  if (!rows) return warnings;
  if (!pruned && !summaries && database.has_table("STEPSCOPE_KERNELS"))
    compare_counts(rows->kernels, database.number("SELECT total(launches) FROM STEPSCOPE_KERNELS"),
                   "the agent", "kernel", warnings);
  check_names(*rows, warnings);
  return warnings;
}

}  // namespace stepscope::source
