#include "analysis/fleet/gpu_time.h"

#include <utility>

#include "analysis/model/paces.h"
#include "analysis/rules/bars.h"
#include "analysis/verdict.h"

namespace stepscope::analysis {
namespace {

/// The time in start-up and in pauses that is not known to be wasted.
struct WorkBesideTheLoop {
  Duration warmup{};    ///< The compute of the first steps.
  Duration paused{};    ///< What pauses compute beyond a usual step, as in an evaluation.
  Duration untraced{};  ///< Pauses that may have computed, since their host was not silent.
};

WorkBesideTheLoop work_beside_the_loop(const RankResult& rank) {
  WorkBesideTheLoop work;
  const Paces paces(rank.steps);
  const Duration usual =
      rank.steady.budget[BudgetPart::compute] / std::max<std::int64_t>(rank.steady.count, 1);
  bool starting = !rank.steady.warmup;
  for (const Step& step : rank.steps) {
    const Duration computed = step.measured ? step.budget[BudgetPart::compute] : usual * step.count;
    starting = starting && step.warmup;
    if (starting) work.warmup += std::min(computed, step.length);
    if (!is_pause(rank, step)) continue;
    const Duration excess = paces.excess(step);
    work.paused += std::clamp(computed - usual * step.count, 0ns, excess);
    if (!step.measured && !over_half(step.time(Tally::host_silent_ns), excess)) work.untraced += excess;
  }
  return work;
}

/// Divides `idle` as the mean step is divided.
void book_by_bars(const RankResult& rank, Duration idle, GpuTime& time) {
  const Bars bars = bars_of(rank);
  const Duration all = bars.total() - bars[BarName::compute];
  if (all <= 0ns) time.wasted[Waste::unexplained] += to_seconds(idle);
  for (const BarName bar : all_of<BarName>())
    if (const std::optional<Waste> cause = parse_enum<Waste>(name_of(bar)))
      time.wasted[*cause] += to_seconds(idle) * ratio(bars[bar], all);
}

/// `idle` is the loop's time without compute, by the ledger. Steps that no traced one stands for have a part
/// in that, which stays unobserved.
Duration proved_idle(const RankResult& rank, Duration idle) {
  const Ledger::Evidence& evidence = rank.ledger.evidence;
  const double share = 1 - ratio(rank.steady.budget[BudgetPart::compute], rank.steady.length);
  return idle - std::clamp(idle - scaled(evidence.traced + evidence.like_traced, share), 0ns,
                           std::max(evidence.calls_only, 0ns));
}

/// With no kernels, NVML still shows when nothing at all ran. What ran in the rest of the time is unknown.
void book_by_utilization(const RankResult& rank, Duration loop, GpuTime& time) {
  const std::optional<float> percent = mean_of(rank.steady.counters, Counter::utilization);
  if (!percent) return;
  const Waste cause = classify(rank.steady) == StepClass::launch ? Waste::launch : Waste::unexplained;
  time.seen_busy = to_seconds(loop) * std::clamp(*percent / 100.0, 0.0, 1.0);
  time.wasted[cause] += to_seconds(loop) - time.seen_busy;
}

/// A rank alone sees only that it was in collectives. Its peers show how much of that was waiting.
void divide_communication(const Bars& of_the_job, GpuTime& time) {
  const Duration exposed =
      of_the_job[BarName::communication] + of_the_job[BarName::straggler] + of_the_job[BarName::waiting];
  const double all = time.wasted[Waste::communication];
  time.wasted[Waste::straggler] = all * ratio(of_the_job[BarName::straggler], exposed);
  time.wasted[Waste::waiting] = all * ratio(of_the_job[BarName::waiting], exposed);
  time.wasted[Waste::communication] =
      std::max(all - time.wasted[Waste::straggler] - time.wasted[Waste::waiting], 0.0);
}

/// Likewise, it takes a wait at a barrier for a stall of its own.
void book_barrier_waits(const JobResult& job, std::size_t index, GpuTime& time) {
  const RankResult& rank = job.ranks[index];
  const IdleCauses waits = idle_for_stragglers(job, index);
  for (const auto& [cause, waste] :
       {std::pair{IdleCause::input, Waste::input}, std::pair{IdleCause::host, Waste::host}}) {
    const double moved = time.wasted[waste] * ratio(waits[cause], per_step(rank, rank.steady.idle[cause]));
    time.wasted[waste] -= moved;
    time.wasted[Waste::straggler] += moved;
  }
}

}  // namespace

std::optional<Waste> GpuTime::chief_cause() const {
  if (wasted.total() <= 0) return std::nullopt;
  return static_cast<Waste>(std::ranges::max_element(wasted.values) - wasted.values.begin());
}

GpuTime gpu_time_of(const RankResult& rank) {
  const Ledger& ledger = rank.ledger;
  const WorkBesideTheLoop beside = work_beside_the_loop(rank);
  const Duration startup = ledger.time[TimePart::startup], warmup = std::min(beside.warmup, startup),
                 pauses = std::min(ledger.evidence.pauses, ledger.in_loop()),
                 loop = ledger.in_loop() - pauses;
  GpuTime time{.compute = to_seconds(ledger.compute.value_or(0ns))};
  time.wasted[Waste::startup] = to_seconds(startup - warmup);
  time.wasted[Waste::pauses] = to_seconds(std::max(pauses - beside.paused - beside.untraced, 0ns));
  time.wasted[Waste::stalled] = to_seconds(ledger.time[TimePart::stalled]);
  if (ledger.compute) {
    const Duration idle = std::clamp(loop - (*ledger.compute - warmup - beside.paused), 0ns, loop);
    book_by_bars(rank, proved_idle(rank, idle), time);
  } else {
    book_by_utilization(rank, loop, time);
  }
  time.unobserved = std::max(to_seconds(ledger.elapsed()) - time.observed(), 0.0);
  return time;
}

int gpus_held(const JobResult& job) {
  return std::max({job.efficiency.gpus, job.peers.world_size, static_cast<int>(job.ranks.size())});
}

GpuTime gpu_time_of(const JobResult& job) {
  Duration longest{};
  for (const RankResult& rank : job.ranks) longest = std::max(longest, rank.ledger.elapsed());
  const Bars bars = bars_of(job);
  GpuTime sum{.unobserved =
                  to_seconds(longest) * static_cast<double>(gpus_held(job) - std::ssize(job.ranks))};
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    const RankResult& rank = job.ranks[i];
    GpuTime time = gpu_time_of(rank);
    if (job.peers.gain_at_barrier)
      book_barrier_waits(job, i, time);
    else if (!job.peers.ranks[i].straggles && !job.peers.ranks[i].foreign)
      divide_communication(bars, time);
    // The job still holds the GPU of a rank that was killed, or whose agent stood down.
    if (rank.info.agent && rank.info.agent->state != "finished")
      time.unobserved += to_seconds(longest - rank.ledger.elapsed());
    sum += time;
  }
  return sum;
}

}  // namespace stepscope::analysis
