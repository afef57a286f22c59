// The figures that the job can ask for, through the Python package.
#pragma once

#include <cstddef>

namespace stepscope::agent {

/// Judging the newest steps costs CPU time, so it begins only with this call.
void want_latest_figures() noexcept;

/// For the job's threads; it never waits. Copies a JSON object into `text`, and returns its length. That is 0
/// if there are no figures, and negative if they are being replaced.
int copy_latest_figures(char* text, std::size_t room) noexcept;

}  // namespace stepscope::agent
