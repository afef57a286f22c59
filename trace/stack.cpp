#include "trace/stack.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "trace/text.h"

namespace stepscope {
namespace {

constexpr std::string_view kNodePrefix = "frame\t";

/// Takes a number and the tab after it off the front of `text`.
template <class Number>
bool take_field(std::string_view& text, Number& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end == text.end() || *end != '\t') return false;
  text = {end + 1, text.end()};
  return true;
}

/// What follows the folder of installed packages, if the file lies in one.
std::optional<std::string_view> in_packages(std::string_view file) {
  for (const std::string_view folder : {"site-packages/", "dist-packages/"})
    if (const std::size_t at = file.rfind(folder); at != file.npos) return file.substr(at + folder.size());
  return std::nullopt;
}

/// PyTorch, and the parts of the standard library in which a job spends time.
bool is_runtime_module(std::string_view module) {
  constexpr std::string_view kModules =
      " torch _weakrefset abc asyncio codecs collections concurrent contextlib copy copyreg dataclasses enum "
      "functools genericpath glob gzip http importlib inspect json logging multiprocessing os pathlib pickle "
      "posixpath queue random re runpy selectors shutil socket ssl subprocess tarfile threading traceback "
      "typing "
      "urllib warnings weakref zipfile ";
  return contains(kModules, sformat(" {} ", module));
}

}  // namespace

std::string node_text(const StackNode& node) {
  std::string function(node.frame.function);
  std::ranges::replace(function, '\t', ' ');
  return sformat("{}{}\t{}\t{}\t{}", kNodePrefix, node.caller, node.frame.line, function, node.frame.file);
}

std::optional<StackNode> parse_node(std::string_view text) {
  if (!text.starts_with(kNodePrefix)) return std::nullopt;
  text.remove_prefix(kNodePrefix.size());
  StackNode node;
  if (!take_field(text, node.caller) || !take_field(text, node.frame.line)) return std::nullopt;
  const std::size_t tab = text.find('\t');
  if (tab == text.npos) return std::nullopt;
  node.frame.function = text.substr(0, tab);
  node.frame.file = text.substr(tab + 1);
  return node;
}

NameId intern_stack(std::span<const StackFrame> frames, const std::function<NameId(std::string_view)>& intern,
                    NameId caller) {
  for (const StackFrame& frame : frames)
    if (caller != Names::kOverflow) caller = intern(node_text({caller, frame}));
  return caller;
}

std::optional<StackNode> node_of(const Names& names, NameId stack) {
  const std::optional<StackNode> node = parse_node(names[stack]);
  // A caller is interned first, which also keeps a damaged chain from going round.
  return node && node->caller < stack ? node : std::nullopt;
}

std::vector<StackFrame> frames_of(const Names& names, NameId stack) {
  std::vector<StackFrame> frames;
  for (auto node = node_of(names, stack); node; node = node_of(names, node->caller))
    frames.push_back(node->frame);
  std::ranges::reverse(frames);
  return frames;
}

std::vector<NameId> frame_ids_of(const Names& names, NameId stack) {
  std::vector<NameId> ids;
  while (const auto node = node_of(names, stack)) ids.push_back(std::exchange(stack, node->caller));
  std::ranges::reverse(ids);
  return ids;
}

CodeOwner owner_of(std::string_view file) {
  if (const auto inside = in_packages(file))
    return inside->starts_with("torch/") ? CodeOwner::runtime : CodeOwner::package;
  // A job that is piped in, or typed into a notebook, has no file and is still the user's.
  const bool generated = file.starts_with('<') && file != "<stdin>" && !file.starts_with("<ipython-input");
  if (file.empty() || generated ||
      contains_any(file, {"/lib/python3", "/lib64/python3", "/torchinductor_", "/.triton/"}))
    return CodeOwner::runtime;
  if (file.starts_with('/') || file.starts_with('.')) return CodeOwner::user;
  // torch.profiler writes paths from the folder that they were imported from, whoever owns that.
  if (is_runtime_module(file.substr(0, file.find_first_of("/.")))) return CodeOwner::runtime;
  return contains(file, "/") ? CodeOwner::package : CodeOwner::user;
}

}  // namespace stepscope
