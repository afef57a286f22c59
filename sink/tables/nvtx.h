// NVTX ranges and marks, and the names of threads and domains.
#pragma once

#include "sink/tables/table.h"
#include "trace/text.h"

namespace stepscope::sink {

enum class NvtxType : std::uint8_t {
  mark = 34,
  thread_name = 39,
  push_pop = 59,
  start_end = 60,
  domain = 75
};

/// What NCCL says of a call. Stored as JSON; empty fields are left out.
struct NcclPayload {
  std::optional<std::uint64_t> communicator, bytes;
  std::optional<std::int32_t> rank, rank_count, peer;
};

struct NvtxRow {
  NvtxType type = NvtxType::push_pop;
  Time start;
  std::optional<Time> end;  ///< Empty for all but closed ranges.
  std::uint32_t thread = 0;
  std::optional<std::uint32_t> end_thread;  ///< Of a start/end range.
  std::uint32_t domain = 0;
  std::string_view text;        ///< The label; copied, and made valid UTF-8.
  NameId registered = kNoName;  ///< The label instead, if it is a registered string.
  std::optional<std::uint32_t> category, color;
  std::optional<std::uint64_t> range_id;
  std::optional<std::int64_t> payload;
  std::optional<NcclPayload> nccl;

  static constexpr Table kTable{
      .name = "NVTX_EVENTS",
      .definition = R"((
  start INTEGER NOT NULL, end INTEGER, eventType INTEGER NOT NULL, rangeId INTEGER, category INTEGER,
  color INTEGER, text TEXT, globalTid INTEGER, endGlobalTid INTEGER, textId INTEGER, domainId INTEGER,
  uint64Value INTEGER, int64Value INTEGER, doubleValue REAL, uint32Value INTEGER, int32Value INTEGER,
  floatValue REAL, jsonTextId INTEGER, jsonText TEXT, binaryData TEXT))",
      .inserted =
          "start, end, eventType, rangeId, category, color, globalTid, endGlobalTid, textId, domainId, "
          "int64Value, text, jsonText",
      .text_columns = 2,
      .pruned = "eventType NOT IN (39, 75)",
  };
};

inline bool gives_a_name(const NvtxRow& row) {
  return row.type == NvtxType::thread_name || row.type == NvtxType::domain;
}

inline Interval needed_time(const NvtxRow& row) {
  const Time time = row.end.value_or(row.start);
  return gives_a_name(row) ? kNoTime : Interval{time, time};
}

/// Under the keys that NCCL's own payload schemas give.
inline std::string nccl_json(const NcclPayload& payload) {
  std::string json;
  const auto field = [&](std::string_view key, const auto& value) {
    if (value) json += sformat("{}\"{}\":{}", json.empty() ? '{' : ',', key, *value);
  };
  field("NCCL communicator ID", payload.communicator);
  field("Message size [bytes]", payload.bytes);
  field("No. of ranks", payload.rank_count);
  field("Rank", payload.rank);
  field("Peer rank", payload.peer);
  return json.empty() ? "{}" : json + '}';
}

inline std::int64_t store(const NvtxRow& row, TableWriter& table) {
  // One label must not take more than a whole commit may.
  constexpr std::size_t kLongestLabel = 16384;
  const bool registered = row.registered != kNoName;
  const std::string text = registered ? "" : valid_utf8(row.text.substr(0, kLongestLabel));
  const std::string json = row.nccl ? nccl_json(*row.nccl) : "";
  table.batch.add(
      cells(row.start, row.end, static_cast<int>(row.type), row.range_id, row.category, row.color,
            global_tid(table.pid, row.thread),
            row.end_thread ? global_tid(table.pid, *row.end_thread) : Batch::kNull,
            registered ? table.strings.id(row.registered) : Batch::kNull, row.domain, row.payload),
      {registered ? std::string_view{} : text, row.nccl ? json : std::string_view{}});
  if (row.type == NvtxType::thread_name) {
    const std::int64_t name = StringTable::kFirstThreadName + (row.thread & 0xFFFFFFU);
    table.strings.store_own(name, text);
    table.database.run(
        "INSERT INTO ThreadNames (nameId, globalTid) SELECT ?1, ?2 "
        "WHERE ?2 NOT IN (SELECT globalTid FROM ThreadNames)",
        name, global_tid(table.pid, row.thread));
  }
  return 52 + std::ssize(text) + std::ssize(json);
}

}  // namespace stepscope::sink
