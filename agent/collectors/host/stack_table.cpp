#include "agent/collectors/host/stack_table.h"

#include "trace/stack.h"

namespace stepscope::agent {
namespace {

/// 1 until the table is 30% full, 4 at half and 16 at three quarters. At most a few seconds of samples.
int sightings_needed(double room) {
  constexpr double kMostNeeded = 64;
  return static_cast<int>(1 / std::max(room * room, 1 / kMostNeeded));
}

}  // namespace

NameId StackTable::intern(const PythonStack& stack) {
  hashes_.clear();
  for (const PythonFrame& frame : stack)
    hashes_.push_back(mixed(hashes_.empty() ? 0 : hashes_.back(), frame.hash()));
  std::size_t known = stack.size();
  while (known > 0 && !ids_.contains(hashes_[known - 1])) --known;

  NameId id = known == 0 ? kNoName : ids_.at(hashes_[known - 1]);
  bool has_room = true;
  for (std::size_t depth = known; depth < stack.size(); ++depth) {
    has_room &= sightings_.add(hashes_[depth]) >= sightings_needed(names_.room_for_frames());
    if (!has_room) continue;
    const PythonFrame& frame = stack[depth];
    const NameId node =
        names_.frame(node_text({id, {frame.function->file, frame.function->name, frame.line}}));
    has_room = node != Names::kOverflow;
    if (has_room) id = ids_[hashes_[depth]] = node;
  }
  return id == kNoName && !stack.empty() ? Names::kOverflow : id;
}

}  // namespace stepscope::agent
