// Finds the runs that are slower than the same job's earlier ones.
//
// People give one name to many experiments, so a name alone does not make two runs the same job. They must
// also run the same kernels. Only a name that has stood for one thing in all of its recent runs is believed
// when the kernels change, as they do when an upgrade turns off the tensor cores.
#include <deque>
#include <map>
#include <tuple>

#include "analysis/fleet/fleet.h"
#include "analysis/rules/rule.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

/// The newest few runs, oldest first.
using EarlierRuns = std::deque<const FleetJob*>;

void remember_run(EarlierRuns& earlier, const FleetJob& run) {
  constexpr std::size_t kRecentRuns =
      5;  // Two slow runs leave their median alone, and a third is the new normal.
  if (earlier.size() == kRecentRuns) earlier.pop_front();
  earlier.push_back(&run);
}

bool all_did_one_thing(const EarlierRuns& earlier) {
  return earlier.size() > 1 && std::ranges::all_of(earlier, [&](const FleetJob* run) {
           return run->work == earlier.front()->work;
         });
}

std::optional<Slowdown> slowdown_against(const EarlierRuns& earlier, const FleetJob& run) {
  constexpr int kDeviations = 3;  // A job whose runs have always differed says little by differing again.
  std::vector<Duration> steps;
  for (const FleetJob* one : earlier) steps.push_back(*one->step);
  const Duration usual = median(steps);
  if (*run.step - usual <= std::max(scaled(usual, kMaterial), kDeviations * median_deviation(steps)))
    return std::nullopt;
  const WorkId before = earlier.back()->work;
  return Slowdown{usual, *run.step, std::ssize(earlier), before == run.work || before == 0 || run.work == 0};
}

}  // namespace

void find_slowdowns(std::vector<FleetJob>& runs) {
  struct History {
    EarlierRuns all;
    std::map<WorkId, EarlierRuns> by_work;
  };
  using Text = std::string_view;
  std::map<std::tuple<Text, Text, Text, Text, int, Recorder, std::optional<double>>, History> histories;
  for (FleetJob& run : runs) {
    if (!run.step) continue;
    History& history = histories[{run.user, run.name, run.program, run.visits.front().model, run.gpus,
                                  run.recorder, run.tokens_per_step}];
    EarlierRuns& same_work = history.by_work[run.work];
    if (run.work != 0 && !same_work.empty())
      run.slowdown = slowdown_against(same_work, run);
    else if (!run.name.empty() && all_did_one_thing(history.all))
      run.slowdown = slowdown_against(history.all, run);
    remember_run(same_work, run);
    remember_run(history.all, run);
  }
}

}  // namespace stepscope::analysis
