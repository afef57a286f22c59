// A trace's operators and Python calls. The file lists them in no useful order, so they are sorted on disk
// and then walked by time, with each thread's open calls in hand. That gives every operator its Python line,
// and samples of the stacks such as the agent takes of a live job.
#pragma once

#include <deque>

#include "source/spool.h"
#include "source/torch/python_frames.h"
#include "source/torch/reader.h"

namespace stepscope::source {

/// An operator, a Python call, an annotation, a link or a blocking CUDA call. It is kept small: a large trace
/// has tens of millions.
struct HostScope {
  Time start, end;
  /// An operator's sequence number, a Python call's id, or a link's id. Negative if it has none.
  std::int64_t number = -1;
  std::uint32_t thread = 0;
  NameId name = kNoName;
  /// An operator's place among the signatures. For a Python call, its caller's id; 0 if it has no caller.
  std::uint32_t detail = 0;
  CallStack call_stack;
  TorchKind kind{};
  bool backward = false;
};

/// What the processes of a trace share.
class ScopeCatalog {
 public:
  /// What follows from an operator's name and inputs.
  struct Signature {
    OperatorCost cost;
    NameId shapes = kNoName;
  };

  explicit ScopeCatalog(Names& names) : frames(names), names_(names) {}

  HostScope scope_of(const TorchEvent& event, Interval when);
  const Signature& signature(const HostScope& scope) const { return signatures_[scope.detail]; }

  PythonFrames frames;

 private:
  std::uint32_t place_of_signature(const TorchEvent& event);

  Names& names_;
  std::deque<Signature> signatures_{1};
  std::unordered_map<std::size_t, std::uint32_t> places_;  ///< By the hash of their text.
  std::size_t named_shapes_ = 0;
};

struct ScopeWalk {
  std::optional<std::uint32_t> sampled_thread;
  Interval sampled;  ///< Only this stretch is.
  std::function<void(const OperatorRange&)> take_range;
  std::function<void(const HostSample&)> take_sample;
};

/// Gives one process's OperatorRanges and HostSamples.
void walk_scopes(const Spool<HostScope>& scopes, const SpillFile& file, ScopeCatalog& catalog,
                 const ScopeWalk& walk);

}  // namespace stepscope::source
