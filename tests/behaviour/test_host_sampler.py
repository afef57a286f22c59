"""The samples that the shipped library takes of live Python jobs."""

import collections
import pathlib
import subprocess
import sys

import pytest
from support import product
from support.replay import SANITIZED, query
from support.sampled import JOBS, PYTHONS, SampledJob
from support.simulated import JOBS as OTHER_JOBS
from support.simulated import interpreter

REASONS = {
    "python": "python",
    "native": "native",
    "native_with_the_gil": "native",
    "collect": "gc",
    "sleep": "sleep",
    "lock": "lock",
    "pipe": "lock",
    "connection": "lock",
    "network": "network",
}
NAPS = """
import simgpu, time
simgpu.launch("kernel", 1)
time.sleep(0.3)
"""


def python(version):
    return interpreter(PYTHONS[version])


def commonest(reasons):
    """Other tests can take the job's CPU, which is then a true reason too."""
    return next(reason for reason, _ in reasons.most_common() if reason not in ("descheduled", "throttled"))


def alone_in(job, function):
    """The reasons of the samples in a function that reasons.py was told to run."""
    return collections.Counter(sample.reason for sample in job.samples if sample.functions[2:3] == [function])


@pytest.mark.parametrize("version", PYTHONS)
def test_stacks_equal_pythons_own_when_paused_and_are_possible_when_busy(tmp_path, version):
    job = SampledJob(tmp_path, python(version), JOBS / "stacks.py", STEPSCOPE_SAMPLING=2000)
    own, sampled = job.paused_stacks()
    assert len(own) == 26 and sampled == own
    chains = job.chains()
    assert chains["whole"] > 50 and chains["impossible"] < 0.01 * chains.total(), chains
    assert job.messages == []


@pytest.mark.parametrize("version", PYTHONS)
def test_each_way_to_spend_time_gets_its_reason(tmp_path, version):
    # Only the interpreter's own reasons depend on its version.
    names = [*REASONS] if version in ("3.10", "3.14") else ["python", "native", "collect"]
    others = ["collected_elsewhere", *([] if version.endswith("t") else ["gil"])]
    job = SampledJob(tmp_path, python(version), JOBS / "reasons.py", *names, *others)
    assert {name: commonest(alone_in(job, name)) for name in names} == {name: REASONS[name] for name in names}
    for name, reason, culprit in [("collected_elsewhere", "gc", "collect"), ("gil", "gil", "python")][
        : len(others)
    ]:
        held_up = [sample for sample in job.samples if name in sample.functions and sample.holder]
        blamed = [
            sample for sample in held_up if (sample.reason, sample.holder[-1].function) == (reason, culprit)
        ]
        assert len(blamed) > max(5, len(held_up) / 2), name


def test_a_write_to_the_disk_and_a_shared_cpu_get_their_reasons(tmp_path):
    job = SampledJob(tmp_path, sys.executable, JOBS / "reasons.py", "disk", "descheduled")
    reasons = job.reasons_in("descheduled")
    assert reasons["descheduled"] + reasons["throttled"] > reasons.total() / 2, reasons
    assert commonest(job.reasons_in("disk")) == ("native" if is_in_memory(tmp_path) else "disk")


def is_in_memory(folder):
    return subprocess.check_output(["stat", "-f", "-c", "%T", folder], text=True).strip() == "tmpfs"


