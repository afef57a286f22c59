#include "sink/open_recording.h"

#include <utility>

#include "sink/tables/schema.h"
#include "trace/text.h"

namespace stepscope::sink {

OpenRecording::OpenRecording(const std::filesystem::path& folder, const SinkOptions& options,
                             const Origin& origin, const Names& names)
    : names_(names),
      plan_(plan_disk(options)),
      file_(folder / file_name(origin), options, plan_,
            [&](const Database& database) {
              create_nsight_tables(database);
              ActivityTables::create(database);
              create_own_tables(database);
              const FactTables facts(database, origin.identity.process.pid, plan_.fact_rows);
              facts.store(origin);
              facts.store(AgentStatus{.state = "starting"}, Losses{});
            }),
      strings_(file_.database(), names, plan_.strings),
      activity_(file_.database(), strings_, origin.identity.process.pid),
      recorder_(file_, activity_, plan_),
      steps_(file_.database(), names, name_to_file(), plan_.steps),
      facts_(file_.database(), origin.identity.process.pid, plan_.fact_rows) {}

NameToFile OpenRecording::name_to_file() {
  return [this](NameId name) { return strings_.id(name); };
}

void OpenRecording::add_step(int device, const Step& step) {
  file_.begin();
  const std::int64_t bytes = steps_.add(device, step);
  Rank& rank = ranks_[device];
  if (step.source != StepSource::none) rank.steps += step.count;
  rank.changed = true;
  if (step.slow) recorder_.keep_evidence(step);
  grew(bytes);
}

void OpenRecording::set_rank(const RankRow& row) {
  constexpr std::int64_t kMostKernels = 4096;
  std::vector<Share> kernels = row.kernels;
  trim(kernels, static_cast<std::size_t>(std::min(plan_.steps / kKiB, kMostKernels)), names_);
  Rank& rank = ranks_[row.device];
  rank.changed = rank.changed || kernels != rank.kernels || row.step_marker != rank.step_marker ||
                 row.stacks != rank.stacks;
  rank.stacks = row.stacks;
  rank.kernels = std::move(kernels);
  rank.step_marker = row.step_marker;
  rank.observed_from = row.observed_from;
}

void OpenRecording::set_status(const AgentStatus& status, const Losses& losses) {
  file_.begin();
  facts_.store(status, losses);
}

void OpenRecording::make_room() {
  uncommitted_bytes_ += std::exchange(unchecked_bytes_, 0) + strings_.bytes() - checked_string_bytes_;
  checked_string_bytes_ = strings_.bytes();
  recorder_.make_room();
}

void OpenRecording::store_ranks() {
  for (const auto& [device, rank] : ranks_)
    if (rank.changed)
      file_.database()
          .prepare("REPLACE INTO STEPSCOPE_RANKS VALUES (?, ?, nullif(?, ''), ?, ?, ?)")
          .run(device, rank.steps, valid_utf8(rank.step_marker), encode_shares(rank.kernels, name_to_file()),
               to_ns(rank.observed_from), encode_stacks(rank.stacks, name_to_file()));
}

void OpenRecording::commit(std::span<const Fact> facts) {
  constexpr std::int64_t kBytesOfFact = 24;
  file_.begin();
  for (const Fact& fact : facts) std::visit([&](const auto& row) { facts_.store(row); }, fact);
  store_ranks();
  grew(kBytesOfFact * std::ssize(facts));
  const bool first_gap = recorder_.before_commit() && !told_of_gaps_;
  // For those who open the file in NVIDIA's tools, which know nothing of our tables.
  if (first_gap)
    facts_.store(DiagnosticRow{
        .severity = Severity::info,
        .id = "gaps",
        .message = "Part of the run's activity is not in this file. STEPSCOPE_GAPS says when."});
  file_.commit();

  told_of_gaps_ = told_of_gaps_ || first_gap;
  strings_.committed();
  recorder_.committed();
  for (auto& [device, rank] : ranks_) rank.changed = false;
  uncommitted_bytes_ = 0;
}

void OpenRecording::roll_back() {
  file_.roll_back();
  strings_.rolled_back();
  activity_.rolled_back();
  recorder_.rolled_back();
  checked_string_bytes_ = strings_.bytes();
  uncommitted_bytes_ = 0;
}

}  // namespace stepscope::sink
