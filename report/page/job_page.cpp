#include <algorithm>
#include <cmath>
#include <filesystem>
#include <sstream>
#include <unordered_map>

#include "analysis/gpu/counter_limits.h"
#include "analysis/ranks/hangs.h"
#include "analysis/rules/bars.h"
#include "analysis/verdict.h"
#include "report/ledger_view.h"
#include "report/page/frame.h"
#include "report/page/job_data.h"
#include "report/page/operator_data.h"
#include "report/page/page.h"
#include "report/prediction_json.h"
#include "report/sites_view.h"
#include "report/verdict_text.h"

namespace stepscope::report {
namespace {

/// These keep the page small. They cut off only the tail of a table, or a sentence that quotes a huge name.
constexpr std::size_t kMostCollectiveRows = 20, kSentenceBytes = 2000;

void write_verdict(JsonWriter& json, const analysis::Verdict& verdict, bool stalled) {
  json.field("class", name_of(verdict.step_class));
  json.field("stalled", stalled);
  json.field("title", stalled ? "Stalled" : analysis::bound_title(verdict.step_class));
  json.field("summary", embeddable(verdict.summary, kSentenceBytes));
  json.field("gpu_limit", name_of(verdict.gpu_limit));
  json.objects("findings", verdict.findings, [&](const analysis::Finding& finding) {
    json.field("id", name_of(finding.id));
    json.field("class", name_of(finding.step_class));
    if (finding.overlaps) json.field("overlaps", name_of(*finding.overlaps));
    json.field("recoverable_ms", finding.recoverable);
    json.field("speedup_ceiling", finding.speedup_ceiling);
    write_prediction(json, finding);
    json.field("cost_per_day", finding.cost_per_day);
    json.field("evidence", embeddable(finding.evidence, kSentenceBytes));
    json.field("remedy", embeddable(finding.remedy, kSentenceBytes));
    write_sites(json, "sites", finding.sites);
  });
  write_predictions(json, verdict);
  json.values("ruled_out", verdict.ruled_out);
  json.values("not_measured", verdict.not_measured);
}

void write_kernel_limit(JsonWriter& json, const analysis::KernelLimit& limit) {
  json.field("limit", name_of(limit.limit));
  json.field("blocks", limit.shape.blocks);
  json.field("threads", limit.shape.threads);
  json.field("samples", limit.samples);
  json.field("exclusive", limit.exclusive);
  for (const Counter counter : {Counter::sm_active, Counter::tensor_active, Counter::dram_active})
    if (const auto mean = mean_of(limit.counters, counter)) json.field(name_of(counter), std::lround(*mean));
}

void write_kernels(JsonWriter& json, const analysis::RankResult& rank) {
  std::unordered_map<std::string_view, Duration> in_a_step;
  for (const Share& share : rank.steady.shares)
    if (share.topic == Topic::kernel && rank.step_time)
      in_a_step[(*rank.names)[share.name]] = share.time / rank.steady.count;
  Duration work{};
  for (const analysis::KernelTotal& kernel : rank.kernels) work += kernel.work;

  json.field("kernel_count", rank.kernels.size());
  json.objects("kernels", first_of(rank.kernels, kMostPageKernels), [&](const analysis::KernelTotal& kernel) {
    json.field("name", embeddable(kernel.name, 500));
    json.field("short_name", embeddable(kernel.short_name));
    json.field("kind", name_of(kernel.kind));
    json.field("launches", kernel.launches);
    json.field("work_ms", kernel.work);
    json.field("share", ratio(kernel.work, work));
    if (const auto step = in_a_step.find(kernel.name); step != in_a_step.end())
      json.field("step_ms", step->second);
    if (const auto limit = rank.limits.find(kernel.name); limit != rank.limits.end())
      write_kernel_limit(json, limit->second);
  });
}

void write_recording(JsonWriter& json, const RankInfo& info) {
  json.field("file", embeddable(std::filesystem::path(info.path).filename().string()));
  json.field("recorder", name_of(info.recorder));
  json.field("program", embeddable(info.process.program));
  json.field("host", embeddable(info.process.host));
  json.field("gpu", embeddable(info.gpu.name));
  json.field("epoch_ms", info.epoch_ns ? std::optional(*info.epoch_ns / 1'000'000) : std::nullopt);
  json.field("lost_records", info.losses.total());
  if (info.agent) json.field("traced_share", ratio(info.agent->cost.traced, info.agent->cost.elapsed));
}

void write_rank(JsonWriter& json, const analysis::RankResult& rank) {
  std::int64_t warmup = 0, traced_pauses = 0;
  for (const Step& step : rank.steps) {
    warmup += step.warmup ? step.count : 0;
    traced_pauses += is_pause(rank, step) && step.measured == rank.steady.measured ? step.count : 0;
  }
  json.field("rank", rank.rank);
  write_recording(json, rank.info);
  json.field("step_source", name_of(rank.step_source));
  json.field("step_marker", embeddable(rank.step_marker));
  json.field("step_ms", rank.step_time);
  json.field("steps", rank.steady.count + traced_pauses);
  write_ledger(json, rank.ledger);
  json.field("warmup_steps", warmup);
  // With no loop, the slices of time count as one span.
  Step steady = rank.steady.count > 0
                    ? analysis::as_blamed(rank.steady, analysis::RankFacts(rank).recoverable)
                    : rank.steady;
  if (!rank.step_time) steady.count = std::min<std::int64_t>(steady.count, 1);
  write_mean_parts(json, steady);
  json.object("counters", [&] {
    for (const CounterMean& mean : analysis::steady_counters(rank.steps))
      if (from_device(mean.counter))
        json.object(name_of(mean.counter), [&] {
          json.field("mean", mean.value);
          json.field("samples", std::lround(mean.samples));
        });
  });
  write_step_bars(json, rank);
  write_kernels(json, rank);
  write_operator_data(json, rank);
  write_idle_flame(json, rank);
}

void write_peers(JsonWriter& json, const analysis::JobResult& job) {
  json.field("rank_count", job.ranks.size());
  json.field("moving_data_ms", analysis::JobFacts{job}.moving_data());
  json.field("clocks_aligned",
             std::all_of(job.peers.ranks.begin() + 1, job.peers.ranks.end(),
                         [](const analysis::PeerRank& peer) { return peer.clock && !peer.clock->weak; }));
  json.array("stragglers", [&] {
    for (const analysis::Straggler& straggler : job.peers.stragglers)
      json.value(job.ranks[straggler.index].rank);
  });
  json.objects("collectives", first_of(job.peers.collectives, kMostCollectiveRows),
               [&](const analysis::CollectiveTotal& total) {
                 json.field("operation", embeddable(total.operation));
                 json.field("calls", total.calls);
                 json.field("time_ms", total.time);
                 json.field("exposed_ms", total.exposed);
                 json.field("waiting_ms", total.waiting);
                 json.field("bytes_per_call", total.bytes_per_call);
                 json.field("bus_bandwidth", total.bus_bandwidth);
               });
  write_heat_map(json, job);
}

void write_fields(JsonWriter& json, const analysis::JobResult& job, const OpenPlayback& open) {
  const std::vector<std::size_t> shown = ranks_to_show(job);
  json.object("verdict", [&] { write_verdict(json, job.verdict, analysis::is_stalled(job)); });
  json.field("mfu", job.efficiency.mfu);
  json.field("tokens_per_second", job.efficiency.tokens_per_second);
  write_page_warnings(json, job.warnings);
  json.objects("ranks", shown, [&](std::size_t index) { write_rank(json, job.ranks[index]); });
  write_peers(json, job);
  write_activity_data(json, job, shown, open);
}

}  // namespace

void write_job_page(std::ostream& out, const analysis::JobResult& job, const OpenPlayback& open) {
  std::ostringstream verdict;
  print_verdict(verdict, job, Terminal{});
  write_page(out, {.title = job.verdict.summary,
                   .fallback = verdict.str(),
                   .scripts = {"canvas.js", "ledger.js", "verdict.js", "steps.js", "timeline_layout.js",
                               "timeline_paint.js", "timeline.js", "ranks.js", "flame.js", "kernels.js",
                               "operators.js", "counters.js", "job_page.js"},
                   .fields = [&](JsonWriter& json) { write_fields(json, job, open); }});
}

}  // namespace stepscope::report
