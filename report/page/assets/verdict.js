// The top of a job's page: the verdict, the step's budget and the findings.

/** The part of a step that a class blames. */
function blamedPart(bound) {
  const name = bound.replace("_bound", "");
  return { gpu: "compute", straggler: "communication" }[name] ?? (name in PARTS ? name : null);
}

/** The parts of the timeline that show a finding. */
function evidenceParts(finding) {
  const idle = Object.keys(PARTS).filter((name) => PARTS[name].idle && name !== "queued");
  const waits = ["straggler", "late_arrival", "slow_steps", "pauses", "pipeline_bubble", "idle_gaps"];
  if (waits.includes(finding.id)) return ["communication", ...idle];
  if (finding.id === "queued_gaps") return ["queued"];
  return [blamedPart(finding.class) ?? "compute"];
}

function verdictFigures(rank) {
  const parts = orderedParts(rank.parts_ms ?? {});
  const total = sum(parts.map(([, ms]) => ms));
  const speedup = data.verdict.findings.find(
    (finding) => finding.class === data.verdict.class,
  )?.predicted_speedup;
  const counter = (name, label) =>
    rank.counters[name] && [percentText(rank.counters[name].mean / 100), label];
  return [
    rank.step_ms != null
      ? [timeText(rank.step_ms), "median step"]
      : total > 0 && [timeText(total), "active span"],
    rank.step_ms != null && total > rank.step_ms * 1.05 && [timeText(total), "mean step"],
    total > 0 && [
      percentText((rank.parts_ms.compute ?? 0) / total),
      rank.step_ms != null ? "of a step computing" : "spent computing",
    ],
    counter("sm_active", "of SMs active"),
    data.mfu != null && [percentText(data.mfu), "MFU"],
    data.tokens_per_second != null && [numberText(data.tokens_per_second), "tokens a second"],
    speedup > 1 && [speedupText(speedup), "expected speedup"],
  ];
}

const rankTitle = (rank) => `Rank ${rank}${data.stragglers.includes(rank) ? " (straggler)" : ""}`;
/** How the hint of a section about one rank begins. */
const rankPrefix = ({ rank }) => (data.rank_count > 1 ? `Rank ${rank}. ` : "");

/** The typical rank's budget, and those of any stragglers for contrast. */
function budgetView() {
  const ranks = data.ranks.filter(
    ({ rank, parts_ms }, index) => parts_ms && (index === 0 || data.stragglers.includes(rank)),
  );
  if (ranks.length > 1) return stackedBars(ranks.map(({ rank, parts_ms }) => [rankTitle(rank), parts_ms]));
  const times = data.ranks[0].parts_ms;
  if (!times) return null;
  const total = sum(Object.values(times));
  const details = (name) => [
    el("b", {}, timeText(times[name])),
    el("span.muted", {}, percentText(times[name] / total)),
    name === "communication" &&
      timeText(data.moving_data_ms) !== timeText(times[name]) &&
      el("span.muted", {}, `(${timeText(data.moving_data_ms)} moving data, and the rest waiting)`),
  ];
  return [
    stackedBar(times),
    partsLegend(
      visibleParts(times).map(([name]) => name),
      details,
    ),
  ];
}

function sitesView(sites) {
  const place = (site) => (site.file ? site.file + (site.line ? `:${site.line}` : "") : site.function);
  const line = (site) =>
    el(
      "p.muted",
      { title: site.path },
      el("b", {}, percentText(site.share)),
      " ",
      el("code", {}, place(site) ?? "no Python frames"),
      [
        "",
        site.file && site.function,
        site.call,
        site.process === "worker" && "in a worker",
        site.reason,
        site.samples && countText(site.samples, "sample"),
      ]
        .filter((part, index) => index === 0 || part)
        .join(" \u00b7 "),
    );
  return sites.map(line);
}

