// stepscope analyze: the verdict.
#include <unistd.h>

#include <ostream>

#include "cli/options.h"
#include "cli/output.h"
#include "job/load.h"
#include "report/comparison_json.h"
#include "report/verdict_json.h"
#include "report/verdict_text.h"
#include "trace/error.h"
#include "trace/shell_word.h"

namespace stepscope::cli {
namespace {

struct AnalyzeArguments {
  job::Request job;
  bool json = false, steps = false, kernels = false;
  std::string baseline;
};

void print_report(std::ostream& out, const analysis::JobResult& job, const AnalyzeArguments& arguments) {
  const report::Terminal terminal = report::Terminal::of(STDOUT_FILENO);
  report::print_verdict(out, job, terminal);
  if (arguments.kernels) report::print_breakdown(out, job, terminal);
  if (arguments.steps) report::print_steps(out, job, terminal);
  if (arguments.kernels || arguments.steps) return;
  const std::vector<std::string>& paths = arguments.job.paths;
  std::string command = "stepscope report";
  if (!arguments.job.job.empty()) command += " --job " + shell_word(arguments.job.job);
  constexpr std::size_t kMostPaths = 4;
  if (paths.size() > kMostPaths) command += " PATH...";
  for (std::size_t i = 0; i < paths.size() && paths.size() <= kMostPaths; ++i)
    command += " " + shell_word(paths[i]);
  // Not wrapped, so that it can be pasted.
  out << terminal.styled(terminal.safe("Details: " + command), report::Style::dim) << '\n';
}

void save_baseline(const analysis::JobResult& job, const std::string& path) {
  constexpr std::size_t kMostKernels = 40;  // Keeps the file short enough to review.
  analysis::RunProfile profile = analysis::profile_of(job, path);
  if (profile.steps == 0)
    throw Error("cannot save a baseline: the recording has no steps (--step-range NAME can mark them)");
  if (profile.samples < 2)
    throw Error("cannot save a baseline: one step says nothing of the noise; record more steps");
  analysis::keep_largest_kernels(profile, kMostKernels);
  write_output(path, [&](std::ostream& out) { report::write_baseline(out, profile); });
}

int analyze(const AnalyzeArguments& arguments) {
  const analysis::JobResult job = job::load(arguments.job);
  // FLOPs that were stored with the recording cannot be taken back, so a fault in them is only a warning.
  const EfficiencyOptions& given = arguments.job.analysis.efficiency;
  if (!job.efficiency.input_error.empty() && (given.flops_per_step || given.params))
    throw Error(job.efficiency.input_error);
  if (!arguments.baseline.empty()) save_baseline(job, arguments.baseline);
  write_output("", [&](std::ostream& out) {
    arguments.json ? report::write_verdict_json(out, job) : print_report(out, job, arguments);
  });
  return kDone;
}

const CommandEntry kAnalyze(
    20, "analyze", "Give the verdict on a recording, an nsys export or a torch.profiler trace",
    "stepscope analyze stepscope-out\n"
    "stepscope analyze --kernels --steps profile.sqlite\n"
    "stepscope analyze --json rank0.sqlite rank1.sqlite\n"
    "stepscope analyze --from 2h --to 3h --params 7B --tokens-per-step 4M stepscope-out",
    [](Command& command) -> std::function<int()> {
      const auto arguments = std::make_shared<AnalyzeArguments>();
      command.flag("--json", arguments->json, "Print everything as JSON");
      command.flag("--steps", arguments->steps, "List every step");
      command.flag("--kernels", arguments->kernels,
                   "Show where the time goes: by kind of kernel, kernel and NVTX range");
      command.option("--save-baseline", "FILE", arguments->baseline,
                     "Also write a baseline, for compare and run --baseline");
      declare_job(command, arguments->job);
      return [arguments] { return analyze(*arguments); };
    });

}  // namespace
}  // namespace stepscope::cli
