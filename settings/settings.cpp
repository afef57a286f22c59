#include "settings/settings.h"

#include <algorithm>
#include <cctype>

#include "settings/environment.h"
#include "settings/user_code.h"
#include "settings/values.h"
#include "trace/error.h"
#include "trace/text.h"

namespace stepscope::settings {
namespace {

/// A parser that stores what `convert` makes of the text.
template <class Member, class Convert>
auto into(Member Settings::*member, Convert convert) {
  return [=](Settings& settings, const std::string& text) { settings.*member = convert(text); };
}

std::string folder_pattern(const std::string& text) {
  expand_folder(text, {});
  return text;
}

LogLevel log_level(const std::string& text) {
  return lowercase(text) == "warning" ? LogLevel::warn : parse_choice<LogLevel>(text);
}

std::optional<Duration> stall_limit(const std::string& text) {
  constexpr Duration kShortest = 1s;  // The agent looks once a second.
  if (lowercase(text) == "auto") return std::nullopt;
  const std::optional<Duration> time = duration_of(text);
  if (time == Duration{} || truth_of(text) == false) return Duration::max();
  if (!time || *time < kShortest)
    refuse_value(text, "a time of 1s or more, such as 90s or 5min; or auto, or off");
  return time;
}

std::vector<Setting> own_settings() {
  return {
      {"mode", "monitor|trace", "monitor (default) keeps to a cost and disk budget; trace records everything",
       into(&Settings::mode, parse_choice<Mode>)},
      {"out", "DIR", "Where files go (stepscope-out); {job}, {user} and {host} are filled in",
       into(&Settings::out, folder_pattern)},
      {"disable", "", "Run the job without the agent", into(&Settings::disabled, parse_switch)},
      {"log", "debug|info|warn|off", "How much the agent says on stderr (warn)",
       into(&Settings::log, log_level)},
      {"quiet", "", "Print no verdict when the job ends", into(&Settings::quiet, parse_switch)},
      {"budget", "PERCENT", "What monitor may cost the job (1%)", into(&Settings::budget, parse_percent)},
      {"kernels", "auto|on|off", "Whether monitor traces kernels; auto first looks whether that is cheap",
       into(&Settings::kernels, parse_choice<KernelPolicy>)},
      {"ranks", "LIST", "Record only these ranks, such as 0,8-15", into(&Settings::ranks, parse_spans)},
      {"delay", "TIME", "Start recording this long after CUDA starts, such as 90s",
       into(&Settings::delay, parse_duration)},
      {"exit-wait", "TIME", "How long the job's exit may wait for the last records (1.8s)",
       into(&Settings::exit_wait, parse_duration)},
      {"stall-after", "TIME|off", "Report any silence this long as a stall (1min; 5min if the GPU is idle)",
       into(&Settings::stall_after, stall_limit)},
      {"switch-old-cupti", "", "Trace in windows on CUPTI before 13.0 Update 1, where that can deadlock",
       into(&Settings::switch_old_cupti, parse_switch)},
      {"ignore-subscriber", "", "Record although another CUPTI client subscribed first",
       into(&Settings::ignore_subscriber, parse_switch)},
      {"max-disk", "SIZE", "The cap on each process's file (256MiB in monitor, none in trace)",
       into(&Settings::max_disk, parse_bytes)},
      {"summary-out", "DIR", "Also copy the step summaries here, at least once a minute",
       into(&Settings::summary_out, folder_pattern)},
      {"group-readable", "", "Let the user's group read the files",
       into(&Settings::group_readable, parse_switch)},
      {"retention", "TIME", "Delete this user's finished recordings once they are this old, such as 14d",
       into(&Settings::retention, parse_retention_time)},
      {"retention-size", "SIZE", "Delete this user's oldest finished recordings beyond this total",
       into(&Settings::retention_size, parse_bytes)},
      {"counters", "SOURCE", "Where GPU counters come from: auto (default), gpm, dcgm, pm, basic or off",
       into(&Settings::counters, parse_choice<CounterSource>)},
      {"sampling", "RATE|auto|off", "How often the host's Python stacks are sampled (100Hz); auto costs less",
       into(&Settings::sampling, parse_rate)},
      {"baseline", "FILE", "Warn when steps get slower than this saved baseline",
       into(&Settings::baseline, expand_home)},
      {"prometheus-dir", "DIR", "Keep a textfile for node_exporter in this folder",
       into(&Settings::prometheus_dir, folder_pattern)},
      {"keep-totals", "", "Leave an ended job's GPU-seconds there, so that Prometheus misses no short job",
       into(&Settings::keep_totals, parse_switch)},
      {"step-range", "NAME", "The NVTX range that is one step",
       [](Settings& settings, const std::string& text) { settings.analysis.step_range = text; }},
      {"comm-pattern", "LIST",
       "Kernels whose names hold one of these words, between commas, are communication too",
       [](Settings& settings, const std::string& text) {
         settings.analysis.communication_patterns = split_list(text);
       }},
      {"user-code", "LIST", "Files whose paths hold one of these, between commas, are your own code",
       [](Settings& settings, const std::string& text) {
         settings.analysis.user_code = parse_user_code(text);
       }},
  };
}

}  // namespace

std::string Setting::variable() const {
  std::string variable = "STEPSCOPE_";
  for (const char letter : name) variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return variable;
}

std::span<const Setting> all_settings() {
  static const std::vector<Setting> table = [] {
    std::vector<Setting> rows = own_settings();
    std::ranges::copy(efficiency_settings(), std::back_inserter(rows));
    return rows;
  }();
  return table;
}

Settings read_settings(const std::function<void(const std::string&)>& complain) {
  Settings settings;
  bool wrong_folder = false;
  for (const Setting& setting : all_settings()) {
    const std::string text = typed_variable(setting.variable().c_str());
    if (text.empty()) continue;
    try {
      setting.parse(settings, text);
    } catch (const Error& error) {
      complain(sformat("ignoring {}: {}", setting.variable(), error.what()));
      wrong_folder = wrong_folder || setting.name == "out";
    }
  }
  // Retention was meant for the folder that the user named, and not for the default one that stands in.
  if (wrong_folder) {
    settings.retention.reset();
    settings.retention_size.reset();
  }
  return settings;
}

}  // namespace stepscope::settings
