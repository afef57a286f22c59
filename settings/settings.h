// What the user can set. Each setting is both an option of `run` and a variable that the agent reads.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/model/options.h"
#include "settings/values.h"
#include "trace/counters.h"
#include "trace/enum.h"
#include "trace/time.h"

namespace stepscope::settings {

enum class Mode : std::uint8_t { monitor, trace };
constexpr auto names_of(Mode) { return std::to_array<std::string_view>({"monitor", "trace"}); }

/// When `monitor` traces kernels. `automatic` first makes sure that the job would not pay for it.
enum class KernelPolicy : std::uint8_t { automatic, on, off };
constexpr auto names_of(KernelPolicy) { return std::to_array<std::string_view>({"auto", "on", "off"}); }

enum class LogLevel : std::uint8_t { debug, info, warn, off };
constexpr auto names_of(LogLevel) {
  return std::to_array<std::string_view>({"debug", "info", "warn", "off"});
}

/// The cap on each process's file in `monitor`, unless the user sets one.
inline constexpr std::int64_t kDefaultMaxDisk = std::int64_t{256} << 20U;

/// Empty text turns a feature off. Folders are patterns for expand_folder().
struct Settings {
  bool disabled = false;
  Mode mode = Mode::monitor;
  std::string out = "stepscope-out";
  LogLevel log = LogLevel::warn;
  bool quiet = false;

  double budget = 0.01;  ///< A share of the job's time.
  KernelPolicy kernels = KernelPolicy::automatic;
  RankSpans ranks;
  Duration delay{};
  Duration exit_wait = 1800ms;
  std::optional<Duration> stall_after;  ///< Empty lets the agent choose, and Duration::max() is never.
  bool switch_old_cupti = false;
  bool ignore_subscriber = false;

  std::optional<std::int64_t> max_disk;  ///< Empty is kDefaultMaxDisk in `monitor`, and no limit in `trace`.
  std::string summary_out;
  bool group_readable = false;
  std::optional<Duration> retention;
  std::optional<std::int64_t> retention_size;

  CounterSource counters = CounterSource::automatic;
  std::optional<double> sampling;  ///< Samples of the host a second. Empty follows the budget, and 0 is off.
  std::string baseline;
  std::string prometheus_dir;
  bool keep_totals = false;
  analysis::AnalysisOptions analysis;

  bool records_rank(int rank) const { return includes_rank(ranks, rank); }
};

struct Setting {
  std::string_view name;         ///< The option without its dashes: "max-disk".
  std::string_view placeholder;  ///< Empty for a switch, whose variable is 1 or 0.
  std::string_view help;
  /// Throws Error to refuse the value.
  std::function<void(Settings& settings, const std::string& value)> parse;

  /// "STEPSCOPE_MAX_DISK".
  std::string variable() const;
};

std::span<const Setting> all_settings();

/// Those among all_settings() that give MFU and cost.
std::span<const Setting> efficiency_settings();

/// Reads the environment. A bad value leaves its default in place, and one line goes to `complain`.
Settings read_settings(const std::function<void(const std::string&)>& complain);

}  // namespace stepscope::settings
