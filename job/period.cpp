#include "job/period.h"

#include <cmath>
#include <cstdlib>

#include "settings/values.h"
#include "trace/error.h"
#include "trace/text.h"

namespace stepscope::job {
namespace {

Time unix_time(std::time_t seconds) { return Time{std::chrono::seconds{seconds}}; }

/// The midnight that begins a day, counted from the day of `time`.
std::tm midnight(std::time_t time, int days_later) {
  std::tm parts{};
  localtime_r(&time, &parts);
  parts.tm_mday += days_later;
  parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
  parts.tm_isdst = -1;
  return parts;
}

Time start_of_day(std::time_t time, int days_later) {
  std::tm parts = midnight(time, days_later);
  return unix_time(std::mktime(&parts));
}

/// strptime() takes 30 February, and a day or a month in the place of the year.
bool is_a_date(const std::tm& parts) {
  using namespace std::chrono;
  return parts.tm_year >= 70 && parts.tm_year <= 200 &&
         (year(1900 + parts.tm_year) / (parts.tm_mon + 1) / parts.tm_mday).ok();
}

/// `rest` is what follows the time: a fraction of a second, a zone, both or nothing.
std::optional<Time> in_its_zone(std::tm parts, char* rest) {
  const Duration fraction{*rest == '.' ? std::llround(std::strtod(rest, &rest) * 1e9) : 0};
  if (*rest == '\0') return unix_time(std::mktime(&parts)) + fraction;
  std::tm zone{};
  const std::string name = lowercase(rest);
  const char* end = name == " utc" || name == " gmt" ? "" : strptime(rest, " %z", &zone);
  if (end == nullptr || *end != '\0') return std::nullopt;
  return unix_time(timegm(&parts) - zone.tm_gmtoff) + fraction;
}

/// "today", "yesterday", or the latest day of the week with this name.
std::optional<int> days_back(const std::string& word, std::time_t now) {
  constexpr int kWeek = 7;
  if (word == "today") return 0;
  if (word == "yesterday") return 1;
  const bool last = word.starts_with("last ");
  std::tm named{};
  const char* rest = strptime(word.c_str(), last ? "last %a" : "%a", &named);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  const int days = (midnight(now, 0).tm_wday - named.tm_wday + kWeek) % kWeek;
  return last && days == 0 ? kWeek : days;
}

/// "7d", "-7d", "now-7d" or "7 days ago".
std::optional<Duration> age_of(std::string_view text) try {
  if (text == "now") return 0ns;
  for (const std::string_view prefix : {"now", " ", "-"})
    if (text.starts_with(prefix)) text.remove_prefix(prefix.size());
  if (text.ends_with(" ago")) text = text.substr(0, text.rfind(' '));
  // It refuses "14" and "1m", which people mean in several ways.
  return settings::parse_retention_time(text);
} catch (const Error&) {
  return std::nullopt;
}

/// "1772323200" or "@1772323200.5", as `date +%s` gives. Ten digits tell it from a date and from an age.
std::optional<Time> in_unix_seconds(const std::string& text) {
  constexpr double kEarliest = 1e9, kLatest = 4e9;
  char* rest = nullptr;
  const double seconds = std::strtod(text.c_str() + (text.starts_with('@') ? 1 : 0), &rest);
  if (*rest != '\0' || !(seconds >= kEarliest && seconds < kLatest)) return std::nullopt;
  return Time{scaled(1s, seconds)};
}

WallClock parse_moment_of_period(const std::string& text, std::time_t now) {
  const std::string words = lowercase(text);
  if (const std::optional<int> days = days_back(words, now)) return {start_of_day(now, -*days), true};
  if (const std::optional<Time> time = in_unix_seconds(text)) return {*time};
  if (const std::optional<Duration> age = age_of(words)) return {unix_time(now) - *age};
  if (const std::optional<WallClock> date = parse_wall_clock(text, now)) return *date;
  throw Error(sformat(
      "'{}' is not a clear time: use a date with the year first, such as '2026-03-01 14:00', an age with its "
      "unit, such as 30min or 7d, or a day such as yesterday",
      text));
}

}  // namespace

std::optional<WallClock> parse_wall_clock(const std::string& text, std::time_t day) {
  for (const std::string date :
       {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%Y%m%d", ""})
    for (const char* time : {"T%H:%M:%S", " %H:%M:%S", "T%H:%M", " %H:%M", " %I:%M %p", " %I %p", ""}) {
      // Without its separators, only a date of eight digits can be told from other numbers.
      if (date == "%Y%m%d" && std::min(text.find_first_not_of("0123456789"), text.size()) != 8) continue;
      std::tm parts = midnight(day, 0);
      char* rest = strptime(text.c_str(), (date + time).c_str(), &parts);
      if (rest == nullptr || rest == text.c_str() || !is_a_date(parts)) continue;
      if (const std::optional<Time> found = in_its_zone(parts, rest)) return WallClock{*found, *time == '\0'};
    }
  return std::nullopt;
}

Interval parse_period(const std::string& since, const std::string& until, std::time_t now) {
  Interval period = kAllTime;
  if (!since.empty()) period.start = parse_moment_of_period(since, now).time;
  if (!until.empty()) {
    const WallClock last = parse_moment_of_period(until, now);
    const std::time_t day = std::chrono::floor<std::chrono::seconds>(last.time.time_since_epoch()).count();
    // A day on which the clocks change is an hour longer or shorter.
    period.end = last.time + (last.whole_day ? start_of_day(day, 1) - start_of_day(day, 0) : 0ns);
  }
  if (period.end <= period.start)
    throw Error(sformat("the start, {}, is not before the end, {}", since, until));
  return period;
}

}  // namespace stepscope::job
