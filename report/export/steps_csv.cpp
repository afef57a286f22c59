#include "analysis/model/job_steps.h"
#include "report/csv.h"
#include "report/export/export.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

/// Scripts may read columns by their place, so these come after the older ones.
constexpr std::array kHostColumns{Counter::host_memory_mib, Counter::host_free_mib};

bool is_gpu_column(Counter counter) {
  return from_device(counter) && std::ranges::count(kHostColumns, counter) == 0;
}

void write_headings(CsvWriter& csv) {
  for (const char* heading : {"rank", "host", "step", "steps", "start_ns", "end_ns", "step_ms", "step_source",
                              "warmup", "slow", "class", "gpu_limit"})
    csv.value(heading);
  for (const BudgetPart part : all_of<BudgetPart>()) csv.value(sformat("{}_ms", name_of(part)));
  for (const IdleCause cause : all_of<IdleCause>()) csv.value(sformat("idle_{}_ms", name_of(cause)));
  for (const Counter counter : all_of<Counter>())
    if (is_gpu_column(counter)) csv.value(name_of(counter));
  for (const char* heading : {"job_step", "unix_ns", "tokens"}) csv.value(heading);
  for (const Counter counter : kHostColumns) csv.value(name_of(counter));
  csv.end_row();
}

void write_step(CsvWriter& csv, const analysis::RankResult& rank, const Step& step) {
  csv.value(rank.rank);
  csv.value(rank.info.process.host);
  for (const std::int64_t number : {step.index, step.count, to_ns(step.start), to_ns(step.end)})
    csv.value(number);
  csv.value(step.mean_length());
  csv.value(name_of(step.source));
  csv.value(step.warmup);
  csv.value(step.slow);
  csv.value(name_of(step.step_class));
  csv.value(name_of(step.limit));
  const auto mean = [&](Duration sum) {
    return step.measured ? std::optional(sum / step.count) : std::nullopt;
  };
  for (const Duration part : step.budget.values) csv.value(mean(part));
  for (const Duration cause : step.idle.values) csv.value(mean(cause));
  for (const Counter counter : all_of<Counter>())
    if (is_gpu_column(counter)) csv.value(mean_of(step.counters, counter));
  csv.value(step.job_step);
  csv.value(analysis::unix_ns(rank.info, step));
  const std::optional<std::int64_t> tokens = analysis::tokens_of(step);
  csv.value(tokens ? std::optional(*tokens / step.count) : std::nullopt);
  for (const Counter counter : kHostColumns) csv.value(mean_of(step.counters, counter));
  csv.end_row();
}

}  // namespace

void write_steps_csv(std::ostream& out, const ExportSource& source) {
  CsvWriter csv(out);
  write_headings(csv);
  for (const std::size_t index : source.ranks)
    for (const Step& step : source.job.ranks[index].steps) write_step(csv, source.job.ranks[index], step);
}

}  // namespace stepscope::report
