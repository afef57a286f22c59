#include "cli/options.h"

#include "cli/output.h"
#include "settings/environment.h"
#include "settings/settings.h"
#include "settings/user_code.h"
#include "settings/values.h"
#include "trace/error.h"
#include "trace/text.h"

namespace stepscope::cli {

job::Listener console_listener() { return {notice, protect_input, show_progress}; }

void declare_job_options(Command& command, job::Request& request) {
  request.listener = console_listener();
  analysis::AnalysisOptions& analysis = request.analysis;
  command.option("--job", "ID", request.job, "Which job of a folder to take; the newest by default");
  command.option("--from", "TIME", request.from,
                 "Start at this offset (90s, 2h) or time ('2026-03-01 14:00')");
  command.option("--to", "TIME", request.to, "Stop at this offset or time");
  command.option("--step-range", "NAME", analysis.step_range, "The NVTX range that is one step");
  const auto add_patterns = [&analysis](const std::string& list) {
    const std::vector<std::string> patterns = settings::split_list(list);
    if (patterns.empty()) throw Error("the pattern is empty");
    std::ranges::copy(patterns, std::back_inserter(analysis.communication_patterns));
  };
  command.option("--comm-pattern", "LIST", add_patterns,
                 "Kernels whose names hold one of these words, between commas, are communication too");
  analysis.user_code = settings::parse_user_code(settings::typed_variable("STEPSCOPE_USER_CODE"));
  const auto add_user_code = [&analysis](const std::string& list) {
    std::ranges::copy(settings::parse_user_code(list), std::back_inserter(analysis.user_code));
  };
  command.option("--user-code", "LIST", add_user_code,
                 "Files whose paths hold one of these, between commas, are your own code");
  declare_efficiency_options(command, analysis.efficiency);
}

void declare_job(Command& command, job::Request& request) {
  command.arguments("PATH", request.paths, "Traces, or folders of them; several are the ranks of one job");
  declare_job_options(command, request);
}

void declare_efficiency_options(Command& command, analysis::EfficiencyOptions& options) {
  for (const settings::Setting& setting : settings::efficiency_settings()) {
    const auto parse = [&options, &setting](const std::string& text) {
      settings::Settings chosen{.analysis = {.efficiency = options}};
      setting.parse(chosen, text);
      options = chosen.analysis.efficiency;
    };
    command.option(sformat("--{}", setting.name), std::string(setting.placeholder), parse,
                   std::string(setting.help));
  }
}

AgentOptions::AgentOptions(Command& command) {
  for (const settings::Setting& setting : settings::all_settings()) {
    const std::string names = sformat("{}--{}", setting.name == "out" ? "-o," : "", setting.name);
    const auto choose = [this, &setting](const std::string& value) {
      settings::Settings trial;
      setting.parse(trial, value);
      // As for `analyze`, each use of this option adds to the list.
      std::string& kept = values_[setting.variable()];
      kept = setting.name == "comm-pattern" && !kept.empty() ? sformat("{},{}", kept, value) : value;
    };
    if (setting.placeholder.empty())
      command.flag(names, switches_[setting.variable()], std::string(setting.help));
    else
      command.option(names, std::string(setting.placeholder), choose, std::string(setting.help));
  }
}

Variables AgentOptions::chosen() const {
  Variables chosen = values_;
  for (const auto& [name, on] : switches_)
    if (on) chosen.emplace(name, "1");
  return chosen;
}

std::filesystem::path agent_library() {
  std::filesystem::path library = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() /
                                  "lib" / settings::kLibraryName;
  if (!std::filesystem::exists(library))
    throw Error(sformat("the agent's library is missing: {}", library.string()));
  return library;
}

}  // namespace stepscope::cli
