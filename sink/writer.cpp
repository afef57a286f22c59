#include "sink/writer.h"

#include <set>
#include <utility>

#include "sink/open_recording.h"
#include "sink/summary_copy.h"
#include "trace/text.h"

namespace stepscope::sink {
namespace {

/// A process that has made this many records gets its file, GPU work or not.
constexpr std::size_t kMostEarlyRecords = 4096;
constexpr std::size_t kMostWaitingFacts = 8192;
/// After a failed write, activity waits for this many commits, so that it takes no summaries down with it.
constexpr int kCommitsOfCaution = 4;
/// For the last summary copy, and the one that may still be under way. The job's exit waits for them.
constexpr Duration kSummaryPatience = 1s;
/// A killed job leaves only its last copy, so a young job makes one whenever it has run for a tenth longer.
constexpr int kAgeOverSummaryPeriod = 10;
constexpr Duration kShortestSummaryPeriod = 2s;

/// What there is room for.
enum class Room : std::uint8_t { nothing, summaries, everything };

}  // namespace

/// Decides when the file is made and what goes into it, and turns trouble into warnings and counts.
class Writer::State {
 public:
  State(SinkOptions options, Identity identity, const Names& names)
      : options_(std::move(options)), origin_(make_origin(std::move(identity))), names_(names) {}

  /// Makes the file if there is none yet. False if there never will be.
  bool open() {
    if (!tables && !ended) create();
    return tables != nullptr;
  }

  void add_activity(ActivityRow row) {
    if (const auto* nvtx = std::get_if<const NvtxRow*>(&row)) {
      // Names are never pruned, and a job may start threads without end.
      if (gives_a_name(**nvtx) && ++nvtx_names_ > plan_disk(options_).fact_rows) return;
    }
    const auto note = [&]<class Row>(const Row* typed) {
      if constexpr (Row::kTable.gpu_work)
        if (open()) tables->note_device(static_cast<int>(typed->span.device));
      return needed_time(*typed);
    };
    store_activity(row, std::visit(note, row));
  }

  void add_step(int device, const Step& step) {
    if (open() && room_ != Room::nothing) return store([&] { tables->add_step(device, step); });
    ++lost;
  }

  void add_fact(Fact fact) {
    if (ended) return;
    // The first say what the devices are, and the last what the coverage is now.
    if (facts_.size() == kMostWaitingFacts)
      facts_.erase(facts_.begin() + kMostWaitingFacts / 4, facts_.begin() + kMostWaitingFacts / 2);
    facts_.push_back(std::move(fact));
  }

  void commit(const AgentStatus& status, const Losses& losses, bool last) {
    now_ = status.updated;
    // The records that would have made the file may be the very ones that were lost.
    if (losses.total() > 0) open();
    if (!tables) return;
    if (tables->file().deleted()) {
      // Making it again could break a job that is clearing its own folder.
      warn("file_deleted", sformat("recording has stopped, because its file was deleted: {}", path.string()));
      return end();
    }
    if (room_ == Room::nothing) find_room();
    if (room_ != Room::nothing || last) {
      const bool committed = commit_with(status, losses);
      // The failure has freed room in the journal, and its losses should reach the file.
      if (!committed && last) commit_with(status, losses);
    }
    caution_ = std::max(caution_ - 1, 0);
    if (summaries_ && (last || now_ >= next_summary_)) copy_summaries(last);
  }

  void end() {
    if (tables) bytes_written = tables->file().bytes_written();
    tables.reset();
    ended = true;
  }

  std::unique_ptr<OpenRecording> tables;
  std::filesystem::path path;
  bool ended = false;
  std::int64_t lost = 0, bytes_written = 0;

 private:
  /// A copy of a row from before there was a file.
  struct EarlyRow {
    std::shared_ptr<const void> owner;
    ActivityRow row;
    Interval when;
  };

  void store_activity(ActivityRow row, Interval when) {
    if (!tables && !ended && early_.size() < kMostEarlyRecords)
      return std::visit([&](const auto* typed) { hold(*typed, when); }, row);
    if (open() && room_ == Room::everything) return store([&] { tables->add_activity(row, when); });
    if (tables) tables->miss_activity(when);
    ++lost;
  }

  template <class Row>
  void hold(const Row& row, Interval when) {
    const auto copy = std::make_shared<std::pair<Row, std::string>>(row, "");
    if constexpr (requires { row.text; }) copy->first.text = copy->second = row.text;
    early_.push_back({copy, &copy->first, when});
  }

  /// Returns the cause if it fails.
  std::string create_in(const std::filesystem::path& folder) try {
    tables = std::make_unique<OpenRecording>(folder, options_, origin_, names_);
    path = tables->file().path();
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  }

  void create() {
    const std::string cause = create_in(options_.folder);
    if (!tables && !options_.fallback_folder.empty()) create_in(options_.fallback_folder);
    if (!cause.empty())
      warn("folder_unwritable", sformat("cannot write to {} ({}); {}", options_.folder.string(), cause,
                                        tables ? "recording to " + options_.fallback_folder.string()
                                               : "nothing will be recorded"));
    ended = !tables;
    if (tables && !options_.summary_folder.empty())
      summaries_.emplace(path, options_.summary_folder, options_.group_readable);
    for (const EarlyRow& early : std::exchange(early_, {})) store_activity(early.row, early.when);
  }

