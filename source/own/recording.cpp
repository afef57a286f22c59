#include "source/own/recording.h"

#include <algorithm>
#include <map>

#include "sink/tables/schema.h"
#include "sink/tables/steps.h"
#include "source/nsys/nsys.h"
#include "source/own/stacks.h"
#include "trace/plausible.h"
#include "trace/sort.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

OwnMeta checked_meta(const sink::Database& database) {
  OwnMeta meta = read_own_meta(database);
  if (meta.format_version > sink::kFormatVersion)
    throw Error(
        sformat("a newer stepscope wrote this file, in format {}; this one reads up to format {}. Upgrade it",
                meta.format_version, sink::kFormatVersion));
  return meta;
}

std::optional<AgentStatus> read_status(const sink::Database& database) {
  sink::Statement row = database.select(
      "STEPSCOPE_STATUS", {"updated", "finished", "state", "elapsed_ns", "traced_ns", "cpu_ns", "records",
                           "dropped", "memory_bytes", "bytes_written", "step_inside_ns", "step_outside_ns",
                           "stalled_since", "stall_noticed", "last_call", "last_kernel", "last_collective"});
  if (!row.next()) return std::nullopt;
  const auto time = [&](int column) { return Duration{row.integer(column)}; };
  const auto maybe_time = [&](int column) {
    return row.is_null(column) ? std::nullopt : std::optional(time(column));
  };
  const auto text = [&](int column) { return std::string(row.text(column)); };
  AgentStatus status{.updated = Time{time(0)},
                     .finished = row.integer(1) != 0,
                     .state = text(2),
                     .cost = {.elapsed = time(3),
                              .traced = time(4),
                              .cpu = time(5),
                              .records = row.integer(6),
                              .dropped = row.integer(7),
                              .memory_bytes = row.integer(8),
                              .bytes_written = row.integer(9),
                              .step_inside = maybe_time(10),
                              .step_outside = maybe_time(11)}};
  if (!row.is_null(12)) status.stall = Stall{Time{time(12)}, Time{time(13)}, text(14), text(15), text(16)};
  for (row = database.select("STEPSCOPE_COMMUNICATORS", {"communicator", "enqueued", "last_operation"});
       row.next();)
    status.communicators.push_back({static_cast<std::uint64_t>(row.integer(0)), row.integer(1), text(2)});
  return status;
}

Losses read_losses(const sink::Database& database) {
  Losses losses;
  for (sink::Statement row = database.select("STEPSCOPE_LOSSES", {"name", "count"}); row.next();)
    losses[parse_enum<Loss>(row.text(0)).value_or(Loss::undecodable)] += row.integer(1);
  return losses;
}

/// The newest few of each kind, oldest first. A long run may have hundreds.
std::vector<Warning> read_warnings(const sink::Database& database) {
  constexpr std::ptrdiff_t kMostOfOneKind = 3;  // Enough to show that it recurs.
  std::vector<Warning> warnings;
  sink::Statement row =
      database.select("STEPSCOPE_WARNINGS", {"id", "message"}, "WHERE severity > 1 ORDER BY rowid DESC");
  while (row.next()) {
    Warning warning{std::string(row.text(0)), std::string(row.text(1))};
    if (std::ranges::count(warnings, warning.id, &Warning::id) < kMostOfOneKind &&
        std::ranges::count(warnings, warning) == 0)
      warnings.push_back(std::move(warning));
  }
  std::ranges::reverse(warnings);
  return warnings;
}

/// Each device that did work, with its number of steps.
std::map<int, std::int64_t> read_devices(const sink::Database& database) {
  std::map<int, std::int64_t> devices;
  for (sink::Statement row = database.select("STEPSCOPE_RANKS", {"device", "steps"}); row.next();)
    devices[static_cast<int>(row.integer(0))] = row.integer(1);
  if (devices.empty()) {
    sink::Statement context = database.select("TARGET_INFO_CUDA_CONTEXT_INFO", {"deviceId"});
    devices[context.next() ? static_cast<int>(context.integer(0)) : 0] = 0;
  }
  return devices;
}

RankInfo read_rank_info(const sink::Database& database, const OwnMeta& meta, int device) {
  RankInfo info{.recorder = meta.recorder, .process = meta.process, .device = device};
  read_nsys_info(database, info);
  info.losses = read_losses(database);
  info.warnings = read_warnings(database);
  info.agent = read_status(database);
  return info;
}

/// The recorded changes, with nothing covered wherever activity is missing.
std::map<Time, Coverage> read_coverage(const sink::Database& database) {
  std::map<Time, Coverage> changes;
  for (sink::Statement row = database.select("STEPSCOPE_COVERAGE", {"start", "coverage"}); row.next();)
    changes[at_ns(row.integer(0))] = parse_enum<Coverage>(row.text(1)).value_or(Coverage::nothing);
  for (sink::Statement row = database.select("STEPSCOPE_GAPS", {"start", "end"}, "WHERE start <= end");
       row.next();) {
    const Time start = at_ns(row.integer(0)), end = std::min(at_ns(row.integer(1)), kMaxTime) + 1ns;
    const auto later = changes.upper_bound(end);
    const Coverage afterwards = later == changes.begin() ? Coverage::gpu : std::prev(later)->second;
    changes.erase(changes.lower_bound(start), later);
    changes[start] = Coverage::nothing;
    changes[end] = afterwards;
  }
  return changes;
}

bool has_rows(const sink::Database& database, std::string_view table, std::string_view where = "1") {
  return database.select(table, {"start"}, sformat("WHERE {} LIMIT 1", where)).next();
}

