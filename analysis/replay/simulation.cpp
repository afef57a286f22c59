#include "analysis/replay/simulation.h"

#include <utility>

namespace stepscope::analysis {
namespace {

/// The first run starts on an idle GPU, and a wait can be for the step before, so two runs settle the pace.
/// With such waits the runs can alternate in length, so two are measured.
constexpr int kSettlingRuns = 2, kMeasuredRuns = 2;

class Simulation {
 public:
  explicit Simulation(const Program& program) : program_(program), stream_free_(program.streams) {
    ends_.reserve(program.ops.size() * (kSettlingRuns + kMeasuredRuns));
  }

  Step steady_step() {
    for (int i = 0; i < kSettlingRuns; ++i) run();
    const Time host_before = host_;
    const std::vector<Time> streams_before = stream_free_;
    idle_ = {};
    waited_ = {};
    silences_ = 0;
    for (int i = 0; i < kMeasuredRuns; ++i) run();
    // Whatever does not wait for the rest runs ever further ahead, and the slowest sets the pace.
    Duration length = host_ - host_before;
    for (std::size_t i = 0; i < stream_free_.size(); ++i)
      length = std::max(length, stream_free_[i] - streams_before[i]);
    return describe(length / kMeasuredRuns);
  }

 private:
  void run() {
    first_op_ = std::ssize(ends_);
    for (const Action& action : program_.actions) {
      const bool silent = action.lead_up_is != IdleCause::launch;
      if (spend(action.lead_up, silent ? action.lead_up_is : launching()) &&
          action.lead_up_is == IdleCause::host)
        ++silences_;
      if (action.kind == Action::Kind::launch)
        launch(action);
      else
        call(action);
    }
  }

  void launch(const Action& action) {
    const ProgramOp& op = program_.ops[action.op];
    spend(action.cost, launching());
    drained_ = false;
    if (!op.in_graph) host_ = std::max(host_, end_of(action.op - program_.queue_depth));
    Time start = std::max(stream_free_[op.stream], end_of(op.after));
    if (!op.removed)
      start = std::max(start + (op.in_graph ? program_.node_gap : program_.op_gap),
                       host_ + program_.launch_latency);
    ends_.push_back(stream_free_[op.stream] = start + op.length);
    gpu_free_ = std::max(gpu_free_, ends_.back());
  }

  void call(const Action& action) {
    const Time before = host_;
    host_ = std::max(host_, action.waits_for_all ? gpu_free_ : end_of(action.op));
    const bool allocates = action.kind == Action::Kind::allocation,
               compiles = action.kind == Action::Kind::compilation;
    spend(action.cost, allocates ? IdleCause::allocator : compiles ? IdleCause::host : IdleCause::sync);
    if (compiles) return;
    waited_ += host_ - before;
    drained_ |= !allocates && (action.op != kNoOp || action.waits_for_all);
  }

  /// The host works. Returns whether the GPU runs out of work meanwhile.
  bool spend(Duration time, IdleCause cause) {
    host_ += time;
    const Duration idle = std::clamp(host_ - gpu_free_, 0ns, time);
    idle_[cause] += idle;
    return idle > 0ns;
  }

  IdleCause launching() const { return drained_ ? IdleCause::sync : IdleCause::launch; }

  Time end_of(OpIndex op) const { return first_op_ + op >= 0 ? ends_[first_op_ + op] : Time{}; }

  Step describe(Duration length) const {
    Step step{.length = length, .source = StepSource::period};
    for (const IdleCause cause : all_of<IdleCause>()) step.idle[cause] = idle_[cause] / kMeasuredRuns;
    PerEnum<OpRole, Duration> work;
    for (const ProgramOp& op : program_.ops) work[op.role] += op.length;
    // What neither kernels nor the host account for is copies and collectives, as far as there are any.
    const Duration busy = std::max(length - step.idle.total(), 0ns);
    const Duration copies = work[OpRole::host_copy] + work[OpRole::other_transfer];
    const Duration moving = copies + work[OpRole::communication];
    const Duration exposed = std::clamp(busy - work[OpRole::compute], 0ns, moving);
    step.budget[BudgetPart::transfer] = scaled(exposed, ratio(copies, moving));
    step.budget[BudgetPart::communication] = exposed - step.budget[BudgetPart::transfer];
    step.tallies[Tally::host_stalls] = silences_ / kMeasuredRuns;
    if (step.idle[IdleCause::sync] + step.idle[IdleCause::allocator] > 0ns)
      step.tallies[Tally::refill_ns] =
          std::min(waited_ / kMeasuredRuns, step.idle[IdleCause::launch]).count();
    return step;
  }

  const Program& program_;
  Time host_, gpu_free_;
  std::vector<Time> stream_free_;
  std::vector<Time> ends_;     ///< Of the ops of every run so far.
  std::int64_t first_op_ = 0;  ///< Where this run begins in `ends_`.
  bool drained_ = false;       ///< Nothing has been launched since the last wait.
  IdleCauses idle_;
  Duration waited_{};
  std::int64_t silences_ = 0;
};

}  // namespace

Step simulate(const Program& program) { return Simulation(program).steady_step(); }

}  // namespace stepscope::analysis
