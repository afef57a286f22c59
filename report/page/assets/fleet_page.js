// The fleet's page.

/** Each cause's colour: the one that it has on a job's page, or one of these. */
const FLEET_COLOURS = {
  startup: "var(--call)",
  pauses: "var(--allocation_call)",
  stalled: "#b3122e",
  straggler: "#1c7a68",
  waiting: "#93dccb",
  no_calls: "var(--blocking_call)",
  unobserved: "repeating-linear-gradient(135deg, var(--unmeasured) 0 2px, var(--inset) 2px 5px)",
};
const colourOf = (name) => FLEET_COLOURS[name] ?? `var(--${name})`;
const labelOf = (name) => capitalized({ ...data.labels, compute: "compute", unobserved: "not observed" }[name]);
const mark = (name) => el("span.swatch", { style: { background: colourOf(name) } });
const amountText = (amount) => (amount > 0 && amount < 1e-6 ? "<0.000001" : numberText(amount, amount < 0.1 ? 2 : 3));

/** [name, hours] pairs: the causes in the fleet's order, and then the time that was not wasted. */
function hoursOf(row) {
  const names = [...data.causes.map(({ cause }) => cause), "compute", "unobserved"];
  return names.map((name) => [name, row[`${name}_gpu_hours`]]).filter(([, hours]) => hours > row.gpu_hours * 0.002);
}

function hoursBar(row, style) {
  const piece = ([name, hours]) =>
    el("div", {
      style: { flex: `${hours / row.gpu_hours} 0 0`, background: colourOf(name) },
      ...tooltip.on(() => [labelOf(name), [["GPU-hours", `${amountText(hours)}, ${percentText(hours / row.gpu_hours)}`]]]),
    });
  return el("div.stack", { style }, hoursOf(row).map(piece));
}

/** Users' text can be of any length, so it is cut to `width`, or less on a phone, and shown whole under the pointer. */
function textColumn(title, value, width, tip = (row) => value(row) && [value(row)]) {
  const style = { maxWidth: `min(${width}ch, ${1.3 * width}vw)`, overflow: "hidden", textOverflow: "ellipsis" };
  return { title, value, tip, show: (text) => el("div", { style }, text) };
}

const sentenceColumn = (title, value) => ({
  title,
  value,
  show: (text) => el("div", { style: { minWidth: "22ch", whiteSpace: "normal" } }, text),
});

const causeColumn = {
  title: "Chief cause",
  value: (row) => row.cause && labelOf(row.cause),
  show: (label, row) => [mark(row.cause), label],
};
const costColumn = numberColumn("Cost", "wasted_cost", amountText);
const wastedColumn = numberColumn("Wasted h", "wasted_gpu_hours", amountText);
const timeColumns = [
  wastedColumn,
  costColumn,
  numberColumn("Unseen h", "unobserved_gpu_hours", amountText),
  {
    title: "Share",
    style: "number",
    value: (row) => row.wasted_share,
    show: (share, row) => [
      percentText(share),
      hoursBar(row, { display: "inline-flex", width: "72px", height: "8px", marginLeft: "8px", borderRadius: "3px" }),
    ],
  },
  causeColumn,
];

const jobLabel = (job) => job.job_id ?? job.id;
const cutNote = (table) =>
  data.counts[table] > data[table].length ? ` These are the first ${numberText(data[table].length)} of ${numberText(data.counts[table])}.` : "";

/** The verdict and the remedy of one of the worst jobs. */
function jobCard(job) {
  const owner = [job.name, job.user].filter(Boolean).join(", ");
  const cost = job.wasted_cost != null && `, costing ${amountText(job.wasted_cost)}`;
  return el(
    "li.finding",
    {},
    el("h3", {}, `Job ${jobLabel(job)}`, owner && el("span.muted", {}, ` ${owner}`)),
    el("p", {}, job.summary, job.site && [" Look at ", el("b", {}, job.site), "."]),
    el("p.muted", {}, job.remedy),
    el(
      "aside",
      {},
      el("div", {}, el("b", {}, `${amountText(job.wasted_gpu_hours)} h`), " wasted", cost),
      job.predicted_speedup > 1 && el("div.muted", {}, `${speedupText(job.predicted_speedup)} faster once fixed`),
    ),
  );
}

function overviewSection() {
  const WORST_JOBS = 3;
  const { total } = data;
  const suspects = new Set(data.nodes.filter((gpu) => gpu.suspect).map((gpu) => gpu.host ?? gpu.gpu)).size;
  const entry = ([name, hours]) => el("span", {}, mark(name), labelOf(name), el("span.muted", {}, percentText(hours / total.gpu_hours)));
  return el(
    "section",
    { id: "verdict" },
    headline({
      role: "compute",
      title: "Fleet",
      context: [data.period, countText(data.counts.users, "user"), data.counts.nodes > 0 && countText(data.counts.nodes, "GPU")],
      summary: data.summary,
      figures: [
        [amountText(total.wasted_gpu_hours), "GPU-hours wasted"],
        [amountText(total.unobserved_gpu_hours), "not observed"],
        [numberText(suspects), suspects === 1 ? "suspect node" : "suspect nodes"],
      ],
    }),
    total.gpu_hours > 0 && [hoursBar(total), el("div.legend", {}, hoursOf(total).map(entry))],
    el("div.notes", {}, el("p.muted", {}, data.unobserved)),
    warningList(),
    el("ol.findings", {}, data.jobs.slice(0, WORST_JOBS).filter((job) => job.finding).map(jobCard)),
  );
}

