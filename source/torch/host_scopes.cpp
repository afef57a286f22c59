#include "source/torch/host_scopes.h"

#include <map>

#include "trace/operator_label.h"

namespace stepscope::source {
namespace {

/// Many times those of a large model. It bounds the memory for a job whose shapes never repeat.
constexpr std::size_t kMostCachedSignatures = 1 << 16;

/// A few samples for the shortest stall that counts. A long trace gets fewer, so that memory stays bounded.
constexpr Duration kShortestSamplePeriod = 250us;
constexpr std::int64_t kMostSamples = 50'000;

/// Stands for a sequence number where only a link joins two operators. Autograd never counts this far.
constexpr std::int64_t kFirstLinkSequence = std::int64_t{1} << 48U;

/// The calls that one thread has open, outermost first.
class ThreadWalk {
 public:
  ThreadWalk(std::uint32_t thread, ScopeCatalog& catalog, const ScopeWalk& walk)
      : catalog_(catalog),
        walk_(walk),
        period_(std::max(kShortestSamplePeriod, walk.sampled.length() / kMostSamples)),
        thread_(thread),
        next_sample_(walk.sampled_thread == thread ? walk.sampled.start + period_ / 2 : Time::max()) {}

  /// Takes the samples before `next`, and closes the calls that have ended by then.
  void advance_to(const HostScope& next) {
    for (; next_sample_ < std::min(next.start, walk_.sampled.end); next_sample_ += period_) {
      close_until(next_sample_);
      if (next_sample_ >= blocked_until_) sample(next_sample_, period_, next.call_stack.stack);
    }
    close_until(next.start);
  }

  void open(const HostScope& scope) {
    Open entry{scope, caller_of(scope)};
    if (scope.kind == TorchKind::python) entry.line = catalog_.frames[scope.name].line;
    if (entry.line == kNoName && entry.caller != kNone) entry.line = open_[entry.caller].line;
    if (scope.call_stack.stack != kNoName) last_call_stack_ = scope.call_stack.stack;
    open_.push_back(entry);
  }

  /// A blocking call can be far shorter than the period and still drain the GPU, so each gets its own sample.
  void block(const HostScope& call) {
    if (walk_.sampled_thread != thread_ || call.start < blocked_until_ || call.end <= call.start) return;
    blocked_until_ = call.end;
    sample(call.start + (call.end - call.start) / 2, call.end - call.start, kNoName);
  }

  /// The operator that a link begins or ends in; null if none is open.
  HostScope* innermost_operator() {
    return !open_.empty() && open_.back().scope.kind == TorchKind::op ? &open_.back().scope : nullptr;
  }

 private:
  static constexpr std::size_t kNone = SIZE_MAX;

  struct Open {
    HostScope scope;
    std::size_t caller = kNone;  ///< The place of the Python call that it was made in.
    NameId line = kNoName;
    NameId stack = kNoName;  ///< Of a Python call; interned once a sample needs it.
  };

  /// Threads that run no operator can be filed under another's id, so a Python call goes by its caller's id.
  std::size_t caller_of(const HostScope& scope) const {
    if (open_.empty()) return kNone;
    const bool by_id = scope.kind == TorchKind::python && scope.number >= 0;
    if (by_id && scope.detail == 0) return kNone;
    const auto python_at = [&](std::size_t i) {
      return open_[i].scope.kind == TorchKind::python ? i : open_[i].caller;
    };
    // Far more than the calls of other threads that can lie on top of this one's.
    constexpr std::size_t kMostSearched = 256;
    const std::size_t lowest = open_.size() - (by_id ? std::min(open_.size(), kMostSearched) : 0);
    for (std::size_t i = open_.size(); i-- > lowest;)
      if (open_[i].scope.kind == TorchKind::python && open_[i].scope.number == scope.detail) return i;
    return python_at(open_.size() - 1);
  }

  void close_until(Time now) {
    for (; !open_.empty() && open_.back().scope.end <= now; open_.pop_back()) {
      const HostScope& scope = open_.back().scope;
      OperatorRange range{.start = scope.start, .end = scope.end, .thread = scope.thread};
      if (scope.kind == TorchKind::op) {
        range.cost = catalog_.signature(scope).cost;
        range.sequence = scope.number;
        range.name = scope.name;
        range.line = open_.back().line != kNoName ? open_.back().line : scope.call_stack.line;
        range.shapes = catalog_.signature(scope).shapes;
        range.backward = scope.backward;
      } else if (scope.kind == TorchKind::python) {
        range.module = catalog_.frames[scope.name].module;
      }
      if (range.end > range.start && (range.name != kNoName || range.module != kNoName))
        walk_.take_range(range);
    }
  }

  NameId stack_at(std::size_t place) {
    std::vector<std::size_t> unnamed;
    for (; place != kNone && open_[place].stack == kNoName; place = open_[place].caller)
      unnamed.push_back(place);
    NameId stack = place != kNone ? open_[place].stack : kNoName;
    for (; !unnamed.empty(); unnamed.pop_back()) {
      Open& call = open_[unnamed.back()];
      stack = call.stack = catalog_.frames.stack_of(stack, call.scope.name);
    }
    return stack;
  }

