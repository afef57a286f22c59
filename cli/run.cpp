// stepscope run: a job under the agent, and then its verdict.
#include <fnmatch.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <future>
#include <iostream>
#include <random>
#include <set>
#include <thread>
#include <utility>

#include "cli/job_process.h"
#include "cli/options.h"
#include "cli/output.h"
#include "job/files.h"
#include "job/load.h"
#include "job/run_notes.h"
#include "job/summaries.h"
#include "report/live/textfile.h"
#include "report/verdict_text.h"
#include "settings/baseline_file.h"
#include "settings/environment.h"
#include "settings/settings.h"
#include "source/catalog/catalog.h"
#include "trace/shell_word.h"
#include "trace/text.h"

namespace stepscope::cli {
namespace {

void set_variable(const std::string& name, const std::string& value) {
  setenv(name.c_str(), value.c_str(), 1);
}

/// The job may change its directory before it uses CUDA, so a relative path is fixed now. It stays as it is
/// if the working folder has been deleted, or has a name that would be taken for a {field}.
void make_path_absolute(const char* name, const std::string& path) {
  std::error_code deleted;
  const std::filesystem::path here = std::filesystem::current_path(deleted);
  if (path.empty() || path.starts_with('~') || deleted || contains(here.native(), "{")) return;
  // A bad value is left for the agent to complain of.
  if (const std::string typed = settings::typed_variable(name); typed.empty() || typed == path)
    set_variable(name, here / path);
}

/// Applies the options, and returns the settings that the agent will read.
settings::Settings apply_options(const Variables& chosen) {
  for (const auto& [name, value] : chosen) set_variable(name, value);
  // Running a job this way is a request to look closely, at its kernels and at its host.
  if (settings::typed_variable("STEPSCOPE_KERNELS").empty()) set_variable("STEPSCOPE_KERNELS", "on");
  if (settings::typed_variable("STEPSCOPE_SAMPLING").empty()) set_variable("STEPSCOPE_SAMPLING", "100Hz");
  const settings::Settings given =
      settings::read_settings([](const std::string&) { /* The agent says it. */ });
  if (chosen.contains("STEPSCOPE_BASELINE")) settings::read_baseline(given.baseline);
  make_path_absolute("STEPSCOPE_OUT", given.out);
  make_path_absolute("STEPSCOPE_SUMMARY_OUT", given.summary_out);
  make_path_absolute("STEPSCOPE_PROMETHEUS_DIR", given.prometheus_dir);
  make_path_absolute("STEPSCOPE_BASELINE", given.baseline);
  return given;
}

void attach_agent(const std::string& launch) {
  const std::string library = agent_library();
  set_variable(settings::kCudaInjectionVariable, library);
  set_variable(settings::kNvtxInjectionVariable, library);
  set_variable(settings::kLaunchVariable, launch);
}

job::RunNote new_run() {
  std::random_device random;
  return {.started_ns = Duration(std::chrono::system_clock::now().time_since_epoch()).count(),
          .launch = sformat("{:08x}{:08x}", random(), random())};
}

/// Calls `write` with each folder where a reader would look for this run. A file server that does not answer
/// must not hold up the job, so that happens on a thread that takes no signals and is not waited for long.
void in_output_folders(const settings::Settings& settings,
                       std::function<void(const std::filesystem::path&)> write) {
  constexpr Duration kLongestWait = 5s;
  std::packaged_task<void()> task([patterns = std::array{settings.out, settings.summary_out},
                                   process = settings::this_process(), write = std::move(write)] {
    for (const std::string& pattern : patterns) {
      if (pattern.empty()) continue;
      // A reader may name this job's folder, or the one that holds those of all jobs.
      for (const std::filesystem::path& folder :
           std::set{settings::expand_folder(pattern, process), settings::folder_root(pattern, process).path})
        write(folder);
    }
  });
  const std::future<void> done = task.get_future();
  sigset_t all, original;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &original);
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the job runs without a note.
  }
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
  done.wait_for(kLongestWait);
}

void explain_signal(int signal) {
  const bool sent_on_purpose = signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGPIPE;
  notice(sformat("the job was ended by {}{}", signal_text(signal),
                 sent_on_purpose ? "" : ". To rule stepscope out, run it again with STEPSCOPE_DISABLE=1"));
}

