#include "source/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

namespace stepscope::source {

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& task) {
  constexpr std::size_t kMostThreads = 8;  // Each holds a whole trace open, and the machine may be shared.
  thread_local bool among_others = false;
  const std::size_t threads =
      among_others ? 1 : std::min<std::size_t>({count, kMostThreads, std::thread::hardware_concurrency()});
  std::vector<std::exception_ptr> failures(count);
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    const bool before = std::exchange(among_others, among_others || threads > 1);
    for (std::size_t index = 0; (index = next++) < count;) {
      try {
        task(index);
      } catch (...) {
        failures[index] = std::current_exception();
      }
    }
    among_others = before;
  };
  std::vector<std::jthread> others;
  try {
    while (others.size() + 1 < threads) others.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do the work.
  }
  work();
  others.clear();
  for (const std::exception_ptr& failure : failures)
    if (failure) std::rethrow_exception(failure);
}

}  // namespace stepscope::source
