// Whose job it is, as far as its recordings say.
#pragma once

#include "analysis/model/result.h"
#include "report/json_writer.h"

namespace stepscope::report {

/// Empty text means that the source does not say, which JSON and CSV write as no value.
inline std::optional<std::string_view> if_known(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

/// Writes the field `job`.
inline void write_job_identity(JsonWriter& json, const analysis::JobResult& job) {
  const ProcessInfo& process = job.ranks[job.typical_rank].info.process;
  json.object("job", [&] {
    json.field("job_id", if_known(process.job_id));
    json.field("name", if_known(process.job_name.empty() ? process.program : process.job_name));
    json.field("user", if_known(process.user));
    json.field("account", if_known(process.account));
    json.field("partition", if_known(process.partition));
    json.field("program", if_known(process.program));
    json.field("restart_count", process.restart_count);
  });
}

}  // namespace stepscope::report