function findingView(finding, onShow) {
  const role = blamedPart(finding.class);
  const gains = [
    finding.predicted_speedup > 1 && `${speedupText(finding.predicted_speedup)} faster`,
    finding.cost_per_day != null && `worth ${numberText(finding.cost_per_day)} a day`,
  ];
  const per = data.ranks[0].step_ms != null ? " a step" : "";
  return el(
    onShow ? "li.finding.linked" : "li.finding",
    onShow ? { onclick: () => getSelection().isCollapsed && onShow() } : {},
    el("h3", {}, role && swatch(role), titleText(finding.id)),
    el("p", {}, finding.evidence),
    sitesView(finding.sites),
    el("p.muted", {}, finding.remedy),
    finding.expectation ? el("p", {}, finding.expectation) : null,
    finding.assumption ? el("p.muted", {}, finding.assumption) : null,
    el(
      "aside",
      {},
      finding.recoverable_ms != null && el("div", {}, el("b", {}, timeText(finding.recoverable_ms)), per),
      gains.filter(Boolean).map((gain) => el("div.muted", {}, gain)),
      onShow && el("button.link", {}, "Show on the timeline"),
    ),
  );
}

/** `showEvidence(finding, scene)` is called when a finding is clicked. */
function verdictSection(rank, showEvidence) {
  const { verdict } = data;
  const total = sum(rank.bars.map((bar) => bar.count)) - rank.warmup_steps;
  const traced = rank.steps < total ? `${numberText(rank.steps)} traced of ` : "";
  const steps =
    traced +
    countText(Math.max(total, rank.steps), "step") +
    (rank.warmup_steps ? ` after ${numberText(rank.warmup_steps)} of warm-up` : "");
  // Of two findings that count the same time, only the one that tells more of it is shown.
  const findings = verdict.findings.flatMap((finding, index) => {
    if (verdict.findings.some(({ id }) => id === finding.overlaps)) return [];
    const scene = data.finding_scenes[index];
    // The time that they share is in the gain of the other.
    const { recoverable_ms, predicted_speedup, expectation, cost_per_day } =
      verdict.findings.find(({ overlaps }) => overlaps === finding.id) ?? finding;
    const shown = { ...finding, recoverable_ms, predicted_speedup, expectation, cost_per_day };
    return [findingView(shown, scene == null ? null : () => showEvidence(finding, scene))];
  });
  return el(
    "section",
    { id: "verdict" },
    headline({
      role: verdict.stalled ? "launch" : (blamedPart(verdict.class) ?? "unmeasured"),
      title: verdict.title,
      context: [
        (rank.recorder.startsWith("stepscope") && rank.program) || rank.file,
        rank.gpu,
        data.rank_count > 1 && countText(data.rank_count, "rank"),
        rank.step_ms != null ? steps : "no loop found",
      ],
      summary: verdict.summary,
      figures: verdict.stalled ? [] : verdictFigures(rank),
    }),
    !verdict.stalled && budgetView(),
    ledgerView(rank),
    findings.length > 0 && el("ol.findings", {}, findings),
    verdict.together?.expectation ? el("p", { style: { marginTop: "12px" } }, verdict.together.expectation) : null,
    el(
      "div.notes",
      {},
      noteLine("Ruled out", verdict.ruled_out),
      noteLine("Not measured", verdict.not_measured),
    ),
    warningList(),
  );
}

function recordingNote(rank) {
  const where = rank.host ? ` on ${rank.host}` : "";
  const when =
    rank.epoch_ms != null
      ? `, ${new Date(rank.epoch_ms).toISOString().slice(0, 16).replace("T", " ")} UTC`
      : "";
  const traced =
    rank.traced_share != null
      ? ` Kernels were traced for ${percentText(rank.traced_share)} of the time.`
      : "";
  const lost = rank.lost_records ? ` ${countText(rank.lost_records, "record")} lost.` : "";
  return `${rank.file}: recorded by ${RECORDERS[rank.recorder]}${where}${when}.${traced}${lost}`;
}
