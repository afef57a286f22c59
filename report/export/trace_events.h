// Writes one process of a trace in the Trace Event Format.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "report/json_writer.h"
#include "trace/text.h"
#include "trace/time.h"

namespace stepscope::report {

/// What a row of the viewer shows, in the order of the rows.
enum class TrackKind : std::uint8_t { steps, python, worker, ranges, calls, idle, stream };

struct Track {
  TrackKind kind{};
  std::uint32_t id = 0;  ///< The thread or the stream.

  auto operator<=>(const Track&) const = default;
};

class TraceEvents {
 public:
  /// A thread of the format.
  using Row = std::int64_t;

  /// `origin` is the time that the viewer calls 0. Rows are numbered on from `last_row`, since the viewer
  /// takes a number that two processes use for one thread.
  TraceEvents(JsonWriter& json, std::int64_t process, std::string_view name, Time origin, Row& last_row)
      : json_(json), process_(process), origin_(origin), last_row_(last_row) {
    metadata(0, "process_name", "name", name);
    metadata(0, "process_sort_index", "sort_index", process);
  }

  /// The slices of a track must come by start. `arguments` writes the fields that the viewer lists.
  Row slice(Track track, Interval when, std::string_view category, std::string_view name,
            std::invocable auto&& arguments) {
    const Row row = place(track, when);
    json_.object([&] {
      header("X", row, when.start, name);
      json_.field("cat", category);
      json_.field("dur", microseconds(when.length()));
      json_.object("args", arguments);
    });
    return row;
  }

  /// An arrow from the slice that starts at one place to the slice that starts at another.
  void arrow(std::int64_t id, Row from, Time start, Row to, Time end) {
    const auto tip = [&](std::string_view phase, Row row, Time time) {
      json_.object([&] {
        header(phase, row, time, "launch");
        json_.field("cat", "launch");
        json_.field("id", id);
        if (phase == "f") json_.field("bp", "e");  // Binds to the slice that holds the time, not to the next.
      });
    };
    tip("s", from, start);
    tip("f", to, end);
  }

  void counter(std::string_view name, Time time, double value) {
    json_.object([&] {
      header("C", 0, time, name);
      json_.object("args", [&] { json_.field("value", value); });
    });
  }

 private:
  static std::string track_name(Track track) {
    switch (track.kind) {
      case TrackKind::steps: return "Steps";
      case TrackKind::python: return sformat("Host samples, thread {}", track.id);
      case TrackKind::worker: return sformat("Host samples, worker {}", track.id);
      case TrackKind::ranges: return sformat("NVTX, thread {}", track.id);
      case TrackKind::calls: return sformat("CUDA calls, thread {}", track.id);
      case TrackKind::idle: return "GPU idle";
      default: return sformat("GPU stream {}", track.id);
    }
  }

  struct Lane {
    Row row = 0;
    std::vector<Time> open;  ///< The ends of the slices around the newest start, outermost first.
  };

  static double microseconds(Duration duration) { return static_cast<double>(duration.count()) / 1e3; }

  /// Perfetto drops a slice that overlaps another on its row without lying inside it, as kernels of one
  /// stream and ranges may. Those go to a further row.
  Row place(Track track, Interval when) {
    const bool nests = track.kind > TrackKind::steps && track.kind < TrackKind::idle;
    std::vector<Lane>& lanes = lanes_[track];
    for (Lane& lane : lanes) {
      while (!lane.open.empty() && lane.open.back() <= when.start) lane.open.pop_back();
      if (!lane.open.empty() && (!nests || lane.open.back() < when.end)) continue;
      lane.open.push_back(when.end);
      return lane.row;
    }
    lanes.push_back({add_row(track, lanes.size()), {when.end}});
    return lanes.back().row;
  }

  Row add_row(Track track, std::size_t lane) {
    const Row row = ++last_row_;
    metadata(row, "thread_name", "name", track_name(track) + (lane > 0 ? " (overlapping)" : ""));
    metadata(row, "thread_sort_index", "sort_index", static_cast<int>(track.kind));
    return row;
  }

  void header(std::string_view phase, Row row, Time time, std::string_view name) {
    json_.field("ph", phase);
    json_.field("pid", process_);
    json_.field("tid", row);
    json_.field("ts", microseconds(time - origin_));
    json_.field("name", name.empty() ? "(unnamed)" : name);
  }

  void metadata(Row row, std::string_view name, std::string_view key, const auto& value) {
    json_.object([&] {
      header("M", row, origin_, name);
      json_.object("args", [&] { json_.field(key, value); });
    });
  }

  JsonWriter& json_;
  std::int64_t process_;
  Time origin_;
  Row& last_row_;
  std::map<Track, std::vector<Lane>> lanes_;
};

}  // namespace stepscope::report
