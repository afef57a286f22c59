// What the NVTX hooks tell the agent's thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "sink/rows.h"
#include "trace/step_mark.h"

namespace stepscope::agent {

/// A registered string or a domain. Its address is the handle that NVTX callers hold, and it is never freed.
struct NvtxString {
  std::string text;
};

/// What NCCL's payload says, packed to be cheap to copy. A negative value is absent.
struct NcclFields {
  std::uint64_t communicator = 0;  ///< 0 if absent.
  std::int64_t bytes = -1;
  std::int32_t rank = -1, rank_count = -1, peer = -1;
};

/// A closed range, a mark, or a thread's name.
struct NvtxEvent {
  std::uint64_t start = 0, end = 0;  ///< CUPTI's timestamps; `start` is 0 if it came before the agent.
  std::uint64_t range_id = 0;
  std::int64_t payload = kNoNumber;        ///< If it is an integer, and not negative.
  const NvtxString* domain = nullptr;      ///< Null is the default domain.
  const NvtxString* registered = nullptr;  ///< The label, unless that travels as text.
  NcclFields nccl;
  std::uint32_t thread = 0, end_thread = 0, category = 0, color = 0;
  sink::NvtxType type = sink::NvtxType::push_pop;
  bool has_color = false;
  std::uint16_t label_bytes = 0;
};

/// The `payloadType` of event attributes whose payload is a list of NvtxPayload.
inline constexpr std::uint32_t kPayloadListType = 0xDFBD0009;

/// nvtxPayloadData_t, which older NVTX headers lack.
struct NvtxPayload {
  std::uint64_t schema;
  std::size_t size;
  const void* data;
};

/// Adds to `fields` what the payloads of a range in NCCL's domain say. Unknown layouts add nothing.
void read_nccl_payloads(std::span<const NvtxPayload> payloads, NcclFields& fields);

}  // namespace stepscope::agent
