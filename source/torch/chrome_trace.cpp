#include "source/torch/chrome_trace.h"

#include <cstring>
#include <utility>

#include "source/torch/json_text.h"
#include "trace/error.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

constexpr std::size_t kFirstWindow = std::size_t{128} << 10U;
/// The largest real value is the list of every process group's ranks, at a few MiB.
constexpr std::size_t kMostWindow = std::size_t{64} << 20U;

/// Null for any other key.
std::string_view* field_of(ChromeEvent& event, std::string_view key) {
  if (is_word(key, "ph")) return &event.phase;
  if (is_word(key, "cat")) return &event.category;
  if (is_word(key, "name")) return &event.name;
  if (is_word(key, "pid")) return &event.pid;
  if (is_word(key, "tid")) return &event.tid;
  if (is_word(key, "ts")) return &event.start;
  if (is_word(key, "dur")) return &event.length;
  return is_word(key, "args") ? &event.arguments : nullptr;
}

/// Whether `text` starts with `"key":`, for one of an event's keys.
bool starts_with_event_key(std::string_view text) {
  constexpr std::size_t kLongest = std::string_view(R"("name":)").size();
  const std::size_t end = text.substr(0, kLongest).find("\":", 1);
  ChromeEvent any;
  return text.starts_with('"') && end != text.npos && field_of(any, text.substr(1, end - 1)) != nullptr;
}

/// The arguments are most of an event, so they are taken apart in the same pass.
void read_event(JsonCursor& cursor, ChromeEvent& event, auto&& take_argument) {
  cursor.for_each_key([&](std::string_view key) {
    std::string_view* field = is_word(key, "id") ? &event.id : field_of(event, key);
    if (field == &event.arguments && cursor.peek() == '{') {
      event.arguments = cursor.rest();
      cursor.for_each_field(take_argument);
      event.arguments.remove_suffix(cursor.rest().size());
    } else if (const std::string_view value = cursor.value(); field != nullptr) {
      *field = value;
    }
  });
}

/// A stray quote and brace in a name can close an event early, and then the rest of the name follows.
bool may_follow_an_event(JsonCursor after) {
  if (after.take(']'))
    return after.take('}') || (after.take(',') && after.peek() == '"') || after.peek() == '\0';
  while (after.take(',')) continue;
  return after.peek() == '{' || after.peek() == ']' || after.rest().empty();
}

/// Where a broken event's name ends, and its other fields go on. Kineto always puts `pid` and then `tid`
/// after the name, and a name that quotes some JSON is unlikely to have those two in a row.
std::size_t end_of_name(std::string_view text, std::size_t open) {
  std::size_t before_any_key = text.npos;
  for (std::size_t quote = open; (quote = text.find('"', quote + 1)) != text.npos;) {
    JsonCursor after(text.substr(quote + 1));
    if (!after.take(',') || after.peek() != '"' || !starts_with_event_key(after.rest())) continue;
    before_any_key = std::min(before_any_key, quote);
    if (after.value() != "\"pid\"" || !after.take(':')) continue;
    after.value();
    if (after.take(',') && after.value() == "\"tid\"") return quote;
  }
  return before_any_key;
}

/// The length of the broken event that starts `text`: it ends where the next one begins. `last` says that no
/// more text will come, so that the end of the list will do too.
std::optional<std::size_t> length_of_broken(std::string_view text, bool last) {
  // A name that quotes a list of objects has what looks like an event's end, but `pid` comes after it.
  const std::size_t pid = text.find("\"pid\":");
  const std::size_t from = pid < text.find("\"ts\":") ? pid : 0;
  std::optional<std::size_t> end_of_list;
  for (std::size_t close = from; (close = text.find('}', close + 1)) != text.npos;) {
    JsonCursor after(text.substr(close + 1));
    if (after.take(',') && after.take('{') && after.peek() == '"' && starts_with_event_key(after.rest()))
      return close + 1;
    if (!end_of_list && JsonCursor(text.substr(close + 1)).take(']')) end_of_list = close + 1;
  }
  return last ? end_of_list : std::nullopt;
}

ChromeEvent repair_event(std::string_view text) {
  ChromeEvent event{.unreadable = contains(text, std::string_view("\0\0\0\0", 4))};
  const auto take = [&](std::string_view key, std::string_view value) {
    std::string_view* field = field_of(event, key);
    if (field == nullptr) return;
    // A field that comes twice is another event's, and the text between the two is gone.
    event.unreadable |= !field->empty();
    if (field->empty()) *field = value;
  };
  constexpr std::string_view kName = "\"name\":", kArguments = "\"args\":";
  if (const std::size_t key = text.find(kName); key < text.find(kArguments)) {
    const std::size_t open = text.find('"', key + kName.size());
    if (const std::size_t close = open == text.npos ? open : end_of_name(text, open); close != text.npos) {
      for_each_loose_field(text.substr(0, key), take);
      event.name = text.substr(open, close + 1 - open);
      text.remove_prefix(close + 1);
    }
  }
  const std::size_t arguments = std::min(text.find(kArguments), text.size());
  for_each_loose_field(text.substr(0, arguments), take);
  event.arguments = text.substr(arguments);
  // A writer that sorts its keys puts the arguments first.
  if (event.start.empty())
    for_each_loose_field(event.arguments.substr(std::min(kArguments.size(), event.arguments.size())), take);
  event.unreadable |= event.phase.empty();
  return event;
}

}  // namespace

