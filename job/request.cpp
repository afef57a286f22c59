#include "job/request.h"

#include "job/period.h"
#include "settings/values.h"
#include "trace/error.h"
#include "trace/text.h"

namespace stepscope::job {
namespace {

constexpr std::int64_t kNsPerSecond = 1'000'000'000;

Time parse_moment(const std::string& text, const RankInfo& rank) {
  if (const std::optional<Duration> offset = settings::duration_of(text)) return Time{*offset};
  const std::optional<WallClock> date = parse_wall_clock(text, rank.epoch_ns.value_or(0) / kNsPerSecond);
  if (!date)
    throw Error(sformat(
        "'{}' is not a time: use an offset such as 90s or 2h, or a date such as '2026-03-01 14:00'", text));
  if (!rank.epoch_ns)
    throw Error(sformat("{} does not say when it was recorded: use an offset such as 90s rather than '{}'",
                        rank.path, text));
  return date->time - Duration{*rank.epoch_ns};
}

}  // namespace

analysis::AnalysisOptions rank_options(const Request& request, const RankInfo& rank) {
  analysis::AnalysisOptions options = request.analysis;
  if (!request.from.empty()) options.part.start = parse_moment(request.from, rank);
  if (!request.to.empty()) options.part.end = parse_moment(request.to, rank);
  if (options.part.end <= options.part.start)
    throw Error(sformat("the start, {}, is not before the end, {}", request.from, request.to));
  return options;
}

}  // namespace stepscope::job