  /// Runs one record's writes.
  void store(const auto& write) {
    ++uncommitted_;
    if (attempt(write) && tables->commit_due()) attempt([&] { commit_tables(); });
  }

  bool attempt(const auto& write) {
    try {
      write();
      return true;
    } catch (const Error& error) {
      recover(error.what());
      return false;
    }
  }

  void recover(std::string_view cause) {
    tables->roll_back();
    lost += std::exchange(uncommitted_, 0);
    room_ = Room::summaries;
    caution_ = kCommitsOfCaution;
    warn("write_failed",
         sformat("records are being lost, because a write failed ({}): {}", cause, path.string()));
  }

  bool commit_with(AgentStatus status, Losses losses) {
    losses[Loss::write_failed] += lost;
    status.cost.dropped += lost;
    status.cost.bytes_written = tables->file().bytes_written();
    return attempt([&] {
      tables->set_status(status, losses);
      commit_tables();
    });
  }

  void commit_tables() {
    tables->commit(facts_);
    facts_.clear();
    uncommitted_ = 0;
    find_room();
  }

  void find_room() {
    const std::int64_t held = tables->file().checkpoint(), journal = tables->plan().journal;
    const bool crowded = held > journal / 8 * 3, nearly_full = tables->file().disk_nearly_full();
    room_ = held > journal / 2                       ? Room::nothing
            : crowded || nearly_full || caution_ > 0 ? Room::summaries
                                                     : Room::everything;
    if (nearly_full)
      warn("disk_nearly_full",
           sformat("only summaries are being kept, because the disk is nearly full: {}", path.string()));
    else if (crowded && caution_ == 0)
      warn("journal_held",
           sformat("records are being lost, because a reader keeps the file open: {}", path.string()));
  }

  void copy_summaries(bool last) {
    const auto deadline = std::chrono::steady_clock::now() + (last ? kSummaryPatience : Duration{});
    const auto copier_idle = [&] {
      try {
        return summaries_->idle(deadline - std::chrono::steady_clock::now());
      } catch (const std::runtime_error& error) {
        warn_of_summaries(error.what());
        return true;
      }
    };
    if (!copier_idle()) return;
    const Duration early = std::max(now_.time_since_epoch() / kAgeOverSummaryPeriod, kShortestSummaryPeriod);
    next_summary_ = now_ + std::min(early, options_.summary_period);
    try {
      summaries_->start(tables->file().database());
    } catch (const std::runtime_error& error) {
      warn_of_summaries(error.what());
    }
    if (last) copier_idle();
  }

  void warn_of_summaries(std::string_view cause) {
    warn("summaries_failed",
         sformat("cannot copy summaries to {} ({})", options_.summary_folder.string(), cause));
  }

  void warn(const std::string& id, const std::string& message) {
    if (!warned_.insert(id).second) return;
    add_fact(DiagnosticRow{.time = now_, .id = id, .message = message});
    if (options_.warn) options_.warn({id, message});
  }

  SinkOptions options_;
  Origin origin_;
  const Names& names_;
  std::vector<EarlyRow> early_;
  std::vector<Fact> facts_;  ///< Held until a commit succeeds.
  Room room_ = Room::everything;
  int caution_ = 0;
  std::int64_t uncommitted_ = 0, nvtx_names_ = 0;
  std::set<std::string> warned_;
  std::optional<SummaryCopier> summaries_;
  Time now_, next_summary_ = kMinTime;
};

Writer::Writer(SinkOptions options, Identity identity, const Names& names)
    : state_(std::make_unique<State>(std::move(options), std::move(identity), names)) {}

Writer::~Writer() = default;

void Writer::add_activity(ActivityRow row) { state_->add_activity(row); }

void Writer::add(Fact fact) {
  // A process that has a context uses a GPU, and so gets its file.
  if (std::holds_alternative<ContextRow>(fact)) state_->open();
  state_->add_fact(std::move(fact));
}

void Writer::add(const ProcessInfo& process) {
  state_->add_fact(PlaceRow{process.rank, process.local_rank, process.world_size, process.node_rank});
}

void Writer::add(int device, const Step& step) { state_->add_step(device, step); }

void Writer::add(const RankRow& row) {
  if (state_->open()) state_->tables->set_rank(row);
}

void Writer::commit(const AgentStatus& status, const Losses& losses) {
  state_->commit(status, losses, false);
}

void Writer::close(const AgentStatus& status, const Losses& losses) {
  state_->commit(status, losses, true);
  if (state_->tables) state_->tables->file().fold_journal();
  state_->end();
}

std::filesystem::path Writer::path() const { return state_->path; }
bool Writer::given_up() const { return state_->ended; }
std::int64_t Writer::lost() const { return state_->lost; }

std::int64_t Writer::bytes_written() const {
  return state_->tables ? state_->tables->file().bytes_written() : state_->bytes_written;
}

}  // namespace stepscope::sink
