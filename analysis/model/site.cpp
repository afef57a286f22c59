#include "analysis/model/site.h"

#include "trace/text.h"

namespace stepscope::analysis {

std::string place_text(const Site& site) {
  if (site.path.empty()) return site.function.empty() ? "" : sformat("\"{}\"", site.function);
  return site.line > 0 ? sformat("{}:{}", site.file(), site.line) : std::string(site.file());
}

std::string site_text(const Site& site) {
  std::string text = place_text(site);
  if (!site.path.empty() && !site.function.empty() && site.function != "<module>")
    text += " in " + site.function;
  return site.call.empty() ? text : sformat("{} ({})", text, site.call);
}

std::string_view reason_text(HostReason reason) {
  constexpr PerEnum<HostReason, std::string_view> kTexts{
      {"", "running Python", "running native code", "holding the GIL on another thread", "collecting garbage",
       "waiting for the disk", "waiting for the network", "waiting on a lock or a queue", "sleeping",
       "waiting for a CPU core", "throttled by its CPU quota", "waiting for the GPU"}};
  return kTexts[reason];
}

}  // namespace stepscope::analysis
