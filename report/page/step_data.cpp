#include <algorithm>
#include <cmath>

#include "analysis/model/job_steps.h"
#include "report/page/job_data.h"
#include "report/step_parts.h"

namespace stepscope::report {
namespace {

/// About as many as stay a few pixels wide on a screen. Past these, neighbouring steps are drawn as one.
constexpr std::int64_t kBars = 240, kHeatCells = 36'000, kHeatColumns = 120;

struct Bar {
  void add(const Step& step) {
    if (count == 0) first = &step;
    count += step.count;
    length += step.length;
    slow += step.slow ? step.count : 0;
    longest = std::max(longest, step.mean_length());
    merge(counters, step.counters);
    if (!step.measured) return;
    measured.count += step.count;
    measured.budget += step.budget;
    measured.idle += step.idle;
  }

  const Step* first = nullptr;
  std::int64_t count = 0, slow = 0;
  Duration length{}, longest{};
  Step measured{.count = 0};
  std::vector<CounterMean> counters;
};

std::vector<Bar> bars_of(const std::vector<Step>& steps) {
  std::int64_t total = 0;
  for (const Step& step : steps) total += step.count;
  const std::int64_t each = (total + kBars - 1) / kBars;
  std::vector<Bar> bars;
  for (const Step& step : steps) {
    // Each window of a monitored job may warm up anew, so only the first warm-up is kept apart.
    const bool warmup_ends = !bars.empty() && bars.front().first->warmup && bars.back().first->warmup &&
                             !step.warmup && std::ssize(bars) < kBars;
    if (bars.empty() || bars.back().count >= each || warmup_ends) bars.emplace_back();
    bars.back().add(step);
  }
  return bars;
}

/// Keeps the page small. A chart shows no more than this.
double four_digits(double value) {
  if (value == 0) return 0;
  const double unit = std::pow(10.0, std::floor(std::log10(std::abs(value))) - 3);
  return std::round(value / unit) * unit;
}

class Mean {
 public:
  void add(double value, std::int64_t weight) {
    sum_ += value * static_cast<double>(weight);
    weight_ += weight;
  }
  std::optional<double> value() const {
    return weight_ > 0 ? std::optional(four_digits(sum_ / static_cast<double>(weight_))) : std::nullopt;
  }

 private:
  double sum_ = 0;
  std::int64_t weight_ = 0;
};

struct HeatCell {
  Mean late, own, step;
};

std::vector<HeatCell> heat_row(const analysis::JobResult& job, std::size_t index, std::int64_t per_column,
                               std::int64_t columns) {
  const std::vector<Step>& steps = job.ranks[index].steps;
  const std::vector<analysis::PeerStep>& peers = job.peers.ranks[index].steps;
  std::vector<HeatCell> row(columns);
  for (std::size_t i = 0; i < std::min(steps.size(), peers.size()); ++i) {
    const Step& step = steps[i];
    if (step.warmup || peers[i].column < 0) continue;
    HeatCell& cell = row[std::min(peers[i].column / per_column, columns - 1)];
    cell.step.add(to_ms(step.mean_length()), step.count);
    if (step.measured)
      cell.own.add(to_ms((step.length - step.budget[BudgetPart::communication]) / step.count), step.count);
    if (peers[i].late_ms) cell.late.add(*peers[i].late_ms, step.count);
  }
  return row;
}

}  // namespace

void write_mean_parts(JsonWriter& json, const Step& steps) {
  if (steps.count == 0 || !steps.measured) return json.field("parts_ms", std::nullopt);
  json.object("parts_ms", [&] {
    for (const auto& [name, time] : parts_of(steps))
      if (time > Duration{}) json.field(name, time / steps.count);
  });
}

void write_step_bars(JsonWriter& json, const analysis::RankResult& rank) {
  json.objects("bars", bars_of(rank.steps), [&](const Bar& bar) {
    json.field("index", bar.first->index);
    json.field("job_step", bar.first->job_step);
    json.field("unix_ns", analysis::unix_ns(rank.info, *bar.first));
    json.field("count", bar.count);
    json.field("start_ms", bar.first->start - rank.steps.front().start);
    json.field("step_ms", bar.length / bar.count);
    json.field("longest_ms", bar.longest);
    json.field("slow", bar.slow);
    json.field("warmup", bar.first->warmup);
    write_mean_parts(json, bar.measured);
    json.object("counters", [&] {
      for (const CounterMean& mean : bar.counters)
        if (from_device(mean.counter)) json.field(name_of(mean.counter), four_digits(mean.value));
    });
  });
}

void write_heat_map(JsonWriter& json, const analysis::JobResult& job) {
  if (job.ranks.size() < 2 || job.peers.columns == 0) return json.field("heat", std::nullopt);
  const std::int64_t most = std::clamp<std::int64_t>(kHeatCells / std::ssize(job.ranks), 1, kHeatColumns);
  const std::int64_t per_column = (job.peers.columns + most - 1) / most;
  const std::int64_t columns = (job.peers.columns + per_column - 1) / per_column;
  json.object("heat", [&] {
    json.field("steps_per_column", per_column);
    json.array("rows", [&] {
      for (std::size_t index = 0; index < job.ranks.size(); ++index)
        json.object([&] {
          const std::vector<HeatCell> row = heat_row(job, index, per_column, columns);
          const auto write_measure = [&](std::string_view name, Mean HeatCell::*measure) {
            json.array(name, [&] {
              for (const HeatCell& cell : row) json.value((cell.*measure).value());
            });
          };
          json.field("rank", job.ranks[index].rank);
          json.field("host", job.ranks[index].info.process.host.substr(0, 40));
          write_measure("late", &HeatCell::late);
          write_measure("own", &HeatCell::own);
          write_measure("step", &HeatCell::step);
        });
    });
  });
}

}  // namespace stepscope::report
