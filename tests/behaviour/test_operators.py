"""Kernels by operator and module, from torch.profiler's events and from emit_nvtx's ranges."""

import json
import random
import sys

import pytest
from support.browser import chromium, opened
from support.export import Export, steps_of
from support.product import analyze, recording, stepscope
from support.simulated import live
from support.torch_job import AUTOGRAD, GEMM, MAIN, POINTWISE, TorchJob

N = 4096
PRODUCT = [[N, N], [N, N]]


def by_name(report, key="operators"):
    return {entry["name"]: entry for entry in report["ranks"][0][key]}


def work(report, key="operators"):
    return {name: pytest.approx(entry["work_ms"]) for name, entry in by_name(report, key).items()}


def forward(job, sequence):
    """Gives the two operators that autograd will come back to."""
    with job.python("nn.Module: Block_0", "model.py(10): forward"):
        with (
            job.python("nn.Module: Linear_3", "torch/nn/modules/linear.py(124): forward"),
            job.op("aten::linear", **sequence(0)),
            job.op("aten::mm", PRODUCT, **sequence(1)) as product,
        ):
            job.launch("Memset (Device)", 30, "gpu_memset", "cudaMemsetAsync")
            job.launch(GEMM, 400)
        # It makes no node, so it has the number of the next operator that does.
        with job.op("aten::detach", **sequence(2)):
            pass
        with job.python("nn.Module: Gate_0"), job.op("aten::mul", PRODUCT, **sequence(2)) as gate:
            job.launch(POINTWISE, 100)
        job.launch("fused_by_hand", 20)
    return product, gate


def training(links="sequence", product="aten::mm"):
    job = TorchJob()
    for step in range(6):

        def sequence(number, step=step, thread=0):
            known = links in ("sequence", "both")
            return {"Sequence_number": 10 * step + number, "Fwd_thread_id": thread} if known else {}

        with job.step(step), job.python("train.py(1): <module>"):
            made, gate = forward(job, sequence)
            made["name"] = product
            job.thread = AUTOGRAD
            for number, source, node, name, kernel, length in [
                (2, gate, "MulBackward0", "aten::mul", POINTWISE, 200),
                (1, made, "MmBackward0", product, GEMM, 800),
            ]:
                with job.op(node, **sequence(number, thread=1)) as target, job.op(name, PRODUCT):
                    job.launch(kernel, length)
                if links in ("flow", "both"):
                    job.link("s", 10 * step + number, source)
                    job.link("f", 10 * step + number, target)
            job.thread = MAIN
            job.synchronize()
    return job


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return training().save(tmp_path_factory.mktemp("trained") / "t.json")


def test_a_kernel_counts_once_for_its_innermost_operator_and_a_memset_for_none(trained):
    report = analyze(trained)
    assert list(work(report).items()) == [("aten::mm", 1.2), ("aten::mul", 0.3)]
    assert by_name(report)["aten::mm"]["calls"] == 2


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        *((links, {"Linear": 1.2, "Gate": 0.3, "Block": 0.02}) for links in ("sequence", "flow", "both")),
        ("none", {"Linear": 0.4, "Gate": 0.1, "Block": 0.02}),
    ],
)
def test_backward_work_goes_to_its_forward_operators_module_where_they_are_linked(tmp_path, links, expected):
    assert work(analyze(training(links).save(tmp_path / "t.json")), "modules") == expected


def test_the_order_of_the_events_makes_no_difference(tmp_path):
    job = training("both")
    ordered = analyze(job.save(tmp_path / "t.json"))
    random.Random(1).shuffle(job.events)
    assert analyze(job.save(tmp_path / "t.json")) == ordered


def test_rates_and_the_reachable_time_follow_from_shapes_and_the_gpu(trained):
    operators = by_name(analyze(trained))
    product, gate = operators["aten::mm"], operators["aten::mul"]
    assert product["tflops"] == pytest.approx(2 * 2 * N**3 / 1.2e-3 / 1e12)
    assert gate["gb_per_second"] == pytest.approx(2 * 3 * N * N * 2 / 0.3e-3 / 1e9, rel=1e-4)
    # An H100 peaks at 989 TFLOPS and 3,350 GB/s, of which 75% and 85% are taken to be reachable.
    assert product["reachable_ms"] == pytest.approx(2 * 2 * N**3 / (0.75 * 989e9), rel=0.01)
    assert gate["reachable_ms"] == pytest.approx(2 * 3 * N * N * 2 / (0.85 * 3350e6), rel=0.01)


