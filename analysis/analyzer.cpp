#include "analysis/analyzer.h"

#include "analysis/gpu/efficiency.h"
#include "analysis/gpu/limit_pass.h"
#include "analysis/gpu/savings_finder.h"
#include "analysis/model/rank_summary.h"
#include "analysis/operators/operator_log.h"
#include "analysis/passes/step_series.h"
#include "analysis/plausibility/launch_check.h"
#include "analysis/plausibility/time_check.h"
#include "analysis/replay/replayer.h"
#include "analysis/sites/sample_log.h"
#include "analysis/steps/step_cutter.h"
#include "analysis/timeline/sequencer.h"
#include "analysis/timeline/time_order.h"
#include "analysis/timeline/timeline.h"
#include "analysis/verdict.h"
#include "trace/operator_label.h"
#include "trace/plausible.h"
#include "trace/text.h"

namespace stepscope::analysis {
namespace {

/// A thread can wait and poll for ever without giving this device any work, so its spans need a bound.
constexpr std::size_t kMostHostSpans = 1 << 17;
/// Every step is stored, so each topic keeps only its longest shares. A report shows far fewer.
constexpr std::size_t kMostShares = 256, kMostStacks = 64;

template <class Record>
std::span<const Record> unless_joined(const std::vector<Record>& records) {
  return {records.data(), Joined<Record> ? 0 : records.size()};
}

/// Keeps of a step what the host's calls alone can show.
void strip_to_host(Step& step) {
  Step seen{.start = step.start,
            .end = step.end,
            .length = step.length,
            .source = step.source,
            .measured = false,
            .warmup = step.warmup,
            .slow = step.slow,
            .job_step = step.job_step};
  for (const Tally tally : {Tally::launches, Tally::graph_launches, Tally::host_wait_ns,
                            Tally::host_launch_ns, Tally::host_silent_ns, Tally::tokens})
    seen.tallies[tally] = step.tallies[tally];
  step = std::move(seen);
}

/// Finds what fixes would save of each step, and shows it to AnalyzerOutputs::cut first.
class ShownSeries final : public StepSeries {
 public:
  ShownSeries(const AnalyzerOutputs& outputs, SavingsFinder& savings, OperatorLog& operators,
              Replayer* replayer, std::function<void(Step)> emit)
      : StepSeries(std::move(emit)),
        outputs_(outputs),
        savings_(savings),
        operators_(operators),
        replayer_(replayer) {}

  void on_step(const StepView& joined) override {
    StepView view = joined;
    if (!operators_.empty()) view.operators = &operators_;
    view.savings = savings_.find(view);
    if (outputs_.cut) outputs_.cut(view);
    StepSeries::on_step(view);
    operators_.forget_before(view);
  }

 private:
  void refine(const StepView& view, Step& step) override {
    if (replayer_ != nullptr) replayer_->replay(view, step);
  }

  const AnalyzerOutputs& outputs_;
  SavingsFinder& savings_;
  OperatorLog& operators_;
  Replayer* replayer_;  ///< Null for steps that are seen through their calls alone.
};

}  // namespace

class Analyzer::Impl {
 public:
  Impl(const Names& names, const GpuInfo& gpu, AnalysisOptions options, AnalyzerOutputs outputs)
      : names_(names),
        options_(std::move(options)),
        outputs_(std::move(outputs)),
        kernels_(names, options_.communication_patterns),
        call_catalog_(names),
        sequencer_(names),
        time_check_(kernels_, call_catalog_),
        limits_(gpu, kernels_),
        savings_(gpu, kernels_),
        operators_(calls_, kernels_, roof_of(gpu)),
        timeline_(calls_, kernels_),
        on_gpu_(kernels_, options_.step_range, measured_, outputs_.gap),
        on_host_(kernels_, options_.step_range, unmeasured_) {}

