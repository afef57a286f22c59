// Flame graphs, outermost on top: GPU time by NVTX range and kernel, and idle time by host stack.

const FLAME_ROW = 24;

/** The frames to draw with the last node of `path` at full width. Each is {path, left, width}, as shares. */
function flameFrames(path) {
  const frames = path.slice(0, -1).map((_, depth) => ({ path: path.slice(0, depth + 1), left: 0, width: 1 }));
  const whole = path.at(-1).work_ms;
  (function descend(here, left) {
    const width = here.at(-1).work_ms / whole;
    if (!(width >= 0.002)) return;
    frames.push({ path: here, left, width });
    for (const child of [...(here.at(-1).children ?? [])].sort((a, b) => b.work_ms - a.work_ms)) {
      descend([...here, child], left);
      left += child.work_ms / whole;
    }
  })(path, 0);
  return frames;
}

/** `look(path)` gives a frame's `style`, and the `facts` of its tooltip. */
function flameGraph(root, look) {
  const graph = el("div.flame");

  function frameView({ path, left, width }) {
    const node = path.at(-1);
    const { style, facts } = look(path);
    const place = {
      left: `${left * 100}%`,
      width: `${width * 100}%`,
      top: `${(path.length - 1) * FLAME_ROW}px`,
    };
    return el(
      "button",
      {
        style: { ...place, ...style },
        "aria-label": node.name,
        onclick: () => focusOn(path),
        ...tooltip.on(() => [node.name, facts]),
      },
      width * Math.min(innerWidth, 1200) > 40 && node.name,
    );
  }

  function focusOn(path) {
    const frames = flameFrames(path);
    graph.style.height = `${largest(frames.map((frame) => frame.path.length)) * FLAME_ROW}px`;
    fill(graph, frames.map(frameView));
  }

  focusOn([root]);
  return graph;
}

/** Ranges take the page's text colour, and of the parts only compute is dark in both themes. */
const flameStyle = (role) => ({
  color: { range: "inherit", compute: "#ffffff" }[role] ?? "#14181f",
  background: `var(--${role})`,
});

const flameShare = (path) =>
  `${timeText(path.at(-1).work_ms)}, ${percentText(path.at(-1).work_ms / path[0].work_ms)}`;

function flameSection(rank) {
  const root = {
    name: "All GPU work",
    role: "range",
    ...data.flames.find((flame) => flame.rank === rank.rank),
  };
  if (!(root.work_ms > 0)) return null;
  const graph = flameGraph(root, (path) => {
    const { role, count } = path.at(-1);
    const counted = role === "range" ? "Kernels and copies" : "Launches";
    return {
      style: flameStyle(role),
      facts: [
        ["GPU time", flameShare(path)],
        [counted, numberText(count)],
      ],
    };
  });
  const hint = `Kernels, under the NVTX ranges that launched them${rank.warmup_steps ? ", after warm-up" : ""}. Click to zoom.`;
  return section("flame", "GPU time", rankPrefix(rank) + hint, null, graph);
}

/** The causes, and the user's own frames, take the colour of the cause. Libraries are grey. */
function stackGraph(root, measure, roleOf) {
  return flameGraph(root, (path) => {
    const node = path.at(-1);
    return {
      style: flameStyle(node.users || (path.length === 2 && node.name in PARTS) ? roleOf(path) : "range"),
      facts: [
        [measure, flameShare(path)],
        ["Samples", numberText(node.count)],
      ],
    };
  });
}

function idleFlameSection(rank) {
  if (!rank.idle_flame) return null;
  const graphs = [stackGraph({ name: "GPU idle", ...rank.idle_flame }, "Idle time", (path) => path[1].name)];
  if (rank.worker_flame)
    graphs.push(stackGraph({ ...rank.worker_flame.children[0], name: "Workers" }, "Time", () => "input"));
  const shown = el("div", {}, graphs[0]);
  const controls = graphs.length > 1 && choices(["Job", "Workers"], (index) => fill(shown, graphs[index]));
  const hint = "What the host was doing while the GPU waited. Your own code is in colour. Click to zoom.";
  return section("idle", "Idle time", rankPrefix(rank) + hint, controls, shown);
}
