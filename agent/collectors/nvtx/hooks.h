// Our own NVTX injection. The hooks run on the job's threads, and hand closed ranges to the NvtxChannel.
#pragma once

#include <cstdint>

struct nvtxExtModuleInfo_t;

namespace stepscope::agent {

using NvtxExportTables = const void* (*)(std::uint32_t id);
using NvtxExtension = nvtxExtModuleInfo_t;

/// Patches the tables of one shared object.
bool install_nvtx_hooks(NvtxExportTables tables) noexcept;
/// NCCL ends some of its ranges through the payload extension, and without this they would never close.
/// The Python package gets its functions here too, as an extension of our own.
bool install_nvtx_extension_hooks(NvtxExtension& extension) noexcept;

}  // namespace stepscope::agent
