// Step time over the run, stacked by cause.

const STEP_CHART = { height: 210, left: 56, top: 20, bottom: 188, widestStep: 190 };

/** The job's own number for the bar's first step. Where it numbers only some steps, the others get none. */
const stepNumber = (rank, bar) => (hasJobSteps(rank) ? bar.job_step : bar.index);
const hasJobSteps = (rank) => rank.bars.some((bar) => bar.job_step != null);

const wallTimeText = (unixNs) =>
  new Date(unixNs / 1e6).toLocaleString("sv-SE", { timeZoneName: "short" }); // 2026-03-01 14:00:05 CET

/** Places the bars side by side, each as wide as the steps in it. Returns {bar, x, width} for each. */
function placeBars(bars, left, room, widestStep = Infinity) {
  const unit = Math.min(room / sum(bars.map((bar) => bar.count)), widestStep);
  let x = left;
  return bars.map((bar) => ({ bar, x: (x += bar.count * unit) - bar.count * unit, width: bar.count * unit }));
}

/** The top of the scale. Warm-up and rare slow steps are cut off, rather than flatten all the rest. */
function stepScale(rank) {
  const tallest = largest(rank.bars.map((bar) => bar.step_ms));
  if (rank.step_ms == null) return tallest;
  const steady = rank.bars
    .filter((bar) => !bar.warmup)
    .map((bar) => bar.step_ms)
    .sort((a, b) => a - b);
  const usual = steady[Math.floor(steady.length * 0.9)] ?? tallest;
  return Math.min(tallest, Math.max(usual * 1.3, Math.min(steady.at(-1) ?? 0, usual * 3)));
}

function paintStepBar(pen, { bar, x, width }, heightOf) {
  const { top, bottom } = STEP_CHART;
  const gap = width > 24 ? 4 : width > 4 ? 1 : 0;
  const parts = bar.parts_ms ? orderedParts(bar.parts_ms) : [["unmeasured", bar.step_ms]];
  const stretch = bar.step_ms / sum(parts.map(([, ms]) => ms));
  const cut = heightOf(bar.step_ms) > bottom - top + 0.5;
  const squeeze = cut ? (bottom - top) / heightOf(bar.step_ms) : 1;
  let y = bottom;
  pen.globalAlpha = bar.warmup ? 0.45 : 1;
  for (const [name, ms] of parts) {
    const height = heightOf(ms * stretch) * squeeze;
    box(pen, name, x + gap / 2, (y -= height), width - gap, height);
  }
  pen.globalAlpha = 1;
  if (cut) for (const depth of [8, 13]) box(pen, "card", x, top + depth, width, 2);
  if (cut && width > 40) caption(pen, timeText(bar.step_ms), x + width / 2, top - 9, "center");
  else if (bar.slow) caption(pen, "\u25bc", x + width / 2, y - 8, "center", "text");
}

function paintSteps(pen, width, rank, placed) {
  const { left, top, bottom } = STEP_CHART;
  const scale = stepScale(rank) || 1;
  const heightOf = (ms) => (ms / scale) * (bottom - top);
  for (const ms of ticks(0, scale, 5)) {
    box(pen, "line", left, Math.round(bottom - heightOf(ms)), width - left, 1);
    caption(pen, timeText(ms), left - 8, bottom - heightOf(ms), "right");
  }
  let free = 0;
  for (const place of placed) {
    paintStepBar(pen, place, heightOf);
    const text = rank.step_ms == null ? timeText(place.bar.start_ms) : numberText(stepNumber(rank, place.bar));
    const [middle, half] = [place.x + place.width / 2, pen.measureText(text).width / 2];
    if (middle - half < free || middle + half > width) continue;
    caption(pen, text, middle, bottom + 13, "center");
    free = middle + half + (place.width > 24 ? 8 : 44);
  }
}

function stepFacts(rank, bar, looping) {
  const number = numberText(stepNumber(rank, bar));
  const steps = bar.count > 1 ? `${countText(bar.count, "step")} from step ${number}` : `Step ${number}`;
  const note = bar.warmup
    ? " (warm-up)"
    : bar.slow
      ? bar.count > 1
        ? ` (${bar.slow} slow)`
        : " (slow)"
      : "";
  return [
    looping ? steps + note : "A slice of the run",
    [
      [bar.count > 1 ? "Mean" : "Length", timeText(bar.step_ms)],
      bar.count > 1 && ["Longest", timeText(bar.longest_ms)],
      ...visibleParts(bar.parts_ms ?? {}).map(([name, ms]) => [
        [swatch(name), partLabel(name)],
        timeText(ms),
      ]),
      ["Starts at", timeText(bar.start_ms)],
      bar.unix_ns != null && ["Wall clock", wallTimeText(bar.unix_ns)],
    ],
  ];
}

function stepsSection(rank) {
  const looping = rank.step_ms != null;
  if (rank.bars.length < 2) return null;
  let placed = [];
  const paint = (pen, width) => {
    placed = placeBars(rank.bars, STEP_CHART.left, width - STEP_CHART.left, STEP_CHART.widestStep);
    paintSteps(pen, width, rank, placed);
  };
  const hover = tooltip.on(({ offsetX }) => {
    const place = placed.find(({ x, width }) => offsetX >= x && offsetX < x + width);
    return place && stepFacts(rank, place.bar, looping);
  });
  const legend = partsLegend(
    rank.bars.flatMap((bar) => visibleParts(bar.parts_ms ?? {}).map(([name]) => name)),
  );
  if (rank.bars.some((bar) => !bar.parts_ms))
    legend.append(el("span", {}, swatch("unmeasured"), "Kernels not traced"));
  if (rank.bars.some((bar) => bar.slow)) legend.append(el("span", {}, "\u25bc Slow step"));
  const hint = [
    looping
      ? "Each step of the run, by where its time went."
      : "No loop was found, so these are slices of time.",
    hasJobSteps(rank) && "The numbers are the job's own.",
    rank.bars.some((bar) => bar.count > 1) && "A bar is the mean of neighbouring steps.",
    rank.warmup_steps > 0 && "Warm-up is pale.",
  ];
  return section(
    "steps",
    looping ? "Steps" : "Over time",
    rankPrefix(rank) + hint.filter(Boolean).join(" "),
    null,
    chart("Step time over the run", STEP_CHART.height, paint, hover),
    legend,
  );
}
