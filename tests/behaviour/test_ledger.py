"""Every second of a run is booked, and the figures are those of the job's own log."""

import itertools
import json
import re
import statistics

import pytest
from support import product, torch_trace
from support.export import Export
from support.loops import add_steps
from support.replay import replay

CHANGES = {
    "rare pauses": "pause=3:120@30%",
    "one long pause": "pause=15@60%",
    "a slowdown": "pause=0.015:1@70%",
}


def shares(rank):
    assert min(rank["time_ms"].values()) >= 0
    assert sum(rank["time_ms"].values()) == pytest.approx(rank["elapsed_ms"], abs=0.001)
    return {part: ms / rank["elapsed_ms"] for part, ms in rank["time_ms"].items()}


def findings(report):
    return {finding["id"]: finding for finding in report["findings"]}


def lengths_ms(job):
    return [(end - start) / 1e6 for start, end in itertools.pairwise(job.step_starts)]


def assert_agrees_with_the_log(job, rank):
    steady = lengths_ms(job)[2:]
    usual = statistics.median(steady)
    paused_ms = sum(ms - usual for ms in steady if ms > 1000)
    assert rank["step_count"] == pytest.approx(len(job.step_starts), rel=0.01)
    assert rank["step_ms"] == pytest.approx(usual, rel=0.03)
    assert shares(rank)["pauses"] == pytest.approx(paused_ms / rank["elapsed_ms"], abs=0.03)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("name", "flags"), [("healthy", ["--no-nvtx"]), ("launch", [])], ids=["traced, no nvtx", "calls, nvtx"]
)
def test_left_on_it_counts_and_times_every_step(tmp_path, name, change, flags):
    job = replay(tmp_path, name, "--loop", 60, *flags, cues=[CHANGES[change]], mode="monitor")
    assert_agrees_with_the_log(job, job.rank)
    expected = "drift" if change == "a slowdown" else "pauses"
    assert {"drift", "pauses", "slow_steps"} & set(findings(job.report)) == {expected}


@pytest.mark.parametrize("name", ["healthy", "launch"])
def test_a_steady_job_has_no_pauses_and_no_slowdown(tmp_path, name):
    job = replay(tmp_path, name, "--loop", 40, "--no-nvtx", mode="monitor")
    assert shares(job.rank)["pauses"] < 0.005
    assert not {"drift", "pauses", "slow_steps"} & set(findings(job.report))
    assert (job.rank["goodput"] is None) == (job.rank["budget_ms"] is None)


@pytest.fixture(scope="module")
def pausing(tmp_path_factory):
    """A GPU-bound job that pauses for a third of its run, in a file so small that its steps are thinned."""
    folder = tmp_path_factory.mktemp("pausing")
    options = {"STEPSCOPE_MAX_DISK": "2MiB", "STEPSCOPE_SUMMARY_OUT": folder / "summaries"}
    cues = ["pause=2:1000@15%"]
    job = replay(folder, "bandwidth", "--loop", 700, cues=cues, mode="monitor", loading="run", **options)
    assert job.one("SELECT max(count) FROM STEPSCOPE_STEPS") > 100
    return job


def test_pauses_lead_the_verdict_with_their_period_length_and_share(pausing):
    assert_agrees_with_the_log(pausing, pausing.rank)
    verdict, pauses = pausing.report["verdict"], findings(pausing.report)["pauses"]
    share = f"{shares(pausing.rank)['pauses']:.0%} of the run"
    assert verdict["class"] == "host_bound" and f"pauses for {share}" in verdict["summary"]
    assert not {"host work", "input"} & set(verdict["ruled_out"])
    assert re.match(rf"Every 1,000 steps \(6.\d+ s\) the job pauses for 2 s, .*{share}", pauses["evidence"])
    # The job's kernels can be fused too, which is a gain of its own.
    on_the_host = [finding for finding in pausing.report["findings"] if finding["id"] != "unfused_kernels"]
    gains = sum(finding["recoverable_ms"] or 0 for finding in on_the_host)
    assert gains * pausing.rank["step_count"] == pytest.approx(pausing.rank["time_ms"]["pauses"], rel=0.01)


def test_a_summary_the_text_and_watch_give_the_same_ledger(pausing):
    summary = product.analyze(pausing.out.parents[1] / "summaries")["ranks"][0]
    for field in ("time_ms", "goodput", "step_count"):
        assert summary[field] == pytest.approx(pausing.rank[field])
    line = re.search(r"\S+ s: start-up .*", product.stepscope("analyze", pausing.file).stdout)[0]
    assert f"pauses {shares(summary)['pauses']:.0%}" in line and f"for {summary['goodput']:.0%} of" in line
    assert line in product.stepscope("watch", "--once", pausing.out).stdout


def test_a_slowdown_is_dated_and_counted_once_and_the_means_are_of_all_steps(tmp_path):
    job = replay(tmp_path, "healthy", "--loop", 80, cues=["pause=0.03:1@70%"], mode="monitor", loading="run")
    assert_agrees_with_the_log(job, job.rank)
    steady = lengths_ms(job)[2:]
    assert sum(job.rank["budget_ms"].values()) == pytest.approx(statistics.mean(steady), rel=0.02)
    drift, epoch = findings(job.report)["drift"], job.rank["epoch_ns"]
    began = next(step for step, ms in enumerate(lengths_ms(job)) if step > 10 and ms > 45)
    assert drift["since_step"] == pytest.approx(began, abs=3)
    assert epoch + drift["since_ns"] == pytest.approx(job.step_starts[began], abs=0.2e9)
    assert drift["evidence"].startswith(f"At step {drift['since_step']}, ")
    gains = sum(finding["recoverable_ms"] or 0 for finding in job.report["findings"])
    assert gains == pytest.approx(statistics.mean(steady) - statistics.median(steady), rel=0.15)
    compared = json.loads(product.stepscope("compare", "--json", job.file, job.file).stdout)["after"]
    assert compared["budget_ms"] == pytest.approx(job.rank["budget_ms"], abs=0.5)


