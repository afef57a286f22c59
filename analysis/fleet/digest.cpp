#include "analysis/fleet/digest.h"

#include <cmath>
#include <map>
#include <set>

#include "analysis/gpu/throttle.h"
#include "analysis/ranks/hangs.h"
#include "analysis/replay/gain_words.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// Of two middle values it takes the lower, so that a pair has a usual member.
double lower_median(const std::vector<KernelPace>& paces, const auto& figure) {
  std::vector<double> values(paces.size());
  std::ranges::transform(paces, values.begin(), figure);
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

bool has_steady_loop(const RankResult& rank) {
  return rank.step_time && !rank.steady.warmup && rank.steady.count >= kFewestSteps;
}

WorkId work_id(const RankResult& rank) {
  const Step& sum = rank.steady;
  if (!has_steady_loop(rank) || !sum.measured || !kernels_stand_for(sum)) return 0;
  // Thinned steps forget their small kernels, so the run's totals say how often each came.
  std::set<std::string_view> in_the_loop;
  for (const Share& share : sum.shares)
    if (share.topic == Topic::kernel) in_the_loop.insert((*rank.names)[share.name]);
  const std::hash<std::string_view> hash;
  WorkId kernels = 0;
  for (const KernelTotal& kernel : rank.kernels)
    if (kernel.kind != KernelKind::communication && over_half(kernel.launches, sum.count) &&
        in_the_loop.contains(kernel.name))
      kernels += hash(kernel.name);
  // A larger batch runs the same kernels for longer. Its size shows in the bytes copied in, here in steps of
  // 9%.
  const long batch =
      std::lround(8 * std::log2(1 + std::max(per_step(rank, sum.tallies[Tally::to_device_bytes]), 0.0)));
  return kernels == 0 ? 0 : hash(sformat("{} {} {}", kernels, batch, rank.info.gpu.name));
}

double mean_kernel_ns(const Step& step) {
  return static_cast<double>(step.budget[BudgetPart::compute].count()) /
         static_cast<double>(std::max<std::int64_t>(step.tallies[Tally::kernels], 1));
}

KernelPace kernel_pace(const RankResult& rank) {
  const double mean = mean_kernel_ns(rank.steady);
  double quickest = mean;
  for (const Step& step : rank.steps)
    if (is_steady(rank, step) && step.tallies[Tally::kernels] > 0)
      quickest = std::min(quickest, mean_kernel_ns(step));
  return {mean, quickest};
}

GpuVisit visit_of(const JobResult& job, std::size_t index) {
  const RankResult& rank = job.ranks[index];
  const RankInfo& info = rank.info;
  const std::vector<CounterMean> counters = steady_counters(rank.steps);
  GpuVisit visit{.host = info.process.host,
                 .uuid = info.gpu.uuid,
                 .model = info.gpu.name,
                 .device = info.device,
                 .in_pod = !info.process.pod.empty() && info.process.pod == info.process.host,
                 .work = work_id(rank),
                 .kernels = kernel_pace(rank),
                 .compared = job.peers.steps_compared >= kFewestSteps ||
                             samples_of(counters, Counter::throttled_thermal) >= kFewestSamples,
                 .throttled = throttle_reason(counters, info.gpu).has_value()};
  // A rank that is given more work is late on any node.
  for (const Straggler& straggler : job.peers.stragglers)
    visit.late |= straggler.index == index && straggler.cause != LateCause::work;
  return visit;
}

void compare_kernels_within(const JobResult& job, std::vector<GpuVisit>& visits) {
  std::map<WorkId, std::vector<std::size_t>> alike;
  for (std::size_t i = 0; i < visits.size(); ++i)
    if (visits[i].work != 0 && !job.peers.ranks[i].foreign) alike[visits[i].work].push_back(i);
  for (const auto& [work, members] : alike) {
    std::vector<KernelPace> paces;
    std::set<std::string_view> hosts;
    for (const std::size_t i : members) {
      paces.push_back(visits[i].kernels);
      hosts.insert(visits[i].host);
    }
    const UsualKernelTime usual(paces);
    for (const std::size_t i : members) {
      // A collective that waits for a straggler holds SMs, and so slows the kernels beside it.
      const bool waits = !job.peers.stragglers.empty() && !job.peers.ranks[i].straggles;
      visits[i].slower = waits ? 0 : usual.excess(visits[i].kernels);
      visits[i].compared |= members.size() > 1;
      visits[i].settled = waits || hosts.size() > 1;
    }
  }
}

/// What the remedy would give back over the whole run, on all the GPUs that were recorded.
std::optional<double> gain_in_seconds(const JobResult& job, const GpuTime& time, const Finding& finding) {
  if (finding.id == FindingId::hang) return time.wasted[Waste::stalled];
  const std::optional<Duration> each =
      finding.prediction ? finding.prediction->saving() : finding.recoverable;
  if (!each) return std::nullopt;
  const Ledger& ledger = job.ranks[job.typical_rank].ledger;
  const double steps = static_cast<double>(std::max<std::int64_t>(ledger.step_count, 1));
  return std::clamp(to_seconds(*each) * steps, 0.0, to_seconds(ledger.in_loop())) *
         static_cast<double>(job.ranks.size());
}

const Site* first_place(const Finding& finding) {
  return finding.sites.empty() || place_text(finding.sites.front()).empty() ? nullptr
                                                                            : &finding.sites.front();
}

void digest_findings(const JobResult& job, FleetJob& digest) {
  for (const Finding& finding : job.verdict.findings) {
    const Site* site = first_place(finding);
    const std::optional<double> gain = gain_in_seconds(job, digest.time, finding);
    const std::string place = site != nullptr ? site_text(*site) : "";
    // Two findings may count the same time at one site.
    if (site != nullptr && gain && std::ranges::count(digest.sites, place, &SiteLoss::site) == 0)
      digest.sites.push_back({place, finding.id, *gain * site->share});
    if (digest.finding) continue;
    digest.finding = {.id = finding.id,
                      .site = place,
                      .remedy = finding.remedy,
                      .gain = gain_phrase(finding),
                      .prediction = finding.prediction};
    digest.gain = gain;
  }
}

JobState state_of(const JobResult& job) {
  if (is_stalled(job)) return JobState::stalled;
  const auto finished = [](const RankResult& rank) { return !rank.info.agent || rank.info.agent->finished; };
  return std::ranges::all_of(job.ranks, finished) ? JobState::finished : JobState::unfinished;
}

}  // namespace

