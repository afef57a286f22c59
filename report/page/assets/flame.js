// A flame graph of GPU time: NVTX ranges, outermost on top, over the kernels that they launched.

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

function idleFlameSection() {
  return null;
}

function flameSection(rank) {
  const root = {
    name: "All GPU work",
    role: "range",
    ...data.flames.find((flame) => flame.rank === rank.rank),
  };
  if (!(root.work_ms > 0)) return null;
  const graph = el("div.flame");

  function frameView({ path, left, width }) {
    const node = path.at(-1);
    const facts = [
      ["GPU time", `${timeText(node.work_ms)}, ${percentText(node.work_ms / root.work_ms)}`],
      [node.role === "range" ? "Kernels and copies" : "Launches", numberText(node.count)],
    ];
    const place = {
      left: `${left * 100}%`,
      width: `${width * 100}%`,
      top: `${(path.length - 1) * FLAME_ROW}px`,
    };
    // Ranges take the page's text colour, and of the parts only compute is dark in both themes.
    const color = { range: "inherit", compute: "#ffffff" }[node.role] ?? "#14181f";
    return el(
      "button",
      {
        style: { ...place, color, background: `var(--${node.role})` },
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
  const hint = `Kernels, under the NVTX ranges that launched them${rank.warmup_steps ? ", after warm-up" : ""}. Click to zoom.`;
  return section("flame", "GPU time", rankPrefix(rank) + hint, null, graph);
}
