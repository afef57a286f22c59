// The stretch of wall-clock time that --since and --until choose.
#pragma once

#include <ctime>
#include <optional>
#include <string>

#include "trace/time.h"

namespace stepscope::job {

/// A date or a time of day, as Unix time.
struct WallClock {
  Time time;
  bool whole_day = false;  ///< The text gave no time of day, and `time` is the day's start.
};

/// "2026-03-01 14:00", with an optional zone, and the like. `day` gives the date where the text has only a
/// time.
std::optional<WallClock> parse_wall_clock(const std::string& text, std::time_t day);

/// In Unix time. Each end is such a date, an age ("7d", "2 weeks ago"), a day's name ("yesterday", "monday"),
/// or empty to leave it open. A day without a time is inside the period as a whole. Throws Error.
Interval parse_period(const std::string& since, const std::string& until, std::time_t now);

}  // namespace stepscope::job