  void feed(const Activity& activity, Time complete_until) {
    for_each_kind(
        [&](const auto& records) {
          for (const auto& record : records) admit(record);
        },
        activity);
    const Activity& released = sequencer_.release(complete_until);
    const Activity& ordered = time_check_.pass(released, sequencer_.released(), complete_until == kMaxTime);
    limits_.feed(ordered);
    note_span(ordered.calls);
    note_span(ordered.ops);
    take_in_order(ordered);
    // At the end of the stream, finish() cuts the last steps.
    if (complete_until < kMaxTime) advance(time_check_.released());
  }

  void finish() {
    feed({}, kMaxTime);
    if (coverage_ == Coverage::gpu) launch_check_.finish();
    timeline_.finish(on_gpu_.backlog());
    on_gpu_.finish(calls_.unanswered_since());
    on_host_.finish();
  }

  Time settled_until() const {
    return coverage_ == Coverage::nothing ? time_check_.released() : covered_since_;
  }

  std::vector<Step> early_steps() const {
    std::vector<Step> steps = (coverage_ == Coverage::gpu ? measured_ : unmeasured_).early_steps();
    for (Step& step : steps) {
      if (coverage_ != Coverage::gpu) strip_to_host(step);
      // A host that does not wait for the GPU may run ahead of it, and its calls then time no step.
      if (!step.measured && !step.warmup && step.tallies[Tally::host_wait_ns] == 0) return {};
      step.step_class = classify(step);
    }
    return steps;
  }

  void describe(Step& step) {
    if (!step.measured) step.stacks = samples_.sum({step.start, step.end}, Occasion::other);
    trim(step.stacks, kMostStacks, names_);
    limits_.annotate(step);
    step.step_class = classify(step);
  }

  RankTotals totals(const std::optional<Stall>& stall) const {
    RankTotals totals{.limits = limits_.result(), .stacks = startup_.value_or(StackShares{})};
    if (stall) merge(totals.stacks, samples_.during(*stall));
    trim(totals.stacks, kMostStacks, names_);
    for (const Share& kernel : kernel_totals_)
      if (kernel.count > 0) totals.kernels.push_back(kernel);
    const auto [cutter, source] = main_loop();
    totals.step_marker = names_[cutter->marker(source)];
    if (auto ambiguity = cutter->ambiguity(source)) totals.warnings.push_back(std::move(*ambiguity));
    totals.ends_in_flight = launch_check_.ends_in_flight();
    totals.recorded = recorded_;
    totals.observed_from = observed_from_;
    totals.losses = launch_check_.losses();
    totals.losses += faults_;
    totals.losses[Loss::too_late] = sequencer_.too_late();
    totals.losses[Loss::contradicted] = time_check_.set_aside();
    if (const std::int64_t torn = measured_.torn_steps() + launch_check_.steps_left_out(); torn > 0)
      totals.warnings.push_back(
          {WarningId::torn_steps,
           sformat("Left out {} from which records are missing, as when tracing is switched "
                   "off and on or a buffer overflows.",
                   count_text(torn, "step"))});
    if (const std::optional<Duration> lag = time_check_.clock_lag())
      totals.warnings.push_back(
          {WarningId::late_gpu_clock,
           sformat(
               "The GPU's times are about {} late by the host's clock, so the causes of its idle time may "
               "be wrong. Record again.",
               duration_text(*lag))});
    const std::int64_t unmatched = timeline_.ops() - timeline_.ops_with_launch();
    if (unmatched * 10 > timeline_.ops())
      totals.warnings.push_back(
          {WarningId::missing_launches,
           sformat("{} of the GPU's work has no trustworthy launch record, so the gaps before it are "
                   "unexplained.",
                   percent_text(static_cast<double>(unmatched) / static_cast<double>(timeline_.ops())))});
    return totals;
  }

 private:
  template <class Record>
  void admit(const Record& record) {
    if constexpr (std::is_same_v<Record, ApiCall>)
      if (call_catalog_.traits(record.name).kind == CallKind::other) return;
    if constexpr (kTraitsOf<Record>.if_late == IfLate::drop) {
      Time end = record.start;
      if constexpr (requires { record.end; }) end = record.end;
      if (const std::optional<Loss> fault = fault_in(record.start, end)) return void(++faults_[*fault]);
    }
    if constexpr (std::is_same_v<Record, HostSample>) samples_.add(record);
    sequencer_.add(record);
  }

