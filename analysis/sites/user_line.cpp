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

/// A relative path can be the user's own package, unless it is one that only computes for its caller.
bool may_be_the_users(std::string_view file) {
  constexpr std::string_view kLibraries =
      " PIL cv2 h5py numpy pandas scipy torchaudio torchvision tqdm wandb ";
  return owner_of(file) == CodeOwner::package && !contains(file, "-packages/") &&
         !contains(kLibraries, sformat(" {} ", file.substr(0, file.find('/'))));
}

std::size_t past_user_line(std::span<const StackFrame> frames, std::span<const std::string> user_code,
                           std::size_t shared) {
  if (frames.empty()) return 0;
  const std::size_t named = past_innermost(frames, [&](std::string_view file) {
    return std::ranges::any_of(user_code, [&](const std::string& part) { return contains(file, part); });
  });
  if (named > 0) return named;
  // A job that is given with -c begins in "<string>", and so does a process that multiprocessing starts.
  const bool typed =
      frames[0].file == "<string>" && (frames.size() == 1 || !contains(frames[1].file, "multiprocessing/"));
  const std::size_t own = std::max(
      past_innermost(
          frames,
          [&](auto file) { return owner_of(file) == CodeOwner::user || (typed && file == "<string>"); }),
      past_innermost(frames.first(std::min(shared, frames.size())), may_be_the_users));
  if (own > 0 && (own == frames.size() || !is_trainer(frames[own]))) return own;
  // The job is an installed package, or the user's script only starts one.
  const std::size_t installed =
      past_innermost(frames, [](auto file) { return owner_of(file) != CodeOwner::runtime; });
  return installed > 0 ? installed : past_innermost(frames, [](auto file) { return !file.empty(); });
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

Site site_of(std::span<const StackFrame> frames, std::span<const std::string> user_code, std::size_t shared) {
  const std::size_t end = past_user_line(frames, user_code, shared);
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
