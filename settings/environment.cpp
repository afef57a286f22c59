#include "settings/environment.h"

#include <dlfcn.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <functional>

#include "settings/launcher.h"
#include "trace/error.h"
#include "trace/text.h"
#include "trace/typed_text.h"

namespace stepscope::settings {
namespace {

/// Any copy that has our name, or this one under any name.
bool is_our_library(const std::filesystem::path& library) {
  Dl_info self{};
  std::error_code absent;
  return contains(library.filename().string(), "libstepscope") ||
         (dladdr(reinterpret_cast<void*>(&is_our_library), &self) != 0 &&
          std::filesystem::equivalent(library, self.dli_fname, absent));
}

std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names)
    if (std::string value = typed_variable(name); !value.empty()) return value;
  return {};
}

std::optional<int> number_in(const char* name) { return whole_number(typed_variable(name)); }

std::string job_id() {
  std::string id =
      first_variable({"STEPSCOPE_JOB_ID", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID"});
  return id == "none" ? "" : id;  // torchrun's default.
}

std::optional<int> restart_count() {
  const auto elastic = number_in("TORCHELASTIC_RESTART_COUNT"), requeued = number_in("SLURM_RESTART_COUNT");
  return elastic && (*elastic > 0 || !requeued) ? elastic : requeued;
}

struct Account {
  std::string name, home;
};

/// This user's, if `name` is empty. The password database may be a network service, so variables come first.
std::optional<Account> account_of(const std::string& name) {
  std::array<char, 4096> storage{};
  passwd entry{}, *found = nullptr;
  name.empty() ? getpwuid_r(getuid(), &entry, storage.data(), storage.size(), &found)
               : getpwnam_r(name.c_str(), &entry, storage.data(), storage.size(), &found);
  return found != nullptr ? std::optional(Account{found->pw_name, found->pw_dir}) : std::nullopt;
}

/// Slurm's word comes first, since a container may run every user's job as root.
std::string user_name() {
  if (std::string name = first_variable({"SLURM_JOB_USER", "USER", "LOGNAME"}); !name.empty()) return name;
  const std::optional<Account> account = account_of("");
  return account ? account->name : std::to_string(getuid());
}

/// A value must stay one level of the path.
std::string path_part(std::string value, std::string_view otherwise) {
  std::ranges::replace(value, '/', '_');
  return value.empty() || value == "." || value == ".." ? std::string(otherwise) : value;
}

/// Replaces each {field} with what `fill` makes of its name in lower case.
std::string fill_fields(std::string_view pattern,
                        const std::function<std::string(const std::string&)>& fill) {
  std::string text;
  for (std::size_t open = 0, close = 0;
       (open = pattern.find('{')) != pattern.npos && (close = pattern.find('}', open)) != pattern.npos;
       pattern.remove_prefix(close + 1))
    text.append(pattern.substr(0, open)).append(fill(lowercase(pattern.substr(open, close + 1 - open))));
  return text.append(pattern);
}

std::string field_value(const std::string& field, const ProcessInfo& process) {
  if (field == "{job}") return path_part(process.job_id, "local");
  if (field == "{user}") return path_part(process.user, "user");
  if (field == "{host}") return path_part(process.host, "host");
  throw Error(sformat("'{}' is not one of {{job}}, {{user}}, {{host}}", field));
}

/// A pattern for fnmatch() that matches only `text`.
std::string literal_glob(std::string_view text) {
  std::string glob;
  for (const char letter : text) glob.append(contains("*?[\\", {&letter, 1}) ? "\\" : "").push_back(letter);
  return glob;
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string typed_variable(const char* name) { return std::string(as_meant(variable(name))); }

std::optional<int> whole_number(std::string_view text) {
  int number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && rest == text.end() && number >= 0 ? std::optional(number) : std::nullopt;
}

ProcessInfo this_process() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  ProcessInfo process{.host = host.data(),
                      .pod = typed_variable("POD_NAME"),
                      .user = user_name(),
                      .program = program_name(),
                      .job_id = job_id(),
                      .pid = getpid(),
                      .restart_count = restart_count()};
  if (process.pod.empty() && !variable("KUBERNETES_SERVICE_HOST").empty()) process.pod = process.host;
  read_rank(process);
  read_scheduler(process);
  return process;
}

std::string expand_home(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::size_t end = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, end - 1);
  if (user.empty() && !variable("HOME").empty()) return variable("HOME") + path.substr(end);
  if (const std::optional<Account> account = account_of(user)) return account->home + path.substr(end);
  if (user.empty()) throw Error(sformat("cannot find the home folder for {}: HOME is not set", path));
  return path;  // As in a shell, where there is no such user.
}

std::filesystem::path expand_folder(std::string_view pattern, const ProcessInfo& process) {
  std::string path =
      fill_fields(pattern, [&](const std::string& field) { return field_value(field, process); });
  if (pattern.starts_with('~')) path = expand_home(path);
  std::error_code no_working_folder;
  const std::filesystem::path absolute = std::filesystem::absolute(path, no_working_folder);
  return no_working_folder ? std::filesystem::path(path) : absolute;
}

FolderRoot folder_root(std::string_view pattern, const ProcessInfo& process) {
  const std::string lower = lowercase(pattern);
  const std::size_t varying = std::min(lower.find("{job}"), lower.find("{host}"));
  if (varying == pattern.npos) return {expand_folder(pattern, process)};
  const std::size_t cut = pattern.rfind('/', varying) + 1;
  FolderRoot root{expand_folder(cut == 0 ? "." : pattern.substr(0, cut), process)};
  const auto glob_for = [&](const std::string& field) {
    return field == "{user}" ? literal_glob(field_value(field, process)) : "?*";
  };
  for (const std::filesystem::path& level : std::filesystem::path(pattern.substr(cut)))
    if (!level.empty() && level != ".")
      root.levels.push_back(fill_fields(literal_glob(level.native()), glob_for));
  return root;
}

std::filesystem::path fallback_folder() {
  const std::string temporary = variable("TMPDIR");
  return std::filesystem::path(temporary.starts_with('/') ? temporary : "/tmp") /
         sformat("stepscope-{}", getuid());
}

std::optional<std::string> attached_profiler() {
  if (!variable("NSYS_PROFILING_SESSION_ID").empty()) return "Nsight Systems";
  if (!variable("NV_COMPUTE_PROFILER_PERFWORKS_DIR").empty()) return "Nsight Compute";
  for (const char* name : {kCudaInjectionVariable, kNvtxInjectionVariable}) {
    const std::string library = variable(name);
    if (!library.empty() && !is_our_library(library))
      return sformat("the tool that {} names ({})", name, library);
  }
  return std::nullopt;
}

}  // namespace stepscope::settings