  void note_span(const auto& records) {
    for (const auto& record : records)
      recorded_ = {std::min(recorded_.start, record.start), std::max(recorded_.end, record.end)};
  }

  /// A run can hold several loops, and the verdict is on the main one.
  std::pair<const StepCutter*, StepSource> main_loop() const {
    const StepSource source = main_source(work_by_source_);
    if (source != StepSource::none) return {&on_gpu_, source};
    return {&on_host_, main_source(time_by_source_)};
  }

  /// One id for all the labels of a family: the first that was seen.
  NameId family_of(NameId label) {
    if (label >= families_.size()) families_.resize(names_.size());
    if (!families_[label])
      families_[label] = family_ids_.try_emplace(range_family(names_[label]), label).first->second;
    return *families_[label];
  }

  /// The joined kinds are named because their order decides ties. Any other kind is found in the list.
  void take_in_order(const Activity& ordered) {
    const auto visit = [&]<class Record>(const Record& record) {
      if constexpr (Joined<Record>) advance(kTimeTaken(record));
      take(record);
    };
    std::apply(
        [&](auto... kinds) {
          in_time_order(kTimeTaken, visit, std::span(ordered.coverage), std::span(ordered.calls),
                        std::span(ordered.ranges), std::span(ordered.ops), unless_joined(ordered.*kinds)...);
        },
        Activity::kLists);
  }

  void advance(Time now) {
    on_gpu_.advance(now);
    on_host_.advance(now);
  }

  StepCutter* active_cutter() {
    return coverage_ == Coverage::gpu ? &on_gpu_ : coverage_ == Coverage::calls ? &on_host_ : nullptr;
  }

  template <class Record>
  void take(const Record& other) {
    if constexpr (std::is_same_v<Record, OpElsewhere>) launch_check_.add(other);
    if (StepCutter* cutter = active_cutter()) cutter->backlog().others.add(other);
  }

  void take(const CoverageChange& change) {
    if (change.coverage == coverage_) return;
    // A recording that starts on the calls alone has missed nothing of them.
    const bool begun = calls_.count() > 0 || timeline_.ops() > 0;
    if (coverage_ == Coverage::nothing && !seen_calls_ && timeline_.ops() == 0) observed_from_ = change.start;
    if (coverage_ == Coverage::gpu) launch_check_.interrupt();
    if (StepCutter* cutter = active_cutter(); cutter != nullptr && begun) cutter->interrupt(change.start);
    coverage_ = change.coverage;
    covered_since_ = change.start;
    if (StepCutter* cutter = active_cutter(); cutter != nullptr && begun) cutter->interrupt(change.start);
    timeline_.interrupt();
  }

  void take(const ApiCall& call) {
    const CallTraits traits = call_catalog_.traits(call.name);
    if (coverage_ == Coverage::gpu) launch_check_.add(call, traits);
    if (!calls_.add(call, traits.kind)) return;
    StepCutter* cutter = active_cutter();
    if (cutter == nullptr) return;
    seen_calls_ = true;
    std::deque<HostSpan>& spans = cutter->backlog().spans;
    calls_.note_spans(spans);
    while (spans.size() > kMostHostSpans) spans.pop_front();
    if (coverage_ == Coverage::gpu) calls_.note_call(traits, cutter->backlog().calls);

    // With no GPU records, the launches themselves stand in for the work.
    const LoggedCall& logged = calls_[calls_.count() - 1];
    if (coverage_ != Coverage::calls || !logged.enqueues() || !calls_.launches_kernels(logged.thread)) return;
    on_host_.backlog().work.push_back({.launched = call.start,
                                       .start = call.start,
                                       .end = std::max(call.end, call.start + 1ns),
                                       .name = call.name,
                                       .thread = logged.thread,
                                       .kind = OpKind::graph,
                                       .in_graph = logged.kind == CallKind::graph_launch,
                                       .has_launch = true,
                                       .opens_launch = true,
                                       .after_wait = logged.after_wait});
  }

