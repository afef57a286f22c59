"""Live jobs with one planted line each. The verdict must name that line, and say why it is slow."""

import json
import re
import sqlite3
import sys

import pytest
from support.browser import chromium, opened
from support.planted import JOB, check, line_of
from support.product import analyze, stepscope
from support.simulated import JOBS, live


def plant(folder, fault, *arguments, **options):
    folder.mkdir(exist_ok=True)
    return live(folder, sys.executable, JOB, fault, *arguments, **options)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return plant(tmp_path_factory.mktemp("dataset"), "python", "--seconds", 1.5, STEPSCOPE_KERNELS="on")


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return plant(tmp_path_factory.mktemp("healthy"), "healthy", "--seconds", 1, STEPSCOPE_KERNELS="on")


@pytest.mark.parametrize(
    "fault",
    [
        "native",
        "network",
        "garbage",
        "gil",
        "item",
        "log",
        "slow_workers",
        "few_cores",
        "prefetch",
        "two_threads",
    ],
)
def test_the_first_site_is_the_planted_line_with_its_reason(tmp_path, fault):
    job = plant(tmp_path, fault, "--seconds", 1.5, "--no-nvtx", STEPSCOPE_KERNELS="on")
    assert check(fault, job.report, loaded=True) is None


def test_a_healthy_job_gets_no_finding(healthy):
    assert healthy.report["findings"] == []


@pytest.mark.parametrize(("kernels", "steps", "host_ms"), [("auto", 600, 0), ("off", 400, 7)])
def test_a_host_that_runs_ahead_until_the_queue_is_full_neither_slows_down_nor_pauses(
    tmp_path, kernels, steps, host_ms
):
    program = f"""
import simgpu, time
for step in range({steps}):
    time.sleep({host_ms} / 1000)
    simgpu.copy_to_gpu(1 << 20)
    for _ in range({9 + 3 * host_ms}):
        simgpu.launch("kernel", {9000 / (9 + 3 * host_ms)})
"""
    job = live(
        tmp_path, sys.executable, "-c", program, loading="CUDA_INJECTION64_PATH", STEPSCOPE_KERNELS=kernels
    )
    assert job.report["ranks"][0]["step_count"] > steps / 2
    assert not {"drift", "pauses"} & {finding["id"] for finding in job.report["findings"]}


def test_run_prints_the_line_with_its_share_and_samples(dataset):
    assert check("python", dataset.report, loaded=True) is None
    text = " ".join(dataset.stderr.split())
    assert re.search(
        rf"It spends \d+% of that time at planted.py:{line_of('python')} .* \(\d+ samples\)", text
    )
    assert "py-spy" not in text


def test_a_checkpoint_between_windows_is_named_and_so_it_is_in_the_summary(tmp_path):
    job = plant(
        tmp_path,
        "checkpoint",
        "--seconds",
        3,
        loading="CUDA_INJECTION64_PATH",
        STEPSCOPE_KERNELS="off",
        STEPSCOPE_SUMMARY_OUT=tmp_path / "summary",
    )
    assert check("checkpoint", job.report) is None
    assert analyze(tmp_path / "summary")["findings"][0]["sites"] == job.report["findings"][0]["sites"]


def test_a_job_that_hangs_says_where_it_stands(tmp_path):
    job = plant(tmp_path, "hang", "--seconds", 60, status=1, STEPSCOPE_STALL_AFTER="2s")
    assert check("hang", job.report) is None
    assert f"The job stands at planted.py:{line_of('hang')}" in job.report["findings"][0]["evidence"]


@pytest.mark.parametrize("fault", ["straggler", "barrier", "hang"])
def test_the_odd_rank_is_named_with_the_line_that_its_peers_are_not_at(tmp_path, fault):
    job = live(tmp_path, sys.executable, JOBS / "ranks.py", fault, STEPSCOPE_STALL_AFTER="2s")
    expected = "hang" if fault == "hang" else "straggler"
    site = next(finding for finding in job.report["findings"] if finding["id"] == expected)["sites"][0]
    assert (site["line"], site["reason"], site["ranks"]) == (
        line_of(fault, JOBS / "ranks.py"),
        "network",
        [1],
    )


