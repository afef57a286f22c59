// How a Step is laid out as a row of STEPSCOPE_STEPS.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sink/sqlite/database.h"
#include "trace/step.h"

namespace stepscope::sink {

/// Picks the slow steps of a second or more. A query that has these very words uses their index.
inline constexpr std::string_view kMayHoldAPause = "slow AND length_ns >= count * 1000000000";

std::string step_table_sql();

/// Gives the StringIds id of a name, storing the name if need be.
using NameToFile = std::function<std::int64_t(NameId)>;
using NameFromFile = std::function<NameId(std::int64_t)>;

/// As JSON: [[topic, name, count, time], ...].
std::string encode_shares(const std::vector<Share>& shares, const NameToFile& to_file);
/// As JSON: [[occasion, stack, reason, workers, samples, time], ...].
std::string encode_stacks(const StackShares& stacks, const NameToFile& to_file);

class StepEncoder {
 public:
  StepEncoder(const Database& database, NameToFile to_file);

  /// Takes the place of row `id`, or is appended. Returns the size of the step's lists, in bytes.
  std::int64_t store(std::optional<std::int64_t> id, int device, const Step& step);

 private:
  Statement insert_;
  NameToFile to_file_;
};

struct StoredStep {
  std::int64_t id = 0;
  int device = 0;
  Step step;
};

/// Skips the topics and counters that a later version has added. Throws Error on a damaged row.
class StepDecoder {
 public:
  StepDecoder(const Database& database, NameFromFile from_file);

  /// Calls `each` for the rows that `tail` picks: a WHERE, ORDER BY or LIMIT clause.
  void read(std::string_view tail, const std::function<void(StoredStep&)>& each) const;

  std::vector<Share> decode_shares(std::string_view json) const;
  StackShares decode_stacks(std::string_view json) const;

 private:
  std::vector<Collective> decode_collectives(std::string_view json, Time step_start) const;
  std::vector<CounterMean> decode_counters(std::string_view json) const;

  const Database& database_;
  NameFromFile from_file_;
  /// By the ids that this file gives them.
  std::vector<std::optional<Topic>> topics_;
  std::vector<std::optional<Counter>> counters_;
  std::vector<std::optional<Occasion>> occasions_;
  std::vector<std::optional<HostReason>> reasons_;
};

}  // namespace stepscope::sink
