"""Seeded jobs with a fault and a second limit, each of which can also be run with the fault fixed.

The fixed job is run here like any other, so the truth owes nothing to the product's replay. This machine also
differs from the replay's: every duration jitters, and the latencies and the queue's depth are drawn.
"""

import collections
import random

from support.export import Export, ns

STEPS, SIDE, NCCL = 10, 14, 20
FINDINGS = {
    "precision": "tensor_cores_unused",
    "transfer": "exposed_transfer",
    "communication": "exposed_communication",
    "input": "input_stall",
    "host": "host_stall",
    "launch": "launch_overhead",
    "sync": "sync_stall",
    "allocator": "allocator_stall",
}


class Machine(Export):
    """Adds latencies, a queue that fills up, and waits between streams."""

    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)
        self.latency, self.gap = self.random.uniform(0.001, 0.004), self.random.uniform(0.001, 0.002)
        self.queue = collections.deque(maxlen=self.random.choice((1000, 1024, 2048)))

    def jitter(self, ms):
        return ms * self.random.uniform(0.9, 1.1)

    def enqueue(self, call, ms, stream):
        full = len(self.queue) == self.queue.maxlen
        self.call(call, max(self.jitter(0.005), self.queue[0] - self.now if full else 0))
        start = max(self.now + self.latency, self.free_at.get(stream, 0) + self.gap)
        self.free_at[stream] = start + self.jitter(ms)
        self.queue.append(self.free_at[stream])
        return round(start * 1e6), round(self.free_at[stream] * 1e6), 0, stream, self.correlation, self.pid

    def stream_waits(self, stream, other):
        self.call("cudaEventRecord_v3020", 0.001)
        self.call("cudaStreamWaitEvent_v3020", 0.001)
        self.free_at[stream] = max(self.free_at.get(stream, 0), self.free_at.get(other, 0))

    def wait(self, call, stream=7, own_ms=0.004):
        self.call(call, max(self.free_at.get(stream, 0) - self.now, 0) + own_ms)

    def read(self):
        self.copy(4, 0.002, to_device=False)
        self.wait("cudaStreamSynchronize_v3020")

    def blocking_read(self, stream):
        """A copy to pageable memory, whose own call does the waiting."""
        self.copy(4, 0.002, to_device=False, pinned=False, stream=stream)
        self.now = self.free_at[stream] + self.latency
        start, _, *rest = self.rows["CUPTI_ACTIVITY_KIND_RUNTIME"].pop()
        self.rows["CUPTI_ACTIVITY_KIND_RUNTIME"].append((start, ns(self.now), *rest))


class Twins:
    """`fault` is a key of FINDINGS. The second limit is the host's work, as launches or as a silence."""

    def __init__(self, seed, fault):
        draw = random.Random(seed)
        self.seed, self.fault = seed, fault
        self.kernels = draw.choice((40, 80, 160))
        self.compute = draw.uniform(4, 30)
        self.excess = self.compute * draw.uniform(0.4, 0.9 if fault in ("transfer", "communication") else 4)
        self.half_precision = 1  # The share of its time that an fp32 kernel keeps. The test sets it.
        hidden = fault in ("precision", "transfer", "communication")
        total = self.compute + self.excess
        self.host = (
            total - self.excess * draw.uniform(0.1, 0.45) if hidden else self.compute * draw.uniform(0.3, 1.5)
        )
        self.second = draw.choice(("launch", "input", "host") if hidden else ("launch",))
        if self.second == "launch":
            self.kernels = max(self.kernels, int(self.host / 0.7))
        if fault == "launch":
            self.kernels, self.host = 300, draw.uniform(10, 30)
            self.compute = self.host * draw.uniform(0.1, 0.6)
        self.reads_loss = not hidden and draw.random() < 0.5

    def run(self, fixed):
        """The recording, and the mean step once the job has settled."""
        job, ends = Machine(self.seed), []
        fault = None if fixed else self.fault
        for step in range(STEPS):
            since = job.now
            self.load(job, fault)
            self.model(job, fault)
            self.finish(job, fault)
            job.range(f"step {step}", since)
            ends.append(max(job.free_at.values()))
        job.synchronize()
        return job, (ends[-1] - ends[1]) / (STEPS - 2)

    def load(self, job, fault):
        job.pause(job.jitter(self.excess * (fault == "input") + 0.9 * self.host * (self.second == "input")))
        job.copy(1 << 20, 0.04)
        if self.fault == "transfer":
            job.copy(int(self.excess * 25e6), self.excess, stream=7 if fault else SIDE)

    def model(self, job, fault):
        fp32 = self.fault == "precision"
        work = (self.compute + self.excess) * (1 if fault else self.half_precision) if fp32 else self.compute
        pace = self.host * (1 if self.second == "launch" else 0.1) / self.kernels
        if self.fault == "launch" and not fault:
            job.gap = 0.0005
            job.pause(0.3)  # One graph's launch.
            job.free_at[7] = max(job.now, job.free_at[7]) + work + job.gap * self.kernels
            return
        for index in range(self.kernels):
            job.pause(job.jitter(max(pace - 0.005, 0)))
            # The first half is heavier, so the host gets ahead in it and falls behind in the second.
            share = (1.8 if index < self.kernels // 2 else 0.2) / self.kernels
            job.kernel("ampere_sgemm_128x64_nn" if fp32 else "sm90_xmma_gemm_bf16bf16_bf16f32", work * share)
            if index == self.kernels // 2:
                self.interrupt(job, fault)

    def interrupt(self, job, fault):
        if fault == "sync":
            job.read()
        if fault == "allocator":
            job.wait("cudaFree_v3020", own_ms=job.jitter(self.excess / 2))
            job.call("cudaMalloc_v3020", job.jitter(self.excess / 2))
        job.pause(job.jitter(self.excess * (fault == "host") + 0.9 * self.host * (self.second == "host")))

    def finish(self, job, fault):
        if self.fault == "communication":
            job.stream_waits(NCCL, 7)
            job.kernel("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", self.excess, stream=NCCL)
            if fault:
                job.stream_waits(7, NCCL)
        job.kernel("multi_tensor_apply_kernel<FusedAdam>", 0.05)
        if self.reads_loss and self.fault != "sync":
            job.read()