ChromeTrace::ChromeTrace(ByteStream& bytes) : bytes_(bytes), buffer_(kFirstWindow, '\0') {
  read_more();
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (window().starts_with(kByteOrderMark)) begin_ += kByteOrderMark.size();
  is_list_ = skip_space() == '[';
}

bool ChromeTrace::read_more() {
  if (at_end_) return false;
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  if (end_ == kMostWindow)
    throw Error(sformat("the JSON is damaged, or one event takes more than the limit of {}",
                        bytes_text(kMostWindow)));
  if (end_ == buffer_.size()) buffer_.resize(2 * buffer_.size());
  const std::size_t room = buffer_.size() - end_, got = bytes_.read(buffer_.data() + end_, room);
  const auto fresh = buffer_.rend() - static_cast<std::ptrdiff_t>(end_ + got),
             stale = fresh + static_cast<std::ptrdiff_t>(got);
  if (const auto last = std::find_if(fresh, stale, [](unsigned char letter) { return letter > ' '; });
      last != stale)
    last_byte_ = *last;
  end_ += got;
  at_end_ = got < room;
  return true;
}

char ChromeTrace::skip_space() {
  while (true) {
    JsonCursor cursor(window());
    const char next = cursor.peek();
    begin_ = end_ - cursor.rest().size();
    if (begin_ < end_ || !read_more()) return next;
  }
}

std::optional<std::string_view> ChromeTrace::find_field(std::span<const std::string_view> keys,
                                                        std::uint64_t most) {
  constexpr std::size_t kLongestKey = 64;
  for (std::uint64_t passed = 0; passed < most;) {
    const std::size_t quote = std::min(window().find('"'), window().size());
    begin_ += quote;
    passed += quote;
    if (window().size() < kLongestKey && read_more()) continue;
    if (window().empty()) break;
    ++begin_;
    ++passed;
    const std::string_view text = window();
    for (const std::string_view key : keys) {
      if (!text.starts_with(key) || !text.substr(key.size()).starts_with('"')) continue;
      begin_ += key.size() + 1;
      if (skip_space() != ':') break;
      ++begin_;
      return key;
    }
  }
  return std::nullopt;
}

std::string_view ChromeTrace::value() {
  skip_space();
  while (true) {
    JsonCursor cursor(window());
    const std::string_view text = cursor.value();
    if (cursor.rest().empty() && read_more()) continue;
    if (cursor.broken()) return window();
    begin_ += text.size();
    return text;
  }
}

bool ChromeTrace::open_events() {
  if (skip_space() != '[') return false;
  ++begin_;
  return true;
}

/// False if the window does not hold all of it.
bool ChromeTrace::try_event(ChromeEvent& event) {
  event = {};
  JsonCursor cursor(window());
  fields_.clear();
  const auto note = [&](std::string_view key, std::string_view value) { fields_.push_back({key, value}); };
  if (cursor.peek() == '{')
    read_event(cursor, event, note);
  else
    cursor.value();
  event.fields = fields_;
  const std::size_t length = window().size() - cursor.rest().size();
  // What follows has to be in sight, and an event that is followed by this much white space has surely ended.
  constexpr std::size_t kLookAhead = 256;
  if (!at_end_ && cursor.rest().size() < kLookAhead) return false;
  if (!cursor.broken() && length > 0 && may_follow_an_event(cursor)) {
    begin_ += length;
    return true;
  }
  const std::optional<std::size_t> broken = length_of_broken(window(), at_end_);
  if (!broken) return false;
  event = repair_event(window().substr(0, *broken));
  fields_.clear();
  for_each_loose_field(event.arguments, note);
  event.fields = fields_;
  begin_ += *broken;
  return true;
}

bool ChromeTrace::next_event(ChromeEvent& event) {
  while (skip_space() == ',') ++begin_;
  if (window().starts_with(']')) {
    ++begin_;
    return false;
  }
  while (window().empty() || !try_event(event))
    if (!read_more()) throw Error(kJsonCutShort);
  return true;
}

void ChromeTrace::skip_to_tail() {
  constexpr std::size_t kTailBytes = std::size_t{1} << 20U;
  if (!bytes_.packed()) return bytes_.skip_to_last(kTailBytes);
  // Several times the tail, so that most of the bytes are dropped without being moved.
  buffer_.resize(std::max(buffer_.size(), 4 * kTailBytes));
  while (read_more()) begin_ = end_ - std::min(window().size(), kTailBytes);
}

}  // namespace stepscope::source
