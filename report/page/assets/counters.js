// Hardware counters and nvidia-smi's figures, each over the run.

/** In percent of peak, unless there is a unit. */
const COUNTERS = {
  utilization: { label: "Utilization (nvidia-smi)" },
  sm_active: { label: "SMs active" },
  sm_issue: { label: "Instruction issue" },
  occupancy: { label: "Occupancy" },
  tensor_active: { label: "Tensor cores" },
  fp16_active: { label: "FP16 pipes" },
  fp32_active: { label: "FP32 pipes" },
  fp64_active: { label: "FP64 pipes" },
  integer_active: { label: "Integer pipes" },
  dram_active: { label: "DRAM" },
  pcie_tx_mibps: { label: "PCIe out", unit: "MiB/s" },
  pcie_rx_mibps: { label: "PCIe in", unit: "MiB/s" },
  nvlink_tx_mibps: { label: "NVLink out", unit: "MiB/s" },
  nvlink_rx_mibps: { label: "NVLink in", unit: "MiB/s" },
  sm_clock_mhz: { label: "SM clock", unit: "MHz" },
  memory_clock_mhz: { label: "Memory clock", unit: "MHz" },
  power_watts: { label: "Power", unit: "W" },
  memory_used_mib: { label: "Memory used", unit: "MiB" },
  throttled_power: { label: "Throttled by power" },
  throttled_thermal: { label: "Throttled by heat" },
  throttled_hardware: { label: "Throttled by hardware" },
  host_memory_mib: { label: "Host memory held", unit: "MiB" },
  host_free_mib: { label: "Host memory free", unit: "MiB" },
};

function counterView(rank, name, { label, unit }) {
  const HEIGHT = 40;
  const text = (value) => (unit ? `${numberText(value)}\u00a0${unit}` : percentText(value / 100));
  const top = unit ? largest(rank.bars.map((bar) => bar.counters[name] ?? 0)) || 1 : 100;
  const paint = (pen, width) => {
    box(pen, "inset", 0, 0, width, HEIGHT);
    // A sample may span many steps, and is stored with the last of them.
    let left = 0;
    for (const { bar, x, width: barWidth } of placeBars(rank.bars, 0, width)) {
      if (bar.counters[name] == null) continue;
      const [right, height] = [Math.round(x + barWidth), Math.min(bar.counters[name] / top, 1) * HEIGHT];
      pen.globalAlpha = 0.25;
      box(pen, "compute", left, HEIGHT - height, right - left, height);
      pen.globalAlpha = 1;
      box(pen, "compute", left, Math.min(HEIGHT - height, HEIGHT - 2), right - left, 2);
      left = right;
    }
  };
  const { mean, samples } = rank.counters[name];
  return el(
    "div.counter",
    tooltip.on(() => [
      label,
      [
        ["Mean", text(mean)],
        ["Samples", numberText(samples)],
      ],
    ]),
    el("div", {}, el("span.muted", {}, label), el("b", {}, text(mean))),
    chart(`${label} over the run`, HEIGHT, paint),
  );
}

function countersSection(rank) {
  const known = Object.entries(COUNTERS).filter(([name]) => name in rank.counters);
  if (known.length === 0) return null;
  const limit =
    data.verdict.gpu_limit === "unknown" ? "" : ` What limits the kernels: ${data.verdict.gpu_limit}.`;
  return section(
    "counters",
    "Counters",
    `${rankPrefix(rank)}The whole GPU over the run, with means after warm-up.${limit}`,
    null,
    el(
      "div.counters",
      {},
      known.map(([name, counter]) => counterView(rank, name, counter)),
    ),
  );
}
