#include "report/live/metrics.h"

#include <cmath>
#include <initializer_list>
#include <map>
#include <set>

#include "report/fleet/wording.h"
#include "trace/text.h"

namespace stepscope::report {
namespace {

using Label = std::pair<std::string_view, std::string_view>;

struct DeviceMetric {
  Counter counter;
  std::string_view name;
  double scale;
  std::string_view help;
};

constexpr double kPercent = 0.01, kMebi = 1 << 20, kMega = 1e6;
constexpr DeviceMetric kDeviceMetrics[] = {
    {Counter::utilization, "gpu_utilization_ratio", kPercent,
     "Time with any work running, as nvidia-smi counts it."},
    {Counter::sm_active, "gpu_sm_active_ratio", kPercent, "Time in which an SM had a warp, over all SMs."},
    {Counter::sm_issue, "gpu_sm_issue_ratio", kPercent, "Instructions issued, of the peak."},
    {Counter::occupancy, "gpu_occupancy_ratio", kPercent, "Resident warps, of the most that fit."},
    {Counter::tensor_active, "gpu_tensor_active_ratio", kPercent, "Activity of the tensor pipes."},
    {Counter::fp16_active, "gpu_fp16_active_ratio", kPercent, "Activity of the FP16 pipes."},
    {Counter::fp32_active, "gpu_fp32_active_ratio", kPercent, "Activity of the FP32 pipes."},
    {Counter::fp64_active, "gpu_fp64_active_ratio", kPercent, "Activity of the FP64 pipes."},
    {Counter::integer_active, "gpu_integer_active_ratio", kPercent, "Activity of the integer pipes."},
    {Counter::dram_active, "gpu_dram_active_ratio", kPercent, "DRAM bandwidth used, of the peak."},
    {Counter::pcie_tx_mibps, "gpu_pcie_transmit_bytes_per_second", kMebi, "PCIe traffic out of the GPU."},
    {Counter::pcie_rx_mibps, "gpu_pcie_receive_bytes_per_second", kMebi, "PCIe traffic into the GPU."},
    {Counter::nvlink_tx_mibps, "gpu_nvlink_transmit_bytes_per_second", kMebi,
     "NVLink traffic out of the GPU."},
    {Counter::nvlink_rx_mibps, "gpu_nvlink_receive_bytes_per_second", kMebi, "NVLink traffic into the GPU."},
    {Counter::sm_clock_mhz, "gpu_sm_clock_hertz", kMega, "The SMs' clock."},
    {Counter::memory_clock_mhz, "gpu_memory_clock_hertz", kMega, "The memory's clock."},
    {Counter::power_watts, "gpu_power_watts", 1, "Power drawn."},
    {Counter::memory_used_mib, "gpu_memory_used_bytes", kMebi, "GPU memory in use."},
    {Counter::throttled_power, "gpu_throttled_power_ratio", kPercent, "Time throttled by the power cap."},
    {Counter::throttled_thermal, "gpu_throttled_thermal_ratio", kPercent, "Time throttled by heat."},
    {Counter::throttled_hardware, "gpu_throttled_hardware_ratio", kPercent, "Time in a hardware slowdown."},
};

double seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }
double seconds(WallTime time) { return seconds(time.time_since_epoch()); }

/// Empty values are left out, as Prometheus would.
std::string labels_text(std::initializer_list<Label> labels) {
  constexpr std::size_t kLongestValue = 128;
  std::string text;
  for (const auto& [name, value] : labels) {
    if (value.empty()) continue;
    text += sformat(",{}=\"", name);
    for (const char byte : printable(value.substr(0, kLongestValue))) {
      if (byte == '"' || byte == '\\') text += '\\';
      text += byte;
    }
    text += '"';
  }
  return text;
}

/// `Hostname` and `UUID` are spelled as dcgm-exporter's. Its `gpu` is NVML's index, which a process's CUDA
/// device need not equal.
std::string identity_of(const RankInfo& info) {
  const ProcessInfo& process = info.process;
  return labels_text({{"job_id", process.job_id.empty() ? process.host : process.job_id},
                      {"rank", std::to_string(process.rank.value_or(0))},
                      {"Hostname", process.host},
                      {"UUID", gpu_uuid_text(info.gpu.uuid)},
                      {"pid", std::to_string(process.pid)},
                      {"cuda_device", std::to_string(info.device)}})
      .substr(1);
}

/// In milliseconds of Unix time.
std::string start_label(const RankInfo& info) {
  return std::to_string(info.epoch_ns.value_or(0) / 1'000'000);
}

/// Keeps the series of one metric together, as the format requires.
class Exposition {
 public:
  /// Labels the series that follow. False for a rank that has been seen, whose series would clash.
  bool start_rank(const Pulse& pulse) {
    identity_ = identity_of(pulse.info);
    // An ended run has only series that say when it started, which those of its restart cannot clash with.
    const bool new_run = seen_.insert(sformat("{} {}", identity_, start_label(pulse.info))).second;
    return new_run && (pulse.ended || seen_.insert(identity_).second);
  }