def test_shapes_give_an_mfu_unless_the_user_gives_flops(trained):
    report = analyze(trained)
    seconds = report["ranks"][0]["step_ms"] / 1e3
    assert report["efficiency"]["flops_from_shapes"]
    assert report["efficiency"]["mfu"] == pytest.approx(2 * 2 * N**3 / seconds / 989e12, rel=0.001)
    given = analyze("--flops-per-step", "1e11", trained)["efficiency"]
    assert not given["flops_from_shapes"] and given["mfu"] == pytest.approx(
        1e11 / seconds / 989e12, rel=0.001
    )


@pytest.mark.parametrize(("unknown_us", "has_mfu"), [(90, True), (110, False)])
def test_an_mfu_needs_shapes_for_nine_tenths_of_the_matrix_work(tmp_path, unknown_us, has_mfu):
    job = TorchJob()
    for step in range(4):
        with job.step(step):
            with job.op("aten::mm", PRODUCT):
                job.launch(GEMM, 1000 - unknown_us)
            with job.op("mine::product", PRODUCT):
                job.launch(GEMM, unknown_us)
            job.synchronize()
    report = analyze(job.save(tmp_path / "t.json"))
    assert (report["efficiency"]["mfu"] is not None) == has_mfu
    assert by_name(report)["mine::product"]["tflops"] is None


def test_work_left_from_the_step_before_counts_at_the_rate_of_the_rest(tmp_path):
    job = TorchJob()
    with job.step(0):
        job.launch(GEMM, 1000)
        del job.events[-2]  # Its launch came before the trace began.
        for _ in range(3):
            with job.op("aten::mm", PRODUCT):
                job.launch(GEMM, 1000)
        job.synchronize()
    report = analyze(job.save(tmp_path / "t.json"))
    assert report["efficiency"]["tflops_per_gpu"] == pytest.approx(2 * N**3 / 1e9, rel=0.01)
    assert work(report) == {"aten::mm": 3}


IMAGES, FILTERS, MAPS, HEADS = [8, 16, 32, 32], [64, 16, 3, 3], [8, 64, 16, 16], [2, 512, 8, 64]
CONVOLUTION = 2 * (8 * 64 * 16 * 16) * (16 * 3 * 3)
ATTENTION = 4 * 2 * 8 * 512 * 512 * 64
COSTS = {  # Sizes, values, FLOPs, elements moved.
    "addmm": ([[512], [256, 128], [128, 512]], None, 2 * 256 * 128 * 512, 512 + 256 * 640 + 128 * 512),
    "bmm": ([[4, 256, 128], [4, 128, 512]], None, 8 * 256 * 128 * 512, 4 * (256 * 640 + 128 * 512)),
    "add_": ([[1000, 1], [1, 2000]], None, 2e6, 2e6 + 3000),
    "sum": ([[1000, 2000], []], None, 2e6, 2e6),
    "copy_": ([[1000, 2000], [1000, 2000]], None, None, 4e6),
    "cudnn_convolution": (
        [IMAGES, FILTERS, [], [], []],
        ["", "", "[1, 1]", "[2, 2]", "[1, 1]"],
        CONVOLUTION,
        2 * 131072 + 9216,
    ),
    "cudnn_convolution_transpose": ([MAPS, FILTERS], None, CONVOLUTION, None),
    "convolution_backward": (
        [MAPS, IMAGES, FILTERS, *[[]] * 8],
        [*[""] * 7, "False", "", "1", "[False, True, True]"],
        CONVOLUTION,
        2 * 131072 + 9216,
    ),
    "_flash_attention_forward": ([*[HEADS] * 3, *[[]] * 6], [*[""] * 8, "True"], ATTENTION / 2, 4 * 2**19),
    "_flash_attention_backward": (
        [*[HEADS] * 4, *[[]] * 8],
        [*[""] * 11, "False"],
        2.5 * ATTENTION,
        8 * 2**19,
    ),
    "index_select": ([[1000, 2000], [], [3]], None, None, None),
    "mm": ([[2**60, 2**60], [2**60, -1]], None, None, None),
}


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("mm", [[None, N], [N, N]]),
        ("mm", [[N + 0.5, N], [N, N]]),
        ("mm", [[10**30, 4], [4, 4]]),
        ("mm", [[N, N], [17, N]]),
        ("mm", [[10**5, 10**5]] * 2),
        ("add", [[-5, N], [N, N]]),
        ("cudnn_convolution", [[8, 64, 2, 2], [64, 64, 7, 7], [], [], []]),
    ],
    ids=["null", "fraction", "overflow", "mismatch", "no time for it", "negative", "filter too large"],
)
def test_shapes_that_cannot_be_give_work_but_no_rate(name, sizes, tmp_path):
    job = TorchJob()
    for step in range(4):
        with job.step(step):
            with job.op(f"aten::{name}", sizes, values=["", "", "[0, 0]", "[1, 1]", "[1, 1]"]):
                job.launch(GEMM, 1000)
            job.synchronize()
    (found,) = analyze(job.save(tmp_path / "t.json"))["ranks"][0]["operators"]
    assert (found["work_ms"], found["tflops"], found["gb_per_second"]) == (1, None, None)


