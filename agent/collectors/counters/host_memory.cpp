#include "agent/collectors/counters/host_memory.h"

#include <fstream>

#include "agent/collectors/counters/reader.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

constexpr double kBytesInKib = 1024;

/// The sum of the numbers on the lines that begin with these keys. Empty if there is none, as for "max".
std::optional<double> sum_in_file(const std::filesystem::path& file,
                                  std::initializer_list<std::string> keys = {""}) {
  std::optional<double> sum;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    for (const std::string& key : keys) {
      if (!line.starts_with(key)) continue;
      char* end = nullptr;
      const auto number = static_cast<double>(std::strtoull(line.c_str() + key.size(), &end, 10));
      if (end != line.c_str() + key.size()) sum = sum.value_or(0) + number;
    }
  }
  return sum;
}

class HostMemoryReader final : public CounterReader {
 public:
  void read(Time now, std::vector<CounterSample>& samples) override {
    const auto add = [&](Counter counter, std::optional<double> bytes) {
      if (bytes) samples.push_back({since_, now, static_cast<float>(*bytes / (1 << 20)), counter});
    };
    if (started() && now > since_) {
      add(Counter::host_memory_mib, files_.held());
      add(Counter::host_free_mib, files_.free());
    }
    since_ = now;
  }

 private:
  HostMemoryFiles files_;
};

}  // namespace

HostMemoryFiles::HostMemoryFiles(const std::filesystem::path& root) : root_(root) {
  constexpr double kUnlimited = 0x1p60;  // Version 1 writes a number near 2^63 for no limit.
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const bool unified = line.starts_with("0::/");
    if (!unified && !contains(line, ":memory:/")) continue;
    // A container may have only its own cgroup mounted, at the top, so every folder up to there is tried.
    for (std::filesystem::path group = line.substr(line.find('/') + 1);; group = group.parent_path()) {
      const std::filesystem::path folder =
          root / (unified ? "sys/fs/cgroup" : "sys/fs/cgroup/memory") / group;
      const Limit limit{folder / (unified ? "memory.max" : "memory.limit_in_bytes"),
                        folder / (unified ? "memory.current" : "memory.usage_in_bytes"),
                        folder / "memory.stat", unified ? "" : "total_"};
      if (sum_in_file(limit.most).value_or(kUnlimited) < kUnlimited) limits_.push_back(limit);
      if (!group.has_relative_path()) break;
    }
  }
}

std::optional<double> HostMemoryFiles::held() const {
  const std::optional<double> kib = sum_in_file(root_ / "proc/self/status", {"RssAnon:", "VmSwap:"});
  return kib > 0 ? std::optional(*kib * kBytesInKib) : std::nullopt;
}

std::optional<double> HostMemoryFiles::free() const {
  std::optional<double> least = sum_in_file(root_ / "proc/meminfo", {"MemAvailable:"});
  if (least) *least *= kBytesInKib;
  for (const Limit& limit : limits_) {
    const std::optional<double> most = sum_in_file(limit.most), used = sum_in_file(limit.used);
    // A cgroup is charged for the files that it has read, but gives those up before it runs out.
    const std::optional<double> files =
        sum_in_file(limit.details, {limit.prefix + "active_file ", limit.prefix + "inactive_file "});
    if (!most || !used || !files) continue;
    const double left = std::max(*most - *used + *files, 0.0);
    least = std::min(least.value_or(left), left);
  }
  return least;
}

std::unique_ptr<CounterReader> open_host_memory() { return std::make_unique<HostMemoryReader>(); }

}  // namespace stepscope::agent
