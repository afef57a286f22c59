// How much of the host's memory the process holds, and how much more it could get.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stepscope::agent {

/// Figures are in bytes, and empty where the kernel does not give them.
class HostMemoryFiles {
 public:
  /// `root` holds proc/ and sys/.
  explicit HostMemoryFiles(const std::filesystem::path& root = "/");

  /// Anonymous memory, swapped out or not. Mapped files are left out, since the kernel can drop them.
  std::optional<double> held() const;
  /// The least that is left on the machine, in the process's cgroup, or in any above it.
  std::optional<double> free() const;

 private:
  /// The files of a cgroup that has a limit, which the two versions name differently.
  struct Limit {
    std::filesystem::path most, used, details;
    std::string prefix;  ///< Of the lines in `details` that count the cgroups below too.
  };

  std::filesystem::path root_;
  std::vector<Limit> limits_;
};

}  // namespace stepscope::agent
