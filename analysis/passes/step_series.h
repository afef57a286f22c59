// Measures each step with the passes, and flags warm-up and slow steps by comparing it with its neighbours.
#pragma once

#include <deque>
#include <functional>

#include "analysis/steps/step_listener.h"

namespace stepscope::analysis {

class StepSeries : public StepListener {
 public:
  /// Steps come out in order. The first ones, and any that may be slow, wait for those after them.
  explicit StepSeries(std::function<void(Step)> emit) : emit_(std::move(emit)) {}

  /// Takes a step that is measured already, and known to be warm-up or not.
  void add(Step step);

  void on_step(const StepView& view) override;
  void on_recording_stopped() override;
  void on_new_loop() override;
  std::optional<Duration> usual_length() const override;

  /// The steps that wait for warm-up to be judged, as they would come out if the recording stopped now. There
  /// are none until they have settled.
  std::vector<Step> early_steps() const;
  /// How many steps were left out, because records were missing from them or could not be true.
  std::int64_t torn_steps() const { return torn_; }

 private:
  /// Lets a series add to a step of a loop what takes more than a pass.
  virtual void refine(const StepView& /*view*/, Step& /*step*/) {}

  struct Waiting {
    Step step;
    std::size_t ops;
    bool has_hole;
  };
  struct Seen {
    Duration length;
    std::size_t ops;
    bool slow, waited;
  };

  void find_warmup();
  /// Empty while later steps may yet change the answer.
  std::optional<bool> first_is_slow(bool no_more_steps) const;
  bool waits_for_earlier_steps(const Step& step) const;
  void release(bool no_more_steps);

  std::function<void(Step)> emit_;
  std::deque<Waiting> waiting_;
  std::deque<Seen> recent_;  ///< The last steps after warm-up that have come out.
  bool warm_ = false;
  std::int64_t torn_ = 0;
};

}  // namespace stepscope::analysis
