#include "analysis/rules/claims.h"

#include <utility>

#include "analysis/rules/bars.h"
#include "analysis/rules/words.h"

namespace stepscope::analysis {
namespace {

/// The share of the loop's time for which no traced step stands, pauses apart.
double untraced_share(const RankResult& rank) {
  const Ledger::Evidence& evidence = rank.ledger.evidence;
  return ratio(evidence.calls_only + evidence.unobserved, evidence.total());
}

/// The share of the loop's time in which any cause may hide.
double out_of_sight(const RankResult& rank) {
  return untraced_share(rank) + ratio(unexplained_time(rank.steady), rank.steady.length);
}

/// The share of the loop's time that is in pauses which may be due to `cause`. The mean step leaves them out.
double paused_for(StepClass cause, const RankResult& rank, const std::vector<Finding>& findings) {
  const auto pauses = std::ranges::find(findings, FindingId::pauses, &Finding::id);
  // A silent host may be saving, or waiting for a loader, and is nothing else.
  const auto silent = [](StepClass one) { return one == StepClass::host || one == StepClass::input; };
  if (!silent(cause) && (pauses == findings.end() || silent(pauses->step_class))) return 0;
  return ratio(rank.ledger.evidence.pauses, rank.ledger.evidence.total());
}

/// A recording's only step may lack what the host did before its first work and after its last.
bool has_lone_step(const RankFacts& facts) {
  return facts.loop && facts.sum.count == 1 && facts.rank.steps.size() == 1;
}

/// What a lone step may lack, if that is worth saying. One that a range marks includes any material wait.
std::optional<std::string> unseen_wait(const RankFacts& facts) {
  const Step& sum = facts.sum;
  const StepSource source = facts.rank.step_source;
  if (!sum.measured || !has_lone_step(facts)) return std::nullopt;
  if ((source != StepSource::nvtx && source != StepSource::user) || sum.tallies[Tally::launches] == 0)
    return "the wait before the step's first work";
  if (ratio(sum.idle[IdleCause::input] + sum.idle[IdleCause::host], sum.length) >= kMaterial)
    return std::nullopt;
  return "a short wait before or after the step's work";
}

/// The most of the steady steps that the cause may have taken, on any reading of the records. Empty if the
/// records could not have shown it.
std::optional<Duration> at_most(const RankFacts& facts, StepClass cause) {
  const Step& sum = facts.sum;
  const bool copies_seen = facts.rank.info.losses[Loss::missing_copies] == 0;
  const auto if_seen = [](bool seen, Duration time) { return seen ? std::optional(time) : std::nullopt; };
  switch (cause) {
    case StepClass::input:
      return if_seen(!has_lone_step(facts),
                     sum.idle[IdleCause::input] + (copies_seen ? 0ns : sum.idle[IdleCause::host]));
    case StepClass::host: {
      // Any CPU work just before a batch's copy reads as input, unless a range says that it is the loader's.
      const Duration loading = time_loading(sum, *facts.rank.names);
      return if_seen(!has_lone_step(facts),
                     sum.idle[IdleCause::host] + std::max(sum.idle[IdleCause::input] - loading, 0ns));
    }
    case StepClass::launch: return sum.idle[IdleCause::launch];
    case StepClass::sync: {
      // PyTorch waits for the GPU in blocking calls. Other jobs can do so in silence.
      const Duration silent = sum.time(Tally::silent_drain_ns);
      return facts.recoverable[cause] + (silent > 0ns && !habits_of(facts.rank).pytorch() ? silent : 0ns);
    }
    case StepClass::allocator: return sum.idle[IdleCause::allocator];
    case StepClass::transfer:
      return if_seen(!has_whole_graphs(sum), copies_seen ? 0ns : sum.budget[BudgetPart::idle]);
    case StepClass::communication:
      return if_seen(
          !has_whole_graphs(sum) &&
              std::ranges::count(facts.rank.kernels, KernelKind::communication, &KernelTotal::kind) > 0,
          0ns);
    default: return std::nullopt;
  }
}

}  // namespace

bool keeps_gpu_busy(const Step& sum) {
  return sum.measured && over_half(sum.budget[BudgetPart::compute], sum.length) &&
         ratio(sum.time(Tally::held_ns), sum.length) < kMuchQueued;
}

StepClass classify(const Step& sum, PerEnum<StepClass, Duration> recoverable) {
  Duration blameless{};
  for (const StepClass step_class : all_of<StepClass>())
    if (!can_blame(sum, step_class, recoverable[step_class]))
      blameless += std::exchange(recoverable[step_class], {});
  const StepClass chief = largest(recoverable);
  const auto material = [&](Duration time) { return ratio(time, sum.length) >= kMaterial; };
  if (material(recoverable[chief]))
    return recoverable[chief] >= blameless + unexplained_time(sum) ? chief : StepClass::unknown;
  return keeps_gpu_busy(sum) && !material(blameless + sum.idle[IdleCause::unexplained]) ? StepClass::gpu
                                                                                        : StepClass::unknown;
}

std::string summary_without_cause(const RankResult& rank, StepClass step_class) {
  const Step& sum = rank.steady;
  const bool no_compute = sum.budget[BudgetPart::compute] == Duration{},
             loop = rank.step_source != StepSource::none;
  if (rank.verdict.in_first_step) return "Unknown: the recording seems to end inside the job's first step.";
  if (const std::int64_t lost = rank.info.losses[Loss::missing_kernels];
      lost > 0 && no_compute && (sum.count == 0 || sum.measured))
    return sformat("Unknown: the kernels of {} are missing from the recording.",
                   count_text(lost, "launch", "launches"));
  if (sum.count == 0) return "Unknown: the recording holds no GPU work to judge.";
  const std::string length = duration_text(per_step(rank, sum.length));
  if (!sum.measured)
    return sformat("Unknown: kernels were not traced{}.", loop ? "; a step takes " + length : "");
  if (no_compute) return "Unknown: no kernel ran, or none was recorded.";

  const Bars bars = bars_of(rank);
  const auto share = [&](BarName name) { return ratio(bars[name], bars.total()); };
  const auto share_text = [&](BarName name) {
    return sformat("{} of {}", percent_text(share(name)), loop ? "each " + length + " step" : length);
  };
  if (step_class == StepClass::gpu)
    return sformat("GPU-bound: kernels run for {}{}.", share_text(BarName::compute),
                   ratio(sum.time(Tally::held_ns), sum.length) < kMaterial
                       ? ""
                       : sformat(", though the GPU is idle with work queued for {}",
                                 percent_text(share(BarName::queued))));
  const BarName most =
      std::ranges::max({BarName::unexplained, BarName::queued, BarName::no_calls}, {}, share);
  if (share(most) < kMaterial)
    return sformat("Unknown: kernels run for {}, and {}.", share_text(BarName::compute),
                   loop ? "no one cause explains the rest" : "with no loop, no cause is known to recur");
  if (most == BarName::no_calls)
    return sformat(
        "Unknown: no loop was found, and the GPU is idle with no calls for {}, perhaps waiting for work.",
        share_text(most));
  if (most == BarName::unexplained)
    return sformat("Unknown: the GPU is idle for {}, and no launch records show why.", share_text(most));
  return sformat("Unknown: the GPU is idle with work queued for {}, {}.", share_text(most),
                 mostly_held(sum) ? "and the trace does not show why" : "in short gaps between its kernels");
}

void note_coverage(const RankFacts& facts, RankVerdict& verdict) {
  const Step& sum = facts.sum;
  const auto share = [&](Duration time) { return ratio(time, sum.length); };
  for (const StepClass cause : all_of<StepClass>()) {
    const std::optional<Duration> bound = sum.measured ? at_most(facts, cause) : std::nullopt;
    if (!bound) continue;
    // It has no bar, and could not set the class even if it took all the time that is out of sight.
    const double most =
        share(std::max(*bound, facts.recoverable[cause])) + paused_for(cause, facts.rank, verdict.findings);
    if (can_blame(sum, cause, facts.recoverable[cause]) && most < kOwnBar &&
        most + out_of_sight(facts.rank) < kMaterial)
      verdict.ruled_out.push_back(cause);
  }

  std::vector<std::string>& unseen = verdict.not_measured;
  if (!sum.measured)
    unseen.emplace_back("the GPU's work and idle time (stepscope control DIR capture traces the kernels)");
  else if (share(sum.idle[IdleCause::unexplained]) >= kMaterial)
    unseen.emplace_back("why the GPU is idle");
  else if (share(sum.time(Tally::held_ns)) >= kMaterial)
    unseen.emplace_back("what holds the queued work back");
  if (const double untraced = untraced_share(facts.rank); sum.measured && untraced >= kMaterial)
    unseen.push_back(
        sformat("the {} of the loop's time that no traced step stands for", percent_text(untraced)));
  if (const auto wait = unseen_wait(facts)) unseen.push_back(*wait);
  if (has_whole_graphs(sum))
    unseen.emplace_back("the kernels inside CUDA graphs (nsys needs --cuda-graph-trace=node)");
}

void note_coverage(JobResult& job, const EfficiencyOptions& options) {
  const RankResult& typical = job.ranks[job.typical_rank];
  const RankComparison& peers = job.peers;
  std::vector<StepClass> causes = typical.verdict.ruled_out;
  for (std::size_t i = 0; i < job.ranks.size(); ++i)
    if (!peers.ranks[i].foreign && job.ranks[i].steady.count > 0)
      std::erase_if(causes, [&](StepClass cause) {
        return std::ranges::count(job.ranks[i].verdict.ruled_out, cause) == 0;
      });
  // A rank that is late to a barrier does not show in the collectives.
  Duration at_barrier{};
  for (const PeerRank& peer : peers.ranks) at_barrier = std::max(at_barrier, peer.at_barrier.total());
  if (peers.imbalance == Imbalance::none && peers.ranks[job.typical_rank].waiting && !lacks_ranks(job) &&
      ratio(at_barrier, per_step(typical, typical.steady.length)) + out_of_sight(typical) +
              paused_for(StepClass::straggler, typical, typical.verdict.findings) <
          kMaterial)
    causes.push_back(StepClass::straggler);
  // A rank that is late now and then has a cause that is small in its own mean, and large for the job.
  for (const StepClass cause : causes)
    if (std::ranges::count(job.verdict.findings, cause, &Finding::step_class) == 0)
      job.verdict.ruled_out.emplace_back(cause_phrase(cause));

  std::vector<std::string>& unseen = job.verdict.not_measured = typical.verdict.not_measured;
  const auto sized = [](const CollectiveTotal& total) { return total.bytes_per_call.has_value(); };
  if (typical.info.recorder == Recorder::nsys && job.verdict.step_class == StepClass::communication &&
      std::ranges::none_of(peers.collectives, sized))
    unseen.emplace_back("message sizes (nsys export needs --include-json=true)");
  if (job.verdict.gpu_limit == GpuLimit::unknown) unseen.emplace_back("how hard the kernels work");
  if ((options.flops_per_step || options.params) && !typical.step_time && job.efficiency.input_error.empty())
    unseen.emplace_back("MFU, for want of steps");
}

}  // namespace stepscope::analysis
