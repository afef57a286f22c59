#include "analysis/operators/operator_log.h"

#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// For each thread. A job may never finish a step, and the longest steps have a third as many launches.
constexpr std::size_t kMostLoggedLaunches = 640'000;
/// More operators than any forward pass runs before its backward pass begins.
constexpr std::size_t kMostForwards = 1 << 17;
/// More than a module calls by itself, outside its children.
constexpr std::size_t kMostUnplaced = 1 << 12;

/// PyTorch's kernels have their element type among their template arguments, and libraries' in their names.
/// A kernel on 16-bit numbers also names the float that it computes in, so those are looked for first.
ElementType type_in_kernel_name(std::string_view name) {
  const std::string lower = lowercase(name);
  // nvjet spells its types as letters, the inputs' first: nvjet_tst_128x128, or nvjet_sm90_tst_128x128.
  if (contains(lower, "nvjet"))
    return contains_any(lower, {"_qq", "_qr", "_rq"}) ? ElementType::fp8
           : contains_any(lower, {"_tst_", "_tss_"})  ? ElementType::bf16
           : contains_any(lower, {"_hsh_", "_hss_"})  ? ElementType::fp16
           : contains(lower, "_sss_")                 ? ElementType::fp32
                                                      : ElementType::unknown;
  if (contains_any(lower, {"e4m3", "e5m2"})) return ElementType::fp8;
  if (contains_any(lower, {"bfloat16", "bf16"})) return ElementType::bf16;
  if (contains_any(lower, {"half", "f16", "fp16", "hgemm", "h884", "h1688"})) return ElementType::fp16;
  if (contains_any(lower, {"float", "f32", "sgemm", "s1688gemm"})) return ElementType::fp32;
  // Kernels that only move elements know just their width.
  if (contains(lower, "opaquetype<2")) return ElementType::fp16;
  return contains(lower, "opaquetype<4") ? ElementType::fp32 : ElementType::unknown;
}

}  // namespace

void OperatorLog::add(const OperatorRange& closed) {
  take_new_launches();
  Thread& thread = threads_[calls_.thread_number(closed.thread)];
  OperatorRange range = closed;
  link(range, thread);
  ++ranges_;
  for (auto launch = std::ranges::lower_bound(thread.launches, range.start, {}, &Launch::at);
       launch != thread.launches.end() && launch->at < range.end; ++launch) {
    LaunchOrigin& origin = launch->origin;
    if (origin.name == kNoName && range.name != kNoName) {
      origin.cost = range.cost;
      origin.call = ranges_;
      origin.name = range.name;
      origin.shapes = range.shapes;
    }
    if (origin.module == kNoName) origin.module = range.module;
    if (origin.line == kNoName) origin.line = range.line;
    origin.backward |= range.backward;
  }
}

void OperatorLog::take_new_launches() {
  for (calls_taken_ = std::max(calls_taken_, calls_.oldest()); calls_taken_ < calls_.count();
       ++calls_taken_) {
    const LoggedCall& call = calls_[calls_taken_];
    if (!call.enqueues()) continue;
    std::vector<Launch>& launches = threads_[call.thread].launches;
    if (launches.size() == kMostLoggedLaunches)
      launches.erase(launches.begin(), launches.begin() + kMostLoggedLaunches / 4);
    launches.push_back({call.start});
  }
}

OperatorLog::Forward& OperatorLog::forward_slot(std::int64_t sequence) {
  forwards_.resize(kMostForwards);
  return forwards_[static_cast<std::size_t>(sequence) % kMostForwards];
}

/// An operator that makes no node has the number of the next one that does, so the last with a number wins.
void OperatorLog::link(OperatorRange& range, Thread& thread) {
  std::deque<Forward>& unplaced = thread.unplaced;
  if (range.name == kNoName) {
    for (; !unplaced.empty() && unplaced.back().start >= range.start; unplaced.pop_back())
      if (Forward& slot = forward_slot(unplaced.back().sequence); slot.start == unplaced.back().start)
        slot.module = range.module;
  } else if (range.sequence >= 0 && !range.backward) {
    if (unplaced.size() == kMostUnplaced) unplaced.pop_front();
    unplaced.push_back(forward_slot(range.sequence) = {range.sequence, range.start, kNoName, range.line});
  } else if (range.sequence >= 0 && forward_slot(range.sequence).sequence == range.sequence) {
    range.module = forward_slot(range.sequence).module;
    range.line = forward_slot(range.sequence).line;
  }
}

const LaunchOrigin* OperatorLog::origin_of(const Work& op) {
  const auto thread = threads_.find(op.thread);
  if (thread == threads_.end() || !op.has_launch) return nullptr;
  const auto launch = std::ranges::lower_bound(thread->second.launches, op.launched, {}, &Launch::at);
  if (launch == thread->second.launches.end() || launch->at != op.launched) return nullptr;
  LaunchOrigin& origin = launch->origin;
  if (OperatorCost& cost = origin.cost; cost.bytes == 0 && cost.elements > 0 && op.kind == OpKind::kernel) {
    kernel_types_.resize(std::max<std::size_t>(kernel_types_.size(), op.name + 1));
    std::optional<ElementType>& type = kernel_types_[op.name];
    if (!type) type = type_in_kernel_name(kernels_.names()[op.name]);
    constexpr PerEnum<ElementType, int> kWidths{{0, 8, 4, 2, 2, 1, 0}};
    cost.type = *type;
    cost.bytes = cost.elements * kWidths[*type];
  }
  return origin.name != kNoName || origin.module != kNoName ? &origin : nullptr;
}

void OperatorLog::forget_before(const StepView& step) {
  if (empty()) return;
  Time launched = step.when.end;
  for (const Work& op : step.ops) launched = std::min(launched, op.launched);
  for (auto& [number, thread] : threads_) {
    // Erasing moves the rest, so it waits until they are the smaller part.
    const auto needed = std::ranges::lower_bound(thread.launches, launched, {}, &Launch::at);
    if (needed - thread.launches.begin() >= thread.launches.end() - needed)
      thread.launches.erase(thread.launches.begin(), needed);
  }
}

}  // namespace stepscope::analysis