  /// A name that ends in `_total` is a counter, and any other a gauge.
  void add(std::string_view name, std::string_view help, std::optional<double> value,
           std::initializer_list<Label> labels = {}) {
    if (!value || !std::isfinite(*value)) return;
    std::string& family = families_[name];
    if (family.empty())
      family = sformat("# HELP stepscope_{0} {1}\n# TYPE stepscope_{0} {2}\n", name, help,
                       name.ends_with("_total") ? "counter" : "gauge");
    family += sformat("stepscope_{}{{{}{}}} {:.13g}\n", name, identity_, labels_text(labels), *value);
  }

  std::string text() const {
    std::string whole;
    for (const auto& [name, family] : families_) whole += family;
    return whole;
  }

 private:
  std::map<std::string_view, std::string> families_;
  std::set<std::string> seen_;
  std::string identity_;
};

void add_steps(Exposition& out, const Pulse& pulse) {
  const ProcessInfo& process = pulse.info.process;
  out.add("rank_info", "Who runs what, on which GPU model. Always 1.", 1,
          {{"program", process.program},
           {"user", process.user},
           {"pod", process.pod},
           {"model", pulse.info.gpu.name},
           {"recorder", name_of(pulse.info.recorder)}});
  out.add("world_size", "Ranks in the job.", process.world_size);
  out.add("steps_total", "Steps finished.", pulse.steps);
  if (pulse.step_time && !pulse.stopped())
    out.add("step_duration_seconds", "The median of the recent steps.", seconds(*pulse.step_time));
  const auto current = [&](std::optional<double> rate) { return rate && pulse.stopped() ? 0.0 : rate; };
  out.add("mfu_ratio", "Model FLOPs utilization.", current(pulse.efficiency.mfu));
  out.add("job_tokens_per_second", "The whole job's tokens, by this rank's step time.",
          current(pulse.efficiency.tokens_per_second));
  out.add("stalled", "1 while the job's steps have stopped.", pulse.info.agent->stall ? 1 : 0);
  out.add("last_update_timestamp_seconds", "When the agent last reported.", seconds(pulse.updated));
  if (pulse.last_step)
    out.add("last_step_timestamp_seconds", "When the newest step ended.",
            seconds(pulse.wall_time(*pulse.last_step)));
}

void add_budget(Exposition& out, const Pulse& pulse) {
  for (const StepClass step_class : all_of<StepClass>())
    if (step_class != StepClass::straggler)  // No rank can tell that by itself.
      out.add("class", "1 for what holds the rank back, and 0 for the rest.",
              step_class == pulse.step_class ? 1 : 0, {{"class", name_of(step_class)}});
  for (const GpuLimit limit : all_of<GpuLimit>())
    out.add("gpu_limit", "1 for what limits the kernels, and 0 for the rest.", limit == pulse.limit ? 1 : 0,
            {{"limit", name_of(limit)}});
  const Step& traced = pulse.traced;
  if (traced.count == 0 || pulse.stopped()) return;
  for (const BudgetPart part : all_of<BudgetPart>())
    out.add("budget_ratio", "Each part's share of the recent traced steps.",
            ratio(traced.budget[part], traced.length), {{"part", name_of(part)}});
  for (const IdleCause cause : all_of<IdleCause>())
    out.add("idle_ratio", "The share of those steps in which the GPU was idle, by cause.",
            ratio(traced.idle[cause], traced.length), {{"cause", name_of(cause)}});
  out.add("last_budget_timestamp_seconds", "When the newest traced step ended.",
          seconds(pulse.wall_time(traced.end)));
}

/// These carry their owner, since they outlive `rank_info`, and their start, since a restarted container's
/// process has the same id and host as the last. A counter appears once it is above 0.
void add_gpu_seconds(Exposition& out, const Pulse& pulse) {
  const ProcessInfo& process = pulse.info.process;
  const std::string started = start_label(pulse.info);
  const auto add = [&](std::string_view name, std::string_view help, double value, Label kind) {
    if (value <= 0) return;
    out.add(name, help, value,
            {{"job_name", process.job_name.empty() ? process.program : process.job_name},
             {"user", process.user},
             {"account", process.account},
             {"started", started},
             kind});
  };
  const analysis::GpuSeconds& totals = pulse.totals;
  for (const analysis::TimePart part : all_of<analysis::TimePart>())
    add("gpu_seconds_total", "Time for which the GPU was held, by the part of the run.", totals.parts[part],
        {"part", name_of(part)});
  for (const analysis::Waste cause : all_of<analysis::Waste>())
    add("gpu_wasted_seconds_total", "The part of that in which it did not compute, by cause.",
        totals.wasted[cause], {"cause", name_of(cause)});
  add("gpu_compute_seconds_total", "The part of that in which it computed.", totals.compute, {});
}

void add_agent(Exposition& out, const RankInfo& info) {
  const AgentCost& cost = info.agent->cost;
  out.add("agent_state", "What the agent is doing. Always 1.", 1, {{"state", info.agent->state}});
  out.add("agent_cpu_seconds_total", "CPU time of the agent's threads.", seconds(cost.cpu));
  out.add("agent_elapsed_seconds_total", "Time since the agent started.", seconds(cost.elapsed));
  out.add("agent_traced_seconds_total", "Time in which kernels were traced.", seconds(cost.traced));
  out.add("agent_memory_bytes", "The agent's memory.", cost.memory_bytes);
  out.add("agent_written_bytes_total", "Bytes that the agent has written.", cost.bytes_written);
  out.add("agent_records_total", "Records taken in.", cost.records);
  for (const Loss loss : all_of<Loss>())
    out.add("agent_lost_records_total", "Records lost, by reason.", info.losses[loss],
            {{"reason", name_of(loss)}});
  if (cost.step_inside && cost.step_outside)
    out.add("agent_slowdown_ratio", "How much longer steps are while kernels are traced.",
            ratio(*cost.step_inside - *cost.step_outside, *cost.step_outside));
}

}  // namespace

std::string metrics_text(std::span<const Pulse> ranks) {
  Exposition out;
  for (const Pulse& pulse : ranks) {
    if (!out.start_rank(pulse)) continue;
    add_gpu_seconds(out, pulse);
    if (pulse.ended) continue;
    add_steps(out, pulse);
    add_budget(out, pulse);
    for (const DeviceMetric& metric : kDeviceMetrics)
      if (const auto mean = mean_of(pulse.counters, metric.counter); mean && !pulse.stopped())
        out.add(metric.name, metric.help, *mean * metric.scale);
    add_agent(out, pulse.info);
  }
  return out.text();
}

}  // namespace stepscope::report
