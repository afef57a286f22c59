#include "agent/collectors/host/python_layout.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trace/text.h"

namespace stepscope::agent {
namespace {

constexpr PythonLayout kPythonLayouts[] = {
#include "agent/collectors/host/python_layouts.inc"
};

/// From 3.13 on the runtime begins with these letters, its version, and whether it is free-threaded.
constexpr Address kRuntimeCookie = 0x7970'6775'6265'6478;  // "xdebugpy"
constexpr int kFreeThreadedFlag = 16;

Address symbol_address(const char* name) { return reinterpret_cast<Address>(dlsym(RTLD_DEFAULT, name)); }

/// Its minor version; 9 for any before 3.10, and 0 for any after Python 3.
int minor_version(ProcessMemory& memory) {
  // The variable came with 3.11, and the function with 3.10.
  const Address variable = symbol_address("Py_Version");
  if (variable == 0) return symbol_address("Py_NewRef") != 0 ? 10 : 9;
  const auto version = memory.value<std::uint32_t>(variable).value_or(0);
  return version >> 24U == 3 ? static_cast<int>((version >> 16U) & 0xFFU) : 0;
}

/// glibc does not publish the offset, but our own thread shows it.
int find_tid_in_pthread(ProcessMemory& memory) {
  constexpr int kPthreadBytes = 2048;
  const auto tid = static_cast<std::int32_t>(syscall(SYS_gettid));
  for (int offset = 0; offset < kPthreadBytes; offset += sizeof tid)
    if (memory.value<std::int32_t>(pthread_self() + offset) == tid) return offset;
  return 0;
}

/// Reads the published offsets into the layout.
void complete_layout(PythonImage& image, ProcessMemory& memory) {
  if (image.layout.published.threads == 0) return;
  const auto published = [&](int at) { return memory.value<int>(image.runtime + at).value_or(0); };
  const auto& at = image.layout.published;
  image.layout.interpreter = {published(at.threads), published(at.gil),
                              published(at.gc) + published(at.collecting)};
}

/// The type of a type is `type`, which is its own type. Other memory hardly ever looks like that.
bool holds_types(const PythonImage& image, ProcessMemory& memory) {
  const auto type_of = [&](Address object) { return memory.pointer(object + image.layout.object.type); };
  const Address type = type_of(image.code_type);
  return type != 0 && type_of(type) == type && type_of(image.string_type) == type;
}

/// Where the process has loaded the file that `wanted` picks by its mapping, and that file's device and
/// inode.
std::pair<Address, std::string> find_loaded_file(int pid, const auto& wanted) {
  std::pair<Address, std::string> file;
  each_line(sformat("/proc/{}/maps", pid), [&](std::string_view line) {
    const Address start = number_in(word_of(line, 0), 16);
    file = {start, sformat("{} {}", word_of(line, 3), word_of(line, 4))};
    if (!wanted(file)) file = {};
    return file.first == 0;
  });
  return file;
}

}  // namespace

PythonSearch find_python(ProcessMemory& memory) {
  const Address runtime = symbol_address("_PyRuntime");
  if (runtime == 0) return {};
  if (!memory.value<Address>(runtime))
    return {.obstacle = "this system does not let the process read its own memory through the kernel"};
  const int minor = minor_version(memory);
  const bool free_threaded =
      memory.pointer(runtime) == kRuntimeCookie && memory.pointer(runtime + kFreeThreadedFlag) == 1;
  for (const PythonLayout& layout : kPythonLayouts) {
    if (layout.minor != minor || layout.free_threaded != free_threaded) continue;
    PythonImage image{layout,
                      runtime,
                      symbol_address("PyCode_Type"),
                      symbol_address("PyUnicode_Type"),
                      symbol_address("PyBytes_Type"),
                      find_tid_in_pthread(memory)};
    complete_layout(image, memory);
    if (holds_types(image, memory) && image.tid_in_pthread != 0) return {.image = image};
    return {.obstacle = sformat("this build of Python 3.{} lays out its objects in another way", minor)};
  }
  return {.obstacle = sformat("the job's Python is not one of CPython 3.{} to 3.{}", kPythonLayouts[0].minor,
                              std::end(kPythonLayouts)[-1].minor)};
}

std::optional<PythonImage> find_python_in_child(const PythonImage& ours, int pid, ProcessMemory& memory) {
  if (holds_types(ours, memory)) return ours;  // It was forked.
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(ours.runtime), &library) == 0) return std::nullopt;
  const auto here = find_loaded_file(
      getpid(), [&](const auto& file) { return file.first == reinterpret_cast<Address>(library.dli_fbase); });
  const auto there = find_loaded_file(pid, [&](const auto& file) { return file.second == here.second; });
  PythonImage image = ours;
  for (Address* address : {&image.runtime, &image.code_type, &image.string_type, &image.bytes_type})
    *address += there.first - here.first;
  return holds_types(image, memory) ? std::optional(image) : std::nullopt;
}

}  // namespace stepscope::agent
