// The before-and-after page.

const OUTCOMES = {
  faster: { title: "Faster", role: "communication" },
  slower: { title: "Slower", role: "launch" },
  unchanged: { title: "No measurable change", role: "unmeasured" },
  not_comparable: { title: "Not comparable", role: "unmeasured" },
  unknown: { title: "Cannot tell", role: "unmeasured" },
};

const deltaOf = (change) => change.after_ms - change.before_ms;
const signed = (number, format) =>
  `${number > 0 ? "+" : number < 0 ? "\u2212" : ""}${format(Math.abs(number))}`;

/** The columns that every change has. */
function changeColumns(changes) {
  const most = largest(changes.map((change) => Math.abs(deltaOf(change)))) || 1;
  const show = (ms, change) => [
    signed(ms, timeText),
    meter(Math.abs(ms) / most, OUTCOMES[change.outcome].role),
  ];
  return [
    numberColumn("Before", "before_ms", timeText),
    numberColumn("After", "after_ms", timeText),
    { title: "Change", style: "number", value: deltaOf, show },
    numberColumn("Noise", "margin_ms", (ms) => `\u00b1${timeText(ms)}`),
  ];
}

const timesOf = (key) => Object.fromEntries(data.parts.map((part) => [part.name, part[key]]));

function outcomeSection() {
  const { before, after, step } = data;
  const pair = (key, format, label) =>
    before[key] != null &&
    after[key] != null && [`${format(before[key])} \u2192 ${format(after[key])}`, label];
  const findings = (list) =>
    list.map(
      ({ id, recoverable_ms: ms }) => titleText(id).toLowerCase() + (ms != null ? ` (${timeText(ms)})` : ""),
    );
  return el(
    "section",
    { id: "verdict" },
    headline({
      ...(data.unreliable ? { title: "Unreliable", role: "launch" } : OUTCOMES[data.outcome]),
      context: [`${before.label} \u2192 ${after.label}`],
      summary: data.summary,
      figures: [
        step.before_ms > 0 && [
          signed(deltaOf(step) / step.before_ms, percentText),
          before.steps > 0 ? "step time" : "active span",
        ],
        pair("mfu", percentText, "MFU"),
        pair("tokens_per_second", numberText, "tokens a second"),
      ],
    }),
    data.parts.length > 0 &&
      stackedBars([
        ["Before", timesOf("before_ms")],
        ["After", timesOf("after_ms")],
      ]),
    el(
      "div.notes",
      {},
      noteLine("Verdict", [`${before.title} \u2192 ${after.title}`]),
      noteLine("Resolved", findings(data.resolved)),
      noteLine("New", findings(data.introduced)),
    ),
    warningList(),
  );
}

function partChangesSection() {
  const parts = data.parts.filter((part) => part.before_ms > 0 || part.after_ms > 0);
  if (parts.length === 0) return null;
  return section(
    "parts",
    "Parts",
    "Time in each step. The changes add up to the step's.",
    null,
    sortableTable(
      [
        {
          title: "Part",
          value: (part) => partLabel(part.name),
          show: (label, part) => [swatch(part.name), label],
        },
        ...changeColumns(parts),
        { title: "Outcome", value: (part) => OUTCOMES[part.outcome].title },
      ],
      parts.sort((a, b) => Math.abs(deltaOf(b)) - Math.abs(deltaOf(a))),
    ),
  );
}

function kernelChangesSection() {
  if (data.kernels.length === 0) return null;
  const launches = (_, kernel) =>
    `${numberText(kernel.launches_before)} \u2192 ${numberText(kernel.launches_after)}`;
  return section(
    "kernels",
    "Kernels",
    "Those whose work in a step changed measurably.",
    null,
    sortableTable(
      [
        kernelColumn,
        ...changeColumns(data.kernels),
        {
          title: "Launches",
          style: "number",
          value: (kernel) => kernel.launches_after - kernel.launches_before,
          show: launches,
        },
        { title: "Fate", value: (kernel) => kernel.fate },
      ],
      data.kernels,
    ),
  );
}

const PLACES = {
  sites: ["Lines", "Line", "Those whose share of the GPU's idle time in a step changed measurably."],
  operators: ["Operators", "Operator", "Those whose work in a step changed measurably."],
  modules: ["Modules", "Module", "Those whose work in a step changed measurably."],
};

function placeChangesSection([kind, [title, heading, hint]]) {
  const changes = data.places.filter((place) => place.kind === kind);
  if (changes.length === 0) return null;
  const name = { title: heading, style: "name", value: (place) => place.name };
  return section(kind, title, hint, null, sortableTable([name, ...changeColumns(changes)], changes));
}

const runNote = (run) =>
  [countText(run.steps, "step"), countText(run.ranks, "rank"), run.gpu, RECORDERS[run.recorder]]
    .filter(Boolean)
    .join(", ");

startPage(`Before: ${runNote(data.before)}. After: ${runNote(data.after)}.`);
showSections(
  outcomeSection(),
  partChangesSection(),
  ...Object.entries(PLACES).map(placeChangesSection),
  kernelChangesSection(),
);