@pytest.mark.parametrize("version", ["3.10", "3.14t"])
def test_workers_are_read_however_they_were_started_and_without_their_parents_frames(tmp_path, version):
    arguments = JOBS / "workers.py", "fork", "spawn", "forkserver"
    job = SampledJob(tmp_path, python(version), *arguments, urgent=True, STEPSCOPE_SAMPLING=200)
    for method, *pids in map(str.split, job.stdout.splitlines()):
        for pid in pids:
            samples = [sample for sample in job.samples if sample.thread == int(pid)]
            at_work = [sample for sample in samples if sample.functions == ["_worker_loop", "decode"]]
            assert len(at_work) >= 3, method
            assert {sample.process for sample in at_work} == {"worker"}
            # The count is 1 while only one has started, or is still alive. A third child is no worker.
            assert max(sample.workers for sample in at_work[len(at_work) // 2 :]) == 2
            assert not any("epoch" in sample.functions for sample in samples)


def test_workers_are_left_alone_while_the_job_does_not_wait_for_them(tmp_path):
    program = "import multiprocessing as m; pool = m.get_context('fork').Pool(1)" + NAPS
    job = SampledJob(tmp_path, sys.executable, "-c", program)
    naps = [
        index
        for index, sample in enumerate(job.samples)
        if sample.stack[-1:] == (("<string>", "<module>", 4),)
    ]
    assert {sample.process for sample in job.samples[naps[1] : naps[-1]]} == {"main"}


def test_autograds_thread_is_sampled_beneath_the_line_that_called_backward(tmp_path):
    program = """
import simgpu, time, torch
class Slow(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x * 2)
    backward = staticmethod(lambda _, gradient: time.sleep(0.05) or gradient * 2)
x = torch.ones(4).to(simgpu.torch_device()).requires_grad_()
for _ in range(30):
    Slow.apply(x).sum().backward()
"""
    job = SampledJob(tmp_path, interpreter("torch"), "-c", program, STEPSCOPE_SAMPLING=100)
    slow = [sample for sample in job.samples if sample.stack[-1:] == (("<string>", "Slow.<lambda>", 5),)]
    assert len(slow) >= 5 and {sample.stack[0].line for sample in slow} == {8}
    assert all("_engine_run_backward" in sample.functions for sample in slow)
    assert job.samples[0].thread not in {sample.thread for sample in slow}


def assert_unharmed(job):
    assert "results=right" in job.stdout
    assert any("last_turn" in sample.functions for sample in job.samples), "it still reads stacks at the end"


@pytest.mark.parametrize("version", PYTHONS)
def test_nothing_that_a_job_does_trips_the_sampler_up(tmp_path, version):
    job = SampledJob(tmp_path, python(version), JOBS / "chaos.py", 900, "return", STEPSCOPE_SAMPLING=3000)
    assert_unharmed(job)
    made = job.made_code()
    assert made["right"] > 10 and made["wrong"] <= max(0.01 * made["right"], 2), made


def test_a_job_whose_first_records_are_all_lost_still_gets_its_file(tmp_path):
    """Each thread takes a buffer of CUPTI's, and one flush brings back more of them than may wait."""
    program = """
import simgpu, threading
for _ in range(150):
    thread = threading.Thread(target=simgpu.launch, args=("kernel", 1))
    thread.start()
    thread.join()
"""
    assert SampledJob(tmp_path, sys.executable, "-c", program).samples


@pytest.mark.parametrize("ending", ["exec", "_exit"])
def test_a_job_may_end_in_the_middle_of_a_sample(tmp_path, ending):
    job = SampledJob(tmp_path, sys.executable, JOBS / "chaos.py", 900, ending, STEPSCOPE_SAMPLING=3000)
    assert "results=right" in job.stdout


@pytest.mark.sanitize
def test_the_sampler_reads_only_its_own_memory_amid_chaos_and_workers(tmp_path):
    """Names are not judged here: under TSan the job can replace its code twice within one sample."""
    (tmp_path / "chaos").mkdir()
    flags = ["--sanitized"] if SANITIZED else []
    assert_unharmed(SampledJob(tmp_path / "chaos", sys.executable, JOBS / "chaos.py", 900, "return", *flags))
    job = SampledJob(tmp_path, sys.executable, JOBS / "workers.py", "spawn", STEPSCOPE_SAMPLING=200)
    assert job.reasons_in("decode")["sleep"] > 0


def test_without_its_memory_file_it_reads_stacks_by_the_system_call(tmp_path):
    if "Seccomp:\t0" not in pathlib.Path("/proc/self/status").read_text():
        pytest.skip("these tests run under a seccomp filter")
    job = SampledJob(tmp_path, sys.executable, "-c", NAPS, forbid="/mem")
    assert job.messages == [] and job.reasons_in("<module>")["sleep"] > 0


UNKNOWN_VERSION = """
import ctypes, mmap
version = ctypes.c_ulong.in_dll(ctypes.pythonapi, "Py_Version")
page = ctypes.c_void_p(ctypes.addressof(version) & -mmap.PAGESIZE)
assert ctypes.CDLL(None).mprotect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC) == 0
version.value = 0x036300F0
"""


@pytest.mark.parametrize(
    ("prelude", "forbid", "cause"),
    [
        (UNKNOWN_VERSION, "", "is not one of CPython 3.10 to 3.14"),
        (
            "import sampler; sampler.kill_on_process_vm_readv()",
            "/mem",
            "does not let the process read its own",
        ),
    ],
    ids=["unknown version", "forbidding system"],
)
def test_where_stacks_cannot_be_read_it_says_so_once_and_still_gives_reasons(
    tmp_path, prelude, forbid, cause
):
    job = SampledJob(tmp_path, python("3.12"), "-c", prelude + NAPS, forbid=forbid)
    assert len(job.messages) == 1 and cause in job.messages[0]
    assert {sample.stack for sample in job.samples} == {()}
    assert "sleep" in {sample.reason for sample in job.samples}
    assert "no_stacks" in {warning["id"] for warning in product.analyze(job.out)["warnings"]}


def test_a_sandbox_that_hides_system_calls_still_gets_stacks_and_some_reasons(tmp_path):
    expected = {"python": "python", "collect": "gc", "lock": "lock", "sleep": "unknown"}
    job = SampledJob(
        tmp_path, sys.executable, JOBS / "reasons.py", *expected, forbid="/syscall /schedstat /io"
    )
    assert {name: commonest(alone_in(job, name)) for name in expected} == expected
    assert len(job.messages) == 1 and "does not say what a thread waits for" in job.messages[0]


def test_a_job_without_python_gets_reasons_and_no_warning(tmp_path):
    file = product.record("loader", tmp_path, "--speed", 1, mode="trace")
    assert query(file, "SELECT DISTINCT stack FROM STEPSCOPE_HOST_SAMPLES") == [(None,)]
    assert query(file, "SELECT count(*) FROM STEPSCOPE_HOST_SAMPLES WHERE reason != 'unknown'")[0][0] > 0
    assert "no_stacks" not in {warning["id"] for warning in product.analyze(file)["warnings"]}


@pytest.mark.parametrize("variables", [{"STEPSCOPE_SAMPLING": "off"}, {"STEPSCOPE_DELAY": "1h"}], ids=str)
def test_no_sample_and_no_frame_is_stored_when_the_user_wants_none(tmp_path, variables):
    job = SampledJob(tmp_path, sys.executable, OTHER_JOBS / "plain.py", "--steps", 5, **variables)
    assert job.samples == []
    assert query(job.file, "SELECT value FROM StringIds WHERE value LIKE 'frame%'") == []
