"""The checks, most important first. Each takes a Machine, and may return a line about what it measured."""

import dataclasses
import functools
import socket
import time
from collections.abc import Callable

from gpu import rules
from gpu.machine import NotRun

DEFAULT_PARTS = ["1", "2", "3", "4", "5", "6", "7"]
PARTS = [*DEFAULT_PARTS, "gains", "cost", "cost-sampler", "cost-counters", "cost-others", "parity"]
INJECTION, PRELOAD = "CUDA_INJECTION64_PATH", "LD_PRELOAD"
CLASSES = {
    "none": "gpu_bound",
    "loader": "input_bound",
    "workers": "input_bound",
    "launch": "launch_bound",
    "sync": "sync_bound",
    "pageable": "transfer_bound",
    "allocator": "allocator_bound",
}
# A budget of 100% keeps the agent from opening and closing windows by itself.
ALWAYS_TRACING = {"kernels": "on", "budget": "100%"}
ROUNDS = 3


@dataclasses.dataclass
class Check:
    part: str
    title: str
    seconds: int  # It is not begun with less time left than this.
    run: Callable


ALL = []


def check(part, title, seconds, cases=((),)):
    """Registers a function once for each of `cases`, whose values also fill in the title."""

    def register(function):
        for case in cases:
            run = functools.partial(lambda machine, case: function(machine, *case), case=case)
            ALL.append(Check(part, title.format(*case), seconds, run))
        return function

    return register


def recording(machine, out="out"):
    return rules.only_file(machine.folder / out)


@check(
    "1",
    "`{}` in trace mode, by {}",
    20,
    [("none", INJECTION), ("workers", PRELOAD), ("launch", PRELOAD), ("sync", INJECTION)],
)
def verdict_in_trace_mode(machine, fault, loading):
    output = machine.run(machine.training(fault, "--steps", 20), machine.agent(loading, mode="trace"))
    rules.assert_no_warning(output)
    rules.assert_complete(recording(machine), rules.printed("steps", output))
    return rules.assert_verdict(recording(machine), CLASSES[fault])


@check("1", "`{}` in monitor mode, by {}", 25, [("none", PRELOAD), ("workers", INJECTION)])
def monitor_goes_on_to_kernels(machine, fault, loading):
    rules.assert_no_warning(machine.run(machine.training(fault, "--seconds", 7), machine.agent(loading)))
    rules.assert_no_loss(recording(machine))
    return rules.assert_verdict(recording(machine), CLASSES[fault])


@check("1", "`sync` under `stepscope run`", 20)
def verdict_under_run(machine):
    job = machine.training("sync", "--seconds", 2)
    output = machine.run([rules.STEPSCOPE, "run", "--quiet", "-o", "out", "--", *job])
    rules.assert_no_warning(output)
    return rules.assert_verdict(recording(machine), "sync_bound")


@check("2", "a host that is busy launching gets its calls followed, and no kernel traced", 25)
def calls_only(machine):
    if not machine.traces_calls:
        raise NotRun("it needs CUPTI 12.5 or later")
    output = machine.run(machine.training("launch", "--seconds", 7), machine.agent())
    rules.assert_no_warning(output, "kernels are not traced")
    # The calls prove a class only while the host never stops launching, which a shared machine may not allow.
    assert machine.simulated or rules.count_kernels(recording(machine)) == 0, "kernels were traced"
    found, own = rules.analyze(recording(machine))["ranks"][0]["step_ms"], rules.printed("step_ms", output)
    # Ours is a median of part of the run, and the job's own figure is a mean of all of it.
    assert found and 0.5 < found / own < 1.5, f"steps of {found} ms were found, and the job measured {own}"
    verdict = rules.analyze(recording(machine))["verdict"]
    assert verdict["class"] in ("launch_bound", "unknown"), f"not launch_bound, but: {verdict['summary']}"
    return verdict["summary"]


def switch(machine, job, request, ranks=1):
    """Asks for a pause or a resume, and waits until every rank has acted on it."""
    machine.control(request)
    wanted = ["nothing" if request == "pause" else "gpu"] * ranks
    files = list((machine.folder / "out").glob("*.sqlite"))
    job.wait_until(lambda: [rules.coverage(file) for file in files] == wanted, f"the {request}")


def wait_for_start(machine, job, ranks=1):
    files = machine.folder.glob
    job.wait_until(lambda: "started" in job.output and len(list(files("out/*.sqlite"))) == ranks, "its start")


