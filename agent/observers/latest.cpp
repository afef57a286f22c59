#include "agent/observers/latest.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <sstream>
#include <utility>

#include "agent/observers/observer.h"
#include "report/json_writer.h"
#include "report/live/pulse.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// As long as the other live views look back.
constexpr Duration kLatestSpan = 30s;
/// Steps are stored a few steps late. Beyond this many, and kLatestSpan, the figures are no longer the job's.
constexpr int kStepsUntilStale = 20;

struct LatestFigures {
  std::atomic<bool> wanted{false};
  std::mutex mutex;
  std::string json;
  std::optional<int> device;  ///< Of a process with several GPUs, the first that trains speaks for all.
};

LatestFigures& latest_figures() {
  static LatestFigures figures;
  return figures;
}

/// The steps that the figures are about.
class LatestSteps {
 public:
  void add(const Step& step) {
    recent_.add(step);
    job_step_ = step.job_step ? std::optional(*step.job_step + step.count - 1) : std::nullopt;
    if (step.warmup) return;
    if (seconds_.empty() || step.end - seconds_.back().when.start > 1s) seconds_.push_back({{step.start}});
    Second& second = seconds_.back();
    second.when.end = step.end;
    second.length += step.length;
    second.steps += step.count;
    second.tokens += step.tallies[Tally::tokens];
    while (step.end - seconds_.front().when.end > kLatestSpan) seconds_.pop_front();
  }

  Time stale_after() const {
    const Second& last = seconds_.back();
    return last.when.end + std::max(kLatestSpan, kStepsUntilStale * last.length / last.steps);
  }

  /// Empty if the rank does not train, or is still warming up.
  std::string json(const RankInfo& rank, const Names& names) const {
    if (seconds_.empty()) return "";
    const report::Pulse pulse = recent_.pulse(rank, names, {});
    if (!pulse.trains) return "";
    Second all;
    for (const Second& second : seconds_) {
      all.length += second.length;
      all.steps += second.steps;
      all.tokens += second.tokens;
    }
    std::ostringstream text;
    report::JsonWriter json(text);
    json.object([&] {
      if (job_step_) json.field("job_step", job_step_);
      json.field("class", name_of(pulse.step_class));
      json.field("step_ms", pulse.step_time);
      if (all.tokens > 0)
        json.field("tokens_per_second", static_cast<double>(all.tokens) / ratio(all.length, 1s));
      const Step& traced = pulse.traced;
      if (traced.count == 0) return;
      for (const BudgetPart part : all_of<BudgetPart>())
        json.field(sformat("{}_ms", name_of(part)), traced.budget[part] / traced.count);
      const Duration compute = traced.budget[BudgetPart::compute] / traced.count * all.steps;
      json.field("goodput", std::min(ratio(compute, all.length), 1.0));
    });
    return text.str();
  }

 private:
  /// The steps of about a second.
  struct Second {
    Interval when;
    Duration length{};
    std::int64_t steps = 0, tokens = 0;
  };

  report::RecentSteps recent_;
  std::deque<Second> seconds_;
  std::optional<std::int64_t> job_step_;
};

class LatestObserver : public Observer {
 public:
  explicit LatestObserver(ObserverContext context) : context_(std::move(context)) {}

  void on_step(const Step& step) override {
    if (!latest_figures().wanted || step.source == StepSource::none) return;
    steps_.add(step);
    fresh_ = true;
  }

  void on_status() override {
    if (!latest_figures().wanted) return;
    const std::vector<Step> early = context_.early_steps();
    if (early.empty()) {
      if (std::exchange(fresh_, false)) offer(steps_);
    } else if (std::exchange(early_until_, early.back().end) != early.back().end) {
      LatestSteps first;
      for (const Step& step : early) first.add(step);
      offer(first);
    }
    if (context_.rank.agent->updated > stale_after_) publish("");
  }

 private:
  void offer(const LatestSteps& steps) {
    std::string json = steps.json(context_.rank, context_.names);
    if (json.empty()) return;
    if (!latest_figures().device) latest_figures().device = context_.rank.device;
    stale_after_ = steps.stale_after();
    publish(std::move(json));
  }

  void publish(std::string json) const {
    LatestFigures& figures = latest_figures();
    if (figures.device != context_.rank.device) return;
    const std::scoped_lock lock(figures.mutex);
    figures.json.swap(json);
  }

  ObserverContext context_;
  LatestSteps steps_;
  bool fresh_ = false;
  Time early_until_ = kMinTime, stale_after_ = kMaxTime;
};

}  // namespace

void want_latest_figures() noexcept { latest_figures().wanted = true; }

int copy_latest_figures(char* text, std::size_t room) noexcept {
  LatestFigures& figures = latest_figures();
  const std::unique_lock lock(figures.mutex, std::try_to_lock);
  if (!lock) return -1;
  return figures.json.size() <= room ? static_cast<int>(figures.json.copy(text, room)) : 0;
}

std::unique_ptr<Observer> make_latest_observer(const ObserverContext& context) {
  return std::make_unique<LatestObserver>(context);
}

}  // namespace stepscope::agent
