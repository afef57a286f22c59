#include "source/torch/reader.h"

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "source/torch/host_scopes.h"
#include "trace/error.h"
#include "trace/plausible.h"
#include "trace/step_mark.h"
#include "trace/text.h"

namespace stepscope::source {
namespace {

/// From a name such as "Memcpy HtoD (Pinned -> Device)".
void describe_copy(std::string_view name, GpuOp& op) {
  op.direction = contains_any(name, {"HtoD", "HtoA"})                   ? CopyDirection::to_device
                 : contains_any(name, {"DtoH", "AtoH"})                 ? CopyDirection::to_host
                 : contains_any(name, {"DtoD", "DtoA", "AtoD", "AtoA"}) ? CopyDirection::on_device
                 : contains(name, "PtoP")                               ? CopyDirection::peer
                                                                        : CopyDirection::other;
  if (op.direction != CopyDirection::to_device && op.direction != CopyDirection::to_host) return;
  if (contains(name, "Pageable")) op.memory = HostMemory::pageable;
  if (contains(name, "Pinned")) op.memory = HostMemory::pinned;
}

/// 0 for a type that we do not know.
std::uint64_t element_bytes(std::string_view type) {
  if (type == "Double" || type == "Long" || type == "ComplexFloat") return 8;
  if (type == "Float" || type == "Int") return 4;
  if (type == "Half" || type == "BFloat16" || type == "Short") return 2;
  return type == "Byte" || type == "Char" || type == "Bool" || type.starts_with("Float8") ? 1 : 0;
}

/// For a gather or a scatter, one rank's part, as NCCL counts it. For an all-to-all, all that the rank sends.
std::uint64_t message_bytes(const TorchEvent& event) {
  const auto [fewer, more] = std::minmax(event.elements_in, event.elements_out);
  const std::int64_t elements = contains_any(event.collective, {"all_to_all", "alltoall"}) ? event.elements_in
                                : fewer > 0                                                ? fewer
                                                                                           : more;
  return static_cast<std::uint64_t>(std::max<std::int64_t>(elements, 0)) * element_bytes(event.element_type);
}

std::uint64_t communicator_of(const TorchEvent& event) {
  if (event.group_name.empty() && event.group_ranks.empty()) return 0;
  return std::hash<std::string>{}(sformat("{} {}", event.group_name, event.group_ranks));
}

struct ThreadCounts {
  std::int64_t launches = 0, stacks = 0;
};

/// One process's records.
struct Host {
  Spool<ApiCall> calls;
  Spool<Range> ranges;
  Spool<HostScope> scopes;
  /// Each launch's id and name. A deque grows without the moment in which a vector takes twice its room.
  std::deque<std::pair<std::uint32_t, NameId>> launches;
  std::int64_t call_count = 0;
  std::map<std::uint32_t, ThreadCounts> threads;

  /// Of the threads that launch work, the one with most stacks. Autograd's has few or none.
  std::optional<std::uint32_t> python_thread() const {
    const auto stacks = [](const auto& entry) { return entry.second.launches > 0 ? entry.second.stacks : 0; };
    const auto most = std::ranges::max_element(threads, {}, stacks);
    return most != threads.end() && stacks(*most) > 0 ? std::optional(most->first) : std::nullopt;
  }
};

/// Ranks that were merged under one pid repeat each other's ids, which makes half of the launches repeats or
/// more. A trace counts as merged if more than one launch in this many is a repeat.
constexpr std::size_t kIdsPerRepeat = 4;
/// Where processes keep their pids, a clash gives a kernel to the wrong rank. One in this many hardly shows.
constexpr std::size_t kIdsPerClash = 100;

[[noreturn]] void refuse_merged() {
  throw Error(
      "it was merged from the traces of several processes, whose GPU work cannot be told apart: give the "
      "original files, one for each rank");
}

/// Holds the events back on disk until the file's end, since only then are their process and epoch known.
class Events {
 public:
  Events(Names& names, const ReadOptions& options) : names_(names), options_(options), catalog_(names) {}

