#include "job/summaries.h"

#include "report/live/liveness.h"
#include "settings/environment.h"
#include "sink/summary_copy.h"
#include "source/input/snapshot.h"
#include "source/own/recording.h"

namespace stepscope::job {
namespace {

/// A file server that does not answer must not keep the user waiting.
constexpr Duration kLongestSummaryCopy = 5s;

bool is_up_to_date(const std::filesystem::path& copy, const sink::Database& recording) {
  constexpr std::string_view kProgress = "SELECT updated + finished FROM STEPSCOPE_STATUS";
  return std::filesystem::exists(copy) &&
         source::open_snapshot(copy)->number(kProgress) == recording.number(kProgress);
}

void complete_summary(const std::filesystem::path& path, const settings::Settings& settings) {
  const auto recording = source::open_snapshot(path);
  const source::OwnMeta meta = source::read_own_meta(*recording);
  if (meta.summaries_only || meta.process.host != settings::this_process().host ||
      report::process_exists(meta.process.pid))
    return;
  const std::filesystem::path folder = settings::expand_folder(settings.summary_out, meta.process),
                              copy = folder / path.filename();
  if (is_up_to_date(copy, *recording)) return;
  std::filesystem::remove(sink::DraftFile::path_for(copy));
  sink::SummaryCopier copier(path, folder, settings.group_readable);
  copier.start(*recording);
  if (!copier.idle(kLongestSummaryCopy)) throw Error("the folder does not answer");
}

}  // namespace

void complete_summaries(const std::vector<std::filesystem::path>& recordings,
                        const settings::Settings& settings) {
  if (settings.summary_out.empty()) return;
  for (const std::filesystem::path& path : recordings) complete_summary(path, settings);
}

}  // namespace stepscope::job
