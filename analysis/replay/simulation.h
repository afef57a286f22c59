// Runs programs, one after another, on a host and a GPU on paper.
#pragma once

#include <map>

#include "analysis/replay/program.h"

namespace stepscope::analysis {

/// The GPU starts idle. From one program to the next, the host gets as far ahead as its waits and the queue
/// let it.
class Simulation {
 public:
  /// Gives a Step with a length, a budget and idle causes, to be judged like a measured one.
  Step run(const Program& program);

 private:
  void launch(const Action& action, const Program& program, Time& stream_free);
  void call(const Action& action);
  bool spend(Duration time, IdleCause cause);
  IdleCause launching() const { return drained_ ? IdleCause::sync : IdleCause::launch; }
  Time end_of(OpIndex op) const { return first_op_ + op >= 0 ? ends_[first_op_ + op] : Time{}; }

  Time host_, gpu_free_;
  std::map<std::uint32_t, Time> stream_free_;
  std::vector<Time> ends_;     ///< Of every op so far.
  std::int64_t first_op_ = 0;  ///< Where the current program begins in `ends_`.
  bool drained_ = false;       ///< Nothing has been launched since the last wait.
  Step step_;                  ///< The current program's.
};

}  // namespace stepscope::analysis
