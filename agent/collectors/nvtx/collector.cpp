// Collects NVTX ranges and marks, and counts NCCL's collectives from theirs.
#include "agent/collector.h"

#include <unordered_map>

#include "agent/collectors/nvtx/channel.h"
#include "trace/operator_label.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// It bounds our memory in a job that keeps making communicators.
constexpr std::size_t kMostCommunicators = 256;

std::optional<sink::NcclPayload> payload_of(const NcclFields& fields) {
  if (fields.communicator == 0 && fields.bytes < 0) return std::nullopt;
  const auto present = [](auto value) { return value >= 0 ? std::optional(value) : std::nullopt; };
  return sink::NcclPayload{fields.communicator != 0 ? std::optional(fields.communicator) : std::nullopt,
                           present(fields.bytes), present(fields.rank), present(fields.rank_count),
                           present(fields.peer)};
}

/// Every rank of a communicator takes part in these, so their counts can be compared.
bool is_collective(std::string_view name) {
  return name.starts_with("nccl") &&
         contains_any(name, {"Reduce", "Gather", "Broadcast", "Bcast", "Scatter", "AlltoAll"});
}

bool is_range(const NvtxEvent& event) {
  return event.type == sink::NvtxType::push_pop || event.type == sink::NvtxType::start_end;
}

class NvtxCollector final : public Collector {
 public:
  NvtxCollector(NvtxChannel& channel, Router& router) : channel_(channel), router_(router) {}

  void poll() override {
    router_.begin_batch();
    channel_.drain([this](const NvtxEvent& event, std::string_view label) { decode(event, label); });
    Losses dropped;
    dropped[Loss::ring_full] = channel_.take_dropped();
    router_.count_dropped(dropped);
  }

  std::int64_t resident_bytes() const override { return NvtxChannel::resident_bytes(); }
  void stop() override { NvtxChannel::close(); }

 private:
  void decode(const NvtxEvent& event, std::string_view label) {
    JobState& job = router_.job();
    ++job.records;
    job.host.add_range();
    count_collective(event);
    // The rank is stored apart, since the range itself may not be stored, or may be pruned later.
    if (event.nccl.rank >= 0 && event.nccl.rank < event.nccl.rank_count &&
        event.nccl.rank_count > largest_communicator_) {
      largest_communicator_ = event.nccl.rank_count;
      router_.store(NcclPlace{event.nccl.rank, event.nccl.rank_count});
    }

    // A range that was pushed before CUDA started begins with the recording.
    auto when = router_.place(event.start != 0 ? event.start : event.end, event.end);
    if (!when) return;
    if (event.start == 0) when->start = std::min(Time{}, when->end);
    if (is_range(event)) job.last_range_end = std::max(job.last_range_end, when->end);

    if (event.registered != nullptr) label = event.registered->text;
    const bool stored = router_.stores_at(when->end);
    if (stored || event.type == sink::NvtxType::thread_name) router_.store(row_of(event, *when, label));
    if (is_range(event) && (stored || router_.may_be_a_step(label))) analyse(event, *when, label, stored);
  }

  /// A range that is not `stored` serves only to count steps.
  void analyse(const NvtxEvent& event, Interval when, std::string_view label, bool stored) {
    if (stored)
      if (const auto call = operator_labels_.read(label, when, event.thread)) router_.analyse(*call);
    if (names_an_operator(label)) return;
    const NameId family = router_.name_table().label(range_family(valid_utf8(label)));
    const StepMark mark = step_mark(label, event.payload);
    if (CallHistory* history = router_.call_history()) history->add({when.end, family, mark});
    if (stored)
      router_.analyse(Range{when.start, when.end, event.thread, family, event.nccl.communicator,
                            static_cast<std::uint64_t>(std::max<std::int64_t>(event.nccl.bytes, 0)), mark});
  }

  void count_collective(const NvtxEvent& event) {
    if (event.registered == nullptr || event.domain == nullptr || !is_collective(event.registered->text))
      return;
    JobState& job = router_.job();
    job.last_collective = event.registered->text;
    const std::uint64_t id = event.nccl.communicator;
    if (job.communicators.size() == kMostCommunicators && !job.communicators.contains(id)) return;
    CommunicatorCount& count = job.communicators[id];
    count.communicator = id;
    ++count.enqueued;
    count.last_operation = event.registered->text;
  }

  /// Numbers domains from 1 as they are first stored.
  std::uint32_t domain_id(const NvtxEvent& event, Time now) {
    if (event.domain == nullptr) return 0;
    const auto [entry, fresh] = domains_.try_emplace(event.domain, domains_.size() + 1);
    if (fresh)
      router_.store(sink::NvtxRow{.type = sink::NvtxType::domain,
                                  .start = now,
                                  .thread = event.thread,
                                  .domain = entry->second,
                                  .text = event.domain->text});
    return entry->second;
  }

  sink::NvtxRow row_of(const NvtxEvent& event, Interval when, std::string_view label) {
    sink::NvtxRow row{.type = event.type,
                      .start = when.start,
                      .thread = event.thread,
                      .domain = domain_id(event, when.start),
                      .text = label,
                      .nccl = payload_of(event.nccl)};
    if (is_range(event)) row.end = when.end;
    if (event.type == sink::NvtxType::start_end) {
      row.end_thread = event.end_thread;
      row.range_id = event.range_id;
    }
    if (event.category != 0) row.category = event.category;
    if (event.payload >= 0) row.payload = event.payload;
    if (event.has_color) row.color = event.color;
    if (const NameId id = event.registered != nullptr ? router_.name_table().label(label) : kNoName;
        id > Names::kOverflow) {
      row.registered = id;
      row.text = {};
    }
    return row;
  }

  NvtxChannel& channel_;
  Router& router_;
  std::unordered_map<const NvtxString*, std::uint32_t> domains_;
  OperatorLabels operator_labels_{[this](std::string_view text) { return router_.name_table().label(text); },
                                  0};
  int largest_communicator_ = 0;
};

}  // namespace

std::unique_ptr<Collector> make_nvtx_collector(const CollectorContext& context) {
  return std::make_unique<NvtxCollector>(context.nvtx, context.router);
}

}  // namespace stepscope::agent
