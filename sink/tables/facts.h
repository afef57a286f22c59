// The small tables: who is recording, on what, and how it is going.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "sink/sqlite/database.h"
#include "trace/info.h"
#include "trace/records.h"
#include "trace/step.h"

namespace stepscope::sink {

/// Storing a device again replaces it.
struct DeviceRow {
  std::uint32_t id = 0;
  GpuInfo gpu;  ///< `uuid` in the form 8-4-4-4-12, with no prefix.
  std::int64_t l2_bytes = 0, constant_bytes = 0;
  std::int64_t max_registers_per_block = 0, max_shared_bytes_per_block = 0, max_threads_per_block = 0;
  std::int64_t threads_per_warp = 0, copy_engines = 0, max_ipc = 0;
  std::array<std::uint32_t, 3> max_block{}, max_grid{};
};

struct ContextRow {
  std::uint32_t id = 0, device = 0, null_stream = 0, parent = 0;
  bool green = false;
};

struct StreamRow {
  std::uint32_t id = 0, context = 0, flag = 0;
  std::int32_t priority = 0;
};

/// The values are Nsight's.
enum class Severity : std::uint8_t { info = 1, warning = 2, error = 3 };

/// A line for DIAGNOSTIC_EVENT. Warnings and errors also appear beside the verdict, under their id.
struct DiagnosticRow {
  Time time;
  Severity severity = Severity::warning;
  std::string id, message;
  /// Takes the place of the earlier lines with this id: for a running total, such as the coverage.
  bool replaces = false;
};

/// What the passes know of a device besides its steps. Storing it again replaces it.
struct RankRow {
  int device = 0;
  std::string step_marker;
  std::vector<Share> kernels;  ///< Of the whole run so far.
  Time observed_from{};        ///< Later than 0 if the recording was put off.
  StackShares stacks;          ///< Of start-up, and of a stall that has not ended.
};

/// Begins the `launch` of a process that `stepscope run` did not start.
inline constexpr std::string_view kProcessGroupLaunch = "process group ";

/// Who is recording.
struct Identity {
  Recorder recorder = Recorder::stepscope_trace;
  std::int64_t epoch_ns = 0;  ///< The Unix time of Time{}.
  ProcessInfo process;
  /// Shared by the processes that one command started on this host, and by no others. It tells
  /// processes that have no rank from another job's. Empty takes the process group.
  std::string launch;
};

/// One run of one process.
struct Origin {
  Identity identity;
  std::string id;  ///< Random. A summary copy has the id of its detail file.
  /// By the machine's clock, which need not be the recording's.
  std::int64_t started_unix_ns = 0;
};

/// Completes an identity, as of now.
Origin make_origin(Identity identity);

/// Such as "20260301-140005-rank3-node17-4242-9f3a61c2.sqlite".
std::string file_name(const Origin& origin);
/// Whether file_name() could have made it.
bool is_file_name(std::string_view name);

/// The place in its job that a process turned out to have, after its file was made.
struct PlaceRow {
  std::optional<int> rank, local_rank, world_size, node_rank;
};

using Fact =
    std::variant<PlaceRow, DeviceRow, ContextRow, StreamRow, DiagnosticRow, CoverageChange, NcclPlace>;

class FactTables {
 public:
  /// Tables that could grow for ever keep `most_rows`.
  FactTables(const Database& database, std::int64_t pid, std::int64_t most_rows)
      : database_(database), pid_(pid), most_rows_(most_rows) {}

  void store(const Origin& origin) const;
  void store(const PlaceRow& row) const;
  void store(const DeviceRow& row) const;
  void store(const ContextRow& row) const;
  void store(const StreamRow& row) const;
  void store(const DiagnosticRow& row) const;
  void store(const CoverageChange& change) const;
  void store(const NcclPlace& place) const;
  void store(const AgentStatus& status, const Losses& losses) const;

 private:
  /// Call right after an insert. The first rows stay, since they tell how the job began, and so do the last.
  void limit(std::string_view table) const;

  const Database& database_;
  std::int64_t pid_, most_rows_;
};

}  // namespace stepscope::sink
