// An external sort by time. Tables are in no promised order, and may be far larger than memory.
#pragma once

#include <algorithm>
#include <vector>

#include "source/input/scratch.h"
#include "trace/records.h"

namespace stepscope::source {

template <class Record>
class Spool {
  /// Sorted records, in `records` or else at `offset` in the file.
  struct Run {
    Time first;
    std::size_t length = 0;
    std::int64_t offset = 0;
    std::vector<Record> records;
  };

 public:
  /// How many records lie between two of the landmarks.
  static constexpr std::size_t kLandmarkSpacing = 2048;

  void add(const Record& record, SpillFile& file) {
    filling_.push_back(record);
    if (filling_.size() == kRunLength) close_run(&file);
  }

  void seal() {
    if (!filling_.empty()) close_run(nullptr);
  }

  bool empty() const { return runs_.empty() && filling_.empty(); }

  /// The times of evenly spaced records, from which a reader picks stretches of bounded size.
  const std::vector<Time>& landmarks() const { return landmarks_; }

  class Reader {
   public:
    Reader(const Spool& spool, const SpillFile& file)
        : spool_(spool), file_(file), cursors_(spool.runs_.size()) {}

    /// Appends, in order, the records before `until` that have not been taken yet.
    void take(Time until, std::vector<Record>& out) {
      std::size_t sources = 0;
      for (std::size_t i = 0; i < cursors_.size(); ++i) {
        const auto before = static_cast<std::ptrdiff_t>(out.size());
        take_from(spool_.runs_[i], cursors_[i], until, out);
        if (std::ssize(out) > before && ++sources <= kMostMerges)
          std::inplace_merge(out.begin(), out.begin() + before, out.end(), kEarlier);
      }
      if (sources > kMostMerges) std::stable_sort(out.begin(), out.end(), kEarlier);
    }
    void take(Time until, Activity& out) { take(until, out.list<Record>()); }

   private:
    /// Each merge passes over all that was taken, so with more runs than this one sort is quicker.
    static constexpr std::size_t kMostMerges = 4;
    static constexpr std::size_t kPageLength = 1024;  ///< Records read back at a time, for each run.

    struct Cursor {
      std::size_t taken = 0;
      std::vector<Record> page;  ///< The page of a spilled run that holds record number `taken`.
    };

    void take_from(const Run& run, Cursor& cursor, Time until, std::vector<Record>& out) {
      while (cursor.taken < run.length && run.first < until) {
        const bool spilled = run.records.empty();
        if (spilled && cursor.page.empty()) {
          cursor.page.resize(std::min(kPageLength, run.length - cursor.taken));
          file_.read(run.offset + static_cast<std::int64_t>(cursor.taken * sizeof(Record)),
                     cursor.page.data(), cursor.page.size() * sizeof(Record));
        }
        const std::vector<Record>& records = spilled ? cursor.page : run.records;
        const auto from = records.begin() +
                          static_cast<std::ptrdiff_t>(spilled ? cursor.taken % kPageLength : cursor.taken);
        const auto to = std::partition_point(from, records.end(),
                                             [&](const Record& r) { return stream_time(r) < until; });
        out.insert(out.end(), from, to);
        cursor.taken += static_cast<std::size_t>(to - from);
        if (to != records.end()) return;
        cursor.page = std::vector<Record>();
      }
    }

    const Spool& spool_;
    const SpillFile& file_;
    std::vector<Cursor> cursors_;
  };

  /// Gives all the records of a sealed spool in order, some thousands at a time.
  void for_each_stretch(const SpillFile& file, const std::function<void(std::vector<Record>&)>& visit) const {
    std::vector<Time> stops = landmarks_;
    stops.push_back(Time::max());
    std::ranges::sort(stops);
    Reader reader(*this, file);
    std::vector<Record> stretch;
    for (const Time until : stops) {
      stretch.clear();
      reader.take(until, stretch);
      visit(stretch);
    }
  }

 private:
  static constexpr std::size_t kRunLength = 1 << 16;  ///< Records that are sorted in memory: a few megabytes.
  static constexpr auto kEarlier = [](const Record& a, const Record& b) {
    return stream_time(a) < stream_time(b);
  };

  void close_run(SpillFile* file) {
    if (!std::is_sorted(filling_.begin(), filling_.end(), kEarlier))
      std::stable_sort(filling_.begin(), filling_.end(), kEarlier);
    for (std::size_t i = kLandmarkSpacing - 1; i < filling_.size(); i += kLandmarkSpacing)
      landmarks_.push_back(stream_time(filling_[i]));
    Run& run = runs_.emplace_back(Run{stream_time(filling_.front()), filling_.size()});
    const auto offset =
        file != nullptr ? file->append(filling_.data(), filling_.size() * sizeof(Record)) : std::nullopt;
    if (offset)
      run.offset = *offset;
    else
      run.records.swap(filling_);
    filling_.clear();
  }

  std::vector<Record> filling_;
  std::vector<Run> runs_;
  std::vector<Time> landmarks_;
};

}  // namespace stepscope::source
