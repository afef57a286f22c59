"""What the GPU check asks of a recording. None of this needs a GPU, so it is tested on replays."""

import bisect
import collections
import contextlib
import json
import os
import pathlib
import re
import sqlite3
import statistics
import subprocess
import time

ROOT = pathlib.Path(__file__).resolve().parents[1]
STEPSCOPE, LIBRARY = ROOT / "bin/stepscope", ROOT / "lib/libstepscope.so"
# These tell of the job or of an older GPU or CUPTI, and of no fault in the agent.
HARMLESS = (
    "step time rose",
    "step time fell",
    "the budget of a",
    "has no GPM",
    "cannot trace calls",
    "can deadlock",
)
# The launch of a window's first kernel may come just before the window's stored edge.
EDGE_NS = 100_000_000
# Gains inside busy time rest on assumed rates. One that is this far off would mislead.
LARGEST_GAIN_ERROR = 0.3


def stepscope(*arguments):
    done = subprocess.run([STEPSCOPE, *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, f"stepscope {arguments[0]}: {(done.stdout + done.stderr).strip()[-400:]}"
    return done.stdout


def analyze(path):
    return json.loads(stepscope("analyze", "--json", path))


def query(file, sql, *values):
    with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(sql, values).fetchall()


def printed(name, output):
    """A figure that a job printed as NAME=VALUE."""
    found = re.search(rf"\b{name}=([\d.]+)", output)
    assert found, f"the job did not print {name}"
    return float(found[1])


def only_file(folder):
    files = list(folder.glob("*.sqlite"))
    assert len(files) == 1, f"there are {len(files)} recordings, not one"
    return files[0]


def assert_no_warning(output, *expected):
    """Each of `expected` is a phrase of a warning that this job should get."""
    for line in output.splitlines():
        if line.startswith("stepscope: "):
            assert any(phrase in line for phrase in (*HARMLESS, *expected)), f"the agent warned: {line}"


def assert_verdict(path, bound=None, limit=None, stragglers=()):
    report = analyze(path)
    verdict, late = report["verdict"], [straggler["rank"] for straggler in report["stragglers"]]
    assert bound in (None, verdict["class"]), f"not {bound}, but: {verdict['summary']}"
    assert limit in (None, verdict["gpu_limit"]), f"the limit is {verdict['gpu_limit']}, not {limit}"
    assert late == list(stragglers), f"the stragglers are {late}, not {list(stragglers)}"
    return verdict["summary"]


def assert_first_site(report, script, mark, reason):
    """The first finding's first site is a line of `script` that holds `mark`."""
    planted = [number for number, line in enumerate(script.read_text().splitlines(), 1) if mark in line]
    sites = [site for finding in report["findings"][:1] for site in finding["sites"]]
    assert sites, f"no line is named: {report['verdict']['summary']}"
    first = sites[0]
    line = "{file}:{line}, {reason}, {share:.0%} of {samples} samples".format(**first)
    assert first["file"].endswith(script.name) and first["line"] in planted, f"not {planted}, but {line}"
    assert first["reason"] == reason, line
    return line


def assert_gain(report, finding, fixed_ms):
    """The finding predicts about the saving of the real fix, which took the step to `fixed_ms`."""
    predictions = {found["id"]: found["predicted_step_ms"] for found in report["findings"]}
    step, predicted = report["ranks"][0]["step_ms"], predictions.get(finding)
    assert predicted, f"the fix took {step:.1f} ms to {fixed_ms:.1f}, and the predictions are {predictions}"
    line = f"{step:.1f} ms was to become {predicted:.1f}, and became {fixed_ms:.1f}"
    assert abs(predicted - fixed_ms) <= LARGEST_GAIN_ERROR * (step - fixed_ms), line
    return line


def core_shares(pid, seconds):
    """The share of a core that the threads of each name take over the next `seconds`."""

    def ticks():
        used = collections.Counter()
        for thread in pathlib.Path(f"/proc/{pid}/task").iterdir():
            name, figures = (thread / "stat").read_text().split("(", 1)[1].rsplit(")", 1)
            used[name] += sum(map(int, figures.split()[11:13]))
        return used

    before = ticks()
    time.sleep(seconds)
    return {name: used / os.sysconf("SC_CLK_TCK") / seconds for name, used in (ticks() - before).items()}


def assert_no_loss(file):
    losses = query(file, "SELECT name, count FROM STEPSCOPE_LOSSES WHERE count > 0")
    assert not losses, f"records were lost: {losses}"


def assert_complete(file, steps, kernels=None):
    """Nothing was lost. The first two steps may be lost in start-up."""
    assert_no_loss(file)
    found = sum(step["count"] for step in analyze(file)["ranks"][0]["steps"])
    assert steps - 2 <= found <= steps, f"{found} steps were found, and the job ran {steps:.0f}"
    assert kernels in (None, count_kernels(file)), f"{count_kernels(file)} kernels, not {kernels}"
    assert share_matched(file) == 1, "some kernels have no launch of their own"


def count_kernels(file):
    return query(file, "SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL")[0][0]


def coverage(file):
    """What is being stored at the moment: "gpu", "calls" or "nothing". None before there is a file."""
    with contextlib.suppress(sqlite3.Error):
        for (latest,) in query(file, "SELECT coverage FROM STEPSCOPE_COVERAGE ORDER BY start DESC LIMIT 1"):
            return latest
        return "gpu"


def windows(file):
    """The start and end of each finished stretch of kernel tracing."""
    changes = query(file, "SELECT start, coverage FROM STEPSCOPE_COVERAGE ORDER BY start")
    if not changes or changes[0][0] > 0:
        changes.insert(0, (0, "gpu"))
    return [(start, end) for (start, level), (end, _) in zip(changes, changes[1:]) if level == "gpu"]


def share_matched(file, window=(-(2**62), 2**62)):
    """The share of kernels whose correlation id belongs to one call, made in the window before they ended.

    A job that launches graphs must wait for each, so that the true launch of a node is the newest before it.
    """
    sql = "SELECT correlationId, start FROM CUPTI_ACTIVITY_KIND_RUNTIME WHERE start BETWEEN ? AND ?"
    span = window[0] - EDGE_NS, window[1]
    launches = dict(query(file, f"{sql} GROUP BY 1 HAVING count(*) = 1", *span))
    graphs = query(
        file,
        f"{sql} AND nameId IN (SELECT id FROM StringIds WHERE value LIKE '%GraphLaunch%') ORDER BY 2",
        *span,
    )
    graph_starts = [start for _, start in graphs]
    sql = "SELECT correlationId, start, end, graphNodeId FROM CUPTI_ACTIVITY_KIND_KERNEL"
    kernels = query(file, f"{sql} WHERE start BETWEEN ? AND ?", window[0] + EDGE_NS, window[1])
    assert kernels, "no kernel was recorded in a window"

    def matches(correlation, start, end, node):
        newest = bisect.bisect(graph_starts, start) - 1
        return launches.get(correlation, end) < end and (
            not node or graphs[newest : newest + 1] == [(correlation, launches[correlation])]
        )

    return sum(matches(*kernel) for kernel in kernels) / len(kernels)


def paired_cost(plain, traced, rounds):
    """Quartiles, in percent, of each traced step time against the plain ones just before and after it."""
    before, costs = plain(), []
    for _ in range(rounds):
        during, after = traced(), plain()
        costs.append(100 * (during / statistics.mean([before, after]) - 1))
        before = after
    return statistics.quantiles(costs, method="inclusive")
