// A place in the user's code that a finding points to.
#pragma once

#include <string>
#include <vector>

#include "trace/host_sample.h"

namespace stepscope::analysis {

/// What a stack's frames show the job to be doing.
enum class HostPhase : std::uint8_t { unknown, loader, checkpoint, logging, compile, import };
constexpr auto names_of(HostPhase) {
  return std::to_array<std::string_view>({"unknown", "loader", "checkpoint", "logging", "compile", "import"});
}

struct Site {
  std::string path;      ///< Empty where only a range, a module or a reason is known.
  int line = 0;          ///< 0 if unknown.
  std::string function;  ///< With no path, the name of that range or module.
  std::string call;      ///< The library call that the line makes, such as "Image.resize". May be empty.
  HostProcess process = HostProcess::main;
  HostReason reason = HostReason::unknown;  ///< The chief one.
  HostPhase phase = HostPhase::unknown;
  double share = 0;  ///< Of the time that the finding is about or, for a worker, of the workers' time.
  std::int64_t samples = 0;  ///< 0 for a site that does not come from samples.
  std::vector<int> ranks;    ///< For a straggler or a hang: the ranks that are there.

  /// The last part of the path.
  std::string_view file() const { return std::string_view(path).substr(path.rfind('/') + 1); }
};

/// "train.py:88", a range or module in quotes, or nothing for a site that has only a reason.
std::string place_text(const Site& site);
/// "dataset.py:41 in __getitem__ (Image.resize)". As with place_text(), the names in it are the user's text.
std::string site_text(const Site& site);
/// "waiting for the disk". Empty for `unknown`.
std::string_view reason_text(HostReason reason);

}  // namespace stepscope::analysis
