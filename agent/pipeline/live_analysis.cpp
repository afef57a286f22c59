#include "agent/pipeline/live_analysis.h"

#include <utility>

#include "agent/counting/step_counter.h"
#include "agent/observers/observer.h"
#include "analysis/analyzer.h"
#include "analysis/live/health.h"
#include "settings/launcher.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// Records kept for a device that is no rank yet. Its first work arrives within a few ticks of its launch.
constexpr std::size_t kMostHistory = 32768;

std::size_t record_count(const Activity& activity) {
  std::size_t count = 0;
  for_each_kind([&](const auto& records) { count += records.size(); }, activity);
  return count;
}

}  // namespace

/// One device's steps, and all that watches them.
struct LiveAnalysis::Rank {
  Rank(LiveAnalysis& owner, RankInfo described)
      : info(std::move(described)),
        context{owner.settings_, info, owner.names_, owner.outputs_.warn,
                [this] { return analyzer.early_steps(); }},
        analyzer(owner.names_, info.gpu, owner.settings_.analysis,
                 {.step = [this, &owner](Step step) { owner.on_found(*this, std::move(step)); },
                  .cut = [this](const analysis::StepView& view) { counter.note_cut(view); }}),
        counter(owner.history_, owner.names_, [this, &owner](Step step) {
          if (!step.measured) analyzer.describe(step);
          owner.on_step(*this, step);
        }) {
    info.agent.emplace();
    for (const auto make : kObserverFactories) succeeds([&] { observers.push_back(make(context)); });
  }

  /// An observer that throws is reported and dropped.
  void each_observer(const std::function<void(Observer&)>& visit) {
    for (auto& observer : observers)
      if (observer && !succeeds([&] { visit(*observer); })) observer.reset();
  }

  bool succeeds(const auto& call) const {
    try {
      call();
      return true;
    } catch (const std::exception& error) {
      context.warn({"observer_failed", sformat("{}; recording goes on without that", error.what())});
      return false;
    }
  }

  RankInfo info;
  analysis::Health health;
  ObserverContext context;
  std::vector<std::unique_ptr<Observer>> observers;
  analysis::Analyzer analyzer;
  StepCounter counter;
  Time fed_until = kMinTime;
};

LiveAnalysis::LiveAnalysis(const settings::Settings& settings, RankInfo process, const Names& names,
                           sink::Writer& writer, Outputs outputs)
    : settings_(settings),
      process_(std::move(process)),
      names_(names),
      writer_(writer),
      outputs_(std::move(outputs)),
      stalls_(names, {.limit = settings.stall_after, .has_peers = process_.process.world_size > 1}) {}

LiveAnalysis::~LiveAnalysis() = default;

void LiveAnalysis::review_rank() {
  if (!settings::read_rank_again(process_.process)) return;
  writer_.add(process_.process);
  for (auto& [id, rank] : ranks_) rank->info.process = process_.process;
}

void LiveAnalysis::start_rank(int device) {
  review_rank();
  RankInfo info = process_;
  info.path = writer_.path();
  info.device = device;
  info.gpu = gpu(device);
  ranks_.emplace(device, std::make_unique<Rank>(*this, std::move(info)));
  ranks_.at(device)->analyzer.feed(host_history_, kMinTime);
  writer_.add(sink::RankRow{.device = device});
}

void LiveAnalysis::on_found(Rank& rank, Step step) {
  outputs_.found(step);
  counts_steps() ? rank.counter.add(std::move(step)) : on_step(rank, step);
}

bool LiveAnalysis::may_be_a_step(std::string_view label) const {
  return counts_steps() && std::ranges::any_of(ranks_, [&](const auto& rank) {
           return rank.second->counter.may_be_a_step(label);
         });
}

void LiveAnalysis::count_steps() {
  std::int64_t needed = history_.count();
  for (auto& [id, rank] : ranks_) {
    rank->counter.advance(rank->analyzer.settled_until());
    if (rank->counter.take_lost_track()) outputs_.steps_changed({});
    needed = std::min(needed, rank->counter.needs_calls_from());
  }
  history_.forget_before(needed);
}

