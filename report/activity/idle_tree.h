// The GPU's idle time as a tree: its causes, and under each the host's stacks and their reasons.
#pragma once

#include <map>
#include <string>

#include "analysis/sites/sites.h"
#include "trace/stack.h"
#include "trace/text.h"

namespace stepscope::report {

struct IdleNode {
  Duration time{};  ///< With its children's.
  std::int64_t samples = 0;
  bool users = false;  ///< A frame of the user's own code.
  std::map<std::string, IdleNode> children;

  IdleNode& add(std::string name, const StackShare& share) {
    IdleNode& child = children[std::move(name)];
    child.time += share.time;
    child.samples += share.samples;
    return child;
  }
};

/// "load (dataset.py:41)", as other Python profilers write a frame.
inline std::string frame_name(const StackFrame& frame) {
  if (frame.file.empty()) return std::string(frame.function);
  return sformat("{} ({}:{})", frame.function, frame.file.substr(frame.file.rfind('/') + 1), frame.line);
}

/// The root's children are the occasions of `stacks`.
inline IdleNode idle_tree(const StackShares& stacks, const Names& names) {
  IdleNode root;
  for (const StackShare& share : stacks) {
    root.time += share.time;
    root.samples += share.samples;
    IdleNode* node = &root.add(std::string(name_of(share.occasion)), share);
    for (const StackFrame& frame : frames_of(names, share.stack)) {
      node = &node->add(frame_name(frame), share);
      node->users = owner_of(frame.file) == CodeOwner::user;
    }
    if (share.reason != HostReason::unknown) node->add(sformat("[{}]", name_of(share.reason)), share);
  }
  return root;
}

}  // namespace stepscope::report
