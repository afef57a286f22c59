#include <algorithm>
#include <ostream>

#include "report/activity/idle_tree.h"
#include "report/activity/work_tree.h"
#include "report/export/export.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

/// The format has no escapes: a semicolon or a line break in a name would start another frame.
std::string frame_text(std::string_view name) {
  std::string text = name.empty() ? "(unnamed)" : printable(name);
  std::ranges::replace(text, ';', ':');
  return text;
}

void write_stacks(std::ostream& out, const WorkNode& node, const std::string& prefix) {
  for (const auto& [key, child] : node.children) {
    const std::string stack = prefix + frame_text(key.first);
    if (child->children.empty())
      out << stack << ' ' << child->work.count() << '\n';
    else
      write_stacks(out, *child, stack + ';');
  }
}

void write_idle_stacks(std::ostream& out, const IdleNode& node, const std::string& stack) {
  Duration own = node.time;
  for (const auto& [name, child] : node.children) {
    write_idle_stacks(out, child, stack + ';' + frame_text(name));
    own -= child.time;
  }
  if (own > 0ns) out << stack << ' ' << own.count() << '\n';
}

}  // namespace

void write_folded(std::ostream& out, const ExportSource& source) {
  for (const std::size_t index : source.ranks) {
    const analysis::RankResult& rank = source.job.ranks[index];
    const Playback playback = source.open(rank);
    analysis::RangeIndex ranges;
    playback.play([&](const Activity& stretch, Time) { ranges.add(stretch); });
    WorkTree tree(rank, *playback.names, ranges, playback.options.part);
    analysis::LaunchJoin launches(*playback.names);
    playback.play([&](const Activity& stretch, Time until) {
      launches.feed(stretch, until, [&](const GpuOp& op, auto match) { tree.add(op, match); });
    });
    const std::string prefix = source.ranks.size() > 1 ? sformat("rank {};", rank.rank) : "";
    write_stacks(out, tree.root(), prefix);
    write_idle_stacks(out, idle_tree(analysis::all_idle_stacks(rank), *rank.names), prefix + "GPU idle");
  }
}

}  // namespace stepscope::report
