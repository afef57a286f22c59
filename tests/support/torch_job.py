"""Writes torch.profiler traces with operators, modules and Python calls. Times are in microseconds."""

import contextlib
import json

PID, MAIN, AUTOGRAD = 4242, 4242, 4250
H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0, "numSms": 132}
BF16 = "c10::BFloat16"
GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64"
POINTWISE = "void at::native::vectorized_elementwise_kernel<4, at::native::MulFunctor<c10::BFloat16>>(int)"


class TorchJob:
    """`now` is the host's clock. A kernel starts when it is launched, or when the one before it ends."""

    def __init__(self):
        self.events, self.callers = [], []
        self.now, self.free_at, self.thread, self.ids = 1e6, 0.0, MAIN, 0

    def new_id(self):
        self.ids += 1
        return self.ids

    @contextlib.contextmanager
    def span(self, category, name, arguments):
        event = {"ph": "X", "cat": category, "name": name, "pid": PID, "tid": self.thread, "ts": self.now}
        self.events.append(event)
        self.now += 1
        yield event
        self.now += 1
        event.update(dur=self.now - event["ts"], args=arguments)

    def step(self, number):
        return self.span("user_annotation", f"ProfilerStep#{number}", {})

    @contextlib.contextmanager
    def python(self, *names):
        """Calls, each inside the one before it."""
        with contextlib.ExitStack() as calls:
            for name in names:
                ids = {
                    "Python parent id": self.callers[-1] if self.callers else None,
                    "Python id": self.new_id(),
                }
                calls.enter_context(self.span("python_function", name, ids))
                self.callers.append(ids["Python id"])
                calls.callback(self.callers.pop)
            yield

    def op(self, name, sizes=None, dtype=BF16, values=None, **more):
        """The keywords' underscores stand for spaces."""
        arguments = {key.replace("_", " "): value for key, value in more.items()}
        if sizes is not None:
            arguments |= {"Input type": [dtype if size else "Scalar" for size in sizes], "Input Dims": sizes}
        if values is not None:
            arguments["Concrete Inputs"] = values
        return self.span("cpu_op", name, arguments)

    def link(self, phase, number, op):
        where = {key: op[key] for key in ("pid", "tid", "ts")}
        self.events.append({"ph": phase, "id": number, **where, "cat": "fwdbwd", "name": "fwdbwd"})

    def launch(self, name, length, category="kernel", call="cudaLaunchKernel", **more):
        arguments = {"correlation": self.new_id()}
        with self.span("cuda_runtime", call, arguments):
            start = max(self.now + 2, self.free_at)
        self.free_at = start + length
        arguments = {
            **arguments,
            "device": 0,
            "stream": 7,
            "grid": [1024, 1, 1],
            "block": [256, 1, 1],
            **more,
        }
        where = {"pid": 0, "tid": 7, "ts": start, "dur": length}
        self.events.append({"ph": "X", "cat": category, "name": name, **where, "args": arguments})

    def copy_batch(self):
        self.launch("Memcpy HtoD (Pinned -> Device)", 50, "gpu_memcpy", "cudaMemcpyAsync", bytes=2**20)

    def synchronize(self):
        with self.span("cuda_runtime", "cudaStreamSynchronize", {"correlation": self.new_id()}):
            self.now = max(self.now, self.free_at)

    def save(self, path):
        path.write_text(json.dumps({"deviceProperties": [H100], "traceEvents": self.events}))
        return path
