#include <set>
#include <utility>

#include "agent/observers/observer.h"
#include "analysis/gpu/efficiency.h"
#include "report/live/metrics.h"
#include "report/live/textfile.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// A killed job leaves its file behind. Finding those reads the whole folder, so it is done rarely.
constexpr Duration kSweepPeriod = 1min;

/// Each GPU of the process has an observer of its own, and all of them run on the session's thread.
std::set<int>& training_devices() {
  static std::set<int> devices;
  return devices;
}

class PrometheusObserver : public Observer {
 public:
  explicit PrometheusObserver(ObserverContext context)
      : context_(std::move(context)),
        path_(report::textfile_path(context_.settings.prometheus_dir, context_.rank)) {}

  void on_step(const Step& step) override {
    recent_.add(step);
    totals_.add(step);
  }

  void on_status() override {
    const bool finished = context_.rank.agent->finished, keep_totals = context_.settings.keep_totals;
    if (finished && !keep_totals) {
      std::error_code ignored;
      std::filesystem::remove(path_, ignored);
      return;
    }
    const report::WallTime now = std::chrono::system_clock::now();
    if (std::chrono::abs(now - swept_) > kSweepPeriod) {
      swept_ = now;
      report::remove_dead_textfiles(path_.parent_path(), context_.rank.process.host, keep_totals);
    }
    report::Pulse pulse = recent_.pulse(context_.rank, context_.names, now);
    pulse.totals = totals_.advance(context_.rank, Time{context_.settings.delay});
    pulse.ended = finished;
    std::set<int>& devices = training_devices();
    devices.erase(context_.rank.device);
    if (pulse.trains) devices.insert(context_.rank.device);
    pulse.efficiency =
        analysis::efficiency_of(context_.settings.analysis.efficiency, pulse.step_time, pulse.info,
                                {.in_a_process = static_cast<int>(devices.size())});
    const std::error_code error = report::replace_textfile(path_, report::metrics_text({&pulse, 1}));
    if (error && !std::exchange(warned_, true))
      context_.warn({"prometheus_unwritable", sformat("cannot write metrics to {}: {}",
                                                      context_.settings.prometheus_dir, error.message())});
  }

 private:
  ObserverContext context_;
  std::filesystem::path path_;
  report::RecentSteps recent_;
  analysis::RunningTotals totals_;
  report::WallTime swept_;
  bool warned_ = false;
};

}  // namespace

std::unique_ptr<Observer> make_prometheus_observer(const ObserverContext& context) {
  return context.settings.prometheus_dir.empty() ? nullptr : std::make_unique<PrometheusObserver>(context);
}

}  // namespace stepscope::agent
