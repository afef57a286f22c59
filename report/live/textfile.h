// The files that node_exporter's textfile collector reads.
#pragma once

#include <filesystem>
#include <string_view>
#include <system_error>

#include "trace/info.h"

namespace stepscope::report {

std::filesystem::path textfile_path(const std::filesystem::path& folder, const RankInfo& rank);

/// Makes the folder if need be. A reader sees the old text or the new, never a part.
std::error_code replace_textfile(const std::filesystem::path& path, std::string_view text);

/// Removes what ended jobs have left: our files that are old and, unless their totals are to be kept until
/// then, those whose process on this host is gone.
void remove_dead_textfiles(const std::filesystem::path& folder, std::string_view host, bool keep_totals);

}  // namespace stepscope::report