  void take(Range range) {
    StepCutter* cutter = active_cutter();
    if (cutter == nullptr || names_an_operator(names_[range.name])) return;
    range.name = family_of(range.name);
    range.thread = calls_.thread_number(range.thread);
    cutter->add(range);
  }

  void take(const OperatorRange& range) {
    if (coverage_ == Coverage::gpu) operators_.add(range);
  }

  void take(const GpuOp& op) {
    if (op.kind == OpKind::kernel && options_.part.holds(op.start)) {
      if (op.name >= kernel_totals_.size()) kernel_totals_.resize(op.name + 1);
      Share& total = kernel_totals_[op.name];
      total = {Topic::kernel, op.name, total.count + 1, total.time + (op.end - op.start)};
    }
    if (coverage_ != Coverage::gpu) return;
    launch_check_.add(op, kernels_.kind(op.name) == KernelKind::communication);
    timeline_.add(op, on_gpu_.backlog());
  }

  void emit_measured(Step step) {
    if (!launch_check_.admits(step)) return;
    work_by_source_[step.source] += step.budget[BudgetPart::compute] + 1ns;
    emit(std::move(step));
  }

  void emit_unmeasured(Step step) {
    time_by_source_[step.source] += step.length + 1ns;
    strip_to_host(step);
    emit(std::move(step));
  }

  void emit(Step step) {
    step.index = steps_++;
    if (!startup_ && step.source != StepSource::none && !step.warmup)
      startup_ = samples_.sum({kMinTime, step.start}, Occasion::startup);
    trim(step.shares, kMostShares, names_);
    step.shares.shrink_to_fit();
    describe(step);
    if (outputs_.step) outputs_.step(std::move(step));
  }

  const Names& names_;
  AnalysisOptions options_;
  AnalyzerOutputs outputs_;
  KernelCatalog kernels_;
  CallCatalog call_catalog_;
  Sequencer sequencer_;
  TimeCheck time_check_;
  LaunchCheck launch_check_;
  LimitPass limits_;
  SavingsFinder savings_;
  SampleLog samples_;
  std::optional<StackShares> startup_;  ///< Set by the first step after warm-up.
  CallLog calls_;
  OperatorLog operators_;
  Timeline timeline_;
  Replayer replayer_{kernels_};
  ShownSeries measured_{outputs_, savings_, operators_, &replayer_,
                        [this](Step step) { emit_measured(std::move(step)); }};
  ShownSeries unmeasured_{outputs_, savings_, operators_, nullptr,
                          [this](Step step) { emit_unmeasured(std::move(step)); }};
  StepCutter on_gpu_, on_host_;
  Coverage coverage_ = Coverage::gpu;
  Time covered_since_ = kMinTime;
  std::int64_t steps_ = 0;
  Interval recorded_{kMaxTime, kMinTime};
  Time observed_from_{};
  bool seen_calls_ = false;  ///< While something was being recorded.
  Losses faults_;
  PerEnum<StepSource, Duration> work_by_source_, time_by_source_;  ///< Of measured steps, and of the others.
  // By name.
  std::vector<std::optional<NameId>> families_;
  std::vector<Share> kernel_totals_;
  std::unordered_map<std::string, NameId> family_ids_;
};

Analyzer::Analyzer(const Names& names, const GpuInfo& gpu, AnalysisOptions options, AnalyzerOutputs outputs)
    : impl_(std::make_unique<Impl>(names, gpu, std::move(options), std::move(outputs))) {}
Analyzer::~Analyzer() = default;

void Analyzer::feed(const Activity& activity, Time complete_until) { impl_->feed(activity, complete_until); }
void Analyzer::finish() { impl_->finish(); }
Time Analyzer::settled_until() const { return impl_->settled_until(); }
std::vector<Step> Analyzer::early_steps() const { return impl_->early_steps(); }
void Analyzer::describe(Step& step) { impl_->describe(step); }
RankTotals Analyzer::totals(const std::optional<Stall>& stall) const { return impl_->totals(stall); }

}  // namespace stepscope::analysis
