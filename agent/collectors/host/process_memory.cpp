#include "agent/collectors/host/process_memory.h"

#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "trace/text.h"

namespace stepscope::agent {

ProcessMemory::ProcessMemory(int pid)
    : pid_(pid), file_(pid == getpid() ? "/proc/self/mem" : sformat("/proc/{}/mem", pid)) {}

bool ProcessMemory::read(Address from, std::span<char> into) {
  if (file_.read(from, into) == into.size()) return true;
  // A seccomp filter may kill the process for this call, and the job can install one at any time. So it is
  // only for a process that may not open its own file, as after a change of user, and has no filter.
  if (!file_.refused() || pid_ != getpid() || prctl(PR_GET_SECCOMP) != 0) return false;
  const iovec here{into.data(), into.size()}, there{reinterpret_cast<void*>(from), into.size()};
  return process_vm_readv(pid_, &here, 1, &there, 1, 0) == std::ssize(into);
}

void MemorySnapshot::renew(ProcessMemory& memory) {
  memory_ = &memory;
  loaded_ = 0;
  failed_ = false;
}

std::uint64_t MemorySnapshot::word(Address at) {
  const Address page = at - at % kPageBytes;
  const auto known = std::span(addresses_).first(std::min(loaded_, kMostPages));
  std::size_t slot = std::ranges::find(known, page) - known.begin();
  if (slot == known.size()) {
    slot = loaded_++ % kMostPages;
    addresses_[slot] = page;
    failed_ = failed_ || !memory_->read(page, pages_[slot]);
  }
  std::uint64_t word = 0;
  if (!failed_) std::memcpy(&word, &pages_[slot][at - page], sizeof word - at % sizeof word);
  return word;
}

}  // namespace stepscope::agent
