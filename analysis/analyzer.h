// Takes one rank's records through every stage, from ordering to measured steps.
// The agent and `analyze` both run this.
#pragma once

#include <functional>
#include <memory>

#include "analysis/model/options.h"
#include "analysis/model/result.h"
#include "analysis/timeline/step_view.h"

namespace stepscope::analysis {

struct AnalyzerOutputs {
  /// Each finished step, with its flags and class. Where coverage changes, measured steps and those seen
  /// through calls alone come as two series, each in order. The first steps come only once the loop has
  /// been learned, which takes up to about 30 s of the job's time; later ones within about a second.
  std::function<void(Step)> step;
  /// Optional: every idle gap, in order.
  GapListener gap;
  /// Optional: each step as it is cut, before it is measured and perhaps left out.
  std::function<void(const StepView&)> cut;
};

/// Turns a stream of activity into steps, in memory that does not grow with the length of the run.
/// How the stream is cut into chunks, and the order inside them, make no difference to the result.
/// Every source of records passes through here, so this is where they are checked for plausibility.
class Analyzer {
 public:
  /// `names` must outlive the analyzer, and may grow meanwhile.
  Analyzer(const Names& names, const GpuInfo& gpu, AnalysisOptions options, AnalyzerOutputs outputs);
  ~Analyzer();

  /// Takes records in any order. The caller promises that none whose stream_time() lies before
  /// `complete_until` is still to come; later ones wait here. One that breaks an earlier promise is counted
  /// as Loss::too_late. Call it with no records too, as time passes.
  void feed(const Activity& activity, Time complete_until);

  /// Ends the stream, and gives the last steps.
  void finish();

  /// No step that is still to come was launched before this.
  Time settled_until() const;
  /// A preview of a loop's first steps, while they are held back until its warm-up has been judged. They lack
  /// their counters and stacks, and still come out later.
  std::vector<Step> early_steps() const;
  /// Gives its counters, its stacks and its class to a step that the caller has timed by the calls alone.
  void describe(Step& step);

  /// `stall` is the one that the agent has noticed, if there is one.
  RankTotals totals(const std::optional<Stall>& stall = {}) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stepscope::analysis
