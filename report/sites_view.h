// Sites and host stacks, as the JSON report and the page show them.
#pragma once

#include "analysis/model/result.h"
#include "report/json_writer.h"

namespace stepscope::report {

/// A field that lists sites.
void write_sites(JsonWriter& json, std::string_view name, const std::vector<analysis::Site>& sites);
/// The fields `idle_sites` and `startup_sites` of one entry of `ranks`.
void write_sites(JsonWriter& json, const analysis::RankResult& rank);
/// The page's fields `idle_flame` and `worker_flame` of a rank, where there are samples to draw them from.
void write_idle_flame(JsonWriter& json, const analysis::RankResult& rank);

}  // namespace stepscope::report
