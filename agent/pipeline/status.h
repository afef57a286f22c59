// Keeps the file's account of the agent and the job up to date: state, cost, coverage and stalls.
#pragma once

#include <optional>
#include <string_view>

#include "agent/pipeline/job_state.h"
#include "agent/pipeline/live_analysis.h"
#include "agent/policy/governor.h"

namespace stepscope::agent {

class Status {
 public:
  Status(sink::Writer& writer, LiveAnalysis& analysis, const Governor& governor, const JobState& job,
         const Losses& losses)
      : writer_(writer), analysis_(analysis), governor_(governor), job_(job), collector_losses_(losses) {}

  /// Counts the time since the last call as spent at `level`.
  void count_time(Time now, RecordingLevel level);
  void commit(Time now, std::int64_t collector_bytes);
  void close(Time now, std::int64_t collector_bytes, std::string_view state);
  /// As of the last commit.
  std::int64_t memory_bytes() const { return status_.cost.memory_bytes; }

 private:
  void refresh(Time now, std::int64_t collector_bytes);
  void store_totals(Time now);
  Losses losses() const { return Losses(collector_losses_) += analysis_losses_; }

  sink::Writer& writer_;
  LiveAnalysis& analysis_;
  const Governor& governor_;
  const JobState& job_;
  const Losses& collector_losses_;
  Losses analysis_losses_;
  AgentStatus status_;
  Time counted_until_, next_update_, next_totals_;
  std::int64_t windows_ = 0, records_at_totals_ = 0;
  bool in_window_ = false, interrupted_ = false;
};

}  // namespace stepscope::agent