@check(
    "3",
    "kernels match their launches in each of ten windows: {}",
    50,
    [("eager", "loader"), ("as a CUDA graph", "graph")],
)
def ten_windows(machine, _, fault):
    if not machine.switches:
        raise NotRun("CUPTI before 13.0 Update 1 is not switched")
    job = machine.start(machine.training(fault, "--seconds", 600), machine.agent(**ALWAYS_TRACING))
    wait_for_start(machine, job)
    for request in ["pause", "resume"] * 9 + ["pause"]:
        switch(machine, job, request)
    time.sleep(1)  # For the last window's records.
    assert job.process.poll() is None, f"the job died: {job.output.strip()[-300:]}"
    job.kill()
    rules.assert_no_warning(job.output)
    file = recording(machine)
    shares = [rules.share_matched(file, window) for window in rules.windows(file)]
    assert len(shares) == 10, f"there are {len(shares)} windows"
    matched = f"matched {', '.join(f'{share:.0%}' for share in shares)}"
    if fault == "graph" and "wrong_launch_ids" in [
        warning["id"] for warning in rules.analyze(file)["warnings"]
    ]:
        assert shares[0] >= 0.99 > min(shares), f"{matched}, and yet stepscope distrusts the ids"
        return f"{matched}; this CUPTI gives graphs wrong ids after the first window, and stepscope noticed"
    assert min(shares) >= 0.99, matched
    return matched


@check("4", "two NCCL ranks, one of them late, with a pause and a resume", 45)
def two_ranks(machine):
    machine.require_real()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shared = dict(
        WORLD_SIZE=2, LOCAL_RANK=0, MASTER_ADDR="127.0.0.1", MASTER_PORT=port, NCCL_SOCKET_IFNAME="lo"
    )
    shared.update(machine.agent(**ALWAYS_TRACING, job_id="check"))
    job = machine.training("ddp_straggler", "--steps", 80)
    # With a host id each, NCCL takes the ranks for separate machines and lets them share the GPU.
    ranks = [machine.start(job, dict(shared, RANK=rank, NCCL_HOSTID=f"h{rank}")) for rank in (0, 1)]
    wait_for_start(machine, ranks[0], ranks=2)
    time.sleep(3)
    for request in ("pause", "resume"):
        switch(machine, ranks[0], request, ranks=2)
    for rank in ranks:
        rules.assert_no_warning(rank.finish())
    return rules.assert_verdict(machine.folder / "out", "straggler", stragglers=[1])


@check("5", "torch.profiler takes over, and gets its whole trace", 45)
def profiler_with_cuda(machine):
    machine.require_real()
    job = machine.training("none", "--steps", 30, "--warmup", 100, "--torch-profiler")
    alone, beside = machine.run(job), machine.run(job, machine.agent(**ALWAYS_TRACING))
    rules.assert_no_warning(beside, "stands down")
    counts = [rules.printed("profiler_records", output) for output in (alone, beside)]
    assert counts[0] == counts[1] > 0, (
        f"it got {counts[1]:.0f} records, and {counts[0]:.0f} without stepscope"
    )
    return rules.assert_verdict(recording(machine), "gpu_bound")


@check("5", "after a CPU-only torch.profiler, the job's memory stays bounded", 55)
def profiler_without_cuda(machine):
    machine.require_real()
    # This job makes about 10 MiB of records a second.
    job = machine.training("launch", "--seconds", 35, "--warmup-seconds", 3, "--cpu-profile")
    output = machine.run(job, machine.agent(**ALWAYS_TRACING))
    rules.assert_no_warning(output, "stands down", "is now off")
    grown = rules.printed("grown_mib", output)
    assert grown < 256, f"the job grew by {grown:.0f} MiB"
    assert grown < 64 or "is now off" in output, f"the job grew by {grown:.0f} MiB, and stepscope did not act"
    return f"it grew by {grown:.0f} MiB"


@check("6", "`{}` in JAX", 25, [("none",), ("loader",)])
def jax(machine, fault):
    machine.require_real()
    job = machine.training(fault, "--steps", 100, framework="jax")
    rules.assert_no_warning(machine.run(job, machine.agent(kernels="on")))
    return rules.assert_verdict(recording(machine), CLASSES[fault])


@check(
    "6",
    "{} counters show what limits `{}`",
    20,
    [
        ("gpm", "bandwidth", "memory"),
        ("pm", "latency", "latency"),
        ("dcgm", "arithmetic", "compute"),
        ("gpm", "fp32", "compute"),
    ],
)
def counters(machine, source, fault, limit):
    machine.require_program("dcgmi") if source == "dcgm" else machine.require_real()
    job = (
        machine.training(fault, "--seconds", 5)
        if fault == "fp32"
        else machine.sample("kernel_limits", fault, 1000)
    )
    output = machine.run(job, machine.agent(mode="trace", counters=source))
    for refusal in (
        "has no GPM",
        "keeps the GPU's counters for root",
        "another program holds",
        "needs CUPTI 12.8",
    ):
        if refusal in output:
            raise NotRun(next(line for line in output.splitlines() if refusal in line))
    rules.assert_no_warning(output)
    rules.assert_verdict(recording(machine), "gpu_bound", limit)


@check("6", "`{}` in plain CUDA, with every kernel counted", 10, [("pageable",), ("allocator",)])
def plain_cuda(machine, fault):
    output = machine.run(machine.sample("train_loop", fault, 40), machine.agent(mode="trace"))
    rules.assert_no_warning(output)
    rules.assert_complete(recording(machine), 40, rules.printed("kernels", output))
    return rules.assert_verdict(recording(machine), CLASSES[fault])


