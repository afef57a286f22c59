#include <algorithm>
#include <vector>

#include "source/nsys/nsys.h"
#include "trace/operator_label.h"
#include "trace/plausible.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

constexpr std::string_view kKernels = "CUPTI_ACTIVITY_KIND_KERNEL", kCopies = "CUPTI_ACTIVITY_KIND_MEMCPY",
                           kMemsets = "CUPTI_ACTIVITY_KIND_MEMSET",
                           kGraphs = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", kRanges = "NVTX_EVENTS";

class ActivityReader {
 public:
  ActivityReader(const Database& database, Trace& trace, const ReadOptions& options)
      : database_(database),
        trace_(trace),
        options_(options),
        strings_(database.select("StringIds", {"value"}, "WHERE id = ?")) {}

  RowCounts read() {
    if (options_.progress)
      for (const std::string_view table : {kKernels, kCopies, kMemsets, kGraphs, kCalls, kRanges})
        expected_rows_ += last_row(table);
    read_kernels();
    const std::int64_t kernels = rows_read_;
    read_ops(kCopies, OpKind::copy, {"bytes", "copyKind", "srcKind", "dstKind"},
             [](const Statement& row, GpuOp& op) {
               op.bytes = static_cast<std::uint64_t>(std::max<std::int64_t>(row.integer(kOwn), 0));
               op.direction = copy_direction(row.integer(kOwn + 1));
               if (!row.is_null(kOwn + 2) && !row.is_null(kOwn + 3))
                 op.memory = host_memory(op.direction, row.integer(kOwn + 2), row.integer(kOwn + 3));
             });
    read_ops(kMemsets, OpKind::memset, {"bytes"}, [](const Statement& row, GpuOp& op) {
      op.bytes = static_cast<std::uint64_t>(row.integer(kOwn));
    });
    read_ops(kGraphs, OpKind::graph, {}, [](const Statement&, GpuOp&) {});
    read_calls();
    const std::int64_t cuda_events = rows_read_;
    read_ranges();
    return {kernels, cuda_events, rows_without_name_};
  }

  Interval read_newest_kernels(std::int64_t count) {
    filter_ = sformat("WHERE rowid > {}", last_row(kKernels) - count);
    read_kernels();
    Statement span = database_.prepare(sformat("SELECT min(start), max(end) FROM {} {}", kKernels, filter_));
    span.next();
    return {at_ns(span.integer(0)), at_ns(span.integer(1))};
  }

 private:
  /// The first column after those that all GPU work has.
  static constexpr int kOwn = 7;
  /// A prime. An export numbers its strings from 0 and seldom has more, so each keeps its place in the cache.
  static constexpr std::size_t kCachedNames = 65521;

  struct CachedName {
    std::int64_t id = INT64_MIN;
    NameId name = kNoName;
  };

  std::int64_t last_row(std::string_view table) const {
    if (!database_.has_table(table)) return 0;
    try {
      return database_.number(sformat("SELECT max(rowid) FROM {}", table));
    } catch (const sink::DatabaseError&) {  // A view has no rowid, and this is only for the progress line.
      return 0;
    }
  }

  bool next(Statement& rows) {
    if (!rows.next()) return false;
    if (++rows_read_ % (1 << 16) == 0 && expected_rows_ > 0)
      options_.progress(std::min(1.0, static_cast<double>(rows_read_) / static_cast<double>(expected_rows_)));
    return true;
  }

  std::string string_at(std::int64_t id) {
    return sqlite3_bind_parameter_count(strings_.raw()) == 1 && strings_.with(id).next()
               ? std::string(strings_.text(0))
               : "";
  }

  /// The name that a column's entry of StringIds holds.
  NameId name_at(const Statement& row, int column) {
    const std::int64_t id = row.integer(column);
    if (id == 0 && row.is_null(column)) return kNoName;
    CachedName& cached = names_[static_cast<std::uint64_t>(id) % kCachedNames];
    if (cached.id != id) cached = {id, trace_.names->intern(string_at(id))};
    return cached.name;
  }

  void read_ops(std::string_view table, OpKind kind, const std::vector<std::string_view>& own, auto&& fill) {
    std::vector<std::string_view> columns{"start",    "end",           "globalPid",  "deviceId",
                                          "streamId", "correlationId", "graphNodeId"};
    columns.insert(columns.end(), own.begin(), own.end());
    for (Statement row = database_.select(table, columns, filter_); next(row);) {
      GpuOp op{.start = at_ns(row.integer(0)),
               .end = at_ns(row.integer(1)),
               .correlation = static_cast<std::uint32_t>(row.integer(5)),
               .stream = static_cast<std::uint32_t>(row.integer(4)),
               .kind = kind,
               .graph_node = row.integer(6) != 0};
      if (op.start == Time{} && row.is_null(0)) op.end = op.start;  // Counted as having no times.
      fill(row, op);
      const std::int64_t pid = pid_of(row.integer(2));
      ops_name_their_process_ |= pid != 0;
      trace_.add(pid, static_cast<int>(row.integer(3)), op);
    }
  }

