// Takes the collectors' records to the file and to the live analysis, and keeps account of what is missing.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "agent/base/clock.h"
#include "agent/pipeline/bad_timestamps.h"
#include "agent/pipeline/coverage_log.h"
#include "agent/pipeline/name_table.h"
#include "agent/pipeline/status.h"

namespace stepscope::agent {

/// After an upset, the next tick puts the level right, and only the one after that is recorded whole.
inline constexpr int kTicksToRecover = 2;

/// For the session's thread alone.
class Router {
 public:
  /// `fallback` is the folder to use if that of the settings cannot be written. `governor` gets every step.
  /// `level` has been in force since the start.
  Router(const settings::Settings& settings, const std::filesystem::path& fallback,
         const sink::Identity& identity, RecordingClock& clock, Governor& governor, RecordingLevel level);

  // Time.

  const RecordingClock& clock() const { return clock_; }
  /// The time at the last read_clock(), which the session calls before each poll.
  Time now() const { return clock_.last(); }
  void read_clock();
  /// Call it before each batch of records, since place() judges their times against the clock's.
  void begin_batch();
  /// A record's CUPTI timestamps as times. If they are impossible, it is counted as lost and gets none.
  std::optional<Interval> place(std::uint64_t start, std::uint64_t end) {
    const Interval when{clock_.place(start), clock_.place(end)};
    const bool timed = start != 0 && end >= start;
    if (timed && when.start >= plausible_.start && when.end <= plausible_.end) [[likely]]
      return when;
    // After a takeover they were timed by the other profiler's clock. That is no loss: recording had ended.
    if (!stood_down_) count_invalid(timed ? Loss::wrong_clock : Loss::bad_time);
    return std::nullopt;
  }

  // Records, of any kind. One that belongs to a device is given as (device, record).

  void store(const auto&... row) { writer_.add(row...); }
  void analyse(const auto&... record) { analysis_.add(record...); }
  /// As analyse(), for work that also shows where a stretch of untimed work begins or ends.
  void analyse_work(int device, const GpuOp& op) {
    analysis_.add(device, op);
    bad_timestamps_.good(op);
  }
  /// Takes calls and ranges at every level, to count steps by. Null in `trace` mode.
  CallHistory* call_history() { return analysis_.call_history(); }
  bool may_be_a_step(std::string_view label) const { return analysis_.may_be_a_step(label); }
  NameTable& name_table() { return name_table_; }
  JobState& job() { return job_; }
  std::int64_t records_analysed() const { return analysis_.records(); }
  std::int64_t own_memory_bytes() const { return status_.memory_bytes(); }

  // The level that is in force, which can differ from the one that the governor wants.

  RecordingLevel level() const { return coverage_.planned(); }
  void change_level(Time from, RecordingLevel level);
  /// Whether a record of the host's that ended at `time` is to be stored and analysed.
  bool stores_at(Time time) const { return coverage_.planned(time) >= RecordingLevel::calls; }

  // Losses. Whatever is missing must not pass for idle time, so the steps around it are left out.

  void count_invalid(Loss reason) { ++losses_[reason]; }
  void count_dropped(const Losses& dropped);
  void add_untimed_work(std::uint32_t correlation) { bad_timestamps_.bad(correlation); }
  /// From here on, untimed work is work that was still queued when the job exited.
  void expect_unfinished_work() { exiting_ = true; }
  /// Leaves out all from `time` on. After the next poll, steps count again unless more is left out.
  void leave_out_from(Time time);
  /// Leaves out all that is not analysed yet, and `ticks` more ticks after `time`.
  void leave_out_past(Time time, int ticks);

  // Warnings.

  /// Says it on stderr and stores it.
  void warn(const Warning& warning);
  /// As warn(), unless its id has been told before.
  void warn_once(const Warning& warning);
  /// Only stores it.
  void note(const Warning& warning);

  // Devices.

  GpuInfo& gpu(int device) { return analysis_.gpu(device); }
  /// Those that are ranks or, before there are any, the likeliest one.
  std::vector<int> devices_in_use() const;
  /// Makes the likeliest device a rank if none is yet, so that steps are found from calls alone.
  void ensure_rank();
  /// Whether the next commit would report that the job has stalled.
  bool stall_is_due() { return analysis_.stalls().stall_is_due(now(), last_seen()); }

  // The end.

  /// Ends the recording, because another profiler has taken CUPTI over.
  void stand_down() { stood_down_ = true; }
  bool stood_down() const { return stood_down_; }
  /// Whether recording must end before the job does: after a takeover, or with nowhere to write.
  bool ended() const { return stood_down_ || cannot_write_; }

  // For the session.

  LoadSample load() const { return {now(), clock_.wall(now()), job_.host.counts(), utilization()}; }
  /// Where the file is, or will be.
  std::filesystem::path folder() const;
  void end_poll();
  void analyse_until(Time complete_until) { analysis_.feed(complete_until); }
  /// `collector_bytes` is the sum of Collector::resident_bytes().
  void commit(std::int64_t collector_bytes);
  /// `exit_status` is empty if the job runs on.
  void close(std::int64_t collector_bytes, std::optional<int> exit_status);

 private:
  void update_coverage();
  void pass_on_coverage();
  void say(const Warning& warning) const;
  void tell_limits();
  std::optional<float> utilization() const;
  analysis::LastSeen last_seen() const;
  void check_stall();

  const settings::Settings& settings_;
  const ProcessInfo& process_;
  RecordingClock& clock_;
  const Governor& governor_;
  NameTable name_table_;
  sink::Writer writer_;
  LiveAnalysis analysis_;
  JobState job_;
  Losses losses_;
  Status status_{writer_, analysis_, governor_, job_, losses_};
  CoverageLog coverage_;
  BadTimestamps bad_timestamps_;
  std::set<std::string> told_;
  Interval plausible_ = kAllTime;
  Time left_out_until_ = kMinTime;
  bool clock_stepped_back_ = false, exiting_ = false, stood_down_ = false, cannot_write_ = false;
};

}  // namespace stepscope::agent
