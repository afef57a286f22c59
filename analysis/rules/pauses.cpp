// Now and then the job stops for far longer than a step. The means leave that time out, so no other finding
// counts it.
#include "analysis/model/paces.h"
#include "analysis/rules/site_words.h"
#include "analysis/rules/words.h"
#include "trace/sort.h"

namespace stepscope::analysis {
namespace {

/// The pauses that are like the one in which the middle of the paused time lies. Jitter would blur their
/// length and their period.
std::vector<const Step*> chief_pauses(const RankResult& rank, const Paces& paces) {
  constexpr int kAlikeFactor = 4;  // One checkpoint can take several times as long as the next.
  std::vector<const Step*> pauses;
  Duration left{};
  for (const Step& step : rank.steps) {
    if (!is_pause(rank, step) || paces.excess(step) == 0ns) continue;
    pauses.push_back(&step);
    left += paces.excess(step) / 2;
  }
  const auto each = [&](const Step* step) { return paces.excess(*step) / step->count; };
  sort_by(pauses, each);
  Duration middle{};
  for (auto pause = pauses.begin(); pause != pauses.end() && left >= 0ns; ++pause) {
    middle = each(*pause);
    left -= paces.excess(**pause);
  }
  std::erase_if(pauses, [&](const Step* step) { return each(step) * kAlikeFactor < middle; });
  sort_by(pauses, [](const Step* step) { return step->start; });
  return pauses;
}

/// "Every 1,000 steps (53 s) the job pauses for 20 s, 6 times from step 1,050 on".
std::string when_it_pauses(const std::vector<const Step*>& pauses, std::int64_t count, Duration each) {
  const Step &first = *pauses.front(), &last = *pauses.back();
  if (count == 1)
    return sformat("At {}, the job pauses once for {}", moment_text(first), duration_text(each));
  const std::string times =
      sformat("{} times from step {} on", number_text(count), number_text(first.number()));
  // Thinning sums old pauses, and only those that are still apart show the period.
  std::vector<const Step*> apart;
  std::ranges::copy_if(pauses, std::back_inserter(apart), [](const Step* step) { return step->count == 1; });
  const std::int64_t period = period_of(apart);
  const Duration between = (last.end - first.start - last.mean_length()) / (count - 1);
  if (period > 0)
    return sformat("Every {} steps ({}) the job pauses for {}, {}", number_text(period),
                   duration_text(between), duration_text(each), times);
  return sformat("The job pauses for about {}, {}, {} apart{}", duration_text(each), times,
                 duration_text(between), count > 2 ? " on average" : "");
}

struct PauseCause {
  StepClass step_class = StepClass::unknown;
  std::string evidence, remedy;
};

/// `paused` sums the traced pauses or, if there are none, the others.
PauseCause explain_pauses(const RankResult& rank, const Step& usual, const Step& paused) {
  const auto fills = [&](Tally tally) { return over_half(paused.time(tally), paused.length); };
  StepClass cause = paused.measured                ? largest(growth(usual, paused))
                    : fills(Tally::host_silent_ns) ? StepClass::host
                                                   : StepClass::unknown;
  // A batch follows any pause, so only a range can show a slow loader.
  if (cause == StepClass::input &&
      !over_half(time_loading(paused, *rank.names), paused.idle[IdleCause::input]))
    cause = StepClass::host;
  if (const auto work = paused.measured ? other_work_in(rank, usual, paused) : std::nullopt)
    return {cause, work->first, work->second};
  if (cause == StepClass::host)
    return {
        cause, "The host makes no CUDA call meanwhile.",
        "Look at what the job does at those steps: a checkpoint, logging, or a loader that starts its next "
        "epoch. Do it on another thread, or less often."};
  if (cause == StepClass::communication)
    return {cause, "The GPU waits in a collective meanwhile.",
            "Another rank may be the one that pauses, as when it alone saves or evaluates. Analyze each "
            "rank's file by itself to find it."};
  if (paused.measured) {
    auto [evidence, remedy] =
        explain_slowness(rank, {.usual = usual, .slow = paused, .reading = PauseReading::loader});
    return {cause, std::move(evidence), std::move(remedy)};
  }
  return {cause,
          fills(Tally::host_launch_ns) ? "The host goes on launching work meanwhile, as in an evaluation."
          : fills(Tally::host_wait_ns)
              ? "The host waits for the GPU meanwhile, which may be working or waiting for another rank."
              : "Kernels were not traced then, so the cause is unknown.",
          "Trace the kernels of the next one: stepscope control DIR capture."};
}

}  // namespace

std::optional<Finding> rules::pauses(const RankFacts& facts) {
  const RankResult& rank = facts.rank;
  const Ledger& ledger = rank.ledger;
  const Duration lost = ledger.evidence.pauses;
  if (ratio(lost, ledger.in_loop()) < kNotable) return std::nullopt;
  const Paces paces(rank.steps);
  const std::vector<const Step*> pauses = chief_pauses(rank, paces);
  if (pauses.empty()) return std::nullopt;

  Step traced{.count = 0}, untraced{.count = 0};
  Duration excess{};
  for (const Step* pause : pauses) {
    merge(pause->measured ? traced : untraced, *pause);
    excess += paces.excess(*pause);
  }
  const std::int64_t count = traced.count + untraced.count;
  const Step& paused = traced.count > 0 ? traced : untraced;
  const PauseCause cause = explain_pauses(rank, facts.sum, paused);
  const std::string share = share_of_run_text(ledger, lost);
  const StepClass otherwise = rank.verdict.step_class;
  const std::string between = otherwise == StepClass::gpu ? "; between pauses its steps keep the GPU busy"
                              : otherwise == StepClass::unknown
                                  ? ""
                                  : sformat("; its steps lose time to {} too", cause_phrase(otherwise));
  const Step& example = **std::ranges::max_element(
      pauses, {}, [](const Step* step) { return std::pair(step->measured, step->mean_length()); });
  Finding finding{.recoverable = lost / std::max<std::int64_t>(ledger.step_count, 1),
                  .speedup_ceiling = speedup_ceiling(ledger.in_loop(), lost),
                  .headline = sformat("the job pauses for {}{}.", share, between),
                  .evidence = sformat("{}: {}.", when_it_pauses(pauses, count, excess / count), share),
                  .step_class = cause.step_class == StepClass::gpu ? StepClass::unknown : cause.step_class,
                  .example = Interval{example.start, example.end},
                  .in_every_step = false,
                  .onset = {{pauses.front()->index, pauses.front()->start}}};
  explain_steps(finding, rank, facts.sum, paused, pauses, {cause.evidence, cause.remedy});
  const auto in_loader = [](const Site& site) {
    return site.phase == HostPhase::loader && over_half(site.share, 1.0);
  };
  if (cause.step_class == StepClass::host && std::ranges::any_of(finding.sites, in_loader))
    finding.step_class = StepClass::input;
  return finding;
}

}  // namespace stepscope::analysis
