#include "sink/tables/facts.h"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>

#include "sink/tables/schema.h"
#include "trace/text.h"

namespace stepscope::sink {
namespace {

std::int64_t unix_now_ns() { return Duration{std::chrono::system_clock::now().time_since_epoch()}.count(); }

/// In UTC. The local time would need the time zone's lock and the environment, which are the job's.
std::string time_text(std::int64_t unix_ns, std::string_view date_mark, char between,
                      std::string_view time_mark) {
  const std::chrono::sys_time<Duration> time{Duration{unix_ns}};
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date{day};
  const std::chrono::hh_mm_ss clock{time - day};
  return sformat("{0:04}{6}{1:02}{6}{2:02}{8}{3:02}{7}{4:02}{7}{5:02}", static_cast<int>(date.year()),
                 static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                 clock.hours().count(), clock.minutes().count(), clock.seconds().count(), date_mark,
                 time_mark, between);
}

std::optional<std::string> known(std::string_view text) {
  constexpr std::size_t kLongest = 2000;
  return text.empty() ? std::nullopt : std::optional(valid_utf8(text.substr(0, kLongest)));
}

std::optional<std::int64_t> known(std::int64_t number) {
  return number == 0 ? std::nullopt : std::optional(number);
}

std::optional<std::int64_t> in_ns(std::optional<Duration> time) {
  return time ? std::optional<std::int64_t>(time->count()) : std::nullopt;
}

void store_meta(const Database& database, const Origin& origin) {
  const ProcessInfo& process = origin.identity.process;
  Statement insert = database.prepare("INSERT INTO STEPSCOPE_META VALUES (?, ?)");
  const auto put = [&](std::string_view name, const auto& value) { insert.run(name, value); };
  put("stepscope_version", std::string_view(STEPSCOPE_VERSION));
  put("recording_id", origin.id);
  put("contents", std::string_view("detail"));
  put("recorder", name_of(origin.identity.recorder));
  put("started_unix_ns", origin.started_unix_ns);
  put("launch", known(origin.identity.launch));
  put("host", known(process.host));
  put("pod", known(process.pod));
  put("user", known(process.user));
  put("program", known(process.program));
  put("job_id", known(process.job_id));
  put("job_name", known(process.job_name));
  put("account", known(process.account));
  put("partition", known(process.partition));
  put("pid", process.pid);
  put("rank", process.rank);
  put("local_rank", process.local_rank);
  put("world_size", process.world_size);
  put("node_rank", process.node_rank);
  put("restart_count", process.restart_count);
  put("driver_version", known(process.driver_version));
  put("cupti_version", known(process.cupti_version));
  const EfficiencyOptions& given = process.efficiency;
  put("flops_per_step", given.flops_per_step);
  put("params", given.params);
  put("tokens_per_step", given.tokens_per_step);
  put("gpus", given.gpus);
  put("dtype", given.dtype ? std::optional(name_of(*given.dtype)) : std::nullopt);
  put("peak_tflops", given.peak_tflops);
  put("gpu_hour_cost", given.gpu_hour_cost);
}

}  // namespace

Origin make_origin(Identity identity) {
  if (identity.launch.empty()) identity.launch = sformat("{}{}", kProcessGroupLaunch, getpgrp());
  const std::int64_t now = unix_now_ns();
  auto random = static_cast<std::uint64_t>(now) * 0x9E3779B97F4A7C15U;  // Stands if the kernel refuses.
  [[maybe_unused]] const auto got = getrandom(&random, sizeof random, GRND_NONBLOCK);
  return {std::move(identity), sformat("{:016x}", random), now};
}

std::string file_name(const Origin& origin) {
  const ProcessInfo& process = origin.identity.process;
  std::string host = lowercase(process.host.substr(0, std::min<std::size_t>(process.host.find('.'), 64)));
  std::ranges::replace_if(
      host, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); }, '-');
  return sformat("{}-{}{}{}-{}.sqlite", time_text(origin.started_unix_ns, "", '-', ""),
                 process.rank ? sformat("rank{}-", *process.rank) : "", host.empty() ? "" : host + '-',
                 process.pid, origin.id.substr(0, 8));
}

