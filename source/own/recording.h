// Reads the STEPSCOPE_* tables of our files. All but read_own_meta() throw Error on a newer format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "sink/sqlite/database.h"
#include "source/trace.h"
#include "trace/info.h"

namespace stepscope::source {

/// STEPSCOPE_META: what one of our files says of itself.
struct OwnMeta {
  std::int64_t format_version = 0;
  std::string recording_id, launch;
  bool summaries_only = false;
  Recorder recorder = Recorder::stepscope_trace;
  std::int64_t started_unix_ns = 0;
  ProcessInfo process;
};

OwnMeta read_own_meta(const sink::Database& database);

bool is_own_file(const sink::Database& database);

/// Adds the ranks (at least one), fills in their RankInfo
/// but for `path` and `schema_version`, adds the coverage changes, and sets `stored_steps` where the activity
/// cannot give the whole run again. Activity that has been pruned reads as Coverage::nothing.
void read_own_tables(const sink::Database& database, Trace& trace);

/// What the agent knew of a device besides its steps.
struct StoredTotals {
  std::string step_marker;
  std::vector<Share> kernels;  ///< Of the whole run.
  Time observed_from{};
  StackShares stacks;
};
StoredTotals read_stored_totals(const sink::Database& database, int device, Names& names);

/// All of a device's steps, summed by the database into a few entries that hold only what a ledger needs.
std::vector<Step> read_step_sums(const sink::Database& database, int device);

struct LiveRank {
  RankInfo info;                ///< All but `path` and `schema_version`.
  std::vector<Step> steps;      ///< By start.
  std::vector<Step> pauses;     ///< Slow steps of a second or more, by start. Some may be in `steps` too.
  std::int64_t step_count = 0;  ///< Of the whole run.
};

/// Each rank's status, its `newest` measured steps, as many seen through calls alone, and its newest
/// `pauses`, at a cost that does not grow with the run. Empty for a file that is not ours.
std::vector<LiveRank> read_live(const sink::Database& database, std::size_t newest, std::size_t pauses,
                                Names& names);

}  // namespace stepscope::source
