// Reads several files at once.
#pragma once

#include <cstddef>
#include <functional>

namespace stepscope::source {

/// Runs `task(0)` to `task(count - 1)` on a few threads. An exception is rethrown for the lowest index.
/// A task that calls this in turn gets no further threads.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& task);

}  // namespace stepscope::source
