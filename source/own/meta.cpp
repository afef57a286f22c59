// Reads STEPSCOPE_META, of any format version.
#include <cmath>
#include <map>

#include "source/nsys/nsys.h"
#include "source/own/recording.h"

namespace stepscope::source {
namespace {

/// The agent stores only numbers above 0, so any other is damage.
EfficiencyOptions stored_efficiency(const Database& database) {
  EfficiencyOptions options;
  for (const Statement& row : database.prepare("SELECT name, value FROM STEPSCOPE_META")) {
    const std::string_view name = row.text(0);
    const double number = row.real(1);
    if (name == "dtype") options.dtype = parse_enum<Precision>(row.text(1));
    if (!std::isfinite(number) || number <= 0) continue;
    if (name == "flops_per_step") options.flops_per_step = number;
    if (name == "params") options.params = number;
    if (name == "tokens_per_step") options.tokens_per_step = number;
    if (name == "gpus") options.gpus = std::max(saturated<int>(number), 1);
    if (name == "peak_tflops") options.peak_tflops = number;
    if (name == "gpu_hour_cost") options.gpu_hour_cost = number;
  }
  return options;
}

}  // namespace

OwnMeta read_own_meta(const Database& database) {
  std::map<std::string, std::string> texts;
  std::map<std::string, std::int64_t> numbers;
  for (const Statement& row :
       database.prepare("SELECT name, value FROM STEPSCOPE_META WHERE value NOTNULL")) {
    const std::string name(row.text(0));
    numbers[name] = row.integer(1);
    texts[name] = row.text(1);
  }
  const auto optional = [&](const char* name) {
    return numbers.contains(name) ? std::optional(static_cast<int>(numbers[name])) : std::nullopt;
  };
  OwnMeta meta{.format_version = numbers["format_version"],
               .recording_id = texts["recording_id"],
               .launch = texts["launch"],
               .summaries_only = texts["contents"] == "summaries",
               .recorder = parse_enum<Recorder>(texts["recorder"]).value_or(Recorder::stepscope_monitor),
               .started_unix_ns = numbers["started_unix_ns"],
               .process = {.host = texts["host"],
                           .pod = texts["pod"],
                           .user = texts["user"],
                           .program = texts["program"],
                           .job_id = texts["job_id"],
                           .driver_version = texts["driver_version"],
                           .cupti_version = texts["cupti_version"],
                           .pid = numbers["pid"],
                           .rank = optional("rank"),
                           .local_rank = optional("local_rank"),
                           .world_size = optional("world_size"),
                           .restart_count = optional("restart_count"),
                           .node_rank = optional("node_rank"),
                           .job_name = texts["job_name"],
                           .account = texts["account"],
                           .partition = texts["partition"],
                           .efficiency = stored_efficiency(database)}};
  const std::optional<int> nccl_rank = optional("nccl_rank"), nccl_size = optional("nccl_size");
  if (nccl_rank && nccl_size)
    meta.process.nccl = NcclPlace{*nccl_rank, *nccl_size};
  else if (!meta.summaries_only)  // Files from before those two names existed have only the ranges.
    meta.process.nccl = first_nccl_place(database);
  fill_in_rank(meta.process);
  return meta;
}

}  // namespace stepscope::source
