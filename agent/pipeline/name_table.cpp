#include "agent/pipeline/name_table.h"

// Without this, libiberty declares a basename() that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <demangle.h>

#include <cstdlib>
#include <cstring>
#include <memory>

#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// Room for about 4,000 names each, which only labels that never repeat use up.
constexpr std::size_t kLabelBytes = std::size_t{1} << 20U, kCallBytes = std::size_t{1} << 20U;
/// Room for about 20,000 frames.
constexpr std::size_t kFrameBytes = std::size_t{8} << 20U;
/// What the tables spend on a name besides its text.
constexpr std::size_t kBookkeepingBytes = 256;

/// The C++ runtime's demangler refuses names of over 1,024 bytes, to spare the stack. CUTLASS's run to
/// several thousand, and the agent's thread has the stack for these.
constexpr std::size_t kLongestMangledName = 32 << 10;

std::string demangle(const char* mangled) {
  if (std::strlen(mangled) > kLongestMangledName) return mangled;
  const std::unique_ptr<char, void (*)(void*)> text(
      cplus_demangle_v3(mangled, DMGL_PARAMS | DMGL_NO_RECURSE_LIMIT), std::free);
  return text ? text.get() : mangled;
}

/// Removes the bracketed group that `text` ends with, if it does.
std::string_view without_group(std::string_view text, char open, char close) {
  if (!text.ends_with(close)) return text;
  int depth = 0;
  for (std::size_t index = text.size(); index-- > 0;) {
    depth += text[index] == close ? 1 : text[index] == open ? -1 : 0;
    if (depth == 0) return text.substr(0, index);
  }
  return text;
}

}  // namespace

std::string_view bare_function_name(std::string_view demangled) {
  const std::string_view qualified = without_group(without_group(demangled, '(', ')'), '<', '>');
  const std::string_view bare = qualified.substr(qualified.find_last_of(": ") + 1);
  return bare.empty() ? demangled : bare;
}

NameTable::NameTable(std::size_t kernel_bytes)
    : names_(kernel_bytes + kLabelBytes + kFrameBytes + kCallBytes),
      labels_{.bytes_left = kLabelBytes},
      frames_{.bytes_left = kFrameBytes},
      kernel_texts_{.bytes_left = kernel_bytes} {}

double NameTable::room_for_frames() const { return static_cast<double>(frames_.bytes_left) / kFrameBytes; }

NameId NameTable::intern(std::string_view text, Quota& quota) {
  if (const auto known = quota.ids.find(text); known != quota.ids.end()) return known->second;
  if (text.size() + kBookkeepingBytes > quota.bytes_left) {
    quota.bytes_left = 0;
    return Names::kOverflow;
  }
  quota.bytes_left -= text.size() + kBookkeepingBytes;
  const NameId id = names_.intern(text);
  quota.ids.emplace(names_[id], id);
  return id;
}

KernelNames NameTable::kernel(const char* mangled) {
  if (const auto known = kernels_.find(mangled); known != kernels_.end()) return known->second;
  KernelNames kernel{.mangled = intern(mangled, kernel_texts_)};
  if (kernel.mangled == Names::kOverflow) return kernel;
  const std::string readable = demangle(mangled);
  kernel.demangled = intern(valid_utf8(readable), kernel_texts_);
  kernel.bare = readable == mangled ? kernel.demangled
                                    : intern(valid_utf8(bare_function_name(readable)), kernel_texts_);
  kernels_.emplace(names_[kernel.mangled], kernel);
  return kernel;
}

}  // namespace stepscope::agent