  void add(const TorchEvent& event) {
    const bool needed = event.kind <= TorchKind::call || event.kind == TorchKind::annotation;
    // Kineto writes 0 for a time that lies before its base.
    if (!event.start || !event.length || *event.start <= Duration{}) {
      untimed_ += needed ? 1 : 0;
      return;
    }
    const Interval when{Time{*event.start}, Time{*event.start + *event.length}};
    if (on_gpu(event.kind)) return add_op(event, when);
    Host& host = hosts_[event.pid];
    if (needed) on_host_ = {std::min(on_host_.start, when.start), std::max(on_host_.end, when.end)};
    if (event.kind == TorchKind::call) return add_call(event, when, host);
    const auto thread = static_cast<std::uint32_t>(event.tid);
    if (needed)
      host.ranges.add({.start = when.start,
                       .end = when.end,
                       .thread = thread,
                       .name = label(event.name),
                       .mark = step_mark(event.name)},
                      file_);
    if (event.kind == TorchKind::python || !event.call_stack.empty()) ++host.threads[thread].stacks;
    if (!needed || !event.call_stack.empty()) host.scopes.add(catalog_.scope_of(event, when), file_);
  }

  void fill(Trace& trace, const TorchHeader& header) {
    const std::int64_t main_pid = sort_out_processes();
    // The host's events set the origin, since it is the GPU's that sometimes come on a wrong clock.
    origin_ = (on_host_.start < Time::max() ? on_host_.start : first_op_.value_or(Time{})).time_since_epoch();
    for (auto& [number, ops] : ops_)
      move_out<GpuOp>(ops, [&, device = number](GpuOp& op) {
        const auto owner = owners_.find(op.correlation);
        op.graph_node = graph_launches_.contains(op.correlation);
        trace.add(owner != owners_.end() ? owner->second : main_pid, device, op);
      });
    // With one process, events that carry some other pid are its own all the same.
    for (auto& [pid, host] : hosts_) move_out_host(host, owners_.empty() ? main_pid : pid, trace);
    trace.add_ranks_without_work();
    if (trace.ranks().empty()) trace.rank(main_pid, 0);
    for (TraceRank* rank : trace.ranks()) describe(rank->info, header);
  }

 private:
  NameId label(std::string_view text) {
    return options_.exact_labels ? names_.intern(text) : names_.intern(range_family(text));
  }

  void add_call(const TorchEvent& event, Interval when, Host& host) {
    const ApiCall call{when.start, when.end, static_cast<std::uint32_t>(event.correlation),
                       static_cast<std::uint32_t>(event.tid), names_.intern(event.name)};
    if (!wanted_(names_, call.name)) return;
    host.calls.add(call, file_);
    ++host.call_count;
    if (may_block_(names_, call.name)) host.scopes.add(catalog_.scope_of(event, when), file_);
    if (launches_graph_(names_, call.name)) graph_launches_.insert(call.correlation);
    if (call.correlation == 0 || !launches_work_(names_, call.name)) return;
    host.launches.emplace_back(call.correlation, call.name);
    ++host.threads[call.thread].launches;
  }

  void add_op(const TorchEvent& event, Interval when) {
    GpuOp op{.start = when.start, .end = when.end};
    op.bytes = static_cast<std::uint64_t>(std::max<std::int64_t>(event.bytes, 0));
    op.correlation = static_cast<std::uint32_t>(event.correlation);
    op.stream = static_cast<std::uint32_t>(event.stream.value_or(event.tid));
    if (event.kind == TorchKind::kernel) {
      op.name = names_.intern(event.name);
      op.shape = event.shape;
    } else if (event.kind == TorchKind::copy) {
      op.kind = OpKind::copy;
      describe_copy(event.name, op);
    } else {
      op.kind = OpKind::memset;
    }
    first_op_ = first_op_.value_or(op.start);
    ops_[static_cast<int>(event.device.value_or(event.pid))].add(op, file_);
    if (!event.collective.empty())
      collectives_[op.correlation] = {.name = label(sformat("nccl:{}", event.collective)),
                                      .communicator = communicator_of(event),
                                      .bytes = message_bytes(event)};
  }