def test_each_kind_of_operator_has_the_cost_that_its_shapes_imply(tmp_path):
    job = TorchJob()
    for step in range(4):
        with job.step(step):
            for name, (sizes, values, _, _) in COSTS.items():
                with job.op(f"aten::{name}", sizes, "float", values):
                    job.launch("kernel", 100)
            job.synchronize()
    found = by_name(analyze(job.save(tmp_path / "t.json")))
    for name, (_, _, flops, elements) in COSTS.items():
        entry = found[f"aten::{name}"]
        assert entry["tflops"] == (flops and pytest.approx(flops / 1e8, rel=1e-3)), name
        assert entry["gb_per_second"] == (elements and pytest.approx(4 * elements / 1e5, rel=1e-3)), name


def test_the_text_and_the_tables_agree_with_the_json(trained):
    text = " ".join(stepscope("analyze", "--kernels", trained).stdout.split())
    assert "operators aten::mm 79% of the kernels' work, aten::mul 20%" in text
    assert "modules Linear 79% of the kernels' work, Gate 20%" in text
    assert "1.2 ms 79% 2 371 us 229 168 aten::mm" in text
    rows = {
        name: stepscope("stats", "--report", name, "--format", "csv", trained).stdout.splitlines()[1]
        for name in ("operators", "modules", "shapes")
    }
    assert rows["operators"].startswith("0,aten::mm,2,1.2") and rows["modules"].startswith("0,Linear,2,1.2")
    assert rows["shapes"].startswith(f'0,aten::mm,"bf16[{N}, {N}] bf16[{N}, {N}]",12,7.2')


def test_the_page_plots_the_operators_and_keeps_their_names_as_text(tmp_path):
    hostile = "</script><img src=x onerror=alert(1)>"
    stepscope("report", "-o", tmp_path / "page.html", training(product=hostile).save(tmp_path / "t.json"))
    with chromium() as browser, opened(browser, tmp_path / "page.html") as page:
        assert hostile in page.inner_text("#operators tbody") and "Linear" in page.inner_text(
            "#modules tbody"
        )
        # The only operator with a rate does one operation for six bytes, at a fifth of the memory's peak.
        pointed = """(canvas) => {
          const { left, top, width, height } = canvas.getBoundingClientRect();
          for (let x = 0; x < width; x += 8) for (let y = 0; y < height; y += 8) {
            canvas.dispatchEvent(new PointerEvent("pointermove", { clientX: left + x, clientY: top + y }));
            if (!tooltip.node.hidden) return [tooltip.node.innerText, x / width, y / height];
          }
        }"""
        page.locator("#operators canvas").scroll_into_view_if_needed()
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        text, across, down = page.locator("#operators canvas").evaluate(pointed)
        assert "aten::mul" in text and "671" in text and across < 0.25 and down > 0.5