/// The agent stores no step while it learns the loop from its first kernels, which takes up to half a minute.
bool ends_while_learning(const sink::Database& database) {
  return has_rows(database, "STEPSCOPE_STATUS", "NOT finished") &&
         has_rows(database, "CUPTI_ACTIVITY_KIND_KERNEL") &&
         !has_rows(database, "STEPSCOPE_STEPS", "measured") &&
         !has_rows(database, "STEPSCOPE_COVERAGE", "coverage = 'nothing' AND start > 0");
}

bool needs_stored_steps(const sink::Database& database, const OwnMeta& meta) {
  if (meta.summaries_only) return true;
  // A job that was killed before its loop had been learned has only its activity to show.
  return has_rows(database, "STEPSCOPE_STEPS") &&
         (has_rows(database, "STEPSCOPE_GAPS") ||
          (meta.recorder == Recorder::stepscope_monitor && !ends_while_learning(database)));
}

/// The steps that any of these clauses picks, by start. Impossible ones are set aside, with a warning.
std::vector<Step> read_steps(const sink::StepDecoder& decoder, std::initializer_list<std::string> clauses,
                             RankInfo& rank) {
  std::vector<Step> steps;
  std::int64_t impossible = 0;
  for (const std::string& clause : clauses)
    decoder.read(clause, [&](sink::StoredStep& stored) {
      if (is_possible(stored.step))
        steps.push_back(std::move(stored.step));
      else
        ++impossible;
    });
  if (impossible > 0)
    rank.warnings.push_back(
        {WarningId::impossible_steps, sformat("Set aside {} whose times are impossible or do not add up.",
                                              count_text(impossible, "stored step"))});
  const auto place = [](const Step& step) { return std::pair(step.start, step.index); };
  if (!std::ranges::is_sorted(steps, {}, place)) sort_by(steps, place);
  return steps;
}

}  // namespace

bool is_own_file(const sink::Database& database) { return database.has_table("STEPSCOPE_META"); }

void read_own_tables(const sink::Database& database, Trace& trace) {
  const OwnMeta meta = checked_meta(database);
  const bool stored = needs_stored_steps(database, meta);
  const sink::StepDecoder decoder(database, name_reader(database, *trace.names));
  for (const auto& [device, steps] : read_devices(database)) {
    TraceRank& rank = trace.rank(meta.process.pid, device);
    rank.info = read_rank_info(database, meta, device);
    if (stored) rank.stored_steps = read_steps(decoder, {sformat("WHERE device = {}", device)}, rank.info);
  }
  for (const auto& [start, coverage] : read_coverage(database))
    trace.add(meta.process.pid, CoverageChange{start, coverage});
}

StoredTotals read_stored_totals(const sink::Database& database, int device, Names& names) {
  sink::Statement row =
      database.select("STEPSCOPE_RANKS", {"step_marker", "kernels", "observed_from", "stacks"},
                      sformat("WHERE device = {}", device));
  if (!row.next()) return {};
  const sink::StepDecoder decoder(database, name_reader(database, names));
  return {std::string(row.text(0)), decoder.decode_shares(row.text(1)),
          at_ns(std::clamp<std::int64_t>(row.integer(2), 0, to_ns(kMaxTime))),
          decoder.decode_stacks(row.text(3))};
}

std::vector<Step> read_step_sums(const sink::Database& database, int device) {
  // Rows are summed 256 at a time, which still shows a change of pace.
  sink::Statement row = database.prepare(
      "SELECT min(start), max(end), sum(length_ns), min(step), sum(count), source, measured, warmup, slow, "
      "sum(compute_ns), sum(kernels), sum(launches) FROM STEPSCOPE_STEPS WHERE device = ? "
      "GROUP BY id / 256, source, measured, warmup, slow");
  std::vector<Step> sums;
  for (row.with(device); row.next();) {
    Step sum{.start = at_ns(row.integer(0)),
             .end = at_ns(row.integer(1)),
             .length = Duration{row.integer(2)},
             .index = row.integer(3),
             .count = row.integer(4),
             .source = parse_enum<StepSource>(row.text(5)).value_or(StepSource::period),
             .measured = row.integer(6) != 0,
             .warmup = row.integer(7) != 0,
             .slow = row.integer(8) != 0};
    if (sum.measured) {
      sum.budget[BudgetPart::compute] = Duration{row.integer(9)};
      sum.budget[BudgetPart::idle] = sum.idle[IdleCause::unexplained] = sum.length - Duration{row.integer(9)};
    }
    sum.tallies[Tally::kernels] = row.integer(10);
    sum.tallies[Tally::launches] = row.integer(11);
    if (is_possible(sum)) sums.push_back(std::move(sum));
  }
  return sums;
}

std::vector<LiveRank> read_live(const sink::Database& database, std::size_t newest, std::size_t pauses,
                                Names& names) {
  if (!is_own_file(database)) return {};
  const OwnMeta meta = checked_meta(database);
  const sink::StepDecoder decoder(database, name_reader(database, names));
  const auto last = [&](int device, bool measured) {
    return sformat("WHERE measured = {:d} AND device = {} ORDER BY id DESC LIMIT {}", measured, device,
                   std::min<std::size_t>(newest, INT32_MAX));
  };
  std::vector<LiveRank> ranks;
  for (const auto& [device, steps] : read_devices(database)) {
    LiveRank& rank =
        ranks.emplace_back(LiveRank{.info = read_rank_info(database, meta, device), .step_count = steps});
    rank.steps = read_steps(decoder, {last(device, true), last(device, false)}, rank.info);
    rank.pauses = read_steps(
        decoder,
        {sformat("WHERE {} AND device = {} ORDER BY id DESC LIMIT {}", sink::kMayHoldAPause, device, pauses)},
        rank.info);
  }
  return ranks;
}

}  // namespace stepscope::source