@check(
    "7",
    "`{}` is traced to its line, with the reason `{}`",
    25,
    [("loader", "sleep"), ("workers", "sleep"), ("sync", "gpu")],
)
def planted_line(machine, fault, reason):
    machine.require_real()
    job = machine.training(fault, "--seconds", 5)
    rules.assert_no_warning(machine.run(job, machine.agent(kernels="on", sampling="100Hz")))
    return rules.assert_first_site(rules.analyze(recording(machine)), job[1], f"planted: {fault}", reason)


@check(
    "gains",
    "`{}` gets {}, and about the gain of its real fix",
    60,
    [
        ("eager", "unfused_kernels"),
        ("fp32", "tensor_cores_unused"),
        ("attention", "unfused_attention"),
        ("tf32", "tf32_matrices"),
        ("optimizer", "unfused_optimizer"),
        ("layout", "layout_conversions"),
        ("alignment", "unaligned_shapes"),
    ],
)
def predicted_gain(machine, fault, finding):
    machine.require_real()
    job = machine.training(fault, script="pairs")
    rules.assert_no_warning(machine.run(job, machine.agent(mode="trace")))
    fixed_ms = rules.printed("step_ms", machine.run([*job, "--fixed"]))
    return rules.assert_gain(rules.analyze(recording(machine)), finding, fixed_ms)


def cost(machine, plain, traced):
    """The median cost in percent, and a line. Each of the two is a command with its variables."""

    def step_ms(command, variables):
        output = machine.run(command, variables)
        rules.assert_no_warning(output, "kernels are not traced")
        return rules.printed("step_ms", output)

    low, median, high = rules.paired_cost(lambda: step_ms(*plain), lambda: step_ms(*traced), ROUNDS)
    return median, f"{median:+.1f}% (quartiles {low:+.1f} and {high:+.1f}, of {ROUNDS} pairs)"


def timed(machine, fault, seconds=5):
    """Its warm-up outlasts the agent's first look at it."""
    machine.require_real()
    return machine.training(fault, "--warmup-seconds", 6, "--seconds", seconds)


# Once kernels have been traced, CUPTI alone leaves a host-bound job up to 8% slower.
@check(
    "cost",
    "monitor on `{}` with --kernels {} costs at most {}%",
    130,
    [("none", "auto", 1), ("launch", "auto", 2), ("launch", "on", 10)],
)
def cost_of_monitor(machine, fault, kernels, target):
    job = timed(machine, fault)
    median, line = cost(machine, (job, {}), (job, machine.agent(kernels=kernels)))
    assert median <= target, line
    return line


@check("cost-sampler", "sampling the host takes at most 0.5% of a core on `launch`", 45)
def sampler_share(machine):
    job = machine.start(timed(machine, "launch", seconds=600), machine.agent())
    job.wait_until(lambda: "started" in job.output, "its start")
    shares = rules.core_shares(job.process.pid, seconds=20)
    ours = {name: share for name, share in shares.items() if name.startswith("stepscope")}
    line = ", ".join(f"{name} {share:.2%}" for name, share in sorted(ours.items()))
    assert 0 < ours.get("stepscope-host", 0) <= 0.005, line
    return line


@check("cost-sampler", "sampling the host slows `launch` by at most 2%", 130)
def cost_of_sampler(machine):
    job = timed(machine, "launch")
    median, line = cost(machine, (job, machine.agent(sampling="off")), (job, machine.agent()))
    assert median <= 2, line
    return line


@check("cost-counters", "{} counters cost at most 1%", 130, [("gpm",), ("pm",), ("dcgm",)])
def cost_of_counters(machine, source):
    machine.require_program("dcgmi") if source == "dcgm" else machine.require_real()
    job = timed(machine, "none")
    without, with_source = (machine.agent(kernels="on", counters=name) for name in ("off", source))
    median, line = cost(machine, (job, without), (job, with_source))
    assert median <= 1, line
    return line


def under_nsys(machine, job):
    machine.require_program("nsys")
    return [
        "nsys",
        "profile",
        "--trace=cuda,nvtx",
        "--sample=none",
        "--force-overwrite=true",
        "-o",
        "theirs",
        *job,
    ]


@check("cost-others", "for comparison, the cost of {} on `launch`", 130, [("torch.profiler",), ("nsys",)])
def cost_of_another_profiler(machine, tool):
    machine.require_real()
    job = machine.training("launch", "--steps", 100, "--warmup", 50)
    profiled = under_nsys(machine, job) if tool == "nsys" else [*job, "--torch-profiler"]
    median, line = cost(machine, (job, {}), (profiled, {}))
    assert median > -2, (
        f"{line}: a profiler cannot speed a job up, so this machine is too noisy to measure on"
    )
    return line


@check("parity", "our recording of {} equals that of nsys", 60, [("plain CUDA",), ("PyTorch",)])
def parity(machine, kind):
    job = machine.training("loader") if kind == "PyTorch" else machine.sample("train_loop", "loader", 40)
    machine.run(under_nsys(machine, job))
    rules.assert_no_warning(machine.run(job, machine.agent(mode="trace")))
    rules.stepscope("compare", "--parity", recording(machine), machine.folder / "theirs.nsys-rep")