def test_the_samples_give_the_same_line_as_the_stored_steps(dataset):
    again = analyze("--step-range", "step", dataset.out)["findings"][0]["sites"][0]
    stored = dataset.report["findings"][0]["sites"][0]
    assert again == {
        **stored,
        "share": pytest.approx(stored["share"], abs=0.02),
        "samples": pytest.approx(stored["samples"], rel=0.1),
    }


def test_the_user_can_say_whose_code_counts(tmp_path):
    program = """
import fractions, simgpu, time
until = time.monotonic() + 1
while time.monotonic() < until:
    fractions.Fraction(3**30000, 7**20000)
    simgpu.copy_to_gpu(1 << 20)
    for name in ("forward", "backward", "adam_update"):
        simgpu.launch(name, 500)
    simgpu.item()
"""
    job = live(tmp_path, sys.executable, "-c", program, STEPSCOPE_KERNELS="on")
    first = job.report["findings"][0]["sites"][0]
    assert (first["file"], first["line"]) == ("<string>", 5) and first["call"].endswith("__new__")
    assert analyze("--user-code", "fractions", job.out)["findings"][0]["sites"][0]["file"] == "fractions.py"


def test_no_source_text_is_stored(dataset):
    (file,) = dataset.out.glob("*.sqlite")
    assert b"planted.py" in file.read_bytes() and b"number * number" not in file.read_bytes()
    with sqlite3.connect(f"file:{file}?mode=ro", uri=True) as database:
        assert (
            database.execute(
                "SELECT sum(samples) FROM STEPSCOPE_STEP_STACKS WHERE occasion = 'input'"
            ).fetchone()[0]
            > 5
        )


def test_folded_stacks_hold_the_idle_time_under_the_planted_line(dataset):
    lines = [
        line.rsplit(" ", 1)
        for line in stepscope("export", "--format", "folded", dataset.out).stdout.splitlines()
    ]
    waited = sum(int(ns) for stack, ns in lines if stack.startswith("GPU idle;input;"))
    planted = sum(int(ns) for stack, ns in lines if f"(planted.py:{line_of('python')})" in stack)
    steps = [step for step in dataset.report["ranks"][0]["steps"] if not step["warmup"]]
    assert waited / 1e6 == pytest.approx(sum(step["idle_ms"]["input"] for step in steps), rel=0.02)
    assert planted > 0.8 * waited


def test_perfetto_gets_the_stacks_as_slices_that_nest(dataset):
    events = json.loads(stepscope("export", "--format", "perfetto", dataset.out).stdout)["traceEvents"]
    slices = [event for event in events if event.get("cat") == "host"]
    assert any(f"(planted.py:{line_of('python')})" in event["name"] for event in slices)
    assert len({event["tid"] for event in slices}) == 1, "a slice that does not nest gets a row of its own"


def test_compare_says_which_line_grew_against_a_run_or_its_baseline(tmp_path, healthy, dataset):
    stepscope("analyze", "--save-baseline", tmp_path / "slow.json", dataset.out)
    grown = json.loads(stepscope("compare", "--json", healthy.out, dataset.out).stdout)["sites"][0]
    gone = json.loads(stepscope("compare", "--json", tmp_path / "slow.json", healthy.out).stdout)["sites"][0]
    assert (grown["file"], grown["line"], grown["outcome"]) == ("planted.py", line_of("python"), "slower")
    assert gone["line"] == grown["line"] and gone["change_ms"] == pytest.approx(-grown["change_ms"], rel=1e-3)


def test_compare_names_a_workers_line_and_not_the_one_that_waits_for_it(tmp_path, healthy):
    job = plant(tmp_path, "slow_workers", "--seconds", 1, STEPSCOPE_KERNELS="on")
    grown = json.loads(stepscope("compare", "--json", healthy.out, job.out).stdout)["sites"][0]
    assert (grown["line"], grown["outcome"]) == (line_of("slow_workers"), "slower")


def test_the_page_draws_idle_time_by_stack(tmp_path, dataset):
    stepscope("report", "-o", tmp_path / "page.html", dataset.out)
    with chromium() as browser, opened(browser, tmp_path / "page.html") as page:
        place = f"planted.py:{line_of('python')}"
        assert place in page.locator(".finding code").first.inner_text()
        frame = page.locator(f"#idle button[aria-label*='{place}']").first
        assert frame.bounding_box()["width"] > 0.7 * page.locator("#idle .flame").bounding_box()["width"]
