// The data of the flame graphs that show the host's stacks.
#include "report/activity/idle_tree.h"
#include "report/page/frame.h"
#include "report/sites_view.h"

namespace stepscope::report {
namespace {

/// Narrow frames could not be seen, and leaving them out keeps the page small.
void write_idle_node(JsonWriter& json, const IdleNode& node, Duration narrowest, std::size_t& room) {
  constexpr std::size_t kLongestName = 120;
  json.field("work_ms", node.time);
  json.field("count", node.samples);
  if (node.users) json.field("users", true);
  json.array("children", [&] {
    for (const auto& [name, child] : node.children) {
      if (child.time < narrowest || room == 0) continue;
      --room;
      json.object([&, &name = name, &child = child] {
        json.field("name", embeddable(name, kLongestName));
        write_idle_node(json, child, narrowest, room);
      });
    }
  });
}

void write_flame_of(JsonWriter& json, std::string_view name, const IdleNode& root) {
  constexpr int kNarrowestPart = 100;
  constexpr std::size_t kMostFrames = 1200;
  std::size_t room = kMostFrames;
  if (root.samples > 0)
    json.object(name, [&] { write_idle_node(json, root, root.time / kNarrowestPart, room); });
}

}  // namespace

void write_idle_flame(JsonWriter& json, const analysis::RankResult& rank) {
  write_flame_of(json, "idle_flame", idle_tree(analysis::all_idle_stacks(rank), *rank.names));
  write_flame_of(json, "worker_flame", idle_tree(analysis::worker_stacks(rank), *rank.names));
}

}  // namespace stepscope::report
