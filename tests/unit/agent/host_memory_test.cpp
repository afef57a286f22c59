#include "agent/collectors/counters/host_memory.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace stepscope::agent {
namespace {

class HostMemoryTree : public testing::Test {
 protected:
  HostMemoryTree() { put("proc/meminfo", "MemTotal: 900 kB\nMemFree: 5 kB\nMemAvailable:     100 kB\n"); }
  ~HostMemoryTree() override { std::filesystem::remove_all(root); }

  void put(const std::string& file, const char* text) const {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  }

  const std::filesystem::path root = testing::TempDir() + "host-memory-" + std::to_string(getpid());
};

TEST_F(HostMemoryTree, AProcessHoldsItsHeapAndItsSwapButNotItsFiles) {
  EXPECT_EQ(HostMemoryFiles(root).held(), std::nullopt);
  put("proc/self/status", "VmRSS:\t 99 kB\nRssAnon:\t  10 kB\nRssFile:\t 89 kB\nVmSwap:\t 2 kB\n");
  EXPECT_EQ(HostMemoryFiles(root).held(), 12 * 1024);
}

TEST_F(HostMemoryTree, WithNoLimitTheMachinesMemoryIsLeft) {
  put("proc/self/cgroup", "0::/\n");
  put("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(HostMemoryFiles(root).free(), 100 * 1024);
}

TEST_F(HostMemoryTree, TheLimitOfAnOuterCgroupCountsAndItsCachedFilesDoNot) {
  put("proc/self/cgroup", "0::/job_7/step_0\n");
  put("sys/fs/cgroup/job_7/step_0/memory.max", "max\n");
  put("sys/fs/cgroup/job_7/memory.max", "9000\n");
  put("sys/fs/cgroup/job_7/memory.current", "8000\n");
  put("sys/fs/cgroup/job_7/memory.stat", "anon 5000\nfile 3000\ninactive_file 2000\nactive_file 500\n");
  EXPECT_EQ(HostMemoryFiles(root).free(), 3500);
}

TEST_F(HostMemoryTree, AContainerOfVersionOneHasItsOwnCgroupAtTheTop) {
  put("proc/self/cgroup", "5:cpu:/docker/ab\n4:memory:/docker/ab\n0::/\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", "8000\n");
  put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 50\n");
  EXPECT_EQ(HostMemoryFiles(root).free(), 1250);
}

}  // namespace
}  // namespace stepscope::agent
