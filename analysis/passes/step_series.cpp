#include "analysis/passes/step_series.h"

#include "analysis/passes/passes.h"
#include "trace/statistics.h"

namespace stepscope::analysis {
namespace {

/// Warm-up is judged once this many steps have taken this long. More steps give a better steady state to
/// compare with, but a job with long steps should not wait long for its first verdict.
constexpr std::array<std::pair<std::size_t, Duration>, 3> kEnoughForWarmup{{{64, 0s}, {16, 20s}, {4, 150s}}};
/// With fewer, the first step would be all of the earlier half, and nothing could show that warm-up is over.
constexpr std::size_t kFewestEarlySteps = 4;
/// A step is unlike the steady ones if it is this many median deviations away, which chance rarely gives.
constexpr int kFarDeviations = 5;
/// Steady steps can be identical, so it must also differ by enough to matter: in length, or in ops.
constexpr double kLeastLengthChange = 0.15, kLeastOpsChange = 0.02, kFewestOpsChanged = 2;
/// Some jobs allocate in every step, so warm-up takes a multiple of that and a visible part of a step more.
constexpr double kUsualSettlingQuantile = 0.75;
constexpr int kSettlingFactor = 2, kSettlingPartsOfStep = 20;
/// Two long steps this close in length are taken for the same recurring pause.
constexpr double kSamePause = 0.1;

/// How many steps before, and after, a step is compared with. Those after it delay the live verdict.
constexpr std::size_t kStepsBefore = 32, kStepsAfter = 8;
/// Fewer neighbours than this show no usual length, and fewer later steps show no new pace.
constexpr std::size_t kFewestNeighbours = 2, kFewestForNewPace = 3;
/// A slow step exceeds its neighbours by this factor and by this time. Less is jitter.
constexpr double kSlowFactor = 1.5;
constexpr Duration kSlowMargin = 2ms;
/// It has to exceed most of its neighbours, so a job whose steps alternate in length has no slow ones.
constexpr double kMostNeighbours = 0.7;
/// A quarter of the later steps being short again shows that the old pace has come back.
constexpr double kQuickestLaterSteps = 0.25;
/// A hole reads as unexplained idle time. Past this share of a step, it outweighs all that was recorded.
constexpr double kMostlyUnexplained = 0.5;

bool far_longer(Duration length, const std::vector<Duration>& others, double quantile_of_others) {
  const Duration usual = quantile(others, quantile_of_others);
  return length > scaled(usual, kSlowFactor) && length > usual + kSlowMargin;
}

/// Time that a job spends once, growing its memory pool and loading kernels.
Duration settling_time(const Step& step) {
  Duration time = step.idle[IdleCause::allocator];
  for (const Share& share : step.shares)
    if (share.topic == Topic::compile_call) time += share.time;
  return time;
}

}  // namespace

void StepSeries::on_step(const StepView& view) {
  if (view.bounds.source == StepSource::none) {
    if (!view.damaged) emit_(measure_step(view));
    return;
  }
  if (view.damaged) {
    ++torn_;
    return;
  }
  waiting_.push_back({measure_step(view), view.ops.size(), view.has_hole});
  refine(view, waiting_.back().step);
  const Duration span = waiting_.back().step.end - waiting_.front().step.end;
  for (const auto& [steps, time] : kEnoughForWarmup)
    if (!warm_ && waiting_.size() >= steps && span >= time) find_warmup();
  if (warm_) release(false);
}

void StepSeries::add(Step step) {
  if (step.source == StepSource::none) {
    release(true);
    return emit_(std::move(step));
  }
  warm_ = true;
  waiting_.push_back({std::move(step), 0, false});
  if (recent_.size() + waiting_.size() > kFewestForNewPace) release(false);
}

void StepSeries::on_recording_stopped() {
  if (!warm_ && !waiting_.empty()) find_warmup();
  release(true);
}

void StepSeries::on_new_loop() {
  on_recording_stopped();
  warm_ = false;
  recent_.clear();
}

std::optional<Duration> StepSeries::usual_length() const {
  std::vector<Duration> lengths;
  lengths.reserve(recent_.size());
  for (const Seen& seen : recent_) lengths.push_back(seen.length);
  if (!lengths.empty()) return median(std::move(lengths));
  return waiting_.empty() ? std::nullopt : std::optional(waiting_.back().step.length);
}

std::vector<Step> StepSeries::early_steps() const {
  std::vector<Step> steps;
  if (warm_ || waiting_.size() < kFewestEarlySteps) return steps;
  StepSeries copy([&](Step step) { steps.push_back(std::move(step)); });
  copy.waiting_ = waiting_;
  copy.find_warmup();
  // Warm-up that fills the earlier half may go on in the later one.
  if (!copy.waiting_[waiting_.size() / 2 - 1].step.warmup) copy.release(true);
  return steps;
}

/// The later half stands for the steady state. Warm-up lasts while the first steps differ from it.
void StepSeries::find_warmup() {
  warm_ = true;
  const std::size_t half = waiting_.size() / 2;
  std::vector<Duration> lengths, settling;
  std::vector<double> ops;
  for (std::size_t i = half; i < waiting_.size(); ++i) {
    lengths.push_back(waiting_[i].step.length);
    settling.push_back(settling_time(waiting_[i].step));
    ops.push_back(static_cast<double>(waiting_[i].ops));
  }
  const Duration usual = median(lengths);
  const Duration noise =
      std::max(scaled(usual, kLeastLengthChange), kFarDeviations * median_deviation(lengths));
  const Duration most_settling =
      kSettlingFactor * quantile(settling, kUsualSettlingQuantile) + usual / kSettlingPartsOfStep;
  const double usual_ops = median(ops);
  const double ops_noise =
      std::max({kLeastOpsChange * usual_ops, kFarDeviations * median_deviation(ops), kFewestOpsChanged});
  for (std::size_t i = 0; i < half; ++i) {
    const Step& step = waiting_[i].step;
    // After the first, a long step that comes again later is a pause of the loop itself.
    const bool recurs = i > 0 && std::ranges::any_of(lengths, [&](Duration later) {
                          return std::abs(ratio(later, step.length) - 1) < kSamePause;
                        });
    // The first step has no step before it, so it can lack the wait that begins the others.
    const bool differs = (step.length > usual + noise && !recurs) ||
                         (i == 0 && step.length < usual - noise) ||
                         std::abs(static_cast<double>(waiting_[i].ops) - usual_ops) > ops_noise ||
                         settling_time(step) > most_settling;
    if (differs)
      for (std::size_t j = 0; j <= i; ++j) waiting_[j].step.warmup = true;
    else if (i > 0)
      break;
  }
}

std::optional<bool> StepSeries::first_is_slow(bool no_more_steps) const {
  const Step& step = waiting_.front().step;
  if (step.warmup || step.length <= kSlowMargin) return false;
  std::vector<Duration> around, after;
  around.reserve(kStepsBefore);
  for (const Seen& seen : recent_) around.push_back(seen.length);
  for (std::size_t i = 1; i < waiting_.size() && (i <= kStepsAfter || around.size() < kStepsBefore); ++i) {
    if (i <= kStepsAfter) after.push_back(waiting_[i].step.length);
    if (around.size() < kStepsBefore) around.push_back(waiting_[i].step.length);
  }
  if (around.size() < kFewestNeighbours || !far_longer(step.length, around, kMostNeighbours)) return false;
  if (!step.measured) {
    // A host that runs ahead of the GPU can stop without holding it up. Then the next steps make up for it.
    const Duration usual = median(around);
    Duration length = step.length;
    std::size_t quick = 0;
    for (; quick < after.size() && after[quick] < usual; ++quick) length -= usual - after[quick];
    if (!far_longer(length, around, kMostNeighbours) || waits_for_earlier_steps(step)) return false;
    if (quick == after.size() && quick < kStepsAfter && !no_more_steps) return std::nullopt;
  }
  // If the steps after it are as long, the job has changed pace, which is another matter.
  if (!after.empty() && far_longer(step.length, after, kQuickestLaterSteps)) return true;
  if (after.size() < kStepsAfter && !no_more_steps) return std::nullopt;
  // Where the steps after it are too few to show a new pace, the one before it may.
  return after.size() < kFewestForNewPace &&
         (recent_.empty() || recent_.back().slow || far_longer(step.length, {recent_.back().length}, 0));
}

/// If the host did not wait in the step before, the GPU's work piled up, and a wait for it is no loss.
bool StepSeries::waits_for_earlier_steps(const Step& step) const {
  return !recent_.empty() && !recent_.back().waited && 2 * step.time(Tally::host_wait_ns) > step.length;
}

void StepSeries::release(bool no_more_steps) {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const std::optional<bool> slow = first_is_slow(no_more_steps);
    if (!slow) return;
    auto& [step, ops, has_hole] = waiting_.front();
    step.slow = *slow;
    // A step that spans a hole in the recording only seems slow. It has lost ops, or is mostly the hole.
    const std::size_t usual_ops = !recent_.empty() ? recent_.back().ops : waiting_.back().ops;
    const bool mostly_hole = ratio(step.idle[IdleCause::unexplained], step.length) > kMostlyUnexplained;
    if (step.slow && has_hole && (ops != usual_ops || mostly_hole)) {
      ++torn_;
      continue;
    }
    if (!step.warmup)
      recent_.push_back(
          {step.length, step.slow ? usual_ops : ops, step.slow, step.tallies[Tally::host_wait_ns] > 0});
    if (recent_.size() > kStepsBefore) recent_.pop_front();
    emit_(std::move(step));
  }
}

}  // namespace stepscope::analysis
