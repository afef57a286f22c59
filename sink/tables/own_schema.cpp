#include "sink/tables/schema.h"
#include "sink/tables/steps.h"
#include "trace/text.h"

namespace stepscope::sink {
namespace {

constexpr const char* kOwnTables = R"(
CREATE TABLE STEPSCOPE_META (name TEXT NOT NULL PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE STEPSCOPE_STATUS (
  id INTEGER PRIMARY KEY, updated INTEGER, written_unix_ns INTEGER, finished INTEGER, state TEXT,
  elapsed_ns INTEGER, traced_ns INTEGER, cpu_ns INTEGER, records INTEGER, dropped INTEGER,
  memory_bytes INTEGER, bytes_written INTEGER, step_inside_ns INTEGER, step_outside_ns INTEGER,
  stalled_since INTEGER, stall_noticed INTEGER, last_call TEXT, last_kernel TEXT, last_collective TEXT);
CREATE TABLE STEPSCOPE_LOSSES (name TEXT NOT NULL PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE STEPSCOPE_WARNINGS (time INTEGER NOT NULL, severity INTEGER NOT NULL, id TEXT, message TEXT);
CREATE TABLE STEPSCOPE_COMMUNICATORS (communicator INTEGER, enqueued INTEGER, last_operation TEXT);
CREATE TABLE STEPSCOPE_COVERAGE (start INTEGER PRIMARY KEY, coverage TEXT NOT NULL);
CREATE TABLE STEPSCOPE_GAPS (start INTEGER NOT NULL, end INTEGER NOT NULL);
CREATE TABLE STEPSCOPE_RANKS (
  device INTEGER PRIMARY KEY, steps INTEGER, step_marker TEXT, kernels TEXT, observed_from INTEGER,
  stacks TEXT);
CREATE TABLE STEPSCOPE_ENUMS (kind TEXT NOT NULL, id INTEGER NOT NULL, name TEXT NOT NULL);
)";

// A step's lists are JSON, since one row is far quicker to write, read and thin than hundreds.
constexpr const char* kViews = R"(
CREATE VIEW STEPSCOPE_STEP_SHARES AS SELECT
  s.id AS step_id, s.device, s.step, topic.name AS topic, named.value AS name,
  json_extract(j.value, '$[2]') AS count, json_extract(j.value, '$[3]') AS time_ns
FROM STEPSCOPE_STEPS s, json_each(s.shares) j
LEFT JOIN STEPSCOPE_ENUMS topic ON topic.kind = 'topic' AND topic.id = json_extract(j.value, '$[0]')
LEFT JOIN StringIds named ON named.id = json_extract(j.value, '$[1]');

CREATE VIEW STEPSCOPE_STEP_COLLECTIVES AS SELECT
  s.id AS step_id, s.device, s.step, s.start + json_extract(j.value, '$[0]') AS start,
  s.start + json_extract(j.value, '$[0]') + json_extract(j.value, '$[1]') AS end,
  json_extract(j.value, '$[2]') AS exposed_ns, kernel.value AS kernel,
  nullif(operation.value, '') AS operation, json_extract(j.value, '$[5]') AS stream,
  nullif(json_extract(j.value, '$[6]'), 0) AS communicator, nullif(json_extract(j.value, '$[7]'), 0) AS bytes
FROM STEPSCOPE_STEPS s, json_each(s.collectives) j
LEFT JOIN StringIds kernel ON kernel.id = json_extract(j.value, '$[3]')
LEFT JOIN StringIds operation ON operation.id = json_extract(j.value, '$[4]');

CREATE VIEW STEPSCOPE_STEP_COUNTERS AS SELECT
  s.id AS step_id, s.device, s.step, counter.name AS counter, json_extract(j.value, '$[1]') AS value,
  json_extract(j.value, '$[2]') AS samples
FROM STEPSCOPE_STEPS s, json_each(s.counters) j
LEFT JOIN STEPSCOPE_ENUMS counter ON counter.kind = 'counter' AND counter.id = json_extract(j.value, '$[0]');

CREATE VIEW STEPSCOPE_STEP_STACKS AS SELECT
  s.id AS step_id, s.device, s.step, occasion.name AS occasion, json_extract(j.value, '$[1]') AS stack,
  reason.name AS reason, json_extract(j.value, '$[4]') AS samples, json_extract(j.value, '$[5]') AS time_ns
FROM STEPSCOPE_STEPS s, json_each(s.stacks) j
LEFT JOIN STEPSCOPE_ENUMS occasion ON occasion.kind = 'occasion' AND occasion.id = json_extract(j.value, '$[0]')
LEFT JOIN STEPSCOPE_ENUMS reason ON reason.kind = 'reason' AND reason.id = json_extract(j.value, '$[2]');

CREATE VIEW STEPSCOPE_KERNELS AS SELECT
  r.device, named.value AS name, json_extract(j.value, '$[2]') AS launches,
  json_extract(j.value, '$[3]') AS work_ns
FROM STEPSCOPE_RANKS r, json_each(r.kernels) j
LEFT JOIN StringIds named ON named.id = json_extract(j.value, '$[1]');
)";

template <class E>
void list_enum(const Database& database, std::string_view kind) {
  Statement insert = database.prepare("INSERT INTO STEPSCOPE_ENUMS VALUES (?, ?, ?)");
  for (const E value : all_of<E>()) insert.run(kind, static_cast<int>(value), name_of(value));
}

}  // namespace

void create_own_tables(const Database& database) {
  database.execute(kOwnTables);
  database.execute(step_table_sql());
  database.execute("CREATE INDEX STEPSCOPE_STEPS_BY_SERIES ON STEPSCOPE_STEPS (measured, device)");
  database.execute(
      sformat("CREATE INDEX STEPSCOPE_STEPS_PAUSED ON STEPSCOPE_STEPS (device) WHERE {}", kMayHoldAPause));
  database.execute(kViews);
  database.execute(sformat("PRAGMA application_id = {}", kApplicationId));
  database.prepare("INSERT INTO STEPSCOPE_META VALUES ('format_version', ?)").run(kFormatVersion);
  list_enum<Topic>(database, "topic");
  list_enum<Counter>(database, "counter");
  list_enum<Occasion>(database, "occasion");
  list_enum<HostReason>(database, "reason");
}

}  // namespace stepscope::sink