bool is_file_name(std::string_view name) {
  const auto take_last = [&](std::size_t count, std::string_view letters) {
    const bool fits =
        name.size() >= count && name.find_first_not_of(letters, name.size() - count) == name.npos;
    if (fits) name.remove_suffix(count);
    return fits;
  };
  constexpr std::string_view kDigits = "0123456789", kSuffix = ".sqlite";
  constexpr std::size_t kDateAndTime = std::string_view("20260301-140005-").size();
  if (!name.ends_with(kSuffix)) return false;
  name.remove_suffix(kSuffix.size());
  // From the right: the random id, the pid, the host with the rank, the time and the date.
  if (!take_last(8, "0123456789abcdef") || !take_last(1, "-") || !take_last(1, kDigits)) return false;
  name = name.substr(0, name.find_last_not_of(kDigits) + 1);
  return name.size() >= kDateAndTime && name.ends_with('-') &&
         take_last(name.size() - kDateAndTime, "abcdefghijklmnopqrstuvwxyz0123456789-") &&
         take_last(1, "-") && take_last(6, kDigits) && take_last(1, "-") && take_last(8, kDigits);
}

void FactTables::store(const PlaceRow& row) const {
  database_.run(
      "REPLACE INTO STEPSCOPE_META "
      "VALUES ('rank', ?), ('local_rank', ?), ('world_size', ?), ('node_rank', ?)",
      row.rank, row.local_rank, row.world_size, row.node_rank);
}

void FactTables::store(const Origin& origin) const {
  store_meta(database_, origin);
  const ProcessInfo& process = origin.identity.process;
  database_.run("INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES (?1, ?2, ?2)", origin.identity.epoch_ns,
                time_text(origin.identity.epoch_ns, "-", 'T', ":"));
  database_.run("INSERT INTO ANALYSIS_DETAILS VALUES (?, 0, 0, 0)", kGlobalVid);
  database_.run("INSERT INTO PROCESSES VALUES (?, ?, ?)", global_pid(pid_), pid_, known(process.program));

  Statement insert =
      database_.prepare("INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES (?, 'Local (CLI)', ?, ?, ?)");
  const auto put = [&](std::string_view name, int number, std::string_view value) {
    if (!value.empty()) insert.run(kGlobalVid, name, number, known(value));
  };
  put("NvDriverVersion", 205, process.driver_version);
  put("Hostname", 619, process.host);
}

void FactTables::store(const NcclPlace& place) const {
  database_.run("REPLACE INTO STEPSCOPE_META VALUES ('nccl_rank', ?), ('nccl_size', ?)", place.rank,
                place.size);
}

void FactTables::store(const DeviceRow& row) const {
  const GpuInfo& gpu = row.gpu;
  database_.run("DELETE FROM TARGET_INFO_GPU WHERE id = ?", row.id);
  database_.run("DELETE FROM TARGET_INFO_CUDA_DEVICE WHERE cudaId = ?", row.id);
  database_.run("INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (?1, ?1, ?2)", row.id, pid_);
  database_.run(
      "INSERT INTO TARGET_INFO_GPU (vmId, id, cuDevice, name, uuid, l2CacheSize, totalMemory, "
      "memoryBandwidth, clockRate, smCount, constantMemory, maxIPC, maxRegistersPerBlock, maxShmemPerBlock, "
      "maxShmemPerSm, maxRegistersPerSm, threadsPerWarp, asyncEngines, maxWarpsPerSm, maxBlocksPerSm, "
      "maxThreadsPerBlock, maxBlockDimX, maxBlockDimY, maxBlockDimZ, maxGridDimX, maxGridDimY, maxGridDimZ, "
      "computeMajor, computeMinor, smMajor, smMinor) VALUES " +
          placeholders(31),
      kGlobalVid, row.id, row.id, known(gpu.name), known(gpu.uuid), known(row.l2_bytes),
      known(gpu.memory_bytes), known(gpu.memory_bytes_per_second), known(gpu.clock_hz), known(gpu.sm_count),
      known(row.constant_bytes), known(row.max_ipc), known(row.max_registers_per_block),
      known(row.max_shared_bytes_per_block), known(gpu.shared_bytes_per_sm), known(gpu.registers_per_sm),
      known(row.threads_per_warp), known(row.copy_engines), known(gpu.max_warps_per_sm),
      known(gpu.max_blocks_per_sm), known(row.max_threads_per_block), known(row.max_block[0]),
      known(row.max_block[1]), known(row.max_block[2]), known(row.max_grid[0]), known(row.max_grid[1]),
      known(row.max_grid[2]), gpu.compute_major, gpu.compute_minor, gpu.compute_major, gpu.compute_minor);
}

