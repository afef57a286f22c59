#include "analysis/fleet/fleet.h"

#include <map>
#include <set>
#include <tuple>

#include "trace/sort.h"

namespace stepscope::analysis {
namespace {

/// Stays empty only if both are.
void add_if_known(std::optional<double>& sum, std::optional<double> more) {
  if (more) sum = sum.value_or(0) + *more;
}

/// The verdict is that of the run which wasted most, and the state that of the last.
FleetJob job_of_runs(std::vector<FleetJob>& runs, const std::vector<std::size_t>& members) {
  const std::size_t worst =
      std::ranges::max(members, {}, [&](std::size_t run) { return runs[run].time.wasted.total(); });
  const std::int64_t started_ns = runs[members.front()].started_ns;
  const JobState state = runs[members.back()].state;
  const std::optional<Slowdown> slowdown = runs[members.back()].slowdown;
  FleetJob job = std::move(runs[worst]);
  job.started_ns = started_ns;
  job.state = state;
  job.slowdown = slowdown;
  for (const std::size_t member : members) {
    if (member == worst) continue;
    FleetJob& run = runs[member];
    ++job.runs;
    job.time += run.time;
    add_if_known(job.wasted_cost, run.wasted_cost);
    if (job.finding && run.finding && job.finding->id == run.finding->id) add_if_known(job.gain, run.gain);
    std::ranges::move(run.sites, std::back_inserter(job.sites));
    std::ranges::move(run.visits, std::back_inserter(job.visits));
  }
  return job;
}

std::vector<FleetJob> join_restarts(std::vector<FleetJob> runs) {
  std::map<std::tuple<std::string, std::string, std::string, std::size_t>, std::vector<std::size_t>> members;
  for (std::size_t i = 0; i < runs.size(); ++i)
    members[{runs[i].job_id, runs[i].user, runs[i].name, runs[i].job_id.empty() ? i : 0}].push_back(i);
  std::vector<FleetJob> jobs;
  jobs.reserve(members.size());
  for (const auto& [key, some] : members) jobs.push_back(job_of_runs(runs, some));
  return jobs;
}

void add_job(FleetTotal& total, const FleetJob& job) {
  ++total.jobs;
  total.priced_jobs += job.wasted_cost ? 1 : 0;
  total.time += job.time;
  add_if_known(total.wasted_cost, job.wasted_cost);
}

/// What has no price comes after all that has one.
std::pair<double, double> badness(FleetOrder order, double seconds, std::optional<double> cost) {
  return {order == FleetOrder::cost ? cost.value_or(-1) : 0, seconds};
}

std::vector<FleetTotal> totals_by(std::string FleetJob::*field, const std::vector<FleetJob>& jobs,
                                  FleetOrder order) {
  std::map<std::string_view, FleetTotal> by_name;
  for (const FleetJob& job : jobs) add_job(by_name[job.*field], job);
  std::vector<FleetTotal> totals;
  totals.reserve(by_name.size());
  for (auto& [name, total] : by_name) totals.emplace_back(std::move(total)).name = name;
  sort_by(
      totals,
      [&](const FleetTotal& total) { return badness(order, total.time.wasted.total(), total.wasted_cost); },
      std::greater{});
  return totals;
}

std::vector<CauseTotal> totals_by_cause(const std::vector<FleetJob>& jobs, FleetOrder order) {
  std::vector<CauseTotal> totals;
  for (const Waste cause : all_of<Waste>()) {
    CauseTotal total{.cause = cause};
    for (const FleetJob& job : jobs) {
      const double seconds = job.time.wasted[cause];
      total.jobs += job.time.chief_cause() == cause ? 1 : 0;
      total.seconds += seconds;
      if (job.wasted_cost && seconds > 0)
        add_if_known(total.cost, *job.wasted_cost * seconds / job.time.wasted.total());
    }
    if (total.seconds > 0) totals.push_back(total);
  }
  sort_by(
      totals, [&](const CauseTotal& total) { return badness(order, total.seconds, total.cost); },
      std::greater{});
  return totals;
}

std::vector<SiteTotal> common_sites(const std::vector<FleetJob>& jobs) {
  struct Uses {
    const SiteLoss* worst = nullptr;
    double seconds = 0;
    std::set<const FleetJob*> jobs;
    std::set<std::string_view> users;
  };
  std::map<std::string_view, Uses> by_site;
  for (const FleetJob& job : jobs)
    for (const SiteLoss& loss : job.sites) {
      Uses& uses = by_site[loss.site];
      if (uses.worst == nullptr || loss.seconds > uses.worst->seconds) uses.worst = &loss;
      uses.seconds += loss.seconds;
      uses.jobs.insert(&job);
      uses.users.insert(job.user);
    }
  std::vector<SiteTotal> totals;
  for (const auto& [site, uses] : by_site)
    if (uses.jobs.size() > 1)
      totals.push_back({std::string(site), uses.worst->finding, std::ssize(uses.jobs), std::ssize(uses.users),
                        uses.seconds});
  sort_by(totals, &SiteTotal::seconds, std::greater{});
  return totals;
}

}  // namespace

Fleet judge_fleet(std::vector<FleetJob> runs, FleetOrder order) {
  sort_by(runs, &FleetJob::started_ns);
  find_slowdowns(runs);
  Fleet fleet{.jobs = join_restarts(std::move(runs))};
  sort_by(
      fleet.jobs,
      [&](const FleetJob& job) { return badness(order, job.time.wasted.total(), job.wasted_cost); },
      std::greater{});
  for (const FleetJob& job : fleet.jobs) add_job(fleet.total, job);
  fleet.users = totals_by(&FleetJob::user, fleet.jobs, order);
  fleet.accounts = totals_by(&FleetJob::account, fleet.jobs, order);
  fleet.causes = totals_by_cause(fleet.jobs, order);
  fleet.sites = common_sites(fleet.jobs);
  fleet.gpus = judge_gpus(fleet.jobs);
  return fleet;
}

}  // namespace stepscope::analysis
