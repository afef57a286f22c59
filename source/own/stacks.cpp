#include "source/own/stacks.h"

#include <unordered_map>

#include "sink/tables/host_samples.h"
#include "trace/plausible.h"
#include "trace/stack.h"

namespace stepscope::source {
namespace {

class FileNames {
 public:
  FileNames(const sink::Database& database, Names& names)
      : lookup_(database.prepare("SELECT value FROM StringIds WHERE id = ?")), names_(names) {}

  NameId read(std::int64_t id, int depth = 0) {
    constexpr int kDeepestStack = 2048;  // Deeper than any that we record, and safe to recurse into.
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    if (depth > kDeepestStack || !lookup_.with(id).next()) return known_[id] = Names::kOverflow;
    const std::string text(lookup_.text(0));
    const std::optional<StackNode> node = parse_node(text);
    if (!node || node->caller == kNoName || node->caller >= id) return known_[id] = names_.intern(text);
    const auto intern = [&](std::string_view frame) { return names_.intern(frame); };
    const NameId stack = intern_stack({&node->frame, 1}, intern, read(node->caller, depth + 1));
    return known_[id] = stack;
  }

 private:
  sink::Statement lookup_;
  Names& names_;
  std::unordered_map<std::int64_t, NameId> known_;
};

}  // namespace

sink::NameFromFile name_reader(const sink::Database& database, Names& names) {
  return [file = std::make_shared<FileNames>(database, names)](std::int64_t id) { return file->read(id); };
}

void read_host_samples(const sink::Database& database, Trace& trace) {
  if (!database.has_table(sink::HostSampleRow::kTable.name)) return;
  const std::int64_t pid = trace.ranks().front()->info.process.pid;
  FileNames names(database, *trace.names);
  sink::Statement row = database.select(
      sink::HostSampleRow::kTable.name,
      {"start", "end", "weight_ns", "thread", "stack", "holder", "workers", "reason", "process"});
  const auto stack = [&](int column) {
    return row.is_null(column) ? kNoName : names.read(row.integer(column));
  };
  while (row.next()) {
    const HostSample sample{.start = at_ns(row.integer(0)),
                            .end = at_ns(row.integer(1)),
                            .weight = Duration{row.integer(2)},
                            .thread = static_cast<std::uint32_t>(row.integer(3)),
                            .stack = stack(4),
                            .holder = stack(5),
                            .workers = static_cast<std::uint16_t>(row.integer(6)),
                            .reason = parse_enum<HostReason>(row.text(7)).value_or(HostReason::unknown),
                            .process = parse_enum<HostProcess>(row.text(8)).value_or(HostProcess::main)};
    if (!fault_in(sample.start, sample.end) && sample.weight > 0ns && sample.weight < kFarOff)
      trace.add(pid, sample);
  }
}

}  // namespace stepscope::source
