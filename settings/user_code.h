// The setting that says which files are the user's own.
#pragma once

#include "settings/environment.h"
#include "settings/values.h"

namespace stepscope::settings {

/// Parts of paths, between commas: "my_package", "/work/model", "~/src", or "." for the current folder.
inline std::vector<std::string> parse_user_code(std::string_view text) {
  std::vector<std::string> parts = split_list(text);
  for (std::string& part : parts)
    part = part.starts_with('.') ? std::filesystem::absolute(part).lexically_normal().string()
                                 : expand_home(part);
  return parts;
}

}  // namespace stepscope::settings