function jobDetails(job) {
  const ranks = job.gpus_recorded < job.gpus && `Only ${job.gpus_recorded} of its ${job.gpus} ranks were recorded.`;
  return [
    `${jobLabel(job)}: ${job.summary}`,
    [
      job.remedy && [job.remedy, ""],
      ranks && [ranks, ""],
      ["Started", new Date(job.started_unix_ns / 1e6).toLocaleString()],
      ["State", job.runs > 1 ? `${job.state}, after ${countText(job.runs, "run")}` : job.state],
      job.account && ["Account", job.account],
      job.partition && ["Partition", job.partition],
      job.recoverable_gpu_hours != null && ["GPU-hours to gain", amountText(job.recoverable_gpu_hours)],
      ["Files", job.path],
    ],
  ];
}

function jobsSection() {
  if (data.jobs.length === 0) return null;
  const gpus = (count, job) => (job.gpus_recorded < count ? `${job.gpus_recorded} of ${count}` : numberText(count));
  const table = sortableTable(
    [
      textColumn("Job", jobLabel, 12, jobDetails),
      textColumn("Name", (job) => job.name, 18, jobDetails),
      textColumn("User", (job) => job.user, 12),
      ...timeColumns,
      textColumn("Finding", (job) => job.finding && titleText(job.finding), 20, jobDetails),
      textColumn("Site", (job) => job.site?.split(" in ")[0], 18, (job) => job.site && [job.site]),
      numberColumn("Gain", "predicted_speedup", speedupText),
      { title: "GPUs", style: "number", value: (job) => job.gpus, show: gpus },
    ],
    data.jobs,
  );
  const words = (job) =>
    [jobLabel(job), job.name, job.user, job.account, job.partition, job.site, causeColumn.value(job)].join(" ").toLowerCase();
  const search = el("input", {
    type: "search",
    placeholder: "Job, user, account or cause",
    "aria-label": "Filter the jobs",
    oninput: () => table.setRows(data.jobs.filter((job) => words(job).includes(search.value.trim().toLowerCase()))),
  });
  const hint = `Wasted time is time in which a GPU did not compute. Point at a job for its verdict.${cutNote("jobs")}`;
  return section("jobs", "Jobs", hint, search, table);
}

function nodesSection() {
  if (data.nodes.length === 0) return null;
  const notable = data.nodes.filter((gpu) => gpu.late_jobs + gpu.throttled_jobs + gpu.slower_jobs > 0);
  const judged = data.nodes.filter((gpu) => gpu.compared_jobs > 1).length;
  const status = (gpu) => (gpu.suspect ? [mark("stalled"), el("b", {}, "Suspect")] : el("span.muted", {}, "Not suspect"));
  const columns = [
    { title: "Status", value: (gpu) => Number(gpu.suspect), show: (_, gpu) => status(gpu) },
    textColumn("Node", (gpu) => gpu.host, 24),
    sentenceColumn("Evidence", (gpu) => gpu.evidence),
    textColumn("GPU", (gpu) => gpu.gpu ?? `${gpu.device}`, 14),
  ];
  const hint =
    "GPUs that were late, throttled or slower than their peers. One is suspect if that recurs beyond chance. " +
    `${numberText(judged)} of ${countText(data.nodes.length, "GPU")} ran enough jobs to be judged.${cutNote("nodes")}`;
  return section("nodes", "Nodes", hint, null, notable.length > 0 ? sortableTable(columns, notable) : el("p", {}, "No GPU did badly in any job."));
}

function slowdownsSection() {
  const slower = data.jobs.filter((job) => job.slowdown);
  const columns = [
    textColumn("Job", jobLabel, 12, jobDetails),
    textColumn("Name", (job) => job.name, 24, jobDetails),
    textColumn("User", (job) => job.user, 12),
    sentenceColumn("Change", (job) => job.slowdown),
  ];
  const hint = "Jobs whose steps take longer than in their own earlier runs.";
  return slower.length > 0 && section("slower", "Slower than before", hint, null, sortableTable(columns, slower));
}

function totalsSection() {
  if (data.jobs.length === 0) return null;
  const jobs = numberColumn("Jobs", "jobs", numberText);
  const owners = (title, rows) => sortableTable([textColumn(title, (row) => row.name ?? "(not given)", 32), jobs, ...timeColumns], rows);
  const tables = [
    owners("User", data.users),
    owners("Account", data.accounts),
    sortableTable([{ ...causeColumn, title: "Cause" }, numberColumn("Chief cause of", "jobs", (count) => countText(count, "job")), wastedColumn, costColumn], data.causes),
  ];
  const holder = el("div", {}, tables[0]);
  const switcher = choices(["Users", "Accounts", "Causes"], (index) => fill(holder, tables[index]));
  return section("totals", "Totals", "Over all jobs. Costs are of those that have a price.", switcher, holder);
}

function sitesSection() {
  const columns = [
    textColumn("Site", (row) => row.site, 70),
    { title: "Finding", value: (row) => titleText(row.finding) },
    numberColumn("Jobs", "jobs", numberText),
    numberColumn("Users", "users", numberText),
    numberColumn("GPU-hours to gain", "recoverable_gpu_hours", amountText),
  ];
  const hint = "Code that loses time in several jobs, so that one fix helps them all.";
  return data.sites.length > 0 && section("sites", "Sites", hint, null, sortableTable(columns, data.sites));
}

data.warnings = data.problems.map(({ message }) => `Could not be read: ${message}`);
startPage("Hours are GPU-hours. A share is of the time in which a GPU was seen busy or idle.");
showSections(overviewSection(), jobsSection(), nodesSection(), slowdownsSection(), totalsSection(), sitesSection());
