#include "analysis/model/api_names.h"

#include "trace/text.h"

namespace stepscope::analysis {

CallKind call_kind(std::string_view name) {
  name = plain_call_name(name);
  if (contains(name, "GraphLaunch")) return CallKind::graph_launch;
  if (contains_any(name, {"ModuleLoad", "LibraryLoad", "LinkComplete", "LinkAdd", "GraphInstantiate"}))
    return CallKind::compilation;
  if (contains_any(name, {"BeginCapture", "EndCapture"})) return CallKind::capture;
  // Building a graph names launches, copies and allocations without making any.
  if (contains_any(name, {"Graph", "Get", "Attribute", "Occupancy", "HostFunc"})) return CallKind::other;
  if (contains_any(name, {"Launch", "Memset"})) return CallKind::launch;
  if (contains(name, "Memcpy")) return contains(name, "Async") ? CallKind::copy : CallKind::blocking_copy;
  if (contains(name, "Synchronize")) return CallKind::wait;
  if (contains_any(name, {"EventRecord", "WaitEvent"})) return CallKind::ordering;
  if (contains_any(name, {"Malloc", "MemAlloc", "Free", "HostAlloc", "HostRegister", "HostUnregister",
                          "MemCreate", "MemMap", "MemUnmap", "MemRelease", "MemSetAccess", "PoolTrim"}))
    return CallKind::allocation;
  return CallKind::other;
}

std::string_view plain_call_name(std::string_view name) {
  for (const std::string_view suffix : {"_v", "_pt"}) name = name.substr(0, name.find(suffix));
  return name;
}

CallTraits CallCatalog::learn(NameId name) {
  const std::string_view text = names_[name];
  const CallTraits traits{.kind = call_kind(text),
                          .driver = text.starts_with("cu") && !text.starts_with("cuda"),
                          .sets_memory = contains(text, "Memset"),
                          .waits_for_device = contains_any(text, {"DeviceSynchronize", "CtxSynchronize"}),
                          .waits_for_stream = contains(text, "StreamSynchronize"),
                          .holds_stream = contains(text, "WaitEvent"),
                          .frees_now = contains(text, "Free") && !contains_any(text, {"Async", "Address"}),
                          .begins_capture = contains(text, "BeginCapture"),
                          .ends_capture = contains_any(text, {"EndCapture", "GraphInstantiate"})};
  if (name >= traits_.size()) traits_.resize(names_.size());
  traits_[name] = traits;
  return traits;
}

}  // namespace stepscope::analysis
