#include "analysis/ranks/comparison.h"

#include "analysis/ranks/hangs.h"
#include "analysis/ranks/membership.h"
#include "analysis/ranks/pipeline.h"

namespace stepscope::analysis {
namespace {

/// The first rank of the class that most ranks have. One with a loop goes before one without.
std::size_t rank_of_the_majority(const std::vector<RankResult>& ranks) {
  constexpr int kLessWork = 10;  // A rank with this many times less work than another is a helper, or died.
  std::vector<Duration> work;
  work.reserve(ranks.size());
  for (const RankResult& rank : ranks) work.push_back(workload_of(rank).work);
  const Duration least = std::ranges::max(work) / kLessWork;
  const auto has_a_say = [&](const RankResult& rank) { return work[&rank - ranks.data()] >= least; };
  PerEnum<StepClass, int> votes;
  for (const RankResult& rank : ranks)
    if (rank.verdict.step_class != StepClass::unknown && has_a_say(rank)) ++votes[rank.verdict.step_class];
  const auto merit = [&](const RankResult& rank) {
    return std::tuple(has_a_say(rank), rank.step_time.has_value(), votes[rank.verdict.step_class],
                      rank.steady.count > 0);
  };
  return static_cast<std::size_t>(std::ranges::max_element(ranks, {}, merit) - ranks.begin());
}

/// The verdict has to show the job as its punctual ranks see it.
std::size_t choose_typical_rank(const JobResult& job) {
  const auto punctual = [&](std::size_t i) {
    return !job.peers.ranks[i].foreign && !job.peers.ranks[i].straggles;
  };
  const std::size_t usual = rank_of_the_majority(job.ranks);
  for (std::size_t i = 0; !punctual(usual) && i < job.ranks.size(); ++i)
    if (punctual(i) && job.ranks[i].steady.count > 0) return i;
  return usual;
}

/// How far the stragglers trail the last of the rest, in a mean step. Among many ranks, some other one is
/// nearly as late in every step.
Duration lead_over_next(const RankComparison& peers) {
  std::vector<std::optional<float>> of_late(peers.columns), of_rest(peers.columns);
  for (const PeerRank& peer : peers.ranks) {
    for (const PeerStep& step : peer.steps) {
      std::optional<float>& latest = (peer.straggles ? of_late : of_rest)[step.column];
      latest = std::max(latest, step.late_ms);
    }
  }
  double sum = 0, steps = 0;
  for (std::int32_t column = 0; column < peers.columns; ++column) {
    if (!of_late[column]) continue;
    sum += std::max(*of_late[column] - std::max(of_rest[column].value_or(0), 0.0F), 0.0F);
    ++steps;
  }
  return from_ms(sum / std::max(steps, 1.0));
}

}  // namespace

void compare_ranks(JobResult& job) {
  job.peers.ranks.resize(job.ranks.size());
  const Traffic traffic = traffic_of(job);
  job.peers.pipeline = is_pipeline(job, traffic);
  align_clocks(job, traffic);
  line_up_steps(job);
  split_waiting(job, traffic);
  find_stragglers(job);
  find_barrier_stragglers(job);
  explain_stragglers(job);
  if (is_stalled(job)) job.peers.hangs = find_hangs(job);
  job.typical_rank = choose_typical_rank(job);
}

std::optional<Duration> mean_waiting(const JobResult& job) {
  Duration sum{};
  std::int64_t known = 0;
  for (const PeerRank& peer : job.peers.ranks) {
    if (!peer.waiting || peer.straggles) continue;
    sum += *peer.waiting;
    ++known;
  }
  return known > 0 && job.peers.ranks[job.typical_rank].waiting ? std::optional(sum / known) : std::nullopt;
}

Duration gain_without_stragglers(const JobResult& job, Duration step) {
  if (job.peers.gain_at_barrier) return *job.peers.gain_at_barrier;
  double least_late = 1, least_punctual = 1;
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    const Step& sum = job.ranks[i].steady;
    if (job.peers.ranks[i].foreign || sum.budget[BudgetPart::communication] == Duration{}) continue;
    double& least = job.peers.ranks[i].straggles ? least_late : least_punctual;
    least = std::min(least, ratio(sum.budget[BudgetPart::communication], sum.length));
  }
  return std::clamp(scaled(step, least_punctual - least_late), Duration{}, lead_over_next(job.peers));
}

}  // namespace stepscope::analysis
