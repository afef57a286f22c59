// The backlog's ops in the order in which the host launched them, which is the order that loops repeat in.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "analysis/timeline/work.h"

namespace stepscope::analysis {

class LaunchOrder {
 public:
  explicit LaunchOrder(const std::deque<Work>& work) : work_(work), order_(work.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    if (!std::ranges::is_sorted(work, {}, &Work::launched))
      std::ranges::stable_sort(order_, {}, [&](std::uint32_t i) { return work[i].launched; });
  }

  std::size_t size() const { return order_.size(); }
  const Work& operator[](std::size_t i) const { return work_[order_[i]]; }
  /// Where that op is in the backlog.
  std::deque<Work>::const_iterator place(std::size_t i) const { return work_.begin() + order_[i]; }

  /// How many ops were launched before `time`.
  std::size_t count_before(Time time) const {
    const auto first =
        std::ranges::partition_point(order_, [&](std::uint32_t i) { return work_[i].launched < time; });
    return static_cast<std::size_t>(first - order_.begin());
  }

  /// Leaves the first `count` ops out of sight.
  void hide_first(std::size_t count) {
    order_.erase(order_.begin(), order_.begin() + static_cast<std::ptrdiff_t>(count));
  }

 private:
  const std::deque<Work>& work_;
  std::vector<std::uint32_t> order_;
};

}  // namespace stepscope::analysis
