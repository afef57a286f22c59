#include "report/fleet/wording.h"

#include <cmath>
#include <ctime>

#include "trace/text.h"

namespace stepscope::report {
namespace {

std::string local_minute_text(Time time) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time.time_since_epoch()).count();
  std::array<char, 32> text{};
  if (std::tm local{}; localtime_r(&seconds, &local) != nullptr)
    std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", &local);
  return text.data();
}

}  // namespace

std::string amount_text(double amount) {
  if (amount >= 99.95 && amount < 1e15) return number_text(std::llround(amount));
  if (amount <= 0) return "0";
  if (amount < 1e-6) return "<0.000001";
  // Below this, the general format would write an exponent.
  return amount < 1e-4 ? sformat("{:.6f}", amount) : sformat("{:.{}g}", amount, amount < 0.1 ? 2 : 3);
}

std::string_view waste_label(analysis::Waste cause) {
  constexpr PerEnum<analysis::Waste, std::string_view> kLabels{
      {"start-up", "pauses", "hang", "communication", "straggler", "waiting for peers", "copies", "input",
       "host work", "launches", "synchronization", "allocation", "kernel gaps", "unexplained", "no work"}};
  return kLabels[cause];
}

std::string fleet_headline(const analysis::Fleet& fleet) {
  const analysis::FleetTotal& total = fleet.total;
  if (total.jobs == 0) return "No job ran in that period.";
  const std::string jobs = count_text(total.jobs, "job");
  const std::optional<double> share = total.time.wasted_share();
  if (!share) return sformat("Found {}, but no GPU time was observed.", jobs);
  std::string cost;
  if (total.wasted_cost) cost = ", at a cost of " + amount_text(*total.wasted_cost);
  if (total.wasted_cost && total.priced_jobs < total.jobs)
    cost += sformat(" for the {} with a price", number_text(total.priced_jobs));
  if (total.time.seen_busy > 0)
    return sformat("{} wasted {} GPU-hours (at least {} of the recorded time){}.", jobs,
                   hours_text(total.time.wasted.total()), percent_text(*share), cost);
  return sformat("{} wasted {} of {} observed GPU-hours ({}){}.", jobs, hours_text(total.time.wasted.total()),
                 hours_text(total.time.observed()), percent_text(*share), cost);
}

std::string period_text(Interval period) {
  if (period == kAllTime) return "";
  if (period.start == kMinTime) return "Until " + local_minute_text(period.end);
  if (period.end == kMaxTime) return "Since " + local_minute_text(period.start);
  return sformat("From {} to {}", local_minute_text(period.start), local_minute_text(period.end));
}

std::string unobserved_text(const analysis::Fleet& fleet) {
  const analysis::GpuTime& time = fleet.total.time;
  if (time.unobserved <= 0) return "";
  std::int64_t gpus = 0, jobs = 0;
  for (const analysis::FleetJob& job : fleet.jobs) {
    gpus += job.gpus - job.gpus_recorded;
    jobs += job.gpus > job.gpus_recorded ? 1 : 0;
  }
  std::string text = sformat("Another {} GPU-hours were not observed, and may have been wasted too.",
                             hours_text(time.unobserved));
  if (jobs > 0)
    text += sformat(" They include {} of {} with no recording.", count_text(gpus, "rank"),
                    count_text(jobs, "job"));
  if (time.seen_busy > 0)
    text += sformat(" In {} of those hours something ran, but no kernels were traced.",
                    hours_text(time.seen_busy));
  return text;
}

std::string slowdown_text(const analysis::Slowdown& slowdown) {
  return sformat("Steps take {}, against {} in {}{}.", duration_text(slowdown.now),
                 duration_text(slowdown.before), count_text(slowdown.earlier_runs, "earlier run"),
                 slowdown.same_kernels ? "" : ", which ran other kernels or batches");
}

std::string gpu_uuid_text(const std::string& uuid) {
  return uuid.empty() || uuid.starts_with("GPU-") || uuid.starts_with("MIG-") ? uuid : "GPU-" + uuid;
}

}  // namespace stepscope::report
