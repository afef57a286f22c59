// The words that the fleet's text and its page share.
#pragma once

#include <string>

#include "analysis/fleet/fleet.h"

namespace stepscope::report {

inline constexpr double kSecondsInAnHour = 3600;

/// "1,204", "37.5", "0.012": GPU-hours or money.
std::string amount_text(double amount);
inline std::string hours_text(double seconds) { return amount_text(seconds / kSecondsInAnHour); }
/// "waiting for data", "start-up".
std::string_view waste_label(analysis::Waste cause);
/// The scheduler's id, or else our own.
inline const std::string& job_label(const analysis::FleetJob& job) {
  return job.job_id.empty() ? job.id : job.job_id;
}

/// "12 jobs wasted 341 of 1,020 observed GPU-hours (33%), at a cost of 852."
std::string fleet_headline(const analysis::Fleet& fleet);
/// "From 2026-03-01 00:00 to 2026-03-08 00:00", in local time. Empty if no period was asked for.
std::string period_text(Interval period);
/// What the totals leave out. Empty if that is nothing.
std::string unobserved_text(const analysis::Fleet& fleet);
/// "Steps take 72.1 ms, against 31.4 ms in 3 earlier runs."
std::string slowdown_text(const analysis::Slowdown& slowdown);
/// "GPU-1a2b...", as nvidia-smi and dcgm-exporter spell it. Empty if it is not known.
std::string gpu_uuid_text(const std::string& uuid);

}  // namespace stepscope::report
