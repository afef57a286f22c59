#include "agent/lifecycle/agent.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sqlite3.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "agent/base/log.h"
#include "agent/collectors/cupti/ownership.h"
#include "agent/collectors/nvtx/channel.h"
#include "agent/lifecycle/collector_list.h"
#include "agent/lifecycle/surroundings.h"
#include "agent/session.h"
#include "settings/values.h"
#include "sink/retention.h"
#include "trace/error.h"
#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// Demangling takes about 100 bytes of stack for each byte of a name, and under `ulimit -s unlimited` a
/// thread would get only 2 MiB.
constexpr std::size_t kStackBytes = std::size_t{16} << 20U;

/// The job's signals must go to the job's threads. A new thread inherits the mask.
void start_thread(void* (*body)(void*), void* argument) {
  sigset_t all, original;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &original);
  const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restorer(&original);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, body, argument);
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), "no thread could be started");
}

/// The job needs what memory is left more than we do.
void unless_out_of_memory(const auto& work) noexcept {
  try {
    work();
  } catch (const std::bad_alloc&) {
    return;
  }
}

/// Never destroyed: CUPTI can call back while the process exits, and a forked child must not close the file.
class Agent {
 public:
  /// Throws Error.
  Agent(const settings::Settings& settings, const ProcessInfo& process)
      : to_clear_(folders_to_clear(settings, process)),
        settings_(with_folders_expanded(settings, process)),
        identity_(identify(process, settings.mode, api_.library.version, clock_.epoch_ns())) {
    sqlite3_initialize();  // It reads the environment too.
  }

  /// Switches tracing on, and starts the session's thread. If it throws, tracing is off.
  void start() {
    first_level_ = cupti_.start(governor_.decide({.wall = clock_.wall(Time{})}));
    log(settings::LogLevel::info,
        sformat("recording to {} in {} mode, with CUPTI {} from {}", settings_.out, name_of(settings_.mode),
                identity_.process.cupti_version, api_.library.path));
    pthread_atfork(nullptr, nullptr, NvtxChannel::close);
    nvtx_.open();
    try {
      start_thread([](void* self) { return static_cast<Agent*>(self)->record(); }, this);
    } catch (const std::exception&) {
      NvtxChannel::close();
      cupti_.undo_start();
      throw;
    }
    // Handlers run in reverse, so this one, made after CUPTI's first call, runs while CUPTI still works.
    on_exit([](int status, void* self) { static_cast<Agent*>(self)->on_job_exit(status); }, this);
  }

 private:
  void* record() noexcept {
    pthread_setname_np(pthread_self(), "stepscope");
    try {
      run_session();
    } catch (const std::exception& error) {
      log(settings::LogLevel::warn,
          std::string("recording has stopped, and the job runs on: ") + error.what());
      NvtxChannel::close();
    }
    cupti_.stop_watchdog();
    finished_.notify();
    unless_out_of_memory([&] { cupti_.wind_down(governor_.step_length(), exiting_); });
    return nullptr;
  }

  void run_session() {
    if (settings_.mode == settings::Mode::monitor)
      std::thread([this] {
        pthread_setname_np(pthread_self(), "stepscope-watch");
        unless_out_of_memory([&] { cupti_.run_watchdog(); });
      }).detach();
    Router& router = router_.emplace(settings_, fallback_, identity_, clock_, governor_, first_level_);
    session_.emplace(router, governor_, make_collectors({settings_, router, cupti_, nvtx_, first_thread_}));
    for (const settings::FolderRoot& root : to_clear_)
      sink::apply_retention(root.path, {settings_.retention, settings_.retention_size}, root.levels);
    session_->run(wakeup_, exiting_, exit_status_);
  }

  void on_job_exit(int status) {
    // A forked child has our memory and not our thread, and CUPTI would hang in it.
    if (getpid() != identity_.process.pid) return;
    exit_status_ = static_cast<unsigned char>(status);  // As its parent sees it.
    exiting_ = true;
    wakeup_.notify();
    const bool finished = finished_.wait(settings_.exit_wait);
    cupti_.abandon();
    NvtxChannel::close();
    if (!finished)
      log(settings::LogLevel::warn,
          sformat(
              "gave up waiting for CUPTI or the disk after {}, so that the job can exit. What was written "
              "before is kept",
              duration_text(settings_.exit_wait)));
  }

  const std::vector<settings::FolderRoot> to_clear_;
  const settings::Settings settings_;
  const std::filesystem::path fallback_ = settings::fallback_folder();
  const std::uint32_t first_thread_ = static_cast<std::uint32_t>(syscall(SYS_gettid));
  const CuptiApi api_{find_cupti()};
  RecordingClock clock_{api_.timestamp};
  Wakeup wakeup_, finished_;
  NvtxChannel nvtx_{api_.timestamp, wakeup_};
  const sink::Identity identity_;
  /// After all else that can fail: once it is made, CUPTI holds our callbacks.
  CuptiOwnership cupti_{api_, settings_, clock_, wakeup_};
  Governor governor_{settings_, {cupti_.client().sees_calls(), cupti_.client().can_switch()}};
  RecordingLevel first_level_{};
  std::optional<Router> router_;
  std::optional<Session> session_;
  std::atomic<bool> exiting_{false};
  std::atomic<int> exit_status_{0};
};

/// read_settings() complains of a bad value, if this process ever uses CUDA.
bool disabled() { return settings::truth_of(settings::variable("STEPSCOPE_DISABLE")).value_or(false); }

}  // namespace

bool agent_wanted() noexcept { return !disabled() && !settings::attached_profiler(); }

void announce_library() noexcept {
  Dl_info self{};
  if (!agent_wanted() || dladdr(reinterpret_cast<void*>(&announce_library), &self) == 0) return;
  // The job may change its directory before it uses CUDA.
  std::error_code unresolved;
  const std::filesystem::path path = std::filesystem::absolute(self.dli_fname, unresolved);
  if (unresolved) return;
  for (const char* name : {settings::kCudaInjectionVariable, settings::kNvtxInjectionVariable})
    if (settings::variable(name).empty()) setenv(name, path.c_str(), 1);
}

void start_agent() noexcept {
  static std::atomic<bool> started{false};
  if (started.exchange(true) || disabled()) return;
  try {
    std::vector<std::string> complaints;
    const settings::Settings settings =
        settings::read_settings([&](const std::string& complaint) { complaints.push_back(complaint); });
    set_log_level(settings.log);
    for (const std::string& complaint : complaints) log(settings::LogLevel::warn, complaint);
    if (const auto profiler = settings::attached_profiler())
      throw Error("this process runs under " + *profiler);
    ProcessInfo process = settings::this_process();
    process.efficiency = settings.analysis.efficiency;
    if (!settings.records_rank(process.rank.value_or(0))) return;
    static auto* const agent = new Agent(settings, process);
    agent->start();
  } catch (const std::exception& error) {
    log(settings::LogLevel::warn, std::string("not recording: ") + error.what());
  }
}

}  // namespace stepscope::agent
