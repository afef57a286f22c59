// Writes one process's recording: Nsight Systems' tables, and ours. See docs/reference/schema.md.
#pragma once

#include <filesystem>
#include <memory>

#include "sink/options.h"
#include "sink/rows.h"
#include "trace/records.h"

namespace stepscope::sink {

/// For one thread, which should have signals blocked and which a stalled disk may hold up for any time.
/// Trouble with the disk throws nothing: it is reported through SinkOptions::warn, what could not be stored
/// is counted, and writing resumes when it can. Readers never make it wait.
/// A forked child must leak its copy: neither use it nor destroy it.
class Writer {
 public:
  /// Touches no disk. The file is made when there is first a kernel, copy, memset, graph, context, rank or
  /// step to store, or many other records; until then commits do nothing. `names` must outlive the writer.
  Writer(SinkOptions options, Identity identity, const Names& names);
  /// Without close(), what was added since the last commit is lost, as if the process had been killed.
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  // Activity, in any order. Under a cap, the oldest goes first, but for what lies around slow steps.
  template <class Row>
  requires std::constructible_from<ActivityRow, const Row*>
  void add(const Row& row) { add_activity(&row); }
  void add(int device, const CounterSample& sample) { add(CounterRow{device, sample}); }
  void add(const HostSample& sample) { add(HostSampleRow{sample}); }

  // Facts, which outlive the activity.
  void add(Fact fact);
  /// The rank, the local rank and the world size replace those of the identity.
  void add(const ProcessInfo& process);
  void add(const RankRow& row);
  /// Under a cap, steps are merged with their neighbours as they age.
  void add(int device, const Step& step);

  /// Makes everything so far visible to readers, and safe from a kill. Call it at least once a second.
  /// `losses` are the caller's totals so far. The writer adds its own to them and to `status.cost.dropped`,
  /// and fills in `status.cost.bytes_written`.
  void commit(const AgentStatus& status, const Losses& losses);

  /// Commits, and leaves one plain file with no journal. Later calls do nothing.
  void close(const AgentStatus& status, const Losses& losses);

  /// Empty while there is no file.
  std::filesystem::path path() const;
  /// True once nothing more can ever be stored: no folder was writable, or the file has been deleted.
  bool given_up() const;
  /// Records that could not be stored: Loss::write_failed.
  std::int64_t lost() const;
  std::int64_t bytes_written() const;

 private:
  void add_activity(ActivityRow row);

  class State;
  std::unique_ptr<State> state_;
};

}  // namespace stepscope::sink
