#include "agent/pipeline/status.h"

#include <utility>

#include "agent/base/own_memory.h"
#include "trace/cpu_meter.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// Totals cost a row for each kernel. They are stored often at first, so that a job that is killed early has
/// them, and then each time that the run has grown by a quarter.
Duration totals_period(Duration elapsed) { return std::clamp<Duration>(elapsed / 4, 1s, 30s); }

}  // namespace

void Status::count_time(Time now, RecordingLevel level) {
  if (now <= counted_until_) return;
  const Duration passed = now - std::exchange(counted_until_, now);
  const bool traced = level == RecordingLevel::gpu;
  status_.cost.elapsed += passed;
  if (traced) status_.cost.traced += passed;
  if (traced && !in_window_) ++windows_;
  in_window_ = traced;
  interrupted_ |= !traced;
}

void Status::refresh(Time now, std::int64_t collector_bytes) {
  status_.updated = now;
  status_.state = analysis_.stalls().silent(now) ? analysis::kSilentState : governor_.state();
  status_.stall = analysis_.stalls().stall();
  AgentCost& cost = status_.cost;
  cost.cpu = meter_thread_cpu();
  cost.records = job_.records;
  cost.dropped = losses().total();
  cost.memory_bytes = heap_bytes() + collector_bytes;
  cost.bytes_written = writer_.bytes_written();
  governor_.report(cost);
  status_.communicators.clear();
  for (const auto& [id, count] : job_.communicators) status_.communicators.push_back(count);
}

void Status::store_totals(Time now) {
  if (std::exchange(records_at_totals_, analysis_.records()) != analysis_.records() || status_.finished)
    analysis_losses_ = analysis_.store_totals();
  if (!interrupted_) return;
  const AgentCost& cost = status_.cost;
  writer_.add(sink::DiagnosticRow{
      .time = now,
      .severity = sink::Severity::info,
      .id = "coverage",
      .message =
          sformat("Kernels were traced for {} of {} ({}), in {}. The time outside them is not idle time; "
                  "STEPSCOPE_COVERAGE lists their edges.",
                  duration_text(cost.traced), duration_text(cost.elapsed),
                  percent_text(ratio(cost.traced, cost.elapsed)), count_text(windows_, "window")),
      .replaces = true});
}

void Status::commit(Time now, std::int64_t collector_bytes) {
  const bool was_stalled = status_.stall.has_value();
  refresh(now, collector_bytes);
  // The totals say where a stalled job stands, and it may be killed at any moment.
  if (status_.stall.has_value() != was_stalled) analysis_losses_ = analysis_.store_totals();
  if (now >= next_totals_) {
    next_totals_ = now + totals_period(status_.cost.elapsed);
    store_totals(now);
  }
  if (now >= next_update_) {
    next_update_ = now + kAboutASecond;
    analysis_.update(status_, losses());
  }
  writer_.commit(status_, losses());
}

void Status::close(Time now, std::int64_t collector_bytes, std::string_view state) {
  status_.finished = true;
  store_totals(now);
  refresh(now, collector_bytes);
  status_.state = state;
  writer_.close(status_, losses());
  analysis_.update(status_, losses());
}

}  // namespace stepscope::agent
