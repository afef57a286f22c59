#include "analysis/sites/phases.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// A frame that shows a phase: a part of its path, and its function. An empty function stands for any.
struct PhaseSign {
  HostPhase phase;
  std::string_view path, function;
};

/// The first that is found counts, so a compile may import, and a checkpoint may log.
constexpr auto kPhaseSigns = std::to_array<PhaseSign>({
    {HostPhase::compile, "_dynamo/convert_frame.py", "_compile"},
    {HostPhase::compile, "_inductor/compile_fx.py", ""},
    {HostPhase::compile, "/triton_heuristics.py", "benchmark_all_configs"},
    {HostPhase::compile, "triton/compiler/", "compile"},
    {HostPhase::compile, "jax/_src/compiler.py", ""},
    {HostPhase::checkpoint, "torch/serialization.py", "save"},
    {HostPhase::checkpoint, "checkpoint/state_dict_saver.py", ""},
    {HostPhase::checkpoint, "safetensors/", "save_file"},
    {HostPhase::checkpoint, "orbax/checkpoint/", ""},
    {HostPhase::import, "<frozen importlib._bootstrap", ""},
    {HostPhase::import, "importlib/_bootstrap", ""},
    {HostPhase::logging, "logging/__init__.py", ""},
    {HostPhase::logging, "tqdm/std.py", "refresh"},
    {HostPhase::logging, "tqdm/std.py", "write"},
    {HostPhase::logging, "wandb/", ""},
    {HostPhase::logging, "mlflow/", ""},
    {HostPhase::logging, "tensorboard/", ""},
    {HostPhase::logging, "tensorboardX/", ""},
    {HostPhase::logging, "torch/_tensor_str.py", ""},
});

/// Python 3.10 has no qualified names, so only the last part can be relied on.
std::string_view last_name(std::string_view function) { return function.substr(function.rfind('.') + 1); }

bool is_loader_frame(const StackFrame& frame) {
  const std::string_view name = last_name(frame.function);
  return frame.file.ends_with("utils/data/dataloader.py") && (name == "__next__" || name == "__iter__");
}

/// Trainers and users alike call it something like save_checkpoint. `checkpoint` alone recomputes
/// activations.
bool saves_a_checkpoint(const StackFrame& frame) {
  const std::string name = lowercase(last_name(frame.function));
  return contains_any(name, {"save", "write"}) && contains_any(name, {"checkpoint", "ckpt"});
}

/// The samples of one occasion in some steps, and those among them that belong to the other occasion.
struct Misplaced {
  Duration all{}, moved{};
  std::int64_t moved_samples = 0;

  Misplaced& operator+=(const Misplaced& other) {
    all += other.all;
    moved += other.moved;
    moved_samples += other.moved_samples;
    return *this;
  }
};

class Overruling {
 public:
  Overruling(const Names& names, Occasion from) : names_(names), from_(from) {}

  /// A short gap is seldom sampled, so steps with few samples go by all the steps that are like them.
  bool apply(std::vector<Step>& steps) {
    constexpr std::int64_t kFewestToOverrule = 5;  // One or two can have fallen on a passing log line.
    std::array<Misplaced, 4> alike{};
    const auto kind = [](const Step& step) { return (step.slow ? 1 : 0) + (step.warmup ? 2 : 0); };
    for (const Step& step : steps) alike[kind(step)] += count(step);
    bool moved = false;
    for (Step& step : steps) {
      const Misplaced& group = alike[kind(step)];
      if (group.moved_samples < kFewestToOverrule) continue;
      const Misplaced own = count(step);
      const bool well_sampled = own.all > step.idle[cause(from_)] / 2 && (step.slow || step.warmup);
      move(step, well_sampled ? ratio(own.moved, own.all) : ratio(group.moved, group.all));
      moved = true;
    }
    return moved;
  }

 private:
  static IdleCause cause(Occasion one) { return one == Occasion::input ? IdleCause::input : IdleCause::host; }
  static Tally stalls(Occasion one) {
    return one == Occasion::input ? Tally::input_stalls : Tally::host_stalls;
  }
  Occasion to() const { return from_ == Occasion::input ? Occasion::host : Occasion::input; }

  bool misplaced(const StackShare& share) {
    // Under `gil`, the stack is another thread's, and says nothing of what the job was held up in.
    if (share.occasion != from_ || share.reason == HostReason::gil) return false;
    const auto [entry, fresh] = phases_.try_emplace(share.stack);
    if (fresh) entry->second = phase_of(frames_of(names_, share.stack));
    return entry->second != HostPhase::unknown &&
           (entry->second == HostPhase::loader) == (to() == Occasion::input);
  }

  Misplaced count(const Step& step) {
    Misplaced found;
    for (const StackShare& share : step.stacks) {
      if (share.occasion == from_) found.all += share.time;
      if (misplaced(share)) found += {.moved = share.time, .moved_samples = share.samples};
    }
    return found;
  }

  void move(Step& step, double share) {
    const Duration time = scaled(step.idle[cause(from_)], share);
    step.idle[cause(from_)] -= time;
    step.idle[cause(to())] += time;
    const std::int64_t count = step.tallies[stalls(from_)];
    if (share > 0.5)
      step.tallies[stalls(to())] += std::exchange(step.tallies[stalls(from_)], 0);
    else if (share > 0)
      step.tallies[stalls(to())] = std::max(step.tallies[stalls(to())], count);
    for (StackShare& stack : step.stacks)
      if (misplaced(stack)) stack.occasion = to();
    normalize(step.stacks);
  }

  const Names& names_;
  Occasion from_;
  std::unordered_map<NameId, HostPhase> phases_;
};

}  // namespace

std::span<const StackFrame> library_frames(std::span<const StackFrame> frames) {
  std::size_t first = frames.size();
  while (first > 0 && owner_of(frames[first - 1].file) != CodeOwner::user) --first;
  return frames.subspan(first);
}

HostPhase phase_of(std::span<const StackFrame> frames) {
  // A job can run wholly inside an import, or under a logger's wrapper. So only the calls that the user's
  // innermost line makes are looked at.
  const std::span<const StackFrame> called = library_frames(frames);
  const bool loading = std::ranges::any_of(frames, is_loader_frame);
  if (!loading && std::ranges::any_of(frames, saves_a_checkpoint)) return HostPhase::checkpoint;
  for (const PhaseSign& sign : kPhaseSigns) {
    const auto shows = [&](const StackFrame& frame) {
      return contains(frame.file, sign.path) &&
             (sign.function.empty() || last_name(frame.function) == sign.function);
    };
    if (!(loading && sign.phase == HostPhase::logging) && std::ranges::any_of(called, shows))
      return sign.phase;
  }
  return loading ? HostPhase::loader : HostPhase::unknown;
}

Duration time_in_loader(const Step& steps, const Names& names) {
  Duration all{}, loading{};
  for (const StackShare& share : steps.stacks) {
    if (share.occasion != Occasion::input) continue;
    all += share.time;
    if (phase_of(frames_of(names, share.stack)) == HostPhase::loader) loading += share.time;
  }
  return scaled(steps.idle[IdleCause::input], ratio(loading, all));
}

bool overrule_by_phases(std::vector<Step>& steps, const Names& names) {
  const bool from_input = Overruling(names, Occasion::input).apply(steps);
  return Overruling(names, Occasion::host).apply(steps) || from_input;
}

}  // namespace stepscope::analysis
