#include "analysis/sites/user_line.h"

#include <algorithm>

#include "analysis/sites/phases.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// The place after the innermost frame that passes; 0 if none does.
std::size_t past_innermost(std::span<const StackFrame> frames,
                           const std::function<bool(std::string_view file)>& passes) {
  std::size_t end = frames.size();
  while (end > 0 && !passes(frames[end - 1].file)) --end;
  return end;
}

/// Whether the frame runs a whole job, so that the line which calls it says nothing.
bool is_trainer(const StackFrame& frame) {
  const std::string_view name = frame.function.substr(frame.function.rfind('.') + 1);
  return owner_of(frame.file) == CodeOwner::package &&
         (name == "fit" || name == "train" || name == "main" || name == "run" || name == "pretrain");
}

std::size_t past_user_line(std::span<const StackFrame> frames, std::span<const std::string> user_code) {
  const std::size_t named = past_innermost(frames, [&](std::string_view file) {
    return std::ranges::any_of(user_code, [&](const std::string& part) { return contains(file, part); });
  });
  if (named > 0) return named;
  const std::size_t own = past_innermost(frames, [](auto file) { return owner_of(file) == CodeOwner::user; });
  if (own > 0 && (own == frames.size() || !is_trainer(frames[own]))) return own;
  // The job is an installed package, or the user's script only starts one, or it was given with -c.
  const std::size_t installed =
      past_innermost(frames, [](auto file) { return owner_of(file) != CodeOwner::runtime; });
  if (installed > 0) return installed;
  const std::size_t typed = past_innermost(frames, [](auto file) { return file == "<string>"; });
  return typed > 0 ? typed : past_innermost(frames, [](auto file) { return !file.empty(); });
}

/// "Image.resize" for a method, and "serialization.save" or "json.dumps" for a function.
std::string call_name(const StackFrame& frame) {
  if (frame.file.empty() || frame.file.starts_with('<') || contains(frame.function, "."))
    return std::string(frame.function);
  std::string_view module = frame.file.substr(0, frame.file.rfind(".py"));
  if (module.ends_with("/__init__")) module = module.substr(0, module.rfind('/'));
  return sformat("{}.{}", module.substr(module.rfind('/') + 1), frame.function);
}

/// Decorators and nn.Module's dispatch stand between a line and the function that it names.
bool only_passes_on(const StackFrame& frame) {
  return contains_any(frame.function, {"<locals>", "wrapper", "_call_impl", "decorate_context"});
}

}  // namespace

Site site_of(std::span<const StackFrame> frames, std::span<const std::string> user_code) {
  const std::size_t end = past_user_line(frames, user_code);
  if (end == 0) return {};
  const StackFrame& frame = frames[end - 1];
  const std::span<const StackFrame> inside = frames.subspan(end);
  const auto call = std::ranges::find_if_not(inside, only_passes_on);
  return {.path = std::string(frame.file),
          .line = frame.line,
          .function = std::string(frame.function),
          .call = call == inside.end() ? "" : call_name(*call),
          .phase = phase_of(frames)};
}

}  // namespace stepscope::analysis
