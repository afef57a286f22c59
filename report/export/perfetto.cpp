#include <algorithm>
#include <tuple>

#include "analysis/model/api_names.h"
#include "analysis/timeline/launch_join.h"
#include "report/activity/labels.h"
#include "report/export/export.h"
#include "report/export/stack_slices.h"
#include "report/export/trace_events.h"
#include "report/step_parts.h"
#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

/// Nearly every kernel follows a tiny queued gap, which would double the file and show nothing.
constexpr Duration kShortestQueuedGap = 20us;
/// A clock that starts with the recording shows less than this at the first step. Others count from the boot
/// or from 1970, where a double has no nanoseconds left, so their origin leaves room for start-up.
constexpr Duration kLatestFirstStep = 24h, kRoomForStartup = 1h;

/// Numbers that must be unique across the ranks.
struct Serials {
  TraceEvents::Row row = 0;
  std::int64_t arrow = 0;
};

std::string process_name(const analysis::RankResult& rank) {
  const std::string& host = rank.info.process.host;
  return sformat("Rank {} ({}GPU {})", rank.rank, host.empty() ? "" : host + ", ", rank.info.device);
}

std::string step_name(const Step& step) {
  if (step.source == StepSource::none) return "No loop";
  if (step.count > 1) return sformat("Steps {} to {}", step.number(), step.number() + step.count - 1);
  return sformat("Step {}{}", step.number(), step.warmup ? " (warm-up)" : step.slow ? " (slow)" : "");
}

class RankWriter {
 public:
  RankWriter(JsonWriter& json, TraceEvents& events, const analysis::RankResult& rank,
             const Playback& playback, Interval part, Serials& serials)
      : json_(json),
        events_(events),
        rank_(rank),
        playback_(playback),
        names_(*playback.names),
        part_(part),
        serials_(serials),
        labels_(rank, names_) {}

  void write() {
    for (const Step& step : rank_.steps) write_step(step);
    play_with_gaps(
        playback_, rank_.info.gpu,
        [&](const Activity& stretch, Time until) { write_stretch(stretch, until); },
        [&](const analysis::IdleGap& gap) { write_gap(gap); });
    // A slice has to be written before those inside it.
    sort_by(ranges_,
            [](const Range& range) { return std::tuple(range.thread, range.start, -to_ns(range.end)); });
    for (const Range& range : ranges_)
      if (const auto when = shown({range.start, range.end}))
        events_.slice({TrackKind::ranges, range.thread}, *when, "nvtx", names_[range.name], [] {});
    for (const StackSlices::Slice& slice : stacks_.slices())
      if (const auto when = shown(slice.when))
        events_.slice(
            {slice.process == HostProcess::worker ? TrackKind::worker : TrackKind::python, slice.thread},
            *when, "host", stacks_.name(slice), [] {});
  }

 private:
  /// What lies within the exported part of the run.
  std::optional<Interval> shown(Interval when) const {
    if (when.end < part_.start || when.start >= part_.end) return std::nullopt;
    return Interval{std::max(when.start, part_.start), std::min(when.end, part_.end)};
  }

  void write_step(const Step& step) {
    const auto when = shown({step.start, step.end});
    if (!when) return;
    events_.slice({TrackKind::steps}, *when, "step", step_name(step), [&] {
      json_.field("class", name_of(step.step_class));
      json_.field("step_ms", step.mean_length());
      for (const auto& [name, time] : parts_of(step))
        if (step.measured && time > Duration{}) json_.field(sformat("{}_ms", name), time / step.count);
    });
  }

  void write_gap(const analysis::IdleGap& gap) {
    if (gap.cause == IdleCause::queued && gap.when.length() < kShortestQueuedGap) return;
    if (const auto when = shown(gap.when))
      events_.slice({TrackKind::idle}, *when, "idle", name_of(gap.cause), [] {});
  }

