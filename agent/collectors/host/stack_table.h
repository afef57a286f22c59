// Gives stacks their ids among the names, in bounded memory even if they never repeat.
#pragma once

#include <unordered_map>

#include "agent/collectors/host/observation.h"
#include "agent/collectors/host/sightings.h"
#include "agent/pipeline/name_table.h"

namespace stepscope::agent {

/// The fuller the table, the more often a frame must be seen to get in. So hours of imports and compiling
/// still leave room for a line that the job then stands on. Until then its caller gets the time.
class StackTable {
 public:
  explicit StackTable(NameTable& names) : names_(names) {}

  /// kNoName for an empty stack, and Names::kOverflow if there is no room even for its outermost frame.
  NameId intern(const PythonStack& stack);

 private:
  NameTable& names_;
  std::unordered_map<std::uint64_t, NameId> ids_;  ///< By the hash of a frame and all its callers.
  Sightings sightings_;
  std::vector<std::uint64_t> hashes_;
};

}  // namespace stepscope::agent
