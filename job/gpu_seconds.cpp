#include "job/gpu_seconds.h"

#include "sink/tables/steps.h"
#include "source/catalog/catalog.h"
#include "source/input/snapshot.h"
#include "trace/plausible.h"
#include "trace/text.h"

namespace stepscope::job {

const analysis::GpuSeconds& GpuSecondsReader::read(const RankInfo& rank) try {
  const auto database = source::open_snapshot(rank.path);
  const sink::StepDecoder decoder(*database, [](std::int64_t) { return kNoName; });
  const auto read_new_rows = [&] {
    decoder.read(sformat("WHERE id > {} AND +device = {} ORDER BY id", last_row_, rank.device),
                 [&](const sink::StoredStep& row) {
                   last_row_ = row.id;
                   if (!is_possible(row.step)) return;
                   steps_ += row.step.source != StepSource::none ? row.step.count : 0;
                   totals_.add(row.step);
                 });
  };
  const bool follows = last_row_ > 0;
  read_new_rows();
  sink::Statement stored = database->select("STEPSCOPE_RANKS", {"steps", "observed_from"},
                                            sformat("WHERE device = {}", rank.device));
  if (!stored.next()) return totals_.advance(rank, Time{});
  // After a long wait, thinning may have merged new steps into rows that were read before.
  if (follows && steps_ != stored.integer(0)) {
    totals_.forget_steps();
    last_row_ = steps_ = 0;
    read_new_rows();
  }
  return totals_.advance(rank, at_ns(std::clamp<std::int64_t>(stored.integer(1), 0, to_ns(kMaxTime))));
} catch (...) {
  source::rethrow_for_file(rank.path);
}

}  // namespace stepscope::job
