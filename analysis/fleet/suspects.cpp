// Finds the GPUs and the nodes that do badly in one job after another.
//
// Any GPU is late now and then, because of the job that it runs. So one is suspect only if it did badly in
// several jobs, and in more than chance would give it at the rate of the rest of the fleet. Nodes are put to
// the same test, since a bad CPU or a bad fan shows on whichever of its GPUs a job happens to get.
#include <cmath>
#include <map>
#include <set>

#include "analysis/fleet/fleet.h"
#include "trace/sort.h"
#include "trace/statistics.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// A pod's name says nothing of its node, so there a GPU is its own node.
std::string_view node_of(const GpuVisit& visit) {
  return visit.host.empty() || (visit.in_pod && !visit.uuid.empty()) ? visit.uuid : visit.host;
}

/// A job that has a node to itself cannot show that the whole node is slow. Other jobs with its work can.
void compare_kernels_across(std::vector<FleetJob>& jobs) {
  constexpr std::size_t kFewestNodes = 3;  // Between just two, the jobs are as likely to differ as the nodes.
  std::map<WorkId, std::map<std::string_view, std::vector<GpuVisit*>>> by_work;
  for (FleetJob& job : jobs)
    for (GpuVisit& visit : job.visits)
      if (visit.work != 0) by_work[visit.work][node_of(visit)].push_back(&visit);
  for (const auto& [work, nodes] : by_work) {
    if (nodes.size() < kFewestNodes) continue;
    std::vector<KernelPace> of_nodes;
    for (const auto& [node, visits] : nodes) {
      std::vector<KernelPace> paces;
      for (const GpuVisit* visit : visits) paces.push_back(visit->kernels);
      of_nodes.push_back(usual_pace(paces));
    }
    const UsualKernelTime usual(of_nodes);
    for (const auto& [node, visits] : nodes)
      for (GpuVisit* visit : visits) {
        visit->compared = true;
        if (!visit->settled) visit->slower = std::max(visit->slower, usual.excess(visit->kernels));
      }
  }
}

/// The jobs in which a GPU or a node did something. A job counts once, however many ranks and runs it had.
struct TrackRecord {
  std::set<const FleetJob*> all, compared, bad, late, throttled, slower;
  std::vector<double> slower_by;

  void add(const FleetJob& job, const GpuVisit& visit) {
    const bool faulty = visit.late || visit.throttled || visit.slower > 0;
    all.insert(&job);
    if (visit.compared || faulty) compared.insert(&job);
    if (faulty) bad.insert(&job);
    if (visit.late) late.insert(&job);
    if (visit.throttled) throttled.insert(&job);
    if (visit.slower > 0 && slower.insert(&job).second) slower_by.push_back(visit.slower);
  }
};

/// The chance of `hits` or more in `tries`, each at `rate`.
double binomial_tail(std::size_t hits, std::size_t tries, double rate) {
  const auto n = static_cast<double>(tries);
  double chance = 0;
  for (std::size_t i = hits; i <= tries; ++i) {
    const auto k = static_cast<double>(i);
    chance += std::exp(std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1) + k * std::log(rate) +
                       (n - k) * std::log1p(-rate));
  }
  return chance;
}

using Place = std::pair<std::string_view, std::string>;  ///< A node, and a GPU on it or else nothing.
using TrackRecords = std::map<Place, TrackRecord>;

std::set<Place> beyond_chance(const TrackRecords& records) {
  constexpr double kFalseAlarm = 0.05;  // The chance that a fleet of equal GPUs has a suspect.
  double bad = 0, compared = 0;
  for (const auto& [place, record] : records) {
    bad += static_cast<double>(record.bad.size());
    compared += static_cast<double>(record.compared.size());
  }
  std::set<Place> suspects;
  for (const auto& [place, record] : records) {
    if (record.bad.size() < 2) continue;
    // Half a fault is added, since a few jobs without one do not show that the others never have any.
    const double others = (bad - static_cast<double>(record.bad.size()) + 0.5) /
                          (compared - static_cast<double>(record.compared.size()) + 1);
    const double chance = binomial_tail(record.bad.size(), record.compared.size(), others);
    if (chance * static_cast<double>(records.size()) < kFalseAlarm) suspects.insert(place);
  }
  return suspects;
}

/// "In 3 of 4 jobs it did badly: late in 3, and its kernels 25% slower than its peers' in 2."
std::string record_text(const TrackRecord& record, std::string_view subject) {
  const std::string jobs = count_text(std::ssize(record.compared), "job");
  if (record.compared.empty()) return "No job had peers or counters to judge it by.";
  if (record.bad.empty()) return sformat("No fault in {}.", jobs);
  std::string faults;
  const auto add = [&](const std::set<const FleetJob*>& some, std::string_view fault) {
    if (!some.empty()) faults += sformat("{}{} in {}", faults.empty() ? "" : ", ", fault, some.size());
  };
  add(record.late, "late");
  add(record.throttled, "throttled");
  if (!record.slower.empty())
    add(record.slower, sformat("{} slower on the same kernels", percent_text(median(record.slower_by))));
  return sformat("{} did badly in {} of {}: {}.", subject, record.bad.size(), jobs, faults);
}

Place gpu_place(const GpuVisit& visit) {
  return {node_of(visit), visit.uuid.empty() ? std::to_string(visit.device) : visit.uuid};
}

}  // namespace

std::vector<FleetGpu> judge_gpus(std::vector<FleetJob>& jobs) {
  compare_kernels_across(jobs);
  const auto each_visit = [&](const auto& take) {
    for (const FleetJob& job : jobs)
      for (const GpuVisit& visit : job.visits)
        if (!node_of(visit).empty()) take(job, visit);
  };
  TrackRecords of_gpus, of_nodes;
  std::map<Place, const GpuVisit*> names;
  each_visit([&](const FleetJob& job, const GpuVisit& visit) {
    of_gpus[gpu_place(visit)].add(job, visit);
    names.try_emplace(gpu_place(visit), &visit);
  });
  const std::set<Place> bad_gpus = beyond_chance(of_gpus);
  // A bad GPU must not bring its neighbours under suspicion.
  each_visit([&](const FleetJob& job, const GpuVisit& visit) {
    if (!bad_gpus.contains(gpu_place(visit))) of_nodes[{node_of(visit), ""}].add(job, visit);
  });
  const std::set<Place> bad_nodes = beyond_chance(of_nodes);

  std::vector<FleetGpu> gpus;
  for (const auto& [place, record] : of_gpus) {
    const GpuVisit& visit = *names.at(place);
    const Place node{place.first, ""};
    const bool itself = bad_gpus.contains(place), its_node = bad_nodes.contains(node) && !record.bad.empty();
    std::string evidence =
        !itself && its_node ? record_text(of_nodes.at(node), "Its node") : record_text(record, "It");
    if (!itself && !its_node && !record.bad.empty()) evidence += " That may be chance.";
    gpus.push_back({visit.host, visit.uuid, visit.model, visit.device, std::ssize(record.all),
                    std::ssize(record.compared), std::ssize(record.late), std::ssize(record.throttled),
                    std::ssize(record.slower), itself || its_node, std::move(evidence)});
  }
  sort_by(
      gpus,
      [](const FleetGpu& gpu) {
        return std::pair(gpu.suspect, std::max({gpu.late, gpu.throttled, gpu.slower}));
      },
      std::greater{});
  return gpus;
}

}  // namespace stepscope::analysis
