"""The Python package inside live jobs, on the simulated GPU."""

import json
import subprocess
import sys
import time

import pytest
from support import product
from support.simulated import JOBS, LOADINGS, interpreter, live

PACKAGE = product.ROOT / "python"
FIRST, TOKENS = 3900, 1000


def marked(folder, *arguments, python=sys.executable, **options):
    job = live(folder, python, JOBS / "marked.py", *arguments, PYTHONPATH=PACKAGE, **options)
    return job, json.loads(job.stdout)


def all_steps(rank):
    return sorted(rank["steps"] + rank["untraced_steps"], key=lambda step: step["start_ns"])


def finding(report, wanted):
    return next((one for one in report["findings"] if one["id"] == wanted), None)


@pytest.mark.parametrize("loading", LOADINGS)
def test_marks_made_before_cuda_starts_give_the_steps_however_the_agent_is_loaded(tmp_path, loading):
    job, printed = marked(tmp_path, loading=loading, STEPSCOPE_MODE="trace")
    (rank,) = job.report["ranks"]
    assert [step["job_step"] for step in rank["steps"]] == list(range(FIRST, printed["last"] + 1))
    assert {step["tokens"] for step in rank["steps"]} == {TOKENS}
    assert job.report["efficiency"]["tokens_per_second"] == pytest.approx(1000 * TOKENS / rank["step_ms"])
    assert {one["name"]: one["count"] for one in rank["ranges"]} == {"stepscope.step #": 1, "forward <é>": 2}


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"CUDA_INJECTION64_PATH": product.LIBRARY, "STEPSCOPE_DISABLE": 1},
        {"CUDA_INJECTION64_PATH": "/nowhere/libstepscope.so"},
        {"CUDA_INJECTION64_PATH": product.LIBRARY},  # CUDA never starts.
    ],
    ids=["absent", "disabled", "missing", "waiting"],
)
def test_marks_never_raise_and_need_nothing_but_the_standard_library(tmp_path, variables):
    script = """
import stepscope
class Unprintable:
    def __str__(self): raise ValueError
for odd in (None, -1, 2.5, float("nan"), "7", "seven", 10**30, [], Unprintable(), "\\ud800\\0"):
    with stepscope.step(odd, odd), stepscope.range(odd): pass
try:
    with stepscope.step(1), stepscope.range("load"): raise KeyError("the job's own")
except KeyError:
    print(stepscope.latest(), stepscope.scalars())
"""
    environment = product.environment(PYTHONPATH=PACKAGE, **variables)
    command = [interpreter("python3.10"), "-S", "-W", "error", "-c", script]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("{} {}\n", "", [])


def test_a_step_without_a_block_ends_where_the_next_begins(tmp_path):
    script = """
import simgpu, stepscope
for number in range(12):
    stepscope.step(float(number))
    for kernel in ("gemm", "gelu", "multi_tensor_apply_kernel<FusedAdamMathFunctor>"):
        simgpu.launch(kernel, 5000)
    simgpu.item()
"""
    job = live(tmp_path, sys.executable, "-c", script, PYTHONPATH=PACKAGE, STEPSCOPE_MODE="trace")
    assert [step["job_step"] for step in job.report["ranks"][0]["steps"]] == list(range(11))


def test_figures_come_before_the_warm_up_is_judged(tmp_path):
    """The analysis holds back a loop's first 64 steps, for up to 20 s. The first one here is warm-up."""
    script = """
import json, time, simgpu, stepscope
for number in range(60):
    with stepscope.step(number):
        simgpu.launch("gemm", 10_000)
        time.sleep(1.5 if number == 0 else 0)
        simgpu.launch("gemm", 240_000)
        simgpu.item()
    if "goodput" in stepscope.latest():
        break
print(json.dumps(stepscope.latest()))
"""
    latest = json.loads(live(tmp_path, sys.executable, "-c", script, PYTHONPATH=PACKAGE).stdout)
    assert latest["compute_ms"] == pytest.approx(250, rel=0.01)
    assert latest["goodput"] > 0.7, "with the warm-up it would be about a half"


