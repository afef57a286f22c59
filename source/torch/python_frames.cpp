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

/// "<built-in method item of Tensor object at 0x7f3a>" gives "Tensor.item", so all tensors share one frame.
std::string built_in_name(std::string_view text) {
  text = text.substr(0, std::min(text.rfind(" object"), text.size() - 1));
  const std::size_t of = std::min(text.find(" of "), text.size()), word = text.rfind(' ', of - 1) + 1;
  const std::string_view function = text.substr(word, of - word),
                         type = text.substr(std::min(of + std::string_view(" of ").size(), text.size()));
  return type.empty() || type == "type" || type == "PyCapsule" ? std::string(function)
                                                               : sformat("{}.{}", type, function);
}

HostReason reason_in(const StackFrame& frame) {
  if (!frame.file.empty()) return HostReason::python;
  if (frame.function == "sleep") return HostReason::sleep;
  if (frame.function == "collect") return HostReason::gc;
  if (frame.function.ends_with("ock.acquire")) return HostReason::lock;
  return contains_any(frame.function, {"socket.", "SSLSocket."}) ? HostReason::network : HostReason::native;
}

}  // namespace

NameId PythonFrames::add(std::string_view text) {
  const NameId id = text.starts_with("<built-in ") ? names_.intern(built_in_name(text)) : names_.intern(text);
  if (id >= frames_.size()) frames_.resize(id + 1);
  if (frames_[id].text == id) return id;
  const StackFrame frame = parse_frame(names_[id]);
  frames_[id] = {.text = id, .module = names_.intern(module_class(names_[id])), .reason = reason_in(frame)};
  if (owner_of(frame.file) != CodeOwner::runtime) frames_[id].line = stack_of(kNoName, id);
  return id;
}

NameId PythonFrames::stack_of(NameId caller, NameId text) {
  if (caller == Names::kOverflow || text == Names::kOverflow) return Names::kOverflow;
  if (!module_class(names_[text]).empty()) return caller;
  return names_.intern(node_text({caller, parse_frame(names_[text])}));
}

NameId PythonFrames::common_stack(NameId a, NameId b) const {
  // A caller's id is always the smaller.
  while (a != b) {
    NameId& inner = a > b ? a : b;
    inner = node_of(names_, inner).value_or(StackNode{}).caller;
  }
  return a;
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
