// The agent's names, in bounded memory even if they never repeat.
#pragma once

#include <string_view>
#include <unordered_map>

#include "trace/names.h"

namespace stepscope::agent {

struct KernelNames {
  NameId mangled = Names::kOverflow, demangled = Names::kOverflow, bare = Names::kOverflow;
};

/// Nsight's `shortName`: "void at::native::(anonymous namespace)::f<int>(int)" gives "f".
std::string_view bare_function_name(std::string_view demangled);

/// Kernels, labels and frames each have a share of the table, so that none can crowd out another or the
/// calls. Past its share, every new name is Names::kOverflow.
class NameTable {
 public:
  explicit NameTable(std::size_t kernel_bytes);

  KernelNames kernel(const char* mangled);
  NameId label(std::string_view text) { return intern(text, labels_); }
  NameId frame(std::string_view text) { return intern(text, frames_); }
  /// What is left of the frames' share, from 1 to 0.
  double room_for_frames() const;
  NameId call(std::string_view name) { return names_.intern(name); }

  const Names& names() const { return names_; }

 private:
  struct Quota {
    std::unordered_map<std::string_view, NameId> ids;
    std::size_t bytes_left;
  };

  NameId intern(std::string_view text, Quota& quota);

  Names names_;
  Quota labels_, frames_, kernel_texts_;
  std::unordered_map<std::string_view, KernelNames> kernels_;  ///< By mangled name.
};

}  // namespace stepscope::agent
