// A step's ops in the order of their launches, and which of them had finished by when.
//
// The records do not name the event or the stream that a wait is for. But whatever it was for had been
// launched before the wait and had finished when the wait was over, and the last such op stands for it.
#pragma once

#include "analysis/replay/program.h"
#include "analysis/timeline/step_view.h"

namespace stepscope::analysis {

class LaunchedOps {
 public:
  /// Looking for an op costs a search in each stream. Steps use far fewer than this.
  static constexpr std::size_t kMostStreams = 128;

  explicit LaunchedOps(const StepView& view);

  std::size_t size() const { return ops_.size(); }
  OpIndex count() const { return static_cast<OpIndex>(ops_.size()); }
  const Work& operator[](std::size_t i) const { return *ops_[i].work; }
  Saving saving(OpIndex op) const { return ops_[op].saving; }
  std::uint8_t stream(OpIndex op) const { return ops_[op].stream; }
  std::size_t streams() const { return streams_.size(); }
  std::uint32_t stream_id(std::size_t stream) const { return streams_[stream].id; }

  /// Earlier steps are taken to be like this one.
  Time end_of(OpIndex op) const;
  /// The op before this one on its stream.
  OpIndex previous(OpIndex op) const;
  /// Of the ops before `next`, the last to finish by `time`; kNoOp if none of this step or the last one had.
  OpIndex last_done(OpIndex next, Time time, std::size_t except_stream = kMostStreams) const;

 private:
  struct Launched {
    const Work* work = nullptr;
    Saving saving;
    OpIndex previous = kNoOp;
    std::uint8_t stream = 0;
  };
  struct Stream {
    std::uint32_t id = 0;
    std::vector<OpIndex> ops;
  };

  std::uint8_t number_of(std::uint32_t stream);

  Duration period_;
  std::vector<Launched> ops_;
  std::vector<Stream> streams_;
};

}  // namespace stepscope::analysis
