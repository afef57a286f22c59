// Turns samples of the host into nested slices, as a timeline shows a call stack.
#pragma once

#include "report/activity/idle_tree.h"

namespace stepscope::report {

class StackSlices {
 public:
  struct Slice {
    Interval when;
    std::uint32_t thread = 0;
    NameId frame = kNoName;  ///< Or none, for the innermost slice, which is the reason.
    HostReason reason = HostReason::unknown;
    HostProcess process = HostProcess::main;
  };

  explicit StackSlices(const Names& names) : names_(names) {}

  /// Samples come in order. Each lasts until its thread's next one, or for its weight if that one is far off.
  void add(const HostSample& sample) {
    std::vector<Slice> stack;
    for (const NameId frame : frame_ids_of(names_, sample.stack)) stack.push_back({.frame = frame});
    if (sample.reason != HostReason::unknown) stack.push_back({.reason = sample.reason});

    std::vector<std::size_t>& open = open_[sample.thread];
    const bool follows =
        !open.empty() &&
        sample.start <= slices_[open[0]].when.end + sample.weight * std::max<int>(sample.workers, 1);
    if (follows)
      for (const std::size_t index : open) slices_[index].when.end = sample.start;
    const auto same = [&](std::size_t index, const Slice& next) {
      return follows && slices_[index].frame == next.frame && slices_[index].reason == next.reason;
    };
    open.erase(std::ranges::mismatch(open, stack, same).in1, open.end());
    while (open.size() < stack.size()) {
      const Slice& next = stack[open.size()];
      slices_.push_back(
          {{sample.start, sample.start}, sample.thread, next.frame, next.reason, sample.process});
      open.push_back(slices_.size() - 1);
    }
    for (const std::size_t index : open) slices_[index].when.end = sample.start + sample.weight;
  }

  /// By start, and each before those inside it.
  const std::vector<Slice>& slices() const { return slices_; }

  std::string name(const Slice& slice) const {
    const std::optional<StackNode> node = node_of(names_, slice.frame);
    return node ? frame_name(node->frame) : sformat("[{}]", name_of(slice.reason));
  }

 private:
  const Names& names_;
  std::vector<Slice> slices_;
  std::map<std::uint32_t, std::vector<std::size_t>> open_;  ///< By thread, outermost first.
};

}  // namespace stepscope::report
