#include "analysis/compare/places.h"

#include <cmath>

#include "analysis/sites/evidence.h"

namespace stepscope::analysis {
namespace {

/// Of each kind, in a rank. It keeps a baseline small, and smaller places are lost in the step's noise
/// anyway.
constexpr std::size_t kMostPlaces = 40;

bool same_function(const PlaceProfile& a, const PlaceProfile& b) {
  return a.kind == b.kind && a.name == b.name && a.file == b.file;
}
bool same_place(const PlaceProfile& a, const PlaceProfile& b) {
  return same_function(a, b) && a.line == b.line;
}

/// `whole` is what the site has a share of, in a step.
PlaceProfile place_at(const Site& site, Estimate whole = {}) {
  const Duration mean = scaled(whole.mean, site.share);
  const double sampling_error = std::sqrt(std::max(1 - site.share, 0.0) / static_cast<double>(site.samples));
  return {PlaceKind::site,
          site.function,
          std::string(site.file()),
          site.line,
          {mean, scaled(mean, sampling_error) + scaled(whole.error, site.share)}};
}

/// `time` is what all of `stacks` take in a step.
std::vector<PlaceProfile> sampled_lines(const RankResult& rank, std::span<const StackShare> stacks,
                                        Estimate time) {
  std::vector<PlaceProfile> places;
  for (const Site& site : all_sites(rank, stacks))
    if (!site.path.empty() && site.samples >= kFewestForASite && places.size() < kMostPlaces)
      places.push_back(place_at(site, time));
  return places;
}

/// The line that waits for a loader's workers is the same in every run, and theirs are what changes.
void pass_wait_to_workers(std::vector<PlaceProfile>& places, const HostEvidence& evidence) {
  if (!evidence.workers) return;
  const auto waiter = std::ranges::find_if(places, [&](const PlaceProfile& place) {
    return same_place(place, place_at(evidence.workers->waiter));
  });
  if (waiter == places.end()) return;
  const Estimate wait = waiter->time;
  std::vector<PlaceProfile> theirs;
  for (const Site& site : evidence.sites)
    if (site.process == HostProcess::worker && !site.path.empty())
      waiter->time.mean -= theirs.emplace_back(place_at(site, wait)).time.mean;
  add_places(places, theirs, 1);
}

std::vector<PlaceProfile> idle_lines(const RankResult& rank, const RunProfile& profile) {
  const StackShares idle = idle_stacks(rank.steady);
  std::vector<PlaceProfile> places =
      sampled_lines(rank, idle, {per_step(rank, time_of(idle)), profile.budget[BudgetPart::idle].error});
  pass_wait_to_workers(places, evidence_at(rank, Occasion::input));
  return places;
}

std::vector<PlaceProfile> pausing_lines(const RankResult& rank, const RunProfile& profile) {
  std::vector<const Step*> pauses;
  for (const Step& step : rank.steps)
    if (is_pause(rank, step)) pauses.push_back(&step);
  const Duration in_a_step = rank.ledger.evidence.pauses / std::max<std::int64_t>(rank.ledger.step_count, 1);
  return sampled_lines(rank, stacks_at(excess_stacks(rank, pauses), Occasion::other),
                       {in_a_step, profile.slow_excess.error});
}

/// Each is taken to be as noisy as the compute time that it is a part of.
void add_work(std::vector<PlaceProfile>& places, const RankResult& rank, const RunProfile& profile,
              PlaceKind kind, Topic topic) {
  const Estimate& compute = profile.budget[BudgetPart::compute];
  std::vector<Share> shares = ranked(rank.steady.shares, topic, *rank.names);
  shares.resize(std::min(shares.size(), kMostPlaces));
  for (const Share& share : shares) {
    const Duration work = per_step(rank, share.time);
    if (share.name > Names::kOverflow)
      places.push_back({.kind = kind,
                        .name = std::string((*rank.names)[share.name]),
                        .time = {work, scaled(work, ratio(compute.error, compute.mean))}});
  }
}

/// Whether a run recorded what this kind of place is known from.
bool shows(const RunProfile& run, PlaceKind kind) {
  return kind == PlaceKind::site ? run.sampled
                                 : std::ranges::count(run.places, kind, &PlaceProfile::kind) > 0;
}

}  // namespace

std::vector<PlaceProfile> places_of(const RankResult& rank, const RunProfile& profile) {
  std::vector<PlaceProfile> places = idle_lines(rank, profile);
  add_places(places, pausing_lines(rank, profile), 1);
  add_work(places, rank, profile, PlaceKind::operation, Topic::operator_work);
  add_work(places, rank, profile, PlaceKind::module, Topic::module);
  return places;
}

void add_places(std::vector<PlaceProfile>& mean, const std::vector<PlaceProfile>& rank, std::int64_t ranks) {
  for (const PlaceProfile& place : rank) {
    auto sum =
        std::ranges::find_if(mean, [&](const PlaceProfile& other) { return same_place(place, other); });
    if (sum == mean.end()) sum = mean.insert(sum, {place.kind, place.name, place.file, place.line});
    sum->time = {sum->time.mean + place.time.mean / ranks, sum->time.error + place.time.error / ranks};
  }
}

std::vector<std::pair<PlaceProfile, PlaceProfile>> pair_places(const RunProfile& before,
                                                               const RunProfile& after) {
  std::vector<std::pair<PlaceProfile, PlaceProfile>> pairs;
  std::vector<PlaceProfile> earlier = before.places, later = after.places;
  // An edit moves the lines below it, so a line that only one run has may be a line of the other's.
  for (const auto matches : {same_place, same_function})
    std::erase_if(later, [&](const PlaceProfile& place) {
      const auto match =
          std::ranges::find_if(earlier, [&](const PlaceProfile& old) { return matches(old, place); });
      if (match == earlier.end()) return false;
      pairs.emplace_back(*match, place);
      earlier.erase(match);
      return true;
    });
  const auto absent = [](const PlaceProfile& place) {
    return PlaceProfile{place.kind, place.name, place.file, place.line};
  };
  for (const PlaceProfile& place : earlier)
    if (shows(after, place.kind)) pairs.emplace_back(place, absent(place));
  for (const PlaceProfile& place : later)
    if (shows(before, place.kind)) pairs.emplace_back(absent(place), place);
  return pairs;
}

std::string place_name(const PlaceProfile& place) {
  return place.file.empty() ? place.name
                            : site_text({.path = place.file, .line = place.line, .function = place.name});
}

}  // namespace stepscope::analysis
