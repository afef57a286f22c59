// Finishes the summary copies that a job could not finish itself.
#pragma once

#include <filesystem>
#include <vector>

#include "settings/settings.h"

namespace stepscope::job {

/// A process that is killed leaves a copy that is older than its recording. This copies each such recording
/// again, if its process ran on this host and is gone. Throws std::runtime_error at the first failure.
void complete_summaries(const std::vector<std::filesystem::path>& recordings,
                        const settings::Settings& settings);

}  // namespace stepscope::job
