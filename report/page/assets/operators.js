// The operators and the modules, and the operators against the GPU's roofline.

const ROOFLINE = { height: 380, left: 52, right: 12, top: 14, bottom: 38 };

/** The GPU's peaks as [label, TFLOP/s] pairs, highest first. */
function roofCeilings(roof) {
  const half = roof.bf16 > 0 ? ["bf16", roof.bf16] : ["fp16", roof.fp16];
  return [half, ["TF32", roof.tf32], ["fp32", roof.fp32]].filter(([, tflops]) => tflops > 0);
}

/** Maps from the power of ten below `values` up to `room` times the largest onto the pixels `from` to `to`. */
function logScale(values, room, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.3));
  const high = Math.log10(Math.max(...values) * room);
  const scale = (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  scale.ticks = Array.from({ length: Math.floor(high) - low + 1 }, (_, i) => 10 ** (low + i));
  scale.most = 10 ** high;
  return scale;
}

function paintRooflineAxes(pen, x, y, width) {
  const { height, left, right, top, bottom } = ROOFLINE;
  for (const tick of x.ticks) {
    box(pen, "line", Math.round(x(tick)), top, 1, height - top - bottom);
    caption(pen, numberText(tick), x(tick), height - bottom + 11, x(tick) > width - 30 ? "right" : "center");
  }
  for (const tick of y.ticks) {
    box(pen, "line", left, Math.round(y(tick)), width - left - right, 1);
    caption(pen, numberText(tick), left - 6, y(tick), "right");
  }
  caption(pen, "FLOPs for each byte moved", (left + width) / 2, height - 8, "center");
  caption(pen, "TFLOP/s", left + 6, top + 10);
}

/** Gives the places that its labels take. */
function paintRoof(pen, roof, x, y) {
  const slope = roof.gb_per_second / 1e3;
  const [first, last] = [Math.max(x.ticks[0], y.ticks[0] / slope), x.most];
  pen.strokeStyle = theme.value("muted");
  pen.lineWidth = 1.25;
  return roofCeilings(roof).map(([label, tflops]) => {
    pen.beginPath();
    pen.moveTo(x(first), y(first * slope));
    pen.lineTo(x(tflops / slope), y(tflops));
    pen.lineTo(x(last), y(tflops));
    pen.stroke();
    const text = `${label} ${numberText(tflops)}`;
    const place = { x: x(last) - 4 - pen.measureText(text).width, y: y(tflops) - 7, end: x(last) - 4 };
    caption(pen, text, place.x, place.y, "left");
    return place;
  });
}

/** Names the dots, most work first, wherever a name does not cover an earlier one. */
function nameDots(pen, dots, width, roofLabels) {
  const taken = [...roofLabels];
  for (const { operator, x, y, radius } of dots) {
    const name = fitted(pen, operator.name.replace("aten::", ""), 160);
    const size = pen.measureText(name).width;
    const overlaps = (place) =>
      taken.some((other) => Math.abs(other.y - place.y) < 12 && other.x < place.x + size && place.x < other.end);
    const places = [x + radius + 4, x - radius - 4 - size].map((left) => ({ x: left, y, end: left + size }));
    const place = places.find((each) => each.x > ROOFLINE.left && each.end < width && !overlaps(each));
    if (!place) continue;
    taken.push(place);
    caption(pen, name, place.x, y, "left", "text");
  }
}

const operatorFacts = (operator) => [
  operator.name,
  [
    ["Work", `${timeText(operator.work_ms)}, ${percentText(operator.share)}`],
    ["At a reachable rate", timeText(operator.reachable_ms)],
    ["TFLOP/s", numberText(operator.tflops)],
    ["GB/s", numberText(operator.gb_per_second)],
  ],
];

function rooflineView({ operators, roof }) {
  // The tiny ones are bound by their launch, and would stretch the axes.
  const LEAST_SHARE = 0.005;
  const plotted = operators.filter(({ flops_per_byte, share }) => flops_per_byte > 0 && share >= LEAST_SHARE);
  const peaks = roofCeilings(roof).map(([, tflops]) => tflops);
  if (plotted.length === 0 || peaks.length === 0 || !(roof.gb_per_second > 0)) return null;
  const ridges = peaks.map((tflops) => (1e3 * tflops) / roof.gb_per_second);
  let dots = [];
  const paint = (pen, width) => {
    const { height, left, right, top, bottom } = ROOFLINE;
    const x = logScale([...plotted.map((each) => each.flops_per_byte), ...ridges], 4, left, width - right);
    const y = logScale([...plotted.map((each) => each.tflops), ...peaks], 2.5, height - bottom, top);
    paintRooflineAxes(pen, x, y, width);
    const roofLabels = paintRoof(pen, roof, x, y);
    dots = plotted.map((operator) => ({
      operator,
      x: x(operator.flops_per_byte),
      y: y(operator.tflops),
      radius: Math.max(3, 16 * Math.sqrt(operator.share)),
    }));
    pen.fillStyle = theme.value("compute");
    pen.globalAlpha = 0.7;
    for (const dot of dots) {
      pen.beginPath();
      pen.arc(dot.x, dot.y, dot.radius, 0, 2 * Math.PI);
      pen.fill();
    }
    pen.globalAlpha = 1;
    nameDots(pen, dots, width, roofLabels);
  };
  const pointed = ({ offsetX, offsetY }) => {
    const dot = dots.findLast(({ x, y, radius }) => Math.hypot(x - offsetX, y - offsetY) <= radius + 2);
    return dot && operatorFacts(dot.operator);
  };
  const note =
    `The slope is the memory's ${numberText(roof.gb_per_second)} GB/s, and a dot's area is its work. ` +
    "A dot far below the roof could run faster. One just under the slope gains only by moving fewer bytes.";
  return [
    chart("The operators against the GPU's roofline", ROOFLINE.height, paint, tooltip.on(pointed)),
    el("div.caption", { style: { marginBottom: "14px" } }, note),
  ];
}

const workColumns = (title) => [
  { title, style: "name", value: (row) => row.name, tip: (row) => [row.name] },
  {
    title: "Share",
    style: "number",
    value: (row) => row.share,
    show: (share) => [percentText(share), meter(share, "compute")],
  },
  numberColumn("Work", "work_ms", timeText),
];

const workSpan = (rank) => `${rankPrefix(rank)}Kernel work in ${rank.step_ms == null ? "all" : "a mean step"}`;

function operatorsSection(rank) {
  if (rank.operators.length === 0) return null;
  const columns = [
    ...workColumns("Operator"),
    numberColumn("At a reachable rate", "reachable_ms", timeText),
    numberColumn("Calls", "calls", numberText),
    numberColumn("TFLOP/s", "tflops", numberText),
    numberColumn("GB/s", "gb_per_second", numberText),
  ];
  const hint = `${workSpan(rank)}, by the innermost operator around each launch.`;
  const table = sortableTable(columns, rank.operators, "Work");
  return section("operators", "Operators", hint, null, el("div", {}, rooflineView(rank)), table);
}

function modulesSection(rank) {
  if (rank.modules.length === 0) return null;
  const columns = [...workColumns("Module"), numberColumn("Kernels", "kernels", numberText)];
  const hint = `${workSpan(rank)}, by the innermost module. Backward work counts where its forward work does.`;
  return section("modules", "Modules", hint, null, sortableTable(columns, rank.modules, "Work"));
}
