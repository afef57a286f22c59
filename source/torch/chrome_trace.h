// Walks through a file in Chrome's trace format, holding one event at a time, so that a defect costs no more
// than the event that has it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "source/input/byte_stream.h"

namespace stepscope::source {

struct JsonField {
  std::string_view key, value;
};

/// The values of one event as they are written; empty where it has none. They live until the next call.
/// In an event that is not valid JSON, `arguments` may not be either.
struct ChromeEvent {
  std::string_view phase, category, name, start, length, pid, tid, id, arguments;
  /// The fields of `arguments`, as far as they can be made out.
  std::span<const JsonField> fields;
  /// So broken that its own fields could not be told from other text.
  bool unreadable = false;
};

/// All of it throws Error with the cause.
class ChromeTrace {
 public:
  explicit ChromeTrace(ByteStream& bytes);

  /// Whether the file is a bare list of events, with no fields around it.
  bool is_list() const { return is_list_; }

  /// Moves on to the value of the next field with one of these keys. Whatever lies between is passed over
  /// unread, since users' own metadata is written there as it came. Gives up at the end, or after `most`
  /// bytes.
  std::optional<std::string_view> find_field(std::span<const std::string_view> keys,
                                             std::uint64_t most = UINT64_MAX);
  /// That value or, if it is broken, the text that it starts.
  std::string_view value();

  /// Steps into the list of events, if one comes next.
  bool open_events();
  /// False at the end of the list.
  bool next_event(ChromeEvent& event);

  /// Moves on to the fields after the events. A packed file has to be unpacked all the way for that.
  void skip_to_tail();
  /// Once find_field() has reached the end: whether the file ends as a whole one does.
  bool ends_well() const { return last_byte_ == (is_list_ ? ']' : '}'); }

 private:
  std::string_view window() const { return {buffer_.data() + begin_, end_ - begin_}; }
  /// Adds to the window. False at the end of the file.
  bool read_more();
  char skip_space();
  bool try_event(ChromeEvent& event);

  ByteStream& bytes_;
  std::string buffer_;
  std::vector<JsonField> fields_;  ///< Of the newest event.
  std::size_t begin_ = 0, end_ = 0;
  bool at_end_ = false, is_list_ = false;
  char last_byte_ = 0;  ///< The last so far that is not white space.
};

/// The message for a file that ends too soon.
inline constexpr const char* kJsonCutShort =
    "the JSON is cut short: the profiler may not have finished writing it";

}  // namespace stepscope::source
