// A few steps are far slower than the rest: a checkpoint, a recompile, an evaluation or a pause.
#include "analysis/rules/site_words.h"
#include "analysis/rules/words.h"

namespace stepscope::analysis {
namespace {

/// Slow steps must load this many times the usual GPU code, since some jobs load a little in every step.
constexpr int kMoreCompiling = 2;
/// Steps that run this many times the usual kernels do other work. Less may be a longer batch.
constexpr double kMoreKernels = 1.3;

std::string which_steps(const SlowSteps& steps) {
  constexpr std::int64_t kMostListed = 4;
  std::int64_t count = 0;
  for (const Step* step : steps.listed) count += step->count;
  const std::int64_t listed = std::min(std::ssize(steps.listed), kMostListed);
  std::string list;
  for (std::int64_t i = 0; i < listed; ++i)
    list += sformat("{}{}", i > 0 ? ", " : "", steps.listed[i]->number());
  if (count == 1) return "Step " + list + " takes";
  if (count > listed) list += sformat(" and {} more", number_text(count - listed));
  return sformat("Steps {}{} take", list,
                 steps.period > 0 ? sformat(" (one in every {})", steps.period) : "");
}

/// What the silence before a batch may be, as the end of a sentence.
Explanation explain_reading(const RankResult& rank, PauseReading reading) {
  const std::string loader(loader_advice(rank, true));
  if (reading == PauseReading::loader) return {"its range shows that the loader falls behind", loader};
  if (reading == PauseReading::host_work)
    return {"its range shows other work than loading",
            "Move that work to another thread, or do it less often."};
  return {reading == PauseReading::perhaps_loader
              ? "the loader falling behind, or a pause such as logging"
              : "a pause such as logging, or the loader starting an epoch",
          "A range around the wait for each batch would tell which. Move periodic work to another thread. " +
              loader};
}

}  // namespace

std::optional<Explanation> other_work_in(const RankResult& rank, const Step& usual, const Step& slow) {
  const StepClass grown = largest(growth(usual, slow));
  const auto mean = [](const Step& sum, Tally tally) {
    return static_cast<double>(sum.tallies[tally]) / static_cast<double>(sum.count);
  };
  const double copied_out = mean(slow, Tally::to_host_bytes) - mean(usual, Tally::to_host_bytes);
  if (copied_out >= kLargeReadBack && grown != StepClass::gpu)
    return Explanation{
        sformat("Each copies {} out of the GPU: a checkpoint.", bytes_text(copied_out)),
        "Save asynchronously (copy to pinned memory, and write from another thread), or less often."};
  const auto compiling = [](const Step& sum) { return time_in(sum, Topic::compile_call) / sum.count; };
  if (compiling(slow) > kMoreCompiling * compiling(usual) &&
      (grown == StepClass::host || grown == StepClass::input || grown == StepClass::launch))
    return Explanation{"The host loads new GPU code in them: a recompile, or a first use of a kernel.",
                       recompile_advice(rank)};
  const double kernels = mean(slow, Tally::kernels) / std::max(mean(usual, Tally::kernels), 1.0);
  if (kernels > kMoreKernels)
    return Explanation{
        sformat("They run {:.1f} times the usual number of kernels, as in an evaluation phase.", kernels),
        "If that is evaluation, run it less often or on fewer batches."};
  return std::nullopt;
}

Explanation explain_slowness(const RankResult& rank, const SlowSteps& steps) {
  const Step &usual = steps.usual, &slow = steps.slow;
  if (!slow.measured)
    return {"The kernels were not traced, so the cause is unknown.",
            "Capture the next one: stepscope control DIR capture."};
  if (const auto work = other_work_in(rank, usual, slow)) return *work;
  const StepClass grown = largest(growth(usual, slow));
  switch (grown) {
    case StepClass::gpu:
      return {"The same kernels run longer.",
              "Look for larger inputs in those steps, or for throttling or another process on the GPU."};
    case StepClass::input: {
      const auto [reading, remedy] = explain_reading(rank, steps.reading);
      return {sformat("The host is silent for about {}, and then a batch arrives: {}.",
                      duration_text(slow.mean_length() - usual.mean_length()), reading),
              remedy};
    }
    case StepClass::host:
      return {"The host pauses, making no CUDA call.",
              "Look for logging, garbage collection or file writes at those steps, and move them to another "
              "thread."};
    case StepClass::unknown:
      return {"The records do not show why.",
              slow.idle[IdleCause::queued] > slow.idle[IdleCause::unexplained]
                  ? "Check for other processes on the GPU, and for streams that wait on another GPU."
                  : "Record with API calls (stepscope run --mode trace)."};
    default:
      return {sformat("The extra time goes to {}.", cause_phrase(grown)),
              "Open the slowest step's timeline with stepscope report."};
  }
}

void explain_steps(Finding& finding, const RankResult& rank, const Step& usual, const Step& slow,
                   const std::vector<const Step*>& listed, const Explanation& guess) {
  const StepClass grown = slow.measured ? largest(growth(usual, slow)) : StepClass::host;
  const bool silent = slow.measured ? grown == StepClass::input || grown == StepClass::host
                                    : over_half(slow.time(Tally::host_silent_ns),
                                                slow.length - usual.mean_length() * slow.count);
  const bool hosts_doing = grown == StepClass::input || grown == StepClass::host ||
                           grown == StepClass::launch || grown == StepClass::sync ||
                           grown == StepClass::allocator;
  HostEvidence evidence = hosts_doing ? evidence_of_slow_steps(rank, listed) : HostEvidence{};
  finding.remedy = guess.second;
  if (!silent || evidence.sites.empty()) {
    finding.evidence += " " + guess.first;
    finding.sites = std::move(evidence.sites);
    return;
  }
  // A batch follows any pause, so only the frames can show that it is the loader's.
  const bool feeds_batch = evidence.sites.front().phase == HostPhase::loader;
  finding.evidence += " The host makes no CUDA call meanwhile.";
  finding.remedy = "Move that work to another thread, or do it less often.";
  add_sites(finding, rank, std::move(evidence), feeds_batch);
}

Finding describe_slow_steps(const RankFacts& facts) {
  const SlowSteps& steps = *facts.slow;
  const Step &usual = steps.usual, &slow = steps.slow;
  const Step& slowest = *std::ranges::max(
      steps.listed, {}, [](const Step* step) { return std::pair(step->measured, step->mean_length()); });
  Finding finding{.evidence = sformat("{} {} against the usual {}.", which_steps(steps),
                                      duration_text(slow.mean_length()), duration_text(usual.mean_length())),
                  .example = Interval{slowest.start, slowest.end},
                  .in_every_step = false};
  explain_steps(finding, facts.rank, usual, slow, steps.listed, explain_slowness(facts.rank, steps));
  return finding;
}

std::optional<Finding> rules::slow_steps(const RankFacts& facts) {
  if (!facts.slow || ratio(facts.slow->lost, facts.sum.mean_length()) < kNotable) return std::nullopt;
  Finding finding = describe_slow_steps(facts);
  claim_the_rest(facts, facts.slow->lost, facts.slow->lost_to, finding);
  return finding;
}

}  // namespace stepscope::analysis
