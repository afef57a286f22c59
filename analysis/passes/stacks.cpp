// Sums up the host's samples by stack, and by what the GPU was doing meanwhile.
#include "analysis/passes/passes.h"

namespace stepscope::analysis {
namespace {

/// Whether a sample shows the line that made a blocking call. Reading a stack takes longer than the shortest
/// calls do, so for those it is enough that the two overlap, and that the thread was not running Python.
bool shows_call(const HostSample& sample, Interval call) {
  constexpr int kReadingsInLongCall = 4;  // Most samples that touch a call this long lie wholly inside it.
  if (sample.process != HostProcess::main || sample.holder != kNoName) return false;
  if (sample.start >= call.start && sample.end <= call.end) return true;
  return call.length() < kReadingsInLongCall * (sample.end - sample.start) && sample.start < call.end &&
         sample.end > call.start && sample.reason != HostReason::python;
}

/// The first of some stretches in order that ends after `time`.
template <class Stretch>
auto first_ending_after(std::span<const Stretch> stretches, Time time) {
  return std::ranges::upper_bound(stretches, time, {}, [](const Stretch& one) { return one.when.end; });
}

Occasion occasion_at(const StepView& view, Time time) {
  const auto gap = first_ending_after(view.gaps, time);
  if (gap == view.gaps.end() || gap->when.start > time) return Occasion::other;
  switch (gap->cause) {
    case IdleCause::input: return Occasion::input;
    case IdleCause::host: return Occasion::host;
    case IdleCause::launch: return Occasion::launch;
    case IdleCause::allocator: return Occasion::allocator;
    default: return Occasion::other;
  }
}

/// The idle time that follows from each of the host's spans. Only blocking calls have any.
std::vector<Duration> idle_after_spans(const StepView& view, const Step& step) {
  const std::span<const HostSpan> spans = view.host_spans;
  const auto blocks = [](const HostSpan& span) { return span.kind == HostSpan::Kind::waiting; };
  std::vector<Duration> idle(spans.size());
  auto call = spans.end();
  for (const IdleGap& gap : view.gaps) {
    if (gap.host != HostState::drain) continue;
    if (!gap.resumes_drain)
      call = std::find_if(first_ending_after(spans, gap.when.start), spans.end(), blocks);
    if (call != spans.end()) idle[call - spans.begin()] += gap.when.length();
  }
  // The longer a call waited, the further ahead the host would have been.
  for (std::size_t i = 0; i < spans.size(); ++i)
    if (blocks(spans[i]))
      idle[i] += scaled(step.time(Tally::refill_ns),
                        ratio(overlap(spans[i].when, view.when), step.time(Tally::host_wait_ns)));
  return idle;
}

/// A long wait is sampled more often than a short one, and need not cost more. So a sample counts for the
/// idle time that its call caused, divided by the chance that such a call is sampled.
void blame_blocking_calls(const StepView& view, Step& step) {
  constexpr Duration kLongestReading = 1ms;
  const std::vector<Duration> idle = idle_after_spans(view, step);
  for (std::size_t i = 0; i < idle.size(); ++i) {
    if (idle[i] == Duration{}) continue;
    const Interval call = view.host_spans[i].when;
    for (const HostSample& sample : view.others->in<HostSample>({call.start - kLongestReading, call.end})) {
      if (!shows_call(sample, call)) continue;
      const double cost = ratio(idle[i], call.length() + (sample.end - sample.start));
      step.stacks.push_back(
          {sample.stack, Occasion::sync, HostReason::gpu, 0, 1, scaled(sample.weight, cost)});
    }
  }
}

}  // namespace

void measure_stacks(const StepView& view, Step& step) {
  if (view.others == nullptr || view.others->in<HostSample>(kAllTime).empty()) return;
  for (const HostSample& sample : view.records<HostSample>()) {
    StackShare share = share_of(sample, occasion_at(view, sample.start));
    // A wait for the GPU looks like native code or a lock, and only the call's record shows what it is.
    const auto span = first_ending_after(view.host_spans, sample.start);
    if (span != view.host_spans.end() && span->kind != HostSpan::Kind::silent &&
        shows_call(sample, span->when))
      share.reason = HostReason::gpu;
    step.stacks.push_back(share);
  }
  blame_blocking_calls(view, step);
  normalize(step.stacks);
}

}  // namespace stepscope::analysis