  /// Each process counts its correlation ids from 1, so in a merged trace they usually clash, and then
  /// nothing says whose a kernel is. Where they do not, this fills in `owners_`. Gives the process that
  /// launches most.
  std::int64_t sort_out_processes() {
    if (hosts_.empty()) return 0;
    const auto main = std::ranges::max_element(hosts_, {}, [](const auto& entry) {
      return std::pair(entry.second.launches.size(), entry.second.call_count);
    });
    // A few repeats are ids that went wrong, or those of a helper process. The analysis trusts no such id.
    std::vector<std::pair<std::uint32_t, NameId>> ids;
    for (const auto& [pid, host] : hosts_) ids.insert(ids.end(), host.launches.begin(), host.launches.end());
    std::ranges::sort(ids);
    const auto repeats = std::ranges::unique(ids).size();
    const auto launchers =
        std::ranges::count_if(hosts_, [](const auto& entry) { return !entry.second.launches.empty(); });
    if (launchers == 1 && kIdsPerRepeat * repeats > ids.size()) refuse_merged();
    if (launchers < 2) return main->first;

    std::size_t clashes = 0;
    for (const auto& [id, name] : main->second.launches) owners_.emplace(id, main->first);
    for (const auto& [pid, host] : hosts_)
      for (const auto& [id, name] : host.launches)
        if (owners_.emplace(id, pid).first->second != pid) ++clashes;
    if (kIdsPerClash * clashes > ids.size()) refuse_merged();
    return main->first;
  }

  template <class Record>
  void move_out(Spool<Record>& spool, const std::function<void(Record&)>& take) const {
    spool.seal();
    spool.for_each_stretch(file_, [&](std::vector<Record>& records) {
      for (Record& record : records) {
        record.start -= origin_;
        record.end -= origin_;
        take(record);
      }
    });
    spool = {};
  }

  void move_out_host(Host& host, std::int64_t pid, Trace& trace) {
    move_out<Range>(host.ranges, [&](const Range& range) { trace.add(pid, range); });
    move_out<ApiCall>(host.calls, [&](const ApiCall& call) {
      trace.add(pid, call);
      // Around a collective's launch goes the range that NCCL would have put there.
      const auto found = collectives_.find(call.correlation);
      if (found == collectives_.end() || launches_graph_(names_, call.name)) return;
      const Range& what = found->second;
      trace.add(pid,
                Range{call.start, call.end + 1ns, call.thread, what.name, what.communicator, what.bytes});
    });
    if (host.launches.empty()) return;
    // These only add detail, so one with impossible times is no loss that the user need hear of.
    const auto take = [&](auto record) {
      record.start -= origin_;
      record.end -= origin_;
      if (!fault_in(record.start, record.end)) trace.add(pid, record);
    };
    host.scopes.seal();
    walk_scopes(host.scopes, file_, catalog_, {host.python_thread(), on_host_, take, take});
  }

  void describe(RankInfo& info, const TorchHeader& header) const {
    const std::int64_t pid = info.process.pid;
    info.recorder = Recorder::torch_profiler;
    if (origin_ > Duration{}) info.epoch_ns = (header.base + origin_).count();
    // A merged trace has the header of only one of its processes.
    if (owners_.empty()) info.process = header.process;
    info.process.pid = pid;
    info.losses[Loss::bad_time] += untimed_;
    info.losses[Loss::undecodable] += header.unreadable_events;
    if (const auto gpu = header.gpus.find(info.device); gpu != header.gpus.end()) info.gpu = gpu->second;
  }

  Names& names_;
  const ReadOptions& options_;
  std::int64_t untimed_ = 0;
  Interval on_host_{Time::max(), Time{}};
  std::optional<Time> first_op_;
  Duration origin_{};
  SpillFile file_;
  ScopeCatalog catalog_;
  std::map<int, Spool<GpuOp>> ops_;     ///< By device.
  std::map<std::int64_t, Host> hosts_;  ///< By pid.
  CachedNameTest wanted_{options_.wants_call};
  CachedNameTest launches_graph_{[](std::string_view call) { return contains(call, "GraphLaunch"); }};
  CachedNameTest may_block_{[](std::string_view call) {
    return contains_any(call, {"Synchronize", "Memcpy"});
  }};
  CachedNameTest launches_work_{[](std::string_view call) {
    return contains_any(call, {"Launch", "Memcpy", "Memset"});
  }};
  // By correlation id.
  std::unordered_map<std::uint32_t, Range> collectives_;    ///< Without times.
  std::unordered_map<std::uint32_t, std::int64_t> owners_;  ///< Empty unless several processes launch work.
  std::unordered_set<std::uint32_t> graph_launches_;
};

}  // namespace

void read_torch_trace(ByteStream& bytes, Trace& trace, const ReadOptions& options) {
  Events events(*trace.names, options);
  std::int64_t count = 0;
  const TorchHeader header = read_torch_events(bytes, [&](const TorchEvent& event) {
    events.add(event);
    if (++count % (1 << 14) == 0 && options.progress) options.progress(bytes.share_read());
    return true;
  });
  events.fill(trace, header);
  if (options.progress) options.progress(1);
}

}  // namespace stepscope::source