  void read_kernels() {
    const std::vector<std::string> present = database_.columns(kKernels);
    std::string_view name = "demangledName";
    for (const std::string_view other : {"shortName", "mangledName", "name"})
      if (std::ranges::count(present, name) == 0) name = other;
    const NameId unnamed = trace_.names->intern("(unnamed kernel)");
    read_ops(kKernels, OpKind::kernel,
             {name, "gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ", "registersPerThread",
              "staticSharedMemory", "dynamicSharedMemory"},
             [&](const Statement& row, GpuOp& op) {
               const auto number = [&](int column) {
                 return static_cast<double>(row.integer(kOwn + column));
               };
               op.name = name_at(row, kOwn);
               if (op.name == kNoName) {
                 op.name = unnamed;
                 ++rows_without_name_;
               }
               op.shape = {.blocks = saturated<std::uint32_t>(number(1) * number(2) * number(3)),
                           .shared_bytes = saturated<std::uint32_t>(number(8) + number(9)),
                           .threads = saturated<std::uint16_t>(number(4) * number(5) * number(6)),
                           .registers = saturated<std::uint16_t>(number(7))};
             });
  }

  /// Where the GPU's records name no process, all calls and ranges are taken to be of theirs.
  std::int64_t process_of(std::int64_t global_tid) {
    return ops_name_their_process_ || !has_rank_without_process_ ? pid_of(global_tid) : 0;
  }

  static std::uint32_t thread_of(std::int64_t global_tid) {
    return static_cast<std::uint32_t>(global_tid & 0xFFFFFF);
  }

  void read_calls() {
    has_rank_without_process_ = std::ranges::any_of(
        trace_.ranks(), [](const TraceRank* rank) { return rank->info.process.pid == 0; });
    for (Statement row = database_.select(kCalls, {"start", "end", "globalTid", "correlationId", "nameId"});
         next(row);) {
      const NameId name = name_at(row, 4);
      if (name == kNoName) ++rows_without_name_;
      if (!wanted_(*trace_.names, name)) continue;
      const std::int64_t tid = row.integer(2);
      trace_.add(process_of(tid), ApiCall{at_ns(row.integer(0)), at_ns(row.integer(1)),
                                          static_cast<std::uint32_t>(row.integer(3)), thread_of(tid), name});
    }
  }

  /// An integer payload is in one of the last four columns, by its type.
  static std::int64_t payload_in(const Statement& row) {
    for (int column = 6; column < 10; ++column)
      if (!row.is_null(column)) return row.integer(column);
    return kNoNumber;
  }

  void read_ranges() {
    for (Statement row =
             database_.select(kRanges, {"start", "end", "globalTid", "text", "textId", "jsonText",
                                        "int64Value", "uint64Value", "int32Value", "uint32Value"});
         next(row);) {
      if (row.is_null(1)) continue;  // A mark, a name, or a range that never closed.
      const std::string_view label = row.is_null(3) ? (*trace_.names)[name_at(row, 4)] : row.text(3);
      const std::int64_t tid = row.integer(2);
      Range range{at_ns(row.integer(0)), at_ns(row.integer(1)), thread_of(tid)};
      const auto call = operator_labels_.read(label, {range.start, range.end}, range.thread);
      if (call && !fault_in(range.start, range.end)) trace_.add(process_of(tid), *call);
      range.name = options_.exact_labels ? trace_.names->intern(without_counters(label))
                                         : trace_.names->intern(range_family(without_counters(label)));
      range.mark = step_mark(label, payload_in(row));
      if (label.starts_with("nccl")) {
        const NcclFields payload = parse_nccl_payload(row.text(5));
        range.communicator = payload.communicator;
        range.bytes = payload.bytes;
      }
      trace_.add(process_of(tid), range);
    }
  }

  const Database& database_;
  Trace& trace_;
  const ReadOptions& options_;
  Statement strings_;
  std::string filter_;  ///< Of the GPU's work.
  std::vector<CachedName> names_ = std::vector<CachedName>(kCachedNames);
  OperatorLabels operator_labels_{[this](std::string_view text) { return trace_.names->intern(text); },
                                  kMostNamedShapes};
  CachedNameTest wanted_{options_.wants_call};
  std::int64_t rows_read_ = 0, expected_rows_ = 0, rows_without_name_ = 0;
  bool ops_name_their_process_ = false, has_rank_without_process_ = false;
};

}  // namespace

RowCounts read_nsys_activity(const Database& database, Trace& trace, const ReadOptions& options) {
  return ActivityReader(database, trace, options).read();
}

Interval read_newest_kernels(const Database& database, Trace& trace, std::int64_t count) {
  return database.has_table(kKernels) ? ActivityReader(database, trace, {}).read_newest_kernels(count)
                                      : Interval{};
}

}  // namespace stepscope::source