/// The folders that exist of those that `pattern` can stand for. The job may have had another id or host.
std::vector<std::filesystem::path> folders_matching(const std::string& pattern, const ProcessInfo& process) {
  const settings::FolderRoot root = settings::folder_root(pattern, process);
  std::vector folders{root.path};
  for (const std::string& level : root.levels)
    for (const std::filesystem::path& folder : std::exchange(folders, {})) {
      std::error_code error;
      for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
           entry.increment(error))
        if (fnmatch(level.c_str(), entry->path().filename().c_str(), 0) == 0)
          folders.push_back(entry->path());
    }
  return folders;
}

std::vector<std::filesystem::path> files_of_run(const settings::Settings& settings,
                                                const ProcessInfo& process, const std::string& launch) {
  std::vector folders = folders_matching(settings.out, process);
  folders.push_back(settings::fallback_folder());
  if (!settings.summary_out.empty())
    std::ranges::move(folders_matching(settings.summary_out, process), std::back_inserter(folders));
  return source::files_of_launch(folders, launch);
}

/// Files in the fallback folder do not count, since whoever reads the output folder will not see them.
void note_end(const settings::Settings& settings, job::RunNote run, int status,
              const std::vector<std::filesystem::path>& files) {
  run.status = status;
  const bool recorded = std::ranges::any_of(files, [](const std::filesystem::path& file) {
    return file.parent_path() != settings::fallback_folder();
  });
  in_output_folders(settings, [run, recorded](const std::filesystem::path& folder) {
    if (run.status != 0 || !recorded) job::leave_run_note(folder, run);
    job::clear_run_notes(folder, run);
  });
}

void finish_summaries(const settings::Settings& settings,
                      const std::vector<std::filesystem::path>& files) try {
  job::complete_summaries(files, settings);
} catch (const std::runtime_error& error) {
  notice(sformat("the summaries in {} may lack the end of the job ({})", settings.summary_out, error.what()));
}

void print_result(const settings::Settings& settings, const std::vector<std::filesystem::path>& files) {
  if (files.empty())
    return notice("nothing was recorded. If the job did use CUDA on this machine, run `stepscope doctor`");

  const job::Request arguments{
      .paths = {files.begin(), files.end()}, .analysis = settings.analysis, .listener = console_listener()};
  if (!settings.quiet) {
    const analysis::JobResult job = job::load(arguments);
    std::cerr << '\n';
    report::print_verdict(std::cerr, job, report::Terminal::of(STDERR_FILENO));
  }
  const std::string folder = printable(shell_word(job::common_folder(job::files_of(arguments))));
  std::cerr << "Details: stepscope report " << folder << "\nVerdict: stepscope analyze " << folder << '\n';
}

int run_and_judge(const std::vector<std::string>& words, const Variables& chosen) {
  const settings::Settings settings = apply_options(chosen);
  const auto profiler = settings::attached_profiler();
  if (profiler && !settings.disabled) notice("not recording: this process runs under " + *profiler);
  const bool records = !profiler && !settings.disabled;
  const job::RunNote run = new_run();
  if (records) attach_agent(run.launch);
  in_output_folders(settings,
                    [run](const std::filesystem::path& folder) { job::leave_run_note(folder, run); });

  const JobEnd end = run_job(words);
  if (!records || !end.started) {
    note_end(settings, run, end.status, {});
    return end_as_the_job_did(end);
  }
  try {
    if (end.signal) explain_signal(*end.signal);
    const ProcessInfo process = settings::this_process();
    if (!settings.prometheus_dir.empty())
      report::remove_dead_textfiles(settings::expand_folder(settings.prometheus_dir, process), process.host,
                                    settings.keep_totals);
    const std::vector<std::filesystem::path> files = files_of_run(settings, process, run.launch);
    finish_summaries(settings, files);
    note_end(settings, run, end.status, files);
    print_result(settings, files);
  } catch (const std::exception& error) {
    notice(std::string("no verdict: ") + error.what());
  }
  return end_as_the_job_did(end);
}

std::function<int()> declare_run(Command& command) {
  const auto options = std::make_shared<AgentOptions>(command);
  const auto words = std::make_shared<std::vector<std::string>>();
  command.command_line("COMMAND", *words, "The job. Every word from here on is the job's, options included");
  return [options, words] { return run_and_judge(*words, options->chosen()); };
}

const CommandEntry kRunCommand(10, "run", "Run a job under the agent, then print its verdict",
                               "stepscope run -- python train.py\n"
                               "stepscope run -o before -- torchrun --nproc-per-node 8 train.py\n"
                               "stepscope run --mode trace -- python train.py --steps 20",
                               declare_run);

}  // namespace
}  // namespace stepscope::cli
