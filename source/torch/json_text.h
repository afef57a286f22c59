// Takes pieces of JSON apart in place. Kineto prints its JSON from templates and escapes little, and a
// library's parser gives up on a whole file for one stray quote. So this one is strict only about structure,
// and says when a piece is broken, and for_each_loose_field() gets what it can from such a piece.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

namespace stepscope::source {

/// The cursor recurses for each level. Real events have a handful.
inline constexpr int kMostJsonDepth = 64;

/// `text == word`. This compiles to a few instructions, where that calls memcmp() for every key of every
/// event.
template <std::size_t Size>
[[gnu::always_inline]] inline bool is_word(std::string_view text, const char (&word)[Size]) {
  return text.size() == Size - 1 && std::memcmp(text.data(), word, text.size()) == 0;
}

/// Gives values as they are written: a string with its quotes, a list with all that is in it. A bare word
/// such as `inf`, or nothing at all, passes for a number. Throws Error only for nesting past the limit.
class JsonCursor {
 public:
  explicit JsonCursor(std::string_view text) : at_(text.data()), end_(text.data() + text.size()) {}

  bool broken() const { return broken_; }
  std::string_view rest() const { return {at_, end_}; }

  /// The next character that is not white space, or 0 at the end.
  [[gnu::always_inline]] char peek() {
    if (at_ != end_ && *at_ == ' ') ++at_;
    return at_ != end_ && *at_ > ' ' ? *at_ : skip_space();
  }

  [[gnu::always_inline]] bool take(char expected) {
    if (peek() != expected) return false;
    ++at_;
    return true;
  }

  std::string_view value();

  /// Calls `read(key)` for each field of the object that comes next. It has to take the value.
  void for_each_key(auto&& read) {
    for_each_in('{', '}', [&] {
      const std::string_view key = string();
      broken_ = broken_ || !take(':');
      if (!broken_) read(std::string_view(key.data() + 1, key.size() - 2));
    });
  }

  /// Calls `read(key, value)` for each field of the object that comes next.
  void for_each_field(auto&& read) {
    for_each_key([&](std::string_view key) {
      const std::string_view text = value();
      if (!broken_) read(key, text);
    });
  }

  /// Calls `read(value)` for each item of the list that comes next.
  void for_each_item(auto&& read) {
    for_each_in('[', ']', [&] {
      const std::string_view text = value();
      if (!broken_) read(text);
    });
  }

 private:
  char skip_space();
  std::string_view string();
  [[noreturn]] static void refuse_depth();

  void for_each_in(char open, char close, auto&& read_one) {
    broken_ = broken_ || !take(open);
    if (broken_ || take(close)) return;
    if (++depth_ > kMostJsonDepth) refuse_depth();
    do read_one();
    while (!broken_ && take(','));
    broken_ = broken_ || !take(close);
    --depth_;
  }

  const char *at_, *end_;
  int depth_ = 0;
  bool broken_ = false;
};

/// Calls `read(key, value)` for whatever looks like `"key": value` in broken text, at any depth.
void for_each_loose_field(std::string_view text, auto&& read) {
  for (std::size_t colon = 0; (colon = text.find("\":", colon + 1)) != text.npos;) {
    const std::size_t open = text.rfind('"', colon - 1);
    JsonCursor cursor(text.substr(colon + 2));
    const std::string_view value = cursor.value();
    if (open != text.npos && !cursor.broken()) read(text.substr(open + 1, colon - open - 1), value);
  }
}

/// What is between a string's quotes, as written; any other value as it is.
constexpr std::string_view unquoted(std::string_view value) {
  return value.size() >= 2 && value.front() == '"' ? value.substr(1, value.size() - 2) : value;
}

/// A string's text as valid UTF-8, with spaces for control characters. It may be kept in `storage`.
std::string_view decoded(std::string_view value, std::string& storage);

}  // namespace stepscope::source
