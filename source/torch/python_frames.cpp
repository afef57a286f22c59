#include "source/torch/python_frames.h"

#include <charconv>

#include "source/torch/json_text.h"
#include "trace/operator_label.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

/// Real traces have a few thousand. This bounds the memory for one whose stacks never repeat.
constexpr std::size_t kMostCachedStacks = 1 << 16;

/// Any text but "file(line): function" is a function with no file.
StackFrame parse_frame(std::string_view text) {
  const std::size_t close = text.rfind("): "), open = text.rfind('(', close);
  StackFrame frame{.function = text};
  if (close == text.npos || open == text.npos ||
      std::from_chars(&text[open + 1], &text[close], frame.line).ptr != &text[close])
    return {.function = text};
  frame.file = text.substr(0, open);
  frame.function = text.substr(close + 3);
  return frame;
}

/// "<built-in method acquire of _thread.lock object at 0x7f3a>" has an address that differs for each object.
std::string_view without_address(std::string_view text, std::string& storage) {
  const std::size_t address = text.starts_with("<built-in") ? text.rfind(" at 0x") : text.npos;
  return address == text.npos ? text : storage = std::string(text.substr(0, address)) + '>';
}

HostReason reason_in(const StackFrame& frame) {
  if (!frame.file.empty()) return HostReason::python;
  if (frame.function == "<built-in function sleep>") return HostReason::sleep;
  if (frame.function == "<built-in function collect>") return HostReason::gc;
  if (contains(frame.function, "acquire of _")) return HostReason::lock;
  return contains_any(frame.function, {"socket.socket", "_ssl._SSLSocket"}) ? HostReason::network
                                                                            : HostReason::native;
}

}  // namespace

NameId PythonFrames::add(std::string_view text) {
  std::string storage;
  const NameId id = names_.intern(without_address(text, storage));
  if (id >= frames_.size()) frames_.resize(id + 1);
  if (frames_[id].text == id) return id;
  const StackFrame frame = parse_frame(names_[id]);
  frames_[id] = {.text = id, .module = names_.intern(module_class(names_[id])), .reason = reason_in(frame)};
  if (owner_of(frame.file) != CodeOwner::runtime) frames_[id].line = stack_of(kNoName, id);
  return id;
}

NameId PythonFrames::stack_of(NameId caller, NameId text) {
  if (caller == Names::kOverflow || text == Names::kOverflow) return Names::kOverflow;
  // A model's layers are alike, and one stack for all of them adds their time up.
  const std::string_view name = names_[text], module = module_class(name);
  const std::string_view shown = module.empty() ? name : std::string_view(name.begin(), module.end());
  return names_.intern(node_text({caller, parse_frame(shown)}));
}

CallStack PythonFrames::call_stack(std::string_view value) {
  if (value.empty()) return {};
  if (stacks_.size() == kMostCachedStacks) stacks_.clear();
  const auto [entry, fresh] = stacks_.try_emplace(std::hash<std::string_view>{}(value));
  std::string storage;
  if (fresh) entry->second = read_call_stack(decoded(value, storage));
  return entry->second;
}

CallStack PythonFrames::read_call_stack(std::string_view text) {
  // The profiler opens each step's range itself, and the job has long left that line when the range closes.
  if (contains(text, "torch/profiler/profiler.py")) return {};
  CallStack found;
  while (!text.empty()) {
    const std::size_t from = text.rfind(';') + 1;
    const std::string_view written = text.substr(from);
    text.remove_suffix(std::min(written.size() + 1, text.size()));
    if (written.empty() || contains(written, "torch/autograd/profiler.py")) continue;
    const NameId id = add(written);
    found.stack = stack_of(found.stack, id);
    if (frames_[id].line != kNoName) found.line = frames_[id].line;
  }
  return found;
}

}  // namespace stepscope::source
