// Chooses the steps that a rank's verdict rests on, and sums them up.
#pragma once

#include "analysis/model/options.h"
#include "analysis/model/result.h"

namespace stepscope::analysis {

/// A run can hold several loops, and stretches with none. The main one has the most trusted source, in the
/// order of StepSource, of those with a fair share of the work.
StepSource main_source(const PerEnum<StepSource, Duration>& work);

/// Given a rank's `info`, `names` and `steps`, drops the steps outside the main loop or the chosen part of
/// the run, and fills in the rest but for the verdict and the warnings. Moves the kernels and limits out of
/// `totals`.
void summarize_rank(RankResult& rank, RankTotals& totals, const AnalysisOptions& options);

/// Collects steps in bounded memory. Once they take too much of it, neighbours are merged.
class StepList {
 public:
  explicit StepList(std::size_t most_bytes = std::size_t{96} << 20U) : most_bytes_(most_bytes) {}

  void add(Step step);
  const std::vector<Step>& steps() const { return steps_; }
  std::vector<Step> take() { return std::move(steps_); }

 private:
  void thin();

  std::vector<Step> steps_;
  std::size_t most_bytes_, bytes_ = 0;
  std::int64_t steps_per_entry_ = 1;
};

}  // namespace stepscope::analysis