  void write_stretch(const Activity& stretch, Time until) {
    ranges_.insert(ranges_.end(), stretch.ranges.begin(), stretch.ranges.end());
    for (const HostSample& sample : stretch.samples) stacks_.add(sample);
    auto call = stretch.calls.begin();
    launches_.feed(stretch, until, [&](const GpuOp& op, analysis::LaunchJoin::Match match) {
      for (; call != stretch.calls.end() && call->start <= op.start; ++call) write_call(*call);
      write_op(op, match.launch);
    });
    for (; call != stretch.calls.end(); ++call) write_call(*call);
    for (const CounterSample& sample : stretch.counters)
      if (part_.holds(sample.start)) events_.counter(name_of(sample.counter), sample.start, sample.value);
  }

  /// A launch's tag is its row, until the arrow to its first op has been drawn.
  void write_call(const ApiCall& call) {
    const auto when = shown({call.start, call.end});
    if (!when) return;
    const TraceEvents::Row row = events_.slice({TrackKind::calls, call.thread}, *when, "cuda_call",
                                               analysis::plain_call_name(names_[call.name]),
                                               [&] { json_.field("correlation", call.correlation); });
    auto* launch = launches_.find(call.correlation).launch;
    if (launch != nullptr && launch->call.start == call.start && part_.holds(call.start)) launch->tag = row;
  }

  void write_op(const GpuOp& op, analysis::LaunchJoin::Launch* launch) {
    const auto when = shown({op.start, op.end});
    if (!when) return;
    const OpLabels::Label label = labels_.of(op);
    const TraceEvents::Row row = events_.slice({TrackKind::stream, op.stream}, *when, name_of(label.part),
                                               label.text, [&] { write_details(op); });
    if (launch != nullptr && launch->tag != 0)
      events_.arrow(++serials_.arrow, std::exchange(launch->tag, 0), launch->call.start, row, when->start);
  }

  void write_details(const GpuOp& op) {
    json_.field("correlation", op.correlation);
    if (op.bytes > 0) json_.field("bytes", op.bytes);
    if (op.shape.blocks == 0) return;
    json_.field("blocks", op.shape.blocks);
    json_.field("threads", op.shape.threads);
  }

  JsonWriter& json_;
  TraceEvents& events_;
  const analysis::RankResult& rank_;
  const Playback& playback_;
  const Names& names_;
  Interval part_;
  Serials& serials_;
  OpLabels labels_;
  analysis::LaunchJoin launches_{names_};
  std::vector<Range> ranges_;
  StackSlices stacks_{names_};
};

/// The earliest start of a recording, on the first rank's clock. Viewers drop events before time 0.
Time origin_of(const ExportSource& source) {
  Time origin = kMaxTime;
  for (const std::size_t index : source.ranks) {
    const std::vector<Step>& steps = source.job.ranks[index].steps;
    const Time first = steps.empty() ? Time{} : steps.front().start;
    const Time start = first >= Time{} && first < Time{kLatestFirstStep} ? Time{} : first - kRoomForStartup;
    origin = std::min(origin, start + source.job.peers.ranks[index].shift);
  }
  return origin;
}

}  // namespace

void write_perfetto(std::ostream& out, const ExportSource& source) {
  JsonWriter json(out);
  const Time job_origin = origin_of(source);
  // A row that shares its number with a process is shown as its main thread.
  Serials serials{.row = static_cast<TraceEvents::Row>(source.job.ranks.size())};
  json.object([&] {
    json.object("otherData", [&] { json.field("exporter", "stepscope"); });
    json.array("traceEvents", [&] {
      for (const std::size_t index : source.ranks) {
        const analysis::RankResult& rank = source.job.ranks[index];
        const Playback playback = source.open(rank);
        const Time origin = job_origin - source.job.peers.ranks[index].shift;
        const Interval part{std::max(origin, playback.options.part.start), playback.options.part.end};
        TraceEvents events(json, static_cast<std::int64_t>(index) + 1, process_name(rank), origin,
                           serials.row);
        RankWriter(json, events, rank, playback, part, serials).write();
      }
    });
  });
}

}  // namespace stepscope::report
