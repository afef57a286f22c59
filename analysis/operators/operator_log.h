// Gives each launch the innermost operator, and the innermost module, that was open around it.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "analysis/operators/roof.h"
#include "analysis/timeline/call_log.h"
#include "analysis/timeline/step_view.h"

namespace stepscope::analysis {

/// Where a launch came from. A name is kNoName where the recording does not say.
struct LaunchOrigin {
  /// Of the whole call of the operator, which may have launched other kernels too.
  OperatorCost cost;
  std::int64_t call = 0;  ///< Launches of one call share this number. 0 outside any operator.
  NameId name = kNoName, module = kNoName, line = kNoName, shapes = kNoName;  ///< As in OperatorRange.
  /// It is autograd's work. Its module and line are then those of the forward operator.
  bool backward = false;
};

/// Ranges come by end, so the inner of two comes first, and each takes the launches that are still free.
/// It costs nothing until the first range comes.
class OperatorLog {
 public:
  OperatorLog(CallLog& calls, KernelCatalog& kernels, const Roof& roof)
      : calls_(calls), kernels_(kernels), roof_(roof) {}

  /// The call log must hold the launches up to the range's end.
  void add(const OperatorRange& range);
  bool empty() const { return threads_.empty(); }

  /// Null if the op was launched in no operator and no module. Valid until the log next changes.
  /// Where the recording has no types, the kernel's name fills in the cost's type and bytes.
  const LaunchOrigin* origin_of(const Work& op);

  /// Forgets the launches before those of a step that has been measured.
  void forget_before(const StepView& step);

  KernelCatalog& kernels() const { return kernels_; }
  const Roof& roof() const { return roof_; }

 private:
  struct Launch {
    Time at;
    LaunchOrigin origin;
  };
  /// An operator that made a node for the backward pass.
  struct Forward {
    std::int64_t sequence = -1;
    Time start;
    NameId module = kNoName, line = kNoName;
  };
  struct Thread {
    std::vector<Launch> launches;  ///< By time.
    std::deque<Forward> unplaced;  ///< Those that no module has closed around so far, by end.
  };

  void take_new_launches();
  Forward& forward_slot(std::int64_t sequence);
  void link(OperatorRange& range, Thread& thread);

  CallLog& calls_;
  KernelCatalog& kernels_;
  Roof roof_;
  std::map<std::uint8_t, Thread> threads_;
  std::vector<Forward> forwards_;  ///< By sequence number, with a newer one replacing an older.
  std::vector<std::optional<ElementType>> kernel_types_;  ///< By name.
  std::int64_t calls_taken_ = 0, ranges_ = 0;
};

}  // namespace stepscope::analysis
