"""The job's own step numbers, and memory that grows, in recordings of every kind."""

import csv
import io

import pytest
from support import browser, product, torch_trace
from support.edits import edit
from support.export import Export
from support.replay import replay

EPOCH_NS = 1_790_000_000 * 10**9


def labelled(folder, labels, kernel_ms=2):
    job = Export(epoch_ns=EPOCH_NS)
    for label in labels:
        since = job.now
        for kernel in ("embed", "gemm", "multi_tensor_apply_kernel<FusedAdamMathFunctor>"):
            job.kernel(kernel, kernel_ms)
        job.synchronize()
        job.range(label, since)
    return job.save(folder / "job.sqlite")


def job_steps(*arguments):
    return [step["job_step"] for step in product.analyze(*arguments)["ranks"][0]["steps"]]


def test_labels_number_the_steps_in_the_json_the_csv_and_the_page(tmp_path):
    numbers = list(range(3922, 3942, 2))
    path = labelled(tmp_path, [f"epoch 3, step {number}/5000" for number in numbers])
    steps = product.analyze(path)["ranks"][0]["steps"]
    expected = [(number, EPOCH_NS + step["start_ns"]) for number, step in zip(numbers, steps)]
    assert [(step["job_step"], step["unix_ns"]) for step in steps] == expected and len(steps) == len(numbers)
    rows = csv.DictReader(io.StringIO(product.stepscope("export", "--format", "csv", "-o", "-", path).stdout))
    assert [(int(row["job_step"]), int(row["unix_ns"])) for row in rows] == expected

    product.stepscope("report", "-o", tmp_path / "page.html", path)
    with (
        browser.chromium() as chromium,
        browser.opened(chromium, tmp_path / "page.html", timezone_id="UTC") as page,
    ):
        browser.settled(page.locator("#steps canvas").first).hover(position={"x": 70, "y": 150})
        tooltip = page.inner_text("#tooltip:visible")
        assert "Step 3,922" in tooltip and "2026-09-21 14:13:20 UTC" in tooltip


def test_marks_that_begin_after_the_loop_was_learned_take_over(tmp_path):
    labels = [f"stepscope.step {number}" if number >= 150 else "work" for number in range(400)]
    assert job_steps(labelled(tmp_path, labels, kernel_ms=100))[-240:] == list(range(160, 400))


def test_a_count_may_start_again_in_each_epoch(tmp_path):
    assert job_steps(labelled(tmp_path, [f"iter_{step % 4}" for step in range(12)])) == [0, 1, 2, 3] * 3


@pytest.mark.parametrize("labels", [["step"] * 8, ["resnet50"] * 8, [f"length {n}" for n in "83928171"]])
def test_a_number_that_does_not_count_up_is_no_step_number(tmp_path, labels):
    assert set(job_steps(labelled(tmp_path, labels))) == {None}


@pytest.mark.parametrize("column", ["int64Value", "uint64Value", "int32Value", "uint32Value"])
def test_an_nvtx_payload_numbers_the_steps(tmp_path, column):
    path = labelled(tmp_path, ["step"] * 6)
    edit(path, f"ALTER TABLE NVTX_EVENTS ADD {column}; UPDATE NVTX_EVENTS SET {column} = 100 + rowid")
    assert job_steps(path) == list(range(101, 107))


def test_torch_profilers_steps_keep_their_numbers(tmp_path):
    (path := tmp_path / "trace.json").write_text(torch_trace.trace().replace("Step#", "Step#1"))
    assert job_steps(path) == list(range(10, 18))


def test_gpu_memory_that_leaks_is_given_the_time_that_it_has_left(tmp_path):
    job = replay(tmp_path, "loader", "--loop", 30, cues=["nvml-leak=100"], mode="monitor")
    (leak,) = (one for one in job.report["findings"] if one["id"] == "memory_growth")
    [(size,)] = job.rows("SELECT totalMemory FROM TARGET_INFO_GPU")
    seconds_left = (size / 2**20 - 20 * 1024) / 100 - job.rank["elapsed_ms"] / 1000
    assert leak["time_left_ms"] / 1000 == pytest.approx(seconds_left, rel=0.1)
    assert "GPU memory is growing" in " ".join(product.stepscope("analyze", job.file).stdout.split())