@pytest.fixture(scope="module")
def left_on(tmp_path_factory):
    """A job that leaks 512 KiB of host memory in each step, and is traced in windows."""
    folder, began = tmp_path_factory.mktemp("left_on"), time.time_ns()
    variables = {"STEPSCOPE_SUMMARY_OUT": folder / "summary", "STEPSCOPE_BUDGET": "0.0001%"}
    job, printed = marked(
        folder, "--seconds", 12, "--until-figures", "--leak", 512, loading="LD_PRELOAD", **variables
    )
    return product.analyze(folder / "summary"), printed, (began, time.time_ns())


def test_a_summary_has_the_number_and_the_time_of_every_step_traced_or_not(left_on):
    report, printed, (began, ended) = left_on
    (rank,) = report["ranks"]
    assert rank["steps"] and rank["untraced_steps"]
    steps = all_steps(rank)
    numbers = [step["job_step"] + offset for step in steps for offset in range(step["count"])]
    assert numbers == list(range(numbers[0], printed["last"] + 1)) and numbers[0] <= FIRST + 1
    assert all(step["tokens"] == TOKENS * step["count"] for step in steps)
    assert all(began < step["unix_ns"] < ended for step in steps)


def test_the_job_gets_the_figures_that_analyze_gives(left_on):
    report, printed, _ = left_on
    latest, (rank,) = printed["latest"], report["ranks"]
    assert FIRST < latest["job_step"] <= printed["last"]
    assert latest["class"] == rank["class"]
    assert latest["step_ms"] == pytest.approx(rank["step_ms"], rel=0.2)
    assert latest["compute_ms"] == pytest.approx(24, rel=0.01)
    assert latest["goodput"] == pytest.approx(24e-3 * latest["tokens_per_second"] / TOKENS, rel=0.02)
    assert printed["scalars"][f"stepscope/class/{latest['class']}"] == 1


def test_a_summary_shows_host_memory_that_leaks(left_on):
    report, _, _ = left_on
    leak = finding(report, "memory_growth")
    amount, unit = leak["evidence"].removeprefix("Host memory has grown by ").split()[:2]
    assert float(amount) * {"KiB": 1, "MiB": 1024}[unit] == pytest.approx(512, rel=0.15)
    assert leak["time_left_ms"] > 0 and "Host memory is growing" in report["verdict"]["summary"]


@pytest.fixture(scope="module")
def frameworks(tmp_path_factory):
    """Both loops share a process, since importing them is most of the cost."""
    folder = tmp_path_factory.mktemp("frameworks")
    arguments = interpreter("torch"), JOBS / "frameworks.py", "hf", "lightning"
    variables = {"PYTHONPATH": PACKAGE, "STEPSCOPE_MODE": "trace", "HF_HUB_OFFLINE": 1}
    job = live(folder, *arguments, **variables)
    return json.loads(job.stdout.splitlines()[-1]), all_steps(job.report["ranks"][0])


@pytest.mark.parametrize(
    ("name", "prefix", "first", "tokens"), [("hf", "train/", 1001, 32), ("lightning", "", 5000, 4096)]
)
def test_a_framework_logs_our_figures_to_tensorboard_beside_its_loss(frameworks, name, prefix, first, tokens):
    logs, steps = frameworks
    losses = dict(logs[name][f"{prefix}loss"])
    for figure in ("step_ms", "compute_ms", "idle_ms", "goodput", "tokens_per_second"):
        values = dict(logs[name][f"{prefix}stepscope/{figure}"])
        # The first loop's figures may go stale just as the second begins, which leaves a gap.
        assert set(list(losses)[-2:]) <= set(values) <= set(losses) and min(values.values()) > 0
    classes = [values for tag, values in logs[name].items() if tag.startswith(f"{prefix}stepscope/class/")]
    assert sum(dict(values).get(max(losses), 0) for values in classes) == 1

    own = [step for step in steps if first <= step["job_step"] < first + 3000]
    assert [step["job_step"] for step in own] == list(range(first, first + len(own)))
    assert own[-1]["job_step"] >= max(losses)
    assert {step["tokens"] for step in own} == {tokens}