def emit_nvtx_job(gemm=GEMM):
    job, ids = Export(), iter(range(1, 10**6))

    def operator(label, body):
        since = job.now
        job.pause(0.001)
        body()
        job.range(label.format(next(ids)), since)

    def product():
        operator(
            f"aten::mm, op_id = {{}}, sizes = {PRODUCT}, input_op_ids = [(0,0)]",
            lambda: job.kernel(gemm, 0.4),
        )

    def step(number):
        operator(
            "nn.Module: Linear_0", lambda: operator(f"aten::linear, seq = {number}, op_id = {{}}", product)
        )
        operator(f"MmBackward0, seq = {number}, op_id = {{}}", product)
        operator("my_phase, op_id = {}", lambda: job.kernel(POINTWISE, 0.1))

    return steps_of(job, 8, step)


@pytest.mark.parametrize(
    "gemm", [GEMM, "nvjet_hsh_128x256_64x4_NNN", "nvjet_sm100_tst_64x8_64x16_4x1_v_bz_TNT"]
)
def test_emit_nvtx_gives_operators_whose_types_come_from_their_kernels(gemm, tmp_path):
    report = analyze(emit_nvtx_job(gemm).save(tmp_path / "t.sqlite"))
    assert work(report) == {"aten::mm": 0.8} and work(report, "modules") == {"Linear": 0.8}
    product = by_name(report)["aten::mm"]
    assert product["tflops"] == pytest.approx(2 * N**3 / 0.4e9)
    assert product["gb_per_second"] == pytest.approx(3 * N * N * 2 / 0.4e6, rel=1e-4)
    assert report["ranks"][0]["step_marker"] == "step #"
    assert set(by_name(report, "ranges")) == {"step #", "nn.Module: Linear_#", "my_phase"}


def test_emit_nvtxs_counters_do_not_reach_the_timeline(tmp_path):
    stepscope(
        "export",
        "--format",
        "perfetto",
        "-o",
        tmp_path / "out.json",
        emit_nvtx_job().save(tmp_path / "t.sqlite"),
    )
    names = {event.get("name") for event in json.loads((tmp_path / "out.json").read_text())["traceEvents"]}
    assert "aten::mm" in names and not [name for name in names if "op_id" in str(name)]


def test_an_operator_that_holds_all_the_work_is_not_taken_for_the_step(tmp_path):
    job = Export()
    for number in range(40):
        since = job.now
        for name in (GEMM, POINTWISE, "reduce_kernel"):
            job.kernel(name, 0.3)
        job.range(f"aten::_transformer_encoder_layer_fwd, op_id = {number}", since)
        job.synchronize()
    assert analyze(job.save(tmp_path / "t.sqlite"))["ranks"][0]["step_source"] == "period"


def test_the_agent_reads_emit_nvtx_with_shapes_that_never_repeat(tmp_path):
    script = f"""if True:
        import simgpu
        for step in range(30):
            with simgpu.nvtx_range(f"step {{step}}"):
                for i in range(200):
                    with simgpu.nvtx_range(f"aten::view, op_id = {{i}}, sizes = [[{{step}}, {{i}}]]"):
                        pass
                with simgpu.nvtx_range(f"aten::mm, seq = {{step}}, op_id = {{step}}, sizes = {PRODUCT}"):
                    simgpu.launch("{GEMM}", 2000)
                simgpu.synchronize()
    """
    report = live(tmp_path, sys.executable, "-c", script, STEPSCOPE_MODE="trace").report
    assert report["ranks"][0]["step_marker"] == "step #" and list(by_name(report)) == ["aten::mm"]
    assert by_name(report)["aten::mm"]["tflops"] == pytest.approx(2 * N**3 / 2e9, rel=0.01)


@pytest.mark.parametrize(
    ("name", "operators", "modules"),
    [
        ("timesformer", {"_softmax": 68.8, "bmm": 45.0, "mul": 15.6}, {"TimesformerSelfAttention": 136.0}),
        ("qwen", {"mul": 6.75, "mm": 6.59}, {"Qwen2Attention": 12.4, "Linear": 8.85, "Qwen2RMSNorm": 7.38}),
    ],
)
def test_real_traces_agree_with_a_separate_reading(name, operators, modules):
    report = analyze(recording(f"torch_profiler/{name}.json.gz"))
    found = {key: by_name(report)[f"aten::{key}"]["work_ms"] for key in operators}
    found |= {key: by_name(report, "modules")[key]["work_ms"] for key in modules}
    assert found == pytest.approx(operators | modules, rel=0.02)
