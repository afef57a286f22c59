// Spaces out a costly search while it finds nothing new.
#pragma once

#include <algorithm>

#include "agent/collectors/host/observation.h"

namespace stepscope::agent {

class Backoff {
 public:
  Backoff(Duration least, Duration longest) : least_(least), longest_(longest) {}

  bool is_due(Instant now) const { return now >= next_; }
  /// The pause is the least after a search that found something new, and otherwise twice the last.
  void searched(Instant now, bool found_news) {
    pause_ = std::clamp(found_news ? Duration{} : 2 * pause_, least_, longest_);
    next_ = now + pause_;
  }
  /// The next search is due after the least pause, if not before.
  void hasten(Instant now) { next_ = std::min(next_, now + least_); }

 private:
  Duration least_, longest_, pause_{};
  Instant next_;
};

}  // namespace stepscope::agent