  /// An operator is the stack's last frame. With only `Call stack` fields, all that is known between two
  /// operators is what their stacks have in common.
  void sample(Time now, Duration weight, NameId next_call_stack) {
    HostSample sample{.start = now, .end = now, .weight = weight, .thread = thread_};
    const Open* top = open_.empty() ? nullptr : &open_.back();
    if (top != nullptr && top->scope.kind == TorchKind::python) {
      sample.stack = stack_at(open_.size() - 1);
      sample.reason = catalog_.frames[top->scope.name].reason;
    } else if (top != nullptr) {
      sample.stack = top->caller != kNone ? stack_at(top->caller) : top->scope.call_stack.stack;
    }
    if (sample.stack == kNoName)
      sample.stack = catalog_.frames.common_stack(last_call_stack_, next_call_stack);
    if (top != nullptr && top->scope.kind == TorchKind::op) {
      if (sample.stack != kNoName) sample.stack = catalog_.frames.stack_of(sample.stack, top->scope.name);
      sample.reason = HostReason::native;
    }
    walk_.take_sample(sample);
  }

  ScopeCatalog& catalog_;
  const ScopeWalk& walk_;
  Duration period_;
  std::uint32_t thread_;
  Time next_sample_, blocked_until_ = kMinTime;
  NameId last_call_stack_ = kNoName;
  std::vector<Open> open_;
};

/// Gives the two ends of each link from a forward to a backward operator the same sequence number.
class BackwardLinks {
 public:
  void add(const HostScope& link, HostScope* op) {
    if (op == nullptr) return;
    if (link.kind == TorchKind::link_start) {
      if (op->number < 0) op->number = kFirstLinkSequence + made_++;
      sequences_[link.number] = op->number;
    } else if (const auto forward = sequences_.extract(link.number)) {
      op->number = forward.mapped();
      op->backward = true;
    }
  }

 private:
  std::unordered_map<std::int64_t, std::int64_t> sequences_;  ///< By the id of a link that has not ended.
  std::int64_t made_ = 0;
};

/// Of events that begin together, the outer one comes first, and a link after its operator.
bool opens_before(const HostScope& a, const HostScope& b) {
  return std::tie(a.start, b.end, a.kind) < std::tie(b.start, a.end, b.kind);
}

}  // namespace

HostScope ScopeCatalog::scope_of(const TorchEvent& event, Interval when) {
  HostScope scope{.start = when.start,
                  .end = when.end,
                  .number = event.number,
                  .thread = static_cast<std::uint32_t>(event.tid),
                  .call_stack = frames.call_stack(event.call_stack),
                  .kind = event.kind};
  if (event.kind == TorchKind::python) {
    scope.name = frames.add(event.name);
    scope.detail = static_cast<std::uint32_t>(event.caller);
  } else if (event.kind == TorchKind::op) {
    scope.name = names_.intern(event.name);
    scope.detail = place_of_signature(event);
    scope.backward = event.number >= 0 && (event.forward_thread > 0 || is_backward_node(event.name));
  }
  return scope;
}

std::uint32_t ScopeCatalog::place_of_signature(const TorchEvent& event) {
  const OperandText& text = event.operands;
  if (text.sizes.empty()) return 0;
  std::size_t hash = 0;
  for (const std::string_view part : {event.name, text.sizes, text.types, text.values, text.strides})
    hash = 31 * hash + std::hash<std::string_view>{}(part);
  if (places_.size() == kMostCachedSignatures) places_.clear();
  const auto [entry, fresh] = places_.try_emplace(hash, signatures_.size());
  if (!fresh) return entry->second;

  const std::vector<Operand> operands = read_operands(text);
  Signature& signature = signatures_.emplace_back(Signature{operator_cost(event.name, operands)});
  const std::size_t known = names_.size();
  if (named_shapes_ < kMostNamedShapes) signature.shapes = names_.intern(shapes_text(operands));
  named_shapes_ += names_.size() - known;
  return entry->second;
}

void walk_scopes(const Spool<HostScope>& scopes, const SpillFile& file, ScopeCatalog& catalog,
                 const ScopeWalk& walk) {
  std::map<std::uint32_t, ThreadWalk> threads;
  BackwardLinks links;
  scopes.for_each_stretch(file, [&](std::vector<HostScope>& stretch) {
    if (!std::is_sorted(stretch.begin(), stretch.end(), opens_before))
      std::stable_sort(stretch.begin(), stretch.end(), opens_before);
    for (const HostScope& scope : stretch) {
      ThreadWalk& thread = threads.try_emplace(scope.thread, scope.thread, catalog, walk).first->second;
      thread.advance_to(scope);
      if (is_link(scope.kind))
        links.add(scope, thread.innermost_operator());
      else if (scope.kind == TorchKind::call)
        thread.block(scope);
      else
        thread.open(scope);
    }
  });
  for (auto& [id, thread] : threads) thread.advance_to({.start = Time::max()});
}

}  // namespace stepscope::source