KernelPace usual_pace(const std::vector<KernelPace>& paces) {
  return {lower_median(paces, &KernelPace::mean_ns), lower_median(paces, &KernelPace::quickest_ns)};
}

UsualKernelTime::UsualKernelTime(const std::vector<KernelPace>& paces) : usual_(usual_pace(paces)) {
  constexpr double kHealthySpread = 0.07;  // Healthy GPUs of one model differ by a few percent under load.
  constexpr double kDeviations = 4;        // Where peers differ much, the work is not really the same.
  const double deviation =
      lower_median(paces, [&](KernelPace pace) { return std::abs(pace.mean_ns - usual_.mean_ns); });
  limit_ = {usual_.mean_ns + std::max(kHealthySpread * usual_.mean_ns, kDeviations * deviation),
            usual_.quickest_ns * (1 + kHealthySpread)};
}

FleetJob digest_of(const JobResult& job) {
  const RankResult& typical = job.ranks[job.typical_rank];
  const ProcessInfo& process = typical.info.process;
  FleetJob digest{.job_id = process.job_id,
                  .name = process.job_name,
                  .user = process.user,
                  .account = process.account,
                  .partition = process.partition,
                  .program = process.program,
                  .gpus = gpus_held(job),
                  .gpus_recorded = static_cast<int>(job.ranks.size()),
                  .state = state_of(job),
                  .time = gpu_time_of(job),
                  .step_class = job.verdict.step_class,
                  .summary = job.verdict.summary,
                  .step = has_steady_loop(typical) ? typical.step_time : std::nullopt,
                  .recorder = typical.info.recorder,
                  .tokens_per_step = process.efficiency.tokens_per_step};
  constexpr double kSecondsInADay = 86400;
  if (const std::optional<double> a_day = job.efficiency.cost_per_day)
    digest.wasted_cost = *a_day / job.efficiency.gpus / kSecondsInADay * digest.time.wasted.total();
  digest_findings(job, digest);
  digest.visits.reserve(job.ranks.size());
  for (std::size_t i = 0; i < job.ranks.size(); ++i) digest.visits.push_back(visit_of(job, i));
  compare_kernels_within(job, digest.visits);
  digest.work = digest.visits[job.typical_rank].work;
  return digest;
}

}  // namespace stepscope::analysis
