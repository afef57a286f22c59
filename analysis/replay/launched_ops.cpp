#include "analysis/replay/launched_ops.h"

namespace stepscope::analysis {

LaunchedOps::LaunchedOps(const StepView& view) : period_(view.when.length()) {
  const LaunchOrder& order = *view.launches;
  const std::size_t end = order.count_before(view.launched.end);
  ops_.reserve(view.ops.size());
  std::size_t first = order.count_before(view.launched.start);
  // A capture's first step can begin with work that was launched before the capture.
  while (first > 0 && !order[first - 1].has_launch && order[first - 1].start >= view.when.start) --first;
  for (std::size_t i = first; i < end; ++i) {
    const std::ptrdiff_t in_view = order.place(i) - view.ops.begin();
    const bool priced = in_view >= 0 && in_view < std::ssize(view.savings);
    const std::uint8_t stream = number_of(order[i].stream);
    std::vector<OpIndex>& on_stream = streams_[stream].ops;
    const OpIndex previous = on_stream.empty() ? kNoOp : on_stream.back();
    on_stream.push_back(count());
    ops_.push_back({&order[i], priced ? view.savings[in_view] : Saving{}, previous, stream});
  }
}

std::uint8_t LaunchedOps::number_of(std::uint32_t stream) {
  const auto known =
      static_cast<std::size_t>(std::ranges::find(streams_, stream, &Stream::id) - streams_.begin());
  if (known == streams_.size() && known < kMostStreams) streams_.push_back({stream});
  return static_cast<std::uint8_t>(std::min(known, kMostStreams - 1));
}

Time LaunchedOps::end_of(OpIndex op) const {
  const OpIndex steps_back = op >= 0 ? 0 : (count() - 1 - op) / count();
  return ops_[op + steps_back * count()].work->end - steps_back * period_;
}

OpIndex LaunchedOps::previous(OpIndex op) const {
  return ops_[op].previous != kNoOp ? ops_[op].previous : streams_[stream(op)].ops.back() - count();
}

OpIndex LaunchedOps::last_done(OpIndex next, Time time, std::size_t except_stream) const {
  OpIndex last = kNoOp;
  for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
    if (stream == except_stream) continue;
    const std::vector<OpIndex>& ops = streams_[stream].ops;
    for (const OpIndex shift : {0, -count()}) {
      const auto running = std::ranges::partition_point(
          ops, [&](OpIndex op) { return op + shift < next && end_of(op + shift) <= time; });
      if (running == ops.begin()) continue;
      if (last == kNoOp || end_of(running[-1] + shift) > end_of(last)) last = running[-1] + shift;
      break;
    }
  }
  return last;
}

}  // namespace stepscope::analysis
