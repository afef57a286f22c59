"""Real programs on the simulated GPU, racing the agent in real time. Causes are asserted, not times."""

import sys

import pytest
from support.simulated import JOBS, LOADINGS, interpreter, live

TORCH_CLASSES = {
    "none": "gpu_bound",
    "loader": "input_bound",
    "fork": "input_bound",
    "spawn": "input_bound",
    "item": "sync_bound",
    "tiny": "launch_bound",
}
PLAIN_CLASSES = {
    "none": "gpu_bound",
    "loader": "input_bound",
    "workers": "input_bound",
    "sync": "sync_bound",
    "launch": "launch_bound",
}


def assert_cause(job, bound):
    assert job.report["verdict"]["class"] == bound, job.report["verdict"]["summary"]
    assert len(list(job.out.glob("*.sqlite"))) == 1, "a loader's workers leave no file"
    assert not {"ring_full", "cupti_dropped", "bad_time", "too_late"} & {
        warning["id"] for warning in job.report["warnings"]
    }


@pytest.mark.parametrize("fault", TORCH_CLASSES)
def test_pytorch_gets_its_class_and_its_losses_however_the_agent_is_loaded(tmp_path, fault):
    job = interpreter("torch"), JOBS / "pytorch.py", fault
    losses = live(tmp_path, *job, loading=None).printed("losses")
    # PyTorch is slow to start, so the ways take turns, but for the job that forks under the agent.
    turn = list(TORCH_CLASSES).index(fault) % len(LOADINGS)
    for loading in LOADINGS if fault == "fork" else [LOADINGS[turn]]:
        (folder := tmp_path / loading).mkdir()
        profiled = live(folder, *job, "--seconds", 1, loading=loading, STEPSCOPE_KERNELS="on")
        assert_cause(profiled, TORCH_CLASSES[fault])
        assert profiled.printed("losses") == losses
        assert len(profiled.report["ranks"][0]["steps"]) == pytest.approx(
            int(profiled.printed("steps")), abs=2
        )


@pytest.mark.parametrize("python", ["python3.10", "python3.14"])
@pytest.mark.parametrize("fault", PLAIN_CLASSES)
def test_plain_python_gets_its_class_however_the_agent_is_loaded(tmp_path, fault, python):
    for loading in LOADINGS:
        (folder := tmp_path / loading).mkdir()
        job = interpreter(python), JOBS / "plain.py", "--fault", fault, "--steps", 15, "--no-nvtx"
        assert_cause(live(folder, *job, loading=loading, STEPSCOPE_KERNELS="on"), PLAIN_CLASSES[fault])


def test_run_prints_the_verdict_after_the_jobs_own_output(tmp_path):
    job = live(tmp_path, sys.executable, JOBS / "plain.py", "--fault", "loader", "--steps", 10)
    assert job.stdout.startswith("started\nsteps=10 ")
    assert "Input-bound: the GPU waits for data" in job.stderr
    assert job.report["ranks"][0]["gpu"] == "Simulated GPU"


def test_a_full_queue_blocks_the_launch_and_a_wait_releases_the_gil(tmp_path):
    program = """
import simgpu, threading, time
simgpu.synchronize()
began = time.monotonic()
for _ in range(1324):
    simgpu.launch("k", 1000)
print(f"launching={time.monotonic() - began}")
turns = []
threading.Thread(target=lambda: [turns.append(time.sleep(0.01)) for _ in range(10)]).start()
simgpu.synchronize()
print(f"all={time.monotonic() - began} turns={len(turns)}")
"""
    job = live(tmp_path, sys.executable, "-c", program, loading=None)
    assert float(job.printed("launching")) >= 0.3 and float(job.printed("all")) >= 1.324
    assert int(job.printed("turns")) >= 2


def test_a_forked_child_may_not_use_the_gpu_as_with_cuda(tmp_path):
    program = "import os, simgpu; simgpu.item(); os.wait() if os.fork() else simgpu.item()"
    assert (
        "RuntimeError: the GPU cannot be used in a child"
        in live(tmp_path, sys.executable, "-c", program).stderr
    )
