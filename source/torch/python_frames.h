// Turns the Python frames that torch.profiler prints into interned stacks.
#pragma once

#include <unordered_map>
#include <vector>

#include "trace/host_sample.h"
#include "trace/stack.h"

namespace stepscope::source {

/// What the name of a Python event says.
struct PythonFrame {
  NameId text = kNoName;
  NameId module = kNoName;  ///< For "nn.Module: Linear_3", its class.
  NameId line = kNoName;    ///< For a frame outside Python's and PyTorch's own code, a stack of it alone.
  HostReason reason = HostReason::python;  ///< Of a thread whose innermost frame it is.
};

/// What a `Call stack` field says.
struct CallStack {
  NameId stack = kNoName;
  NameId line = kNoName;  ///< That of its innermost frame which has one.
};

/// A trace repeats a few thousand frames millions of times, so each is read once.
class PythonFrames {
 public:
  explicit PythonFrames(Names& names) : names_(names) {}

  /// `text` is "train.py(12): main", "<built-in function len>" or "nn.Module: Linear_3".
  NameId add(std::string_view text);
  const PythonFrame& operator[](NameId text) const { return frames_[text]; }
  /// The stack in which `caller` has called the frame, or the operator, of this name. A module is no frame.
  NameId stack_of(NameId caller, NameId text);
  /// The outer frames that two stacks share.
  NameId common_stack(NameId a, NameId b) const;

  /// `value` is a JSON string of frames with semicolons between them, innermost first.
  CallStack call_stack(std::string_view value);

 private:
  CallStack read_call_stack(std::string_view text);

  Names& names_;
  std::vector<PythonFrame> frames_;                    ///< By `text`.
  std::unordered_map<std::size_t, CallStack> stacks_;  ///< By the hash of their text.
};

}  // namespace stepscope::source
