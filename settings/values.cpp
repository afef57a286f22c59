#include "settings/values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "settings/environment.h"
#include "trace/error.h"
#include "trace/typed_text.h"

namespace stepscope::settings {
namespace {

/// Far enough below the largest 64-bit integer, whether it counts bytes or nanoseconds.
constexpr double kMost = 1e18;

struct Unit {
  std::string_view spellings;  ///< Each is followed by a space.
  double factor;
};

constexpr Unit kTimeUnits[] = {{"ns ", 1},
                               {"us ", 1e3},
                               {"ms ", 1e6},
                               {"s sec secs second seconds ", 1e9},
                               {"m min mins minute minutes ", 60e9},
                               {"h hr hrs hour hours ", 3600e9},
                               {"d day days ", 86400e9},
                               {"w week weeks ", 7 * 86400e9}};
constexpr Unit kSizeUnits[] = {{"b ", 1},
                               {"k kb ki kib ", 0x1p10},
                               {"m mb mi mib ", 0x1p20},
                               {"g gb gi gib ", 0x1p30},
                               {"t tb ti tib ", 0x1p40}};

/// A number from 0 up, and the letters after it in lower case.
struct Term {
  double number = 0;
  std::string unit;
};

/// "1h 30 min" has two terms. Empty if the text holds anything else. from_chars ignores the job's locale.
std::vector<Term> terms_of(std::string_view typed) {
  const std::string text = lowercase(as_meant(typed));
  const auto skip = [&](std::size_t from, const char* letters) {
    return std::min(text.find_first_not_of(letters, from), text.size());
  };
  std::vector<Term> terms;
  for (std::size_t at = text.starts_with('+') ? 1 : 0; at < text.size();) {
    double number = 0;
    const auto [rest, error] = std::from_chars(text.data() + at, text.data() + text.size(), number);
    if (error != std::errc{} || !std::isfinite(number) || number < 0) return {};
    const std::size_t unit = skip(rest - text.data(), " "), end = skip(unit, "abcdefghijklmnopqrstuvwxyz%");
    terms.push_back({number, text.substr(unit, end - unit)});
    at = skip(end, " ");
    if (unit == end && at < text.size()) return {};
  }
  return terms;
}

std::optional<double> amount_of(const Term& term, std::span<const Unit> units, double bare_factor) {
  if (term.unit.empty()) return term.number * bare_factor;
  for (const Unit& unit : units)
    if (contains(sformat(" {}", unit.spellings), sformat(" {} ", term.unit)))
      return term.number * unit.factor;
  return std::nullopt;
}

}  // namespace

void refuse_value(std::string_view text, std::string_view expected) {
  throw Error(sformat("'{}' is not {}", text, expected));
}

std::optional<bool> truth_of(std::string_view text) {
  const std::string word = lowercase(as_meant(text));
  for (const char* yes : {"1", "true", "yes", "y", "on"})
    if (word == yes) return true;
  for (const char* no : {"0", "false", "no", "n", "off", "none"})
    if (word == no) return false;
  return std::nullopt;
}

bool parse_switch(std::string_view text) {
  if (const std::optional<bool> truth = truth_of(text)) return *truth;
  refuse_value(text, "1 or 0");
}

std::optional<double> percentage_of(std::string_view text) {
  const std::vector<Term> terms = terms_of(text);
  if (terms.size() != 1 || !(terms[0].unit.empty() || terms[0].unit == "%")) return std::nullopt;
  return terms[0].number;
}

double parse_percent(std::string_view text) {
  const std::optional<double> percent = percentage_of(text);
  if (!percent || *percent <= 0 || *percent > 100) refuse_value(text, "a percentage above 0 and up to 100");
  return *percent * 0.01;
}

std::optional<Duration> duration_of(std::string_view text) {
  const std::vector<Term> terms = terms_of(text);
  double ns = 0, bare_factor = 1e9;
  for (const Term& term : terms) {
    const std::optional<double> amount = amount_of(term, kTimeUnits, bare_factor);
    if (!amount) return std::nullopt;
    ns += *amount;
    // A bare number goes on in the next smaller unit: "2h30" is two and a half hours.
    const std::string_view unit = std::string_view(term.unit).substr(0, 1);
    bare_factor = unit == "w" ? 86400e9 : unit == "d" ? 3600e9 : unit == "h" ? 60e9 : 1e9;
  }
  return !terms.empty() && ns <= kMost ? std::optional(Duration{std::llround(ns)}) : std::nullopt;
}

Duration parse_duration(std::string_view text) {
  if (const std::optional<Duration> duration = duration_of(text)) return *duration;
  refuse_value(text, "a time such as 90s, 5min, 2h or 14d");
}

Duration parse_retention_time(std::string_view text) {
  const std::optional<Duration> duration = duration_of(text);
  const std::vector<Term> terms = terms_of(text);
  // After a larger unit, as in "1h30m", the m can only be minutes.
  if (!duration || terms.back().unit.empty() || terms.front().unit == "m")
    refuse_value(text, "a time with a clear unit, such as 30min, 12h, 14d or 2w");
  return *duration;
}

std::int64_t parse_bytes(std::string_view text) {
  const std::vector<Term> terms = terms_of(text);
  const std::optional<double> bytes = terms.size() == 1 ? amount_of(terms[0], kSizeUnits, 1) : std::nullopt;
  // A small bare number is far more likely a forgotten unit than a wish to keep nothing.
  constexpr double kSmallestSize = 0x1p20;
  if (!bytes || *bytes < kSmallestSize || *bytes > kMost)
    refuse_value(text, "a size of 1MiB or more, such as 256MiB or 2GiB");
  return static_cast<std::int64_t>(*bytes);
}

std::optional<double> parse_rate(std::string_view text) {
  const std::vector<Term> terms = terms_of(text);
  // A bare 1 is a switch's "on".
  if (lowercase(as_meant(text)) == "auto" || truth_of(text) == true) return std::nullopt;
  if (truth_of(text) == false) return 0;
  const bool in_hertz = terms.size() == 1 && (terms[0].unit.empty() || terms[0].unit == "hz");
  if (!in_hertz || (terms[0].number > 0 && terms[0].number < 1))
    refuse_value(text, "a rate of 1Hz or more, such as 100Hz; or auto, or off");
  return terms[0].number;
}

RankSpans parse_spans(std::string_view text) {
  std::string_view list = as_meant(text);
  if (lowercase(list) == "all") return {};
  // Slurm and YAML write such a list in square brackets.
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  RankSpans spans;
  for (const std::string& word : split_list(list)) {
    const std::size_t dash = word.find('-');
    const auto first = whole_number(as_meant(word.substr(0, dash)));
    const auto last = dash == std::string::npos ? first : whole_number(as_meant(word.substr(dash + 1)));
    if (!first || !last || *last < *first) refuse_value(text, "a list of ranks such as 0,8-15");
    spans.emplace_back(*first, *last);
  }
  return spans;
}

bool includes_rank(const RankSpans& spans, int rank) {
  return spans.empty() ||
         std::ranges::any_of(spans, [&](auto span) { return span.first <= rank && rank <= span.second; });
}

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> words;
  for (std::size_t start = 0, end = 0; start < text.size(); start = ++end) {
    for (int depth = 0; end < text.size() && (text[end] != ',' || depth > 0); ++end) {
      if (text[end] == '<' || text[end] == '(') ++depth;
      if (text[end] == '>' || text[end] == ')') depth = std::max(depth - 1, 0);
    }
    if (const std::string_view word = as_meant(text.substr(start, end - start)); !word.empty())
      words.emplace_back(word);
  }
  return words;
}

}  // namespace stepscope::settings
