#include "source/torch/json_text.h"

#include <rapidjson/encodings.h>
#include <rapidjson/stringbuffer.h>

#include <array>
#include <charconv>
#include <cstring>
#include <optional>

#include "trace/error.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

constexpr auto kEndsWord = [] {
  std::array<bool, 256> ends{};
  for (const char letter : std::string_view(" \t\r\n,:\"{}[]"))
    ends[static_cast<unsigned char>(letter)] = true;
  ends[0] = true;
  return ends;
}();

/// The number in a leading `\uXXXX`.
std::optional<char32_t> code_unit(std::string_view text) {
  unsigned unit = 0;
  if (text.size() < 6 || !text.starts_with("\\u") ||
      std::from_chars(&text[2], &text[5] + 1, unit, 16).ptr != &text[5] + 1)
    return std::nullopt;
  return unit;
}

/// Nothing if a backslash starts no escape, as in a Windows path: then none of them was meant as one.
std::optional<std::string> unescaped(std::string_view text) {
  std::string plain;
  for (std::size_t slash = 0; (slash = text.find('\\')) != text.npos;) {
    plain += text.substr(0, slash);
    text.remove_prefix(slash);
    if (std::optional<char32_t> code = code_unit(text)) {
      text.remove_prefix(6);
      if (const auto low = code_unit(text); low && *code >> 10U == 0x36 && *low >> 10U == 0x37) {
        code = 0x10000 + ((*code & 0x3FFU) << 10U | (*low & 0x3FFU));
        text.remove_prefix(6);
      }
      rapidjson::StringBuffer utf8;
      rapidjson::UTF8<>::Encode(utf8, *code);
      plain.append(utf8.GetString(), utf8.GetSize());
    } else if (text.size() > 1 && contains("\"\\/bfnrt", text.substr(1, 1))) {
      plain += contains("bfnrt", text.substr(1, 1)) ? ' ' : text[1];
      text.remove_prefix(2);
    } else {
      return std::nullopt;
    }
  }
  return plain += text;
}

/// Whether it is printable ASCII with no backslash. Names run to kilobytes, so it tests eight bytes at once.
bool is_plain(std::string_view text) {
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  std::uint64_t high_bits = 0;
  for (; text.size() >= sizeof high_bits; text.remove_prefix(sizeof high_bits)) {
    std::uint64_t bytes = 0;
    std::memcpy(&bytes, text.data(), sizeof bytes);
    // A byte's top bit is set if it is past ASCII, or comes out below zero in either subtraction.
    high_bits |= bytes | (bytes - ' ' * kOnes) | ((bytes ^ '\\' * kOnes) - kOnes);
  }
  return (high_bits & 0x80 * kOnes) == 0 &&
         std::ranges::none_of(text, [](signed char letter) { return letter < ' ' || letter == '\\'; });
}

}  // namespace

char JsonCursor::skip_space() {
  // The loop runs on a copy, which the compiler can keep in a register. Indentation is half of some traces.
  const char* at = at_;
  while (at != end_ && (*at == '\n' || *at == ' ' || *at == '\t' || *at == '\r'))
    for (++at; end_ - at >= 2 && std::memcmp(at, "  ", 2) == 0;) at += 2;
  at_ = at;
  return at == end_ ? '\0' : *at;
}

std::string_view JsonCursor::string() {
  if (peek() != '"') {
    broken_ = true;
    return {};
  }
  const char* const open = at_;
  for (const char* quote = open;
       (quote = static_cast<const char*>(std::memchr(quote + 1, '"', end_ - quote - 1))) != nullptr;) {
    const char* slashes = quote;
    while (slashes[-1] == '\\') --slashes;
    if ((quote - slashes) % 2 != 0) continue;
    at_ = quote + 1;
    return {open, at_};
  }
  at_ = end_;
  broken_ = true;
  return {};
}

std::string_view JsonCursor::value() {
  const char first = peek();
  const char* const start = at_;
  if (first == '"') return string();
  if (first == '{')
    for_each_field([](std::string_view, std::string_view) {});
  else if (first == '[')
    for_each_item([](std::string_view) {});
  else
    at_ = std::find_if(at_, end_, [](unsigned char letter) { return kEndsWord[letter]; });
  return {start, at_};
}

void JsonCursor::refuse_depth() {
  throw Error(sformat("the JSON is nested more than {} levels deep", kMostJsonDepth));
}

std::string_view decoded(std::string_view value, std::string& storage) {
  if (!value.starts_with('"')) return {};
  const std::string_view text = unquoted(value);
  if (is_plain(text)) return text;
  storage = valid_utf8(unescaped(text).value_or(std::string(text)));
  std::ranges::replace_if(
      storage, [](unsigned char letter) { return letter < ' '; }, ' ');
  return storage;
}

}  // namespace stepscope::source
