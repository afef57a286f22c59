#include "report/sites_view.h"

#include "analysis/sites/sites.h"

namespace stepscope::report {

void write_sites(JsonWriter& json, std::string_view name, const std::vector<analysis::Site>& sites) {
  json.objects(name, sites, [&](const analysis::Site& site) {
    const auto text = [&](std::string_view key, std::string_view value) {
      json.field(key, value.empty() || value == "unknown" ? std::nullopt : std::optional(value));
    };
    text("file", site.file());
    json.field("line", site.line > 0 ? std::optional(site.line) : std::nullopt);
    text("function", site.function);
    text("path", site.path);
    text("call", site.call);
    json.field("process", name_of(site.process));
    text("reason", name_of(site.reason));
    text("phase", name_of(site.phase));
    json.field("share", site.share);
    json.field("samples", site.samples > 0 ? std::optional(site.samples) : std::nullopt);
    if (!site.ranks.empty()) json.values("ranks", site.ranks);
  });
}

void write_sites(JsonWriter& json, const analysis::RankResult& rank) {
  const auto write = [&](std::string_view name, std::span<const StackShare> stacks) {
    write_sites(json, name, analysis::worth_showing(analysis::all_sites(rank, stacks)));
  };
  write("idle_sites", analysis::all_idle_stacks(rank));
  write("startup_sites", analysis::stacks_at(rank.stacks, Occasion::startup));
}

}  // namespace stepscope::report
