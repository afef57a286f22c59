// Python stacks, interned among the other names.
//
// Each frame is one name, whose text holds the id of its caller, and a stack is the id of its innermost
// frame. So stacks share the frames that they begin with, and a new line under a known caller costs one name.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "trace/names.h"

namespace stepscope {

struct StackFrame {
  std::string_view file;  ///< As the interpreter gives it. Empty for a built-in function or an operator.
  std::string_view function;
  int line = 0;

  auto operator<=>(const StackFrame&) const = default;
};

/// A frame, and the stack that called it.
struct StackNode {
  NameId caller = kNoName;
  StackFrame frame;
};

/// The text to intern: "frame", the caller's id, the line, the function and the file, with tabs between them.
std::string node_text(const StackNode& node);
/// Empty for any other name. The result points into `text`.
std::optional<StackNode> parse_node(std::string_view text);

/// Interns `frames`, outermost first, beneath `caller`. Gives Names::kOverflow if `intern` does for any.
NameId intern_stack(std::span<const StackFrame> frames, const std::function<NameId(std::string_view)>& intern,
                    NameId caller = kNoName);

/// Empty for kNoName, Names::kOverflow, and all else that is no stack.
std::optional<StackNode> node_of(const Names& names, NameId stack);
/// Outermost first.
std::vector<StackFrame> frames_of(const Names& names, NameId stack);
/// The ids of those frames, each of which stands for the stack down to it.
std::vector<NameId> frame_ids_of(const Names& names, NameId stack);

/// Whose code a file holds, by its path alone. Later values are nearer to the user.
enum class CodeOwner : std::uint8_t {
  runtime,  ///< The standard library, built-ins, PyTorch, and generated code.
  package,  ///< Any other installed package.
  user,
};
CodeOwner owner_of(std::string_view file);

}  // namespace stepscope