def test_the_gate_counts_pauses_that_fall_between_windows(tmp_path):
    before, after = (
        replay(tmp_path, "bandwidth", "--loop", 500, cues=cues, mode="monitor")
        for cues in ([], ["pause=2:700@15%"])
    )
    result = product.stepscope("compare", "--json", "--fail-above", 5, before.file, after.file, status=1)
    steps = lengths_ms(after)[2:]
    assert json.loads(result.stdout)["step"]["after_ms"] == pytest.approx(statistics.mean(steps), rel=0.03)


@pytest.mark.parametrize(
    ("cue", "expected"), [("pause=15@10%", "host_bound"), ("pause=3.5@85%", "gpu_bound")], ids=["old", "new"]
)
def test_live_views_weigh_a_rare_pause_against_the_whole_run(tmp_path, cue, expected):
    cues = [cue, f"shell=cp -r {tmp_path}/metrics {tmp_path}/seen@99%"]
    options = {"STEPSCOPE_PROMETHEUS_DIR": tmp_path / "metrics"}
    job = replay(tmp_path, "bandwidth", "--loop", 1200, cues=cues, mode="monitor", **options)
    assert job.report["verdict"]["class"] == expected
    shown = product.stepscope("watch", "--once", job.out).stdout
    assert f" {expected}," in shown
    assert re.search(r"pauses for \d+% of the run", job.report["verdict"]["summary"])[0] in shown
    (metrics,) = (tmp_path / "seen").glob("*.prom")
    assert re.search(rf'^stepscope_class{{.*class="{expected}".*}} 1$', metrics.read_text(), re.M)


@pytest.mark.parametrize("killed_at", [25, 45], ids=["while the loop is learned", "later"])
def test_a_killed_job_keeps_its_ledger(tmp_path, killed_at):
    cues = ["pause=10@8", f"signal=9@{killed_at}"]
    job = replay(tmp_path, "bandwidth", "--loop", 1200, cues=cues, mode="monitor")
    assert job.rank["time_ms"]["pauses"] == pytest.approx(10_000, rel=0.01)
    assert job.rank["time_ms"]["unobserved"] < 4000 and job.rank["goodput"] > 0


def test_a_hang_is_stalled_time_and_a_delay_is_unobserved(tmp_path):
    options = {"STEPSCOPE_DELAY": "4s", "STEPSCOPE_KERNELS": "on"}
    job = replay(tmp_path, "bandwidth", "--loop", 300, cues=["never-ends=400@90%"], mode="monitor", **options)
    assert shares(job.rank)["stalled"] > 0.95
    assert job.rank["time_ms"]["unobserved"] >= 4000 > 1000 > job.rank["time_ms"]["startup"]


@pytest.mark.parametrize(
    "name", ["own/format1_monitor.sqlite.xz", "own/format1_trace.sqlite.xz", "nsys/loader.sqlite.xz"]
)
def test_files_of_the_release_and_of_nsys_have_a_ledger(name):
    rank = product.analyze(product.recording(name))["ranks"][0]
    steady = [step for step in rank["steps"] if not step["warmup"]]
    assert shares(rank)["pauses"] == 0 and rank["step_count"] == 12
    assert rank["time_ms"]["startup"] == pytest.approx(steady[0]["start_ns"] / 1e6)
    assert rank["time_ms"]["steps"] == pytest.approx(sum(step["length_ms"] for step in steady))
    computed = sum(step["budget_ms"]["compute"] for step in rank["steps"])
    assert rank["goodput"] == pytest.approx(computed / rank["elapsed_ms"], abs=1e-5)


def test_a_torch_profiler_trace_has_a_ledger(tmp_path):
    (tmp_path / "trace.json").write_text(torch_trace.trace())
    rank = product.analyze(tmp_path / "trace.json")["ranks"][0]
    assert rank["elapsed_ms"] == pytest.approx(80, abs=0.1) and rank["step_count"] == 8
    assert rank["goodput"] == pytest.approx(0.2, abs=0.001) and shares(rank)["steps"] > 0.7


def test_with_no_loop_the_active_span_is_booked_and_no_step_is_counted(tmp_path):
    export = Export()
    export.pause(100)
    export.kernel("only", 300)
    export.synchronize()
    rank = product.analyze(export.save(tmp_path / "once.sqlite"))["ranks"][0]
    assert rank["step_count"] == 0 and rank["time_ms"]["steps"] == pytest.approx(300)
    assert rank["goodput"] == pytest.approx(shares(rank)["steps"], abs=1e-5)


def test_from_and_to_choose_the_time_that_is_booked(tmp_path):
    export = add_steps(Export(), 200)
    export.pause(3000)
    trace = add_steps(export, 200).save(tmp_path / "loop.sqlite")
    rank = product.analyze("--from", "1s", "--to", "4s", trace)["ranks"][0]
    assert rank["elapsed_ms"] == 3000 and rank["step_count"] == len(rank["steps"])
    assert shares(rank) == pytest.approx(
        {"startup": 0, "steps": 1 / 3, "pauses": 2 / 3, "stalled": 0, "unobserved": 0}, abs=0.01
    )
