#include "trace/step_mark.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "trace/text.h"

namespace stepscope {
namespace {

/// Far more than any step holds, and small enough that a sum over a run cannot overflow.
constexpr std::int64_t kMostTokens = std::int64_t{1} << 36U;

/// What the words before a number say of it.
enum class NumberName : std::uint8_t { none, batch, step };

bool spells_a_word(char character) { return std::isalpha(static_cast<unsigned char>(character)) != 0; }
bool spells_a_number(char character) { return character >= '0' && character <= '9'; }

std::string_view up_to_last_letter(std::string_view text) {
  while (!text.empty() && !spells_a_word(text.back())) text.remove_suffix(1);
  return text;
}

NumberName name_before_number(std::string_view before) {
  const std::string lower = lowercase(up_to_last_letter(before));
  std::string_view words = lower;
  for (const std::string_view filler : {"id", "idx", "index", "no", "num", "number"})
    if (words.ends_with(filler)) words = up_to_last_letter(words.substr(0, words.size() - filler.size()));
  for (const std::string_view word : {"step", "iter", "iteration", "update"})
    if (words.ends_with(word)) return NumberName::step;
  return words.ends_with("batch") ? NumberName::batch : NumberName::none;
}

}  // namespace

StepMark step_mark(std::string_view label, std::int64_t payload) {
  std::int64_t best = kNoNumber;
  NumberName best_name = NumberName::none;
  int numbers = 0;
  const char* const end = label.data() + label.size();
  for (const char *from = label.data(), *digit = nullptr;
       (digit = std::find_if(from, end, spells_a_number)) != end;) {
    const std::string_view before(from, digit);
    std::int64_t number = kNoNumber;
    from = std::from_chars(digit, end, number).ptr;
    // The 2 of conv2d is spelling, and the 500 of 17/500 is a total.
    if ((from != end && spells_a_word(*from)) || (numbers > 0 && before == "/")) continue;
    if (const NumberName name = name_before_number(before); ++numbers == 1 || name > best_name) {
      best = number;
      best_name = name;
    }
  }
  if (label.starts_with(kMarkedStep)) return {best, payload > 0 && payload <= kMostTokens ? payload : 0};
  if (best_name != NumberName::none) return {best};
  return {payload >= 0 ? payload : numbers == 1 ? best : kNoNumber};
}

}  // namespace stepscope
