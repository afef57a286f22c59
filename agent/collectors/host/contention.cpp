#include "agent/collectors/host/contention.h"

#include <cmath>
#include <utility>

#include "trace/text.h"

namespace stepscope::agent {
namespace {

/// Five of a quota's usual periods.
constexpr Duration kQuotaSpan = 500ms;
/// The scheduler counts a wait only once it has ended, so the totals are evened out over several of its
/// turns.
constexpr Duration kContentionMemory = 100ms;

}  // namespace

QuotaWatch::QuotaWatch() {
  // Each line is "number:controllers:group". Version 2 of cgroups names no controller.
  each_line("/proc/self/cgroup", [&](std::string_view line) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    if (controllers.empty() || contains(sformat(",{},", controllers), ",cpu,"))
      watch_path(controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu",
                 std::string(line.substr(line.find(':') + 1)));
    return true;
  });
}

/// A container may have its own group at the top of the mount, whatever that group is called.
void QuotaWatch::watch_path(const std::string& mount, std::string group) {
  if (!group.ends_with('/')) group += '/';
  for (std::size_t end = 0; (end = group.find('/', end)) != group.npos; ++end) {
    const std::string folder = mount + group.substr(0, end + 1);
    const auto has_quota = [&](const char* name) { return number_in(ProcFile(folder + name).text()) > 0; };
    if (has_quota("cpu.max") || has_quota("cpu.cfs_quota_us")) files_.emplace_back(folder + "cpu.stat");
  }
}

double QuotaWatch::throttled(Instant now) {
  if (now - read_at_ < kQuotaSpan) return share_;
  Duration total{};
  for (ProcFile& file : files_) {
    const std::string_view text = file.text();
    total += std::chrono::microseconds(number_after(text, "\nthrottled_usec")) +
             Duration(number_after(text, "\nthrottled_time"));
  }
  const Instant before = std::exchange(read_at_, now);
  share_ = before == Instant{} ? 0 : std::max(ratio(total - total_, now - before), 0.0);
  total_ = total;
  return share_;
}

bool Contention::measure(std::optional<SchedulerTimes> times, Instant now, double throttled) {
  const Duration passed = now - std::exchange(measured_at_, now);
  const std::optional<SchedulerTimes> before = std::exchange(last_, times);
  if (!times || !before) return true;
  const Duration ran = times->running - before->running, queued = times->waiting - before->waiting;
  // Some kernels count throttled time as time in the queue, and some do not.
  const Duration stopped = std::clamp(passed - ran, Duration{}, scaled(passed, throttled));
  const double kept = std::exp(-ratio(passed, kContentionMemory));
  ran_ = scaled(ran_, kept) + ran;
  waited_ = scaled(waited_, kept) + std::max(queued, stopped);
  stopped_ = scaled(stopped_, kept) + stopped;
  return ran > Duration{};
}

HostReason Contention::mark(HostReason running) {
  owed_ += ratio(waited_, ran_ + waited_);
  if (owed_ < 0.5) return running;
  owed_ -= 1;
  return 2 * stopped_ > waited_ ? HostReason::throttled : HostReason::descheduled;
}

}  // namespace stepscope::agent