void FactTables::store(const ContextRow& row) const {
  database_.run("DELETE FROM TARGET_INFO_CUDA_CONTEXT_INFO WHERE contextId = ?", row.id);
  database_.run("INSERT INTO TARGET_INFO_CUDA_CONTEXT_INFO VALUES (?, 0, 1, ?, ?, ?, ?, ?)", row.null_stream,
                pid_, row.device, row.id, row.parent, row.green);
  limit("TARGET_INFO_CUDA_CONTEXT_INFO");
}

void FactTables::store(const StreamRow& row) const {
  database_.run("INSERT INTO TARGET_INFO_CUDA_STREAM VALUES (?, 0, 1, ?, ?, ?, ?)", row.id, pid_, row.context,
                row.priority, row.flag);
  limit("TARGET_INFO_CUDA_STREAM");
}

void FactTables::store(const DiagnosticRow& row) const {
  // The two tables get the same inserts and deletes, so their rowids match.
  if (row.replaces) {
    database_.run(
        "DELETE FROM DIAGNOSTIC_EVENT WHERE rowid IN (SELECT rowid FROM STEPSCOPE_WARNINGS WHERE id = ?)",
        row.id);
    database_.run("DELETE FROM STEPSCOPE_WARNINGS WHERE id = ?", row.id);
  }
  const std::string message = known(row.message).value_or("");
  database_.run("INSERT INTO DIAGNOSTIC_EVENT VALUES (?, 1, 1, ?, ?, ?)", to_ns(row.time),
                static_cast<int>(row.severity), message, global_pid(pid_));
  limit("DIAGNOSTIC_EVENT");
  database_.run("INSERT INTO STEPSCOPE_WARNINGS VALUES (?, ?, ?, ?)", to_ns(row.time),
                static_cast<int>(row.severity), row.id, message);
  limit("STEPSCOPE_WARNINGS");
}

void FactTables::store(const CoverageChange& change) const {
  database_.run("REPLACE INTO STEPSCOPE_COVERAGE VALUES (?, ?)", to_ns(change.start),
                name_of(change.coverage));
}

void FactTables::store(const AgentStatus& status, const Losses& losses) const {
  const AgentCost& cost = status.cost;
  const Stall stall = status.stall.value_or(Stall{});
  const auto if_stalled = [&](Time time) { return status.stall ? std::optional(to_ns(time)) : std::nullopt; };
  database_.run("REPLACE INTO STEPSCOPE_STATUS VALUES " + placeholders(19), 1, to_ns(status.updated),
                unix_now_ns(), status.finished, status.state, cost.elapsed.count(), cost.traced.count(),
                cost.cpu.count(), cost.records, cost.dropped, cost.memory_bytes, cost.bytes_written,
                in_ns(cost.step_inside), in_ns(cost.step_outside), if_stalled(stall.since),
                if_stalled(stall.noticed), known(stall.last_call), known(stall.last_kernel),
                known(stall.last_collective));
  database_.run("UPDATE ANALYSIS_DETAILS SET duration = ?1, stopTime = ?1", to_ns(status.updated));

  Statement store_loss = database_.prepare(
      "INSERT INTO STEPSCOPE_LOSSES VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET count = ?2 "
      "WHERE count != ?2");
  for (const Loss loss : all_of<Loss>()) store_loss.run(name_of(loss), losses[loss]);

  if (status.communicators.empty()) return;
  database_.execute("DELETE FROM STEPSCOPE_COMMUNICATORS");
  Statement insert = database_.prepare("INSERT INTO STEPSCOPE_COMMUNICATORS VALUES (?, ?, ?)");
  for (const auto& [communicator, enqueued, last_operation] : status.communicators)
    insert.run(communicator, enqueued, known(last_operation));
}

void FactTables::limit(std::string_view table) const {
  const std::int64_t first_rows = most_rows_ / 4;
  const std::int64_t last_to_go = sqlite3_last_insert_rowid(database_.raw()) - (most_rows_ - first_rows);
  if (last_to_go > first_rows)
    database_.run(sformat("DELETE FROM {} WHERE rowid > ? AND rowid <= ?", table), first_rows, last_to_go);
}

}  // namespace stepscope::sink
