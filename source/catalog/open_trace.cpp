// Picks the readers that a file needs.
#include <algorithm>

#include "source/catalog/catalog.h"
#include "source/input/snapshot.h"
#include "source/nsys/nsys.h"
#include "source/own/recording.h"
#include "source/own/stacks.h"
#include "source/torch/reader.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

/// SQLite counts the memory of all its connections under one lock, which makes threads that read different
/// files slower than one. Only the agent needs that count, and it does not link this layer.
[[maybe_unused]] const int kMemoryUncounted = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);

/// This and read_recording() return what is wrong with the file as a whole.
std::vector<Warning> read_export(const Database& database, Trace& trace, const ReadOptions& options) {
  require_nsight_tables(database);
  const RowCounts rows = read_nsys_activity(database, trace, options);
  trace.add_ranks_without_work();
  if (trace.ranks().empty()) trace.rank(0, 0);
  for (TraceRank* rank : trace.ranks()) read_nsys_info(database, rank->info);
  read_nccl_ranks(database, trace);
  read_gpu_metrics(database, trace);
  // One of our files that has lost the table which says so.
  if (database.has_table("STEPSCOPE_STATUS")) return check_recording(database, rows);
  return check_export(database, rows);
}

std::vector<Warning> read_recording(const Database& database, Trace& trace, const ReadOptions& options) {
  read_own_tables(database, trace);
  const bool summarized = std::ranges::all_of(
      trace.ranks(), [](const TraceRank* rank) { return rank->stored_steps.has_value(); });
  if (summarized && !options.need_activity) return check_recording(database, std::nullopt);
  const RowCounts rows = read_nsys_activity(database, trace, options);
  read_gpu_metrics(database, trace);
  read_host_samples(database, trace);
  return check_recording(database, rows);
}

std::unique_ptr<Trace> read_trace(const std::filesystem::path& path, const ReadOptions& options) {
  auto trace = std::make_unique<Trace>();
  if (ByteStream bytes(path); format_of(bytes, path) == FileFormat::json) {
    read_torch_trace(bytes, *trace, options);
    return trace;
  }
  trace->database = open_snapshot(path);
  const Database& database = *trace->database;
  const std::vector<Warning> warnings = is_own_file(database) ? read_recording(database, *trace, options)
                                                              : read_export(database, *trace, options);
  for (TraceRank* rank : trace->ranks()) {
    rank->info.schema_version = read_schema_version(database);
    rank->info.warnings.insert(rank->info.warnings.begin(), warnings.begin(), warnings.end());
  }
  // An open snapshot would keep a running job from recycling its log.
  database.execute("COMMIT");
  return trace;
}

/// Where a writer and a reader cannot share locks, pages may move during a read, which looks like damage.
std::unique_ptr<Trace> read_with_retries(const std::filesystem::path& path, const ReadOptions& options) {
  constexpr int kTries = 4;  // Real damage in a growing file must still be reported.
  std::error_code ignored;
  for (int tries = 1;; ++tries) {
    const auto written = std::filesystem::last_write_time(path, ignored);
    try {
      return read_trace(path, options);
    } catch (const sink::DatabaseError&) {
      if (tries == kTries || std::filesystem::last_write_time(path, ignored) == written) throw;
    }
  }
}

}  // namespace

void rethrow_for_file(const std::filesystem::path& path) {
  const auto named = [&](std::string_view cause) { return sformat("{}: {}", path.string(), cause); };
  constexpr std::string_view kNoMemory = "there is not enough memory to read it";
  try {
    throw;
  } catch (const std::bad_alloc&) {
    throw NoRoom(named(kNoMemory));
  } catch (const sink::DatabaseError& error) {
    if (error.code == SQLITE_NOMEM) throw NoRoom(named(kNoMemory));
    throw Error(named(plain_words(error)));
  } catch (const NoRoom& error) {
    throw NoRoom(named(error.what()));
  } catch (const NoGpuWork& error) {
    throw NoGpuWork(named(error.what()));
  } catch (const ForeignFile& error) {
    throw ForeignFile(named(error.what()));
  } catch (const Error& error) {
    throw Error(named(error.what()));
  }
}

std::unique_ptr<Trace> open_trace(const std::filesystem::path& path, const ReadOptions& options) {
  try {
    std::unique_ptr<Trace> trace = read_with_retries(path, options);
    trace->seal();
    for (TraceRank* rank : trace->ranks()) rank->info.path = path.string();
    return trace;
  } catch (...) {
    rethrow_for_file(path);
  }
}

}  // namespace stepscope::source
