// The values that settings take, in any case. Each parser throws Error, and says what it expected.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/enum.h"
#include "trace/text.h"
#include "trace/time.h"

namespace stepscope::settings {

/// "1", "true", "yes" or "on", and their opposites. Empty for any other word.
std::optional<bool> truth_of(std::string_view text);
bool parse_switch(std::string_view text);
/// "5", "2.5%" and "5 %" give the number.
std::optional<double> percentage_of(std::string_view text);
/// "1" and "1%" give 0.01.
double parse_percent(std::string_view text);
/// "500ms", "90s", "5min", "1h30m", "14 days". A bare number is seconds.
std::optional<Duration> duration_of(std::string_view text);
Duration parse_duration(std::string_view text);
/// A time after which files are deleted. "14" may mean days and "1M" a month, so both are refused.
Duration parse_retention_time(std::string_view text);
/// "512Mi", "256M", "2GB", all in powers of 1,024. A bare number is bytes.
std::int64_t parse_bytes(std::string_view text);
/// "100" and "100 Hz" give 100, and "off" gives 0. "auto" and "on" give none.
std::optional<double> parse_rate(std::string_view text);
/// Inclusive spans of ranks. An empty list stands for all ranks.
using RankSpans = std::vector<std::pair<int, int>>;
/// "0,8-15" or "all".
RankSpans parse_spans(std::string_view text);
bool includes_rank(const RankSpans& spans, int rank);
/// The words between commas, less empty ones. A comma in brackets, as in "gemm<half, 4>", is part of a word.
std::vector<std::string> split_list(std::string_view text);

[[noreturn]] void refuse_value(std::string_view text, std::string_view expected);

/// Where "off" is a choice, the words of a switch stand for it, and for "on" or else "auto". YAML, for one,
/// turns a bare `off` into `false`.
template <class E>
E parse_choice(std::string_view text) {
  if (const auto value = parse_enum<E>(lowercase(text))) return *value;
  const std::optional<E> on = parse_enum<E>("on") ? parse_enum<E>("on") : parse_enum<E>("auto");
  if (const std::optional<bool> truth = truth_of(text))
    if (const std::optional<E> value = *truth ? on : parse_enum<E>("off")) return *value;
  std::string choices;
  for (const std::string_view name : names_of(E{})) (choices += choices.empty() ? "one of " : ", ") += name;
  refuse_value(text, choices);
}

}  // namespace stepscope::settings
