#include "analysis/timeline/sequencer.h"

#include <algorithm>
#include <functional>

namespace stepscope::analysis {
namespace {

/// Records are sorted through these, which are smaller, and for which the sort is compiled only once.
struct WaitingPlace {
  Time time;
  std::size_t index = 0;
};

void sort_places(std::vector<WaitingPlace>& places,
                 const std::function<bool(std::size_t, std::size_t)>& wins_tie) {
  const auto earlier = [&](const WaitingPlace& a, const WaitingPlace& b) {
    return a.time != b.time ? a.time < b.time : wins_tie(a.index, b.index);
  };
  if (!std::is_sorted(places.begin(), places.end(), earlier))
    std::stable_sort(places.begin(), places.end(), earlier);
}

template <class Record>
void move_ready(std::vector<Record>& waiting, Time released, std::vector<Record>& ready, const Names& names) {
  // A file's records nearly always come in order and with no ties, and then they move as one block.
  if (std::ranges::adjacent_find(waiting, std::greater_equal{}, kTimeTaken) == waiting.end()) {
    const auto later = std::ranges::lower_bound(waiting, released, {}, kTimeTaken);
    ready.assign(waiting.begin(), later);
    waiting.erase(waiting.begin(), later);
    return;
  }
  std::vector<WaitingPlace> places;
  places.reserve(waiting.size());
  for (std::size_t i = 0; i < waiting.size(); ++i)
    if (const Time time = kTimeTaken(waiting[i]); time < released) places.push_back({time, i});
  sort_places(places, [&](std::size_t a, std::size_t b) {
    return tie_break(waiting[a], names) < tie_break(waiting[b], names);
  });
  for (const WaitingPlace& place : places) ready.push_back(waiting[place.index]);
  std::erase_if(waiting, [&](const Record& record) { return kTimeTaken(record) < released; });
}

}  // namespace

const Activity& Sequencer::release(Time complete_until) {
  ready_.clear();
  const Time until = complete_until - kTraitsOf<ApiCall>.lead;
  if (until <= released_) return ready_;
  released_ = until;
  for_each_kind([&](auto& waiting, auto& ready) { move_ready(waiting, released_, ready, names_); }, waiting_,
                ready_);
  return ready_;
}

}  // namespace stepscope::analysis
