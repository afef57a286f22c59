#include "agent/collectors/cupti/decoder.h"

#include <utility>

#include "trace/text.h"

namespace stepscope::agent {
namespace {

constexpr std::uint32_t kCupti12_4 = 22;
/// No machine has more. A record that names another would make a rank of it.
constexpr std::uint32_t kMostDevices = 256;
/// It bounds our memory in a job that keeps making contexts.
constexpr std::size_t kMostContexts = 1024;

template <class Record>
const Record& as(const CUpti_Activity* record) {
  return *reinterpret_cast<const Record*>(record);
}

std::string uuid_text(CUuuid uuid) {
  std::string text;
  for (int index = 0; index < 16; ++index) {
    if (index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    text += sformat("{:02x}", static_cast<unsigned char>(uuid.bytes[index]));
  }
  return text;
}

LaunchShape shape_of(const sink::KernelRow& row) {
  const double blocks = 1.0 * row.grid[0] * row.grid[1] * row.grid[2];
  return {.blocks = static_cast<std::uint32_t>(std::clamp<double>(blocks, 0, UINT32_MAX)),
          .shared_bytes = static_cast<std::uint32_t>(std::int64_t{row.static_shared} + row.dynamic_shared),
          .threads = static_cast<std::uint16_t>(1ULL * row.block[0] * row.block[1] * row.block[2]),
          .registers = row.registers};
}

}  // namespace

CuptiDecoder::CuptiDecoder(const CuptiApi& cupti, Router& router, Watermark& watermark)
    : version_(cupti.library.version),
      calls_(cupti.calls),
      router_(router),
      watermark_(watermark),
      call_names_(calls_.size(), kNoName) {}

void CuptiDecoder::decode(const FilledBuffer& filled) {
  filled_ = &filled;
  kernel_names_.assign(filled.name_starts.size(), std::nullopt);
  router_.begin_batch();
  job_.records += std::ssize(filled.records);
  for (const CUpti_Activity* record : filled.records) {
    switch (record->kind) {
      case CUPTI_ACTIVITY_KIND_RUNTIME:
      case CUPTI_ACTIVITY_KIND_DRIVER: decode(as<CUpti_ActivityAPI>(record)); break;
      case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: decode(as<CUpti_ActivityKernel10>(record)); break;
      case CUPTI_ACTIVITY_KIND_MEMCPY: decode(as<CUpti_ActivityMemcpy6>(record)); break;
      case CUPTI_ACTIVITY_KIND_MEMCPY2: decode(as<CUpti_ActivityMemcpyPtoP4>(record)); break;
      case CUPTI_ACTIVITY_KIND_MEMSET: decode(as<CUpti_ActivityMemset4>(record)); break;
      case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: decode(as<CUpti_ActivitySynchronization2>(record)); break;
      case CUPTI_ACTIVITY_KIND_CUDA_EVENT: decode(as<CUpti_ActivityCudaEvent2>(record)); break;
      case CUPTI_ACTIVITY_KIND_OVERHEAD: decode(as<CUpti_ActivityOverhead3>(record)); break;
      case CUPTI_ACTIVITY_KIND_DEVICE: decode(as<CUpti_ActivityDevice5>(record)); break;
      case CUPTI_ACTIVITY_KIND_CONTEXT: decode(as<CUpti_ActivityContext3>(record)); break;
      case CUPTI_ACTIVITY_KIND_STREAM: decode(as<CUpti_ActivityStream>(record)); break;
      default: break;
    }
  }
}

void CuptiDecoder::decode(const CUpti_ActivityAPI& record) {
  if (record.threadId == own_thread_) return;
  const bool driver = record.kind == CUPTI_ACTIVITY_KIND_DRIVER;
  const std::size_t index = CuptiApi::call_index(driver, record.cbid);
  const CallType& type = calls_[index];
  const auto when = router_.place(record.start, record.end);
  if (!when) return;

  job_.host.add_call(type.kind, type.enqueues(), when->start);
  if (type.kind == analysis::CallKind::wait && record.threadId == job_.launching_thread)
    job_.host.add_wait(when->length());
  if (type.essential() && when->end >= job_.last_call_end) {
    job_.last_call_end = when->end;
    job_.last_call = type.name;
    job_.last_call_enqueued = type.enqueues();
  }
  if (type.enqueues()) {
    // Each thread's records come in a batch. One that reaches back into another's hides a second handover.
    const std::uint32_t before = std::exchange(job_.launching_thread, record.threadId);
    if (before != record.threadId) job_.new_launchers.insert(record.threadId);
    if (before != 0 && before != record.threadId)
      job_.launch_handovers += when->start < job_.last_launch ? 2 : 1;
    job_.last_launch = std::max(job_.last_launch, when->start);
  }
  watermark_.add_record(Watermark::call_source(record.threadId, driver), when->start, type.essential());

  if (CallHistory* history = router_.call_history()) history->add(*when, record.threadId, type.kind, driver);
  if (!router_.stores_at(when->end)) return;
  NameId& name = call_names_[index];
  if (name == kNoName) name = router_.name_table().call(type.name.empty() ? "(unknown call)" : type.name);
  router_.analyse(ApiCall{when->start, when->end, record.correlationId, record.threadId, name});
  router_.store(sink::CallRow{when->start, when->end, record.threadId, record.correlationId,
                              record.returnValue, name, driver});
}

std::optional<sink::GpuSpan> CuptiDecoder::span_of(const auto& record) {
  if (!keep_gpu_work_) return std::nullopt;
  const bool known_device = record.deviceId < kMostDevices;
  if (!known_device) router_.count_invalid(Loss::undecodable);
  if (const auto when = known_device ? router_.place(record.start, record.end) : std::nullopt)
    return sink::GpuSpan{when->start,      when->end,       record.deviceId,
                         record.contextId, record.streamId, record.correlationId};
  router_.add_untimed_work(record.correlationId);
  return std::nullopt;
}

void CuptiDecoder::analyse(const sink::GpuSpan& span, GpuOp op) {
  op.start = span.start;
  op.end = span.end;
  op.correlation = span.correlation;
  op.stream = span.stream;
  router_.analyse_work(static_cast<int>(span.device), op);
  watermark_.add_record(Watermark::kGpuSource, op.start, true);
  job_.last_work_end = std::max(job_.last_work_end, op.end);
}

void CuptiDecoder::decode(const CUpti_ActivityKernel10& record) {
  const auto span = span_of(record);
  if (!span) return;
  const std::size_t name_index = FilledBuffer::name_index(record.name);
  auto& names = kernel_names_[name_index];
  if (!names) names = router_.name_table().kernel(filled_->name(name_index));

  const sink::KernelRow row{.span = *span,
                            .demangled = names->demangled,
                            .short_name = names->bare,
                            .mangled = names->mangled,
                            .grid = {record.gridX, record.gridY, record.gridZ},
                            .block = {record.blockX, record.blockY, record.blockZ},
                            .cluster = {record.clusterX, record.clusterY, record.clusterZ},
                            .cluster_policy = record.clusterSchedulingPolicy,
                            .max_potential_cluster_size = record.maxPotentialClusterSize,
                            .max_active_clusters = record.maxActiveClusters,
                            .static_shared = record.staticSharedMemory,
                            .dynamic_shared = record.dynamicSharedMemory,
                            .shared_executed = record.sharedMemoryExecuted,
                            .shared_limit_config = record.shmemLimitConfig,
                            .local_per_thread = record.localMemoryPerThread,
                            .local_total = record.localMemoryTotal_v2,
                            .grid_id = record.gridId,
                            .graph_node = record.graphNodeId,
                            .graph = record.graphId,
                            .registers = record.registersPerThread,
                            .launch_type = record.launchType,
                            .cache_config = record.cacheConfig.config.executed};
  router_.store(row);
  analyse(*span, {.name = row.demangled, .shape = shape_of(row), .graph_node = row.graph_node != 0});
  if (span->start >= job_.last_kernel_start) {
    job_.last_kernel_start = span->start;
    job_.last_kernel = row.demangled;
  }
}

void CuptiDecoder::add_copy(const sink::CopyRow& row) {
  router_.store(row);
  const CopyDirection direction = copy_direction(row.copy_kind);
  analyse(row.span, {.bytes = row.bytes,
                     .kind = OpKind::copy,
                     .direction = direction,
                     .memory = host_memory(direction, sink::nsight_memory_kind(row.source_kind),
                                           sink::nsight_memory_kind(row.target_kind)),
                     .graph_node = row.graph_node != 0});
}

void CuptiDecoder::decode(const CUpti_ActivityMemcpy6& record) {
  if (const auto span = span_of(record))
    add_copy({*span, record.bytes, record.graphNodeId,
              version_ >= settings::kCupti12_8 ? record.copyCount : 1, record.copyKind, record.srcKind,
              record.dstKind});
}

void CuptiDecoder::decode(const CUpti_ActivityMemcpyPtoP4& record) {
  if (const auto span = span_of(record))
    add_copy(
        {*span, record.bytes, record.graphNodeId, 1, record.copyKind, record.srcKind, record.dstKind,
         sink::CopyPeers{record.srcDeviceId, record.srcContextId, record.dstDeviceId, record.dstContextId}});
}

void CuptiDecoder::decode(const CUpti_ActivityMemset4& record) {
  const auto span = span_of(record);
  if (!span) return;
  router_.store(sink::MemsetRow{*span, record.bytes, record.graphNodeId, record.value, record.memoryKind});
  analyse(*span, {.bytes = record.bytes, .kind = OpKind::memset, .graph_node = record.graphNodeId != 0});
}

std::uint32_t CuptiDecoder::device_of(std::uint32_t context) const {
  const auto known = job_.context_devices.find(context);
  return known != job_.context_devices.end() ? known->second : 0;
}

void CuptiDecoder::decode(const CUpti_ActivitySynchronization2& record) {
  const auto when = router_.place(record.start, record.end);
  if (!when || !router_.stores_at(when->end)) return;
  sink::SyncRow row{.span = {when->start, when->end, device_of(record.contextId), record.contextId,
                             record.streamId, record.correlationId},
                    .type = record.type,
                    .event = record.cudaEventId};
  if (version_ >= settings::kCupti12_8) row.event_sync = std::uint64_t{record.cudaEventSyncId};
  router_.store(row);
}

void CuptiDecoder::decode(const CUpti_ActivityCudaEvent2& record) {
  if (router_.level() < RecordingLevel::calls) return;  // These records have no time of their own.
  sink::EventRow row{.device = device_of(record.contextId),
                     .context = record.contextId,
                     .stream = record.streamId,
                     .correlation = record.correlationId,
                     .event = record.eventId};
  if (version_ >= settings::kCupti12_8) {
    row.device = record.deviceId;
    row.event_sync = std::uint64_t{record.cudaEventSyncId};
    if (record.deviceTimestamp != 0) row.time = router_.clock().place(record.deviceTimestamp);
  }
  router_.store(row);
}

void CuptiDecoder::decode(const CUpti_ActivityOverhead3& record) {
  if (record.start == 0) return;  // CUPTI does not time all of its overhead.
  const auto when = router_.place(record.start, record.end);
  if (!when || !router_.stores_at(when->end)) return;
  const bool on_thread = record.objectKind == CUPTI_ACTIVITY_OBJECT_THREAD;
  router_.store(sink::OverheadRow{when->start, when->end, record.overheadKind,
                                  on_thread ? record.objectId.pt.threadId : 0});
}

void CuptiDecoder::decode(const CUpti_ActivityDevice5& record) {
  // Devices that CUDA_VISIBLE_DEVICES hides are reported too, and share ids with those that it shows.
  if (record.isCudaVisible == 0 || record.id >= kMostDevices) return;
  const auto number = [](std::uint32_t value) { return static_cast<int>(value); };
  const GpuInfo gpu{
      .name = valid_utf8(filled_->name(FilledBuffer::name_index(record.name))),
      .uuid = record.isMigEnabled != 0 ? "MIG-" + uuid_text(record.migUuid) : uuid_text(record.uuid),
      .compute_major = number(record.computeCapabilityMajor),
      .compute_minor = number(record.computeCapabilityMinor),
      .sm_count = number(record.numMultiprocessors),
      .max_warps_per_sm = number(record.maxWarpsPerMultiprocessor),
      .max_blocks_per_sm = number(record.maxBlocksPerMultiprocessor),
      .registers_per_sm = number(record.maxRegistersPerMultiprocessor),
      .shared_bytes_per_sm = number(record.maxSharedMemoryPerMultiprocessor),
      .memory_bytes = static_cast<std::int64_t>(record.globalMemorySize),
      // CUPTI gives kB/s and kHz.
      .memory_bytes_per_second = static_cast<std::int64_t>(record.globalMemoryBandwidth * 1000),
      .clock_hz = std::int64_t{record.coreClockRate} * 1000};
  router_.gpu(number(record.id)) = gpu;
  router_.store(sink::DeviceRow{.id = record.id,
                                .gpu = gpu,
                                .l2_bytes = record.l2CacheSize,
                                .constant_bytes = record.constantMemorySize,
                                .max_registers_per_block = record.maxRegistersPerBlock,
                                .max_shared_bytes_per_block = record.maxSharedMemoryPerBlock,
                                .max_threads_per_block = record.maxThreadsPerBlock,
                                .threads_per_warp = record.numThreadsPerWarp,
                                .copy_engines = record.numMemcpyEngines,
                                .max_ipc = record.maxIPC,
                                .max_block = {record.maxBlockDimX, record.maxBlockDimY, record.maxBlockDimZ},
                                .max_grid = {record.maxGridDimX, record.maxGridDimY, record.maxGridDimZ}});
}

void CuptiDecoder::decode(const CUpti_ActivityContext3& record) {
  auto& contexts = job_.context_devices;
  // Each check that CUPTI is still ours brings every context again.
  if (record.deviceId >= kMostDevices || contexts.contains(record.contextId)) return;
  if (contexts.size() == kMostContexts) contexts.erase(contexts.begin());
  contexts[record.contextId] = record.deviceId;
  sink::ContextRow row{.id = record.contextId, .device = record.deviceId, .null_stream = record.nullStreamId};
  if (version_ >= kCupti12_4) {
    row.parent = record.parentContextId;
    row.green = record.isGreenContext != 0;
  }
  router_.store(row);
}

void CuptiDecoder::decode(const CUpti_ActivityStream& record) {
  router_.store(sink::StreamRow{record.streamId, record.contextId, record.flag,
                                static_cast<std::int32_t>(record.priority)});
}

}  // namespace stepscope::agent