void LiveAnalysis::on_step(Rank& rank, const Step& step) {
  if (step.source != StepSource::none && !std::exchange(stepping_, true)) review_rank();
  writer_.add(rank.info.device, step);
  stalls_.on_step(step);
  if (!step.measured) outputs_.counted(step);
  if (const auto shift = rank.health.on_step(step)) {
    outputs_.warn({"steps_changed", *shift});
    if (!step.measured) outputs_.steps_changed(step.slow ? Duration{} : step.mean_length());
  }
  rank.each_observer([&](Observer& observer) { observer.on_step(step); });
}

std::vector<int> LiveAnalysis::ranks() const {
  std::vector<int> ids;
  ids.reserve(ranks_.size());
  for (const auto& [id, rank] : ranks_) ids.push_back(id);
  return ids;
}

void LiveAnalysis::feed(Time complete_until) {
  complete_until_ = std::max(complete_until_, complete_until);
  history_.complete_until(complete_until_);
  for (auto& [id, device] : devices_) {
    if (!ranks_.contains(id) && !device.activity.ops.empty()) start_rank(id);
    if (!ranks_.contains(id) && record_count(device.activity) > kMostHistory) device.activity.clear();
  }
  // Each rank sees all of the process's launches, and must not take those for another device to be lost.
  for (const auto& [id, rank] : ranks_)
    for (const auto& [other_id, other] : devices_)
      if (other_id != id)
        for (const GpuOp& op : other.activity.ops) add(id, OpElsewhere{op.start, op.correlation});
  for (auto& [id, rank] : ranks_) {
    Activity& activity = devices_[id].activity;
    rank->analyzer.feed(host_, std::exchange(rank->fed_until, complete_until_));
    rank->analyzer.feed(activity, complete_until_);
    records_ += std::ssize(activity.ops);
    activity.clear();
  }
  records_ += static_cast<std::int64_t>(record_count(host_) - host_.coverage.size());
  calls_fed_ += std::ssize(host_.calls);
  remember_host_activity();
  if (counts_steps()) count_steps();
}

void LiveAnalysis::remember_host_activity() {
  Activity& history = host_history_;
  if (record_count(history) > kMostHistory) {
    const auto latest = std::ranges::max_element(history.coverage, {}, &CoverageChange::start);
    const auto current = latest != history.coverage.end() ? std::optional(*latest) : std::nullopt;
    history.clear();
    if (current) history.coverage = {{Time{}, Coverage::nothing}, *current};
  }
  for_each_kind([](auto& all, const auto& more) { all.insert(all.end(), more.begin(), more.end()); }, history,
                host_);
  host_.clear();
}

void LiveAnalysis::finish() {
  feed(complete_until_);
  history_.complete_until(kMaxTime);
  for (auto& [id, rank] : ranks_) {
    rank->analyzer.finish();
    rank->counter.finish();
  }
}

Losses LiveAnalysis::store_totals() {
  Losses losses;
  std::string ambiguity;
  for (auto& [id, rank] : ranks_) {
    analysis::RankTotals totals = rank->analyzer.totals(stalls_.stall());
    losses += totals.losses;
    for (Warning& warning : totals.warnings)
      if (warning.is(WarningId::ambiguous_steps)) ambiguity = std::move(warning.message);
    writer_.add(sink::RankRow{id, std::move(totals.step_marker), std::move(totals.kernels),
                              totals.observed_from, std::move(totals.stacks)});
  }
  // Stored steps do not show how they were chosen. A later loop can settle the doubt.
  if (std::exchange(ambiguous_, !ambiguity.empty()) || ambiguous_)
    writer_.add(sink::DiagnosticRow{.severity = ambiguous_ ? sink::Severity::warning : sink::Severity::info,
                                    .id = std::string(name_of(WarningId::ambiguous_steps)),
                                    .message = ambiguous_ ? ambiguity : "The steps are no longer in doubt.",
                                    .replaces = true});
  return losses;
}

void LiveAnalysis::update(const AgentStatus& status, const Losses& losses) {
  for (auto& [id, rank] : ranks_) {
    rank->info.agent = status;
    rank->info.losses = losses;
    rank->each_observer([](Observer& observer) { observer.on_status(); });
  }
}

}  // namespace stepscope::agent
