// An open recording: the file and all its tables, kept in step through commits and rollbacks.
#pragma once

#include <map>
#include <span>

#include "sink/flight_recorder.h"
#include "sink/step_thinning.h"
#include "sink/tables/facts.h"

namespace stepscope::sink {

/// After any of these throws, call roll_back().
class OpenRecording {
 public:
  OpenRecording(const std::filesystem::path& folder, const SinkOptions& options, const Origin& origin,
                const Names& names);

  /// `when` is the row's needed_time().
  void add_activity(ActivityRow row, Interval when) {
    recorder_.storing(when);
    file_.begin();
    const std::int64_t bytes = activity_.add(row);
    recorder_.stored(bytes);
    grew(bytes);
  }
  void miss_activity(Interval when) { recorder_.missed(when); }

  void add_step(int device, const Step& step);

  // These two are kept in memory until the commit, and outlast a rollback.
  void note_device(int device) { ranks_.try_emplace(device); }
  void set_rank(const RankRow& row);

  void set_status(const AgentStatus& status, const Losses& losses);

  /// Whether the transaction is as large as the journal should take.
  bool commit_due() const { return uncommitted_bytes_ >= plan_.transaction; }
  void commit(std::span<const Fact> facts);
  void roll_back();

  RecordingFile& file() { return file_; }
  const DiskPlan& plan() const { return plan_; }

 private:
  struct Rank {
    std::int64_t steps = 0;
    std::string step_marker;
    std::vector<Share> kernels;
    Time observed_from{};
    StackShares stacks;
    bool changed = true;
  };

  void grew(std::int64_t bytes) {
    unchecked_bytes_ += bytes;
    if (unchecked_bytes_ + strings_.bytes() - checked_string_bytes_ >= plan_.segment) make_room();
  }
  void make_room();
  void store_ranks();
  NameToFile name_to_file();

  const Names& names_;
  DiskPlan plan_;
  RecordingFile file_;
  StringTable strings_;
  ActivityTables activity_;
  FlightRecorder recorder_;
  ThinnedSteps steps_;
  FactTables facts_;
  std::map<int, Rank> ranks_;
  bool told_of_gaps_ = false;
  std::int64_t unchecked_bytes_ = 0, checked_string_bytes_ = 0, uncommitted_bytes_ = 0;
};

}  // namespace stepscope::sink
