#include "trace/replay.h"

#include <algorithm>
#include <tuple>

namespace stepscope {

void merge(std::vector<Replay>& sum, const std::vector<Replay>& more) {
  const auto key = [](const Replay& replay) { return std::tie(replay.plan, replay.applied, replay.limit); };
  for (const Replay& replay : more) {
    const auto place = std::partition_point(sum.begin(), sum.end(),
                                            [&](const Replay& old) { return key(old) < key(replay); });
    if (place == sum.end() || key(*place) != key(replay)) {
      sum.insert(place, replay);
      continue;
    }
    place->length += replay.length;
    place->lost += replay.lost;
  }
}

void scale(std::vector<Replay>& replays, double factor) {
  for (Replay& replay : replays) {
    replay.length = scaled(replay.length, factor);
    replay.lost = scaled(replay.lost, factor);
  }
}

}  // namespace stepscope
