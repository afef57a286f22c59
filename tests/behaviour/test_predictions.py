"""A finding says what step to expect after its fix, with whatever becomes the limit next."""

import itertools

import pytest
from support.export import Export, steps_of
from support.pairs import PAIRS, compare_pair, files_of, finding_of, mean_step, saving_after_backward
from support.product import DATA, analyze, recording, stepscope
from support.replay import replay
from support.twin_jobs import FINDINGS, SIDE, Machine, Twins

GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32"
EXPORTS = sorted({path.name.split(".")[0] for path in DATA.glob("nsys/*.xz")})
LIKE_HOSTS = [pair for pair in PAIRS if pair[0] != "nsys/sync"]


def predict(seed, fault, folder):
    """The finding for the fault or None, the step, and the true step after the fix."""
    twins = Twins(seed, fault)
    job, step = twins.run(fixed=False)
    report = analyze(job.save(folder / f"{fault}{seed}.sqlite"))
    found = finding_of(report, FINDINGS[fault])
    if found and fault == "precision":
        # How fast half precision is, is an assumption. What follows from it is the replay's to get right.
        twins.half_precision = 1 - found["recoverable_ms"] / report["verdict"]["bars_ms"]["compute"]
    return found, step, twins.run(fixed=True)[1]


def is_near(found, truth):
    return abs((found["predicted_step_ms"] or 0) / truth - 1) <= 0.1


def test_where_the_ceiling_overstates_the_saving_twofold_90_of_100_predictions_are_within_a_tenth(tmp_path):
    near = []
    for seed, fault in zip(range(150), itertools.cycle(("precision", "transfer", "communication"))):
        found, step, truth = predict(seed, fault, tmp_path)
        if found and found["recoverable_ms"] >= 2 * (step - truth):
            near.append(is_near(found, truth))
        if len(near) == 100:
            break
    print(f"{sum(near)} of {len(near)} within 10%")
    assert len(near) == 100 and sum(near) >= 90


@pytest.mark.parametrize("fault", ["input", "host", "launch", "sync", "allocator"])
def test_the_step_after_a_fix_on_the_host_is_within_a_tenth_of_the_prediction_or_in_its_range(
    fault, tmp_path
):
    results = [result for seed in range(5) if (result := predict(seed, fault, tmp_path))[0]]
    assert results
    for found, step, truth in results:
        low, high = found["predicted_range_ms"] or (0, 0)
        assert is_near(found, truth) or 0.97 * low <= truth <= high
        assert found["predicted_step_ms"] >= min(0.95 * step - found["recoverable_ms"], 0.9 * truth)


@pytest.mark.parametrize("name", EXPORTS)
def test_a_replay_with_nothing_changed_gives_the_recorded_step(name):
    report = analyze(*files_of(f"nsys/{name}"))
    assert report["verdict"]["replayed_step_ms"] == pytest.approx(mean_step(report), rel=0.03)


def test_a_replay_does_not_copy_a_late_start_or_a_long_wait_from_the_recording(tmp_path):
    job = Export()

    def body(_):
        job.kernel(GEMM, 10)
        job.free_at[7] += 20  # Nothing in the recording holds the next kernel back.
        job.kernel(GEMM, 10)

    report = analyze(steps_of(job, 8, body).save(tmp_path / "job.sqlite"))
    assert (round(mean_step(report)), round(report["verdict"]["replayed_step_ms"])) == (40, 20)


@pytest.mark.parametrize(("before", "after", "finding"), LIKE_HOSTS, ids=[pair[0] for pair in LIKE_HOSTS])
def test_the_prediction_is_near_the_step_of_the_job_that_was_really_fixed(before, after, finding):
    pair = compare_pair(files_of(before), files_of(after), finding)
    assert abs(pair.step_error) <= 0.15 and abs(pair.saving_error) <= 0.2
    assert pair.next_limit == pair.real_class


def test_the_saving_without_the_reads_is_near_the_real_one_in_the_code_that_the_fix_changed():
    assert abs(saving_after_backward().error) <= 0.2


def test_a_fixed_job_whose_host_ran_faster_throughout_is_within_the_range():
    # In the second recording the host is a fifth faster, also in the code that the fix did not touch.
    found = finding_of(analyze(*files_of("nsys/sync")), "sync_stall")
    fixed = analyze(*files_of("nsys/sync_fixed"))
    low, high = found["predicted_range_ms"]
    assert low <= mean_step(fixed) <= high and found["next_limit"] == fixed["verdict"]["class"]


def loop(body, steps=12):
    """Steps that end with no wait, so that the host can run ahead."""
    job = Machine(seed=1)
    for step in range(steps):
        since = job.now
        body(job, step)
        job.range(f"step {step}", since)
    job.synchronize()
    return job


def two_causes(job, _):
    """40 ms for the batch, and then 100 kernels of 50 us that take 20 ms to launch."""
    job.pause(40)
    job.copy(1 << 20, 0.04)
    for _ in range(100):
        job.pause(0.195)
        job.kernel(GEMM, 0.05)


def test_each_finding_names_the_other_as_its_next_limit_and_together_they_leave_the_kernels(tmp_path):
    path = loop(two_causes).save(tmp_path / "job.sqlite")
    report = analyze(path)
    assert [(f["id"], round(f["predicted_step_ms"]), f["next_limit"]) for f in report["findings"]] == [
        ("input_stall", 20, "launch_bound"),
        ("launch_overhead", 45, "input_bound"),
    ]
    low, high = report["findings"][0]["predicted_range_ms"]
    assert low <= 20.2 < 22 < high
    together = report["verdict"]["together"]
    assert together["findings"] == ["input_stall", "launch_overhead"]
    assert (round(together["predicted_step_ms"]), together["next_limit"]) == (5, "gpu_bound")
    text = " ".join(stepscope("analyze", path).stdout.split())
    assert report["findings"][0]["expectation"] in text and together["expectation"] in text
    assert "Launches are the limit after that." in text and "up to" not in text


def test_a_host_that_runs_ahead_hides_a_part_of_each_stall_in_the_replay_too(tmp_path):
    def body(job, step):
        job.pause(150 if step % 8 == 7 else 0)
        job.copy(1 << 20, 0.04)
        for _ in range(100):
            job.kernel(GEMM, 0.1)

    report = analyze(loop(body, steps=32).save(tmp_path / "job.sqlite"))
    assert report["verdict"]["replayed_step_ms"] == pytest.approx(mean_step(report), rel=0.03)
    assert finding_of(report, "input_stall")["predicted_step_ms"] == pytest.approx(10.2, rel=0.03)


def test_a_copy_that_blocks_behind_another_stream_waits_for_that_stream_and_no_longer(tmp_path):
    def body(job, _):
        job.kernel("ampere_sgemm_128x64_nn", 10)
        job.stream_waits(SIDE, 7)
        job.blocking_read(SIDE)
        job.kernel(GEMM, 1)

    report = analyze(loop(body).save(tmp_path / "job.sqlite"))
    assert report["verdict"]["replayed_step_ms"] == pytest.approx(mean_step(report), rel=0.03)
    assert finding_of(report, "tensor_cores_unused")["predicted_step_ms"] == pytest.approx(1.7, rel=0.1)


def light_then_heavy(job, heavy_ms, kernel=GEMM):
    """The host launches for 100 ms. The GPU waits for it in the first 20, and falls behind in the rest."""
    for index in range(200):
        job.pause(0.495)
        job.kernel(kernel, 0.1 if index < 40 else heavy_ms / 160)


@pytest.mark.parametrize(("heavy_ms", "limit"), [(92, "launch_bound"), (115, "sync_bound")])
def test_a_wait_that_only_the_replay_shows_is_the_next_limit_if_a_slower_host_would_wait_too(
    heavy_ms, limit, tmp_path
):
    def body(job, _):
        job.pause(100)
        job.copy(1 << 20, 0.04)
        job.wait("cudaStreamSynchronize_v3020")
        light_then_heavy(job, heavy_ms)

    found = finding_of(analyze(loop(body).save(tmp_path / "job.sqlite")), "input_stall")
    assert found["predicted_step_ms"] == pytest.approx(20 + heavy_ms, rel=0.03)
    assert found["next_limit"] == limit


def test_a_cause_that_is_fixed_with_the_others_is_not_the_limit_after_them(tmp_path):
    def body(job, _):
        job.pause(100)
        job.copy(1 << 20, 0.04)
        light_then_heavy(job, 100, "ampere_sgemm_128x64_nn")
        # This takes longer than the gaps between launches, but too little for a finding.
        job.kernel("cudnn::ops::nchwToNhwcKernel<float>()", 19)

    together = analyze(loop(body).save(tmp_path / "job.sqlite"))["verdict"]["together"]
    assert together["findings"] == ["tensor_cores_unused", "input_stall", "launch_overhead"]
    assert together["next_limit"] == "gpu_bound"


def test_a_full_queue_keeps_a_long_step_from_hiding_the_hosts_silence(tmp_path):
    def body(job, _):
        job.pause(30)
        for _ in range(2500):
            job.kernel(GEMM, 0.02)

    job = loop(body, steps=5)
    assert job.queue.maxlen < 2500
    report = analyze(job.save(tmp_path / "job.sqlite"))
    assert mean_step(report) > 58
    assert report["verdict"]["replayed_step_ms"] == pytest.approx(mean_step(report), rel=0.03)


def test_copies_that_outlast_the_kernels_stay_the_limit_at_the_pinned_rate(tmp_path):
    job = Export()

    def body(_):
        job.copy(500_000_000, 60, pinned=False)
        job.kernel(GEMM, 10)

    found = analyze(steps_of(job, 8, body).save(tmp_path / "job.sqlite"))["findings"][0]
    assert (round(found["predicted_step_ms"]), found["next_limit"]) == (20, "transfer_bound")
    assert "25 GB/s" in found["assumption"]


def test_where_the_replay_cannot_reproduce_the_step_only_the_ceiling_is_given(tmp_path):
    job = Export()

    def body(_):
        job.pause(20)
        job.copy(1 << 20, 0.04)
        job.kernel(GEMM, 5)
        job.call("cudaEventSynchronize_v3020", 20)  # For another GPU, whose work is not in this file.

    path = steps_of(job, 8, body).save(tmp_path / "job.sqlite")
    found = finding_of(analyze(path), "input_stall")
    assert (found["predicted_step_ms"], found["next_limit"]) == (None, None)
    assert found["speedup_ceiling"] > 1.5 and found["expectation"].startswith("That would save at most 20")


def test_a_long_run_is_predicted_from_the_few_steps_that_are_replayed(tmp_path):
    def body(job, step):
        job.pause(4 if step < 100 else 12)
        job.copy(1 << 20, 0.04)
        job.kernel(GEMM, 3)
        job.read()

    path = loop(body, steps=400).save(tmp_path / "job.sqlite")
    for part in ((), ("--from", "3s")):
        found = finding_of(analyze(path, *part), "input_stall")
        assert found["predicted_step_ms"] == pytest.approx(3.06, rel=0.03)


def test_the_thinned_summary_of_a_job_that_is_left_on_predicts_the_step_of_the_fixed_job(tmp_path):
    options = {"STEPSCOPE_MAX_DISK": "1MiB", "STEPSCOPE_SUMMARY_OUT": tmp_path / "summaries"}
    job = replay(tmp_path, "loader", "--loop", 60, mode="monitor", loading="run", **options)
    assert job.one("SELECT max(count) FROM STEPSCOPE_STEPS WHERE replays != '[]'") > 1
    found = finding_of(analyze(tmp_path / "summaries"), "input_stall")
    assert (found["predicted_step_ms"], found["next_limit"]) == (pytest.approx(32, rel=0.1), "gpu_bound")


def test_without_its_pauses_a_job_runs_at_its_usual_step(tmp_path):
    def body(job, step):
        job.pause(3000 if step == 150 else 0)
        job.kernel(GEMM, 10)
        job.read()

    found = finding_of(analyze(loop(body, steps=300).save(tmp_path / "job.sqlite")), "pauses")
    assert (round(found["predicted_step_ms"]), found["next_limit"]) == (10, "gpu_bound")
    assert found["predicted_speedup"] == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(("wait", "first"), [(20, "tensor_cores_unused"), (60, "input_stall")])
def test_the_class_names_the_wait_and_the_headline_adds_busy_time_that_gains_more(wait, first, tmp_path):
    def body(job, _):
        job.pause(wait)
        job.copy(1 << 20, 0.04)
        for _ in range(10):
            job.kernel("ampere_sgemm_128x64_nn", 5)
        job.read()

    report = analyze(loop(body).save(tmp_path / "job.sqlite"))
    assert (report["verdict"]["class"], report["findings"][0]["id"]) == ("input_bound", first)
    assert "waits for data" in report["verdict"]["summary"]
    assert ("tensor cores" in report["verdict"]["summary"]) == (first == "tensor_cores_unused")
    # No sample shows who loads the batches, and workers would be no sooner for faster kernels.
    precision = finding_of(report, "tensor_cores_unused")
    assert precision["predicted_range_ms"][1] == pytest.approx(mean_step(report))
    assert "workers" in precision["assumption"]


@pytest.mark.parametrize("kernel", [GEMM, "at::native::reduce_kernel<NormTwoOps>"])
def test_the_hosts_own_work_between_reads_stays_when_they_go(kernel, tmp_path):
    def body(job, _):
        for _ in range(100):
            job.pause(0.2)
            job.kernel(kernel, 0.05)
            job.read()
        job.kernel("multi_tensor_apply_kernel<FusedAdam>", 0.01)

    found = finding_of(analyze(loop(body).save(tmp_path / "job.sqlite")), "sync_stall")
    assert found["predicted_step_ms"] == pytest.approx(20.5, rel=0.05)


def reads_over_a_silence(label=None):
    """The host takes 8 ms that a GPU with 10 ms of work would hide, if it did not read after each kernel."""

    def body(job, _):
        since = job.now
        job.pause(8)
        if label:
            job.range(label, since)
            job.copy(1 << 20, 0.04)
        for _ in range(100):
            job.kernel(GEMM, 0.1)
            job.read()

    return loop(body, steps=30)


def test_a_host_that_no_longer_waits_hides_its_other_work_and_beats_the_ceiling(tmp_path):
    report = analyze(reads_over_a_silence().save(tmp_path / "job.sqlite"))
    found = finding_of(report, "sync_stall")
    assert mean_step(report) - found["recoverable_ms"] > 17
    assert (found["predicted_step_ms"], found["next_limit"]) == (pytest.approx(10.2, rel=0.05), "gpu_bound")
    assert report["verdict"]["together"]["predicted_step_ms"] <= found["predicted_step_ms"]


def test_a_wait_for_data_is_hidden_only_as_far_as_no_workers_set_the_pace(tmp_path):
    def sync_stall(name):
        job = reads_over_a_silence(f"enumerate(DataLoader)#{name}DataLoaderIter.__next__" if name else "data")
        report = analyze(job.save(tmp_path / f"job{name}.sqlite"))
        return finding_of(report, "sync_stall"), pytest.approx(mean_step(report))

    found, _ = sync_stall("_SingleProcess")
    assert (found["predicted_step_ms"], found["assumption"]) == (pytest.approx(10.2, rel=0.05), None)
    found, today = sync_stall("_MultiProcessing")
    assert (found["predicted_step_ms"], found["next_limit"]) == (today, "input_bound")
    found, today = sync_stall("")
    assert found["predicted_range_ms"][1] == today and "workers" in found["assumption"]


def test_the_range_of_fixes_together_ends_no_later_than_that_of_either_alone():
    report = analyze(recording("torch_profiler/six_steps.json.gz"))
    alone = min(found["predicted_step_ms"] for found in report["findings"])
    assert report["verdict"]["together"]["predicted_range_ms"][1] == pytest.approx(alone)


def test_the_hosts_time_before_a_lone_step_begins_is_not_replayed():
    report = analyze(recording("torch_profiler/dlrm/rank0.pt.trace.json.gz"))
    assert report["verdict"]["replayed_step_ms"] == pytest.approx(mean_step(report), rel=0.03)


def loading(wait, label, kernel=GEMM):
    """Each step waits for its batch inside a range, and then computes for 10 ms."""

    def body(job, _):
        since = job.now
        job.pause(wait)
        job.range(label, since)
        job.copy(1 << 20, 0.04)
        job.kernel(kernel, 10)
        job.read()

    return loop(body)


@pytest.mark.parametrize(("loader", "step"), [("_SingleProcess", 15.1), ("_MultiProcessing", 20.1)])
def test_faster_kernels_gain_nothing_while_a_loaders_workers_set_the_pace(loader, step, tmp_path):
    job = loading(10, f"enumerate(DataLoader)#{loader}DataLoaderIter.__next__", "nvjet_sss_128x128_NNT")
    found = finding_of(analyze(job.save(tmp_path / "job.sqlite")), "tf32_matrices")
    assert (found["predicted_step_ms"], found["next_limit"]) == (pytest.approx(step, rel=0.02), "input_bound")


def test_a_gain_that_needs_a_far_faster_loader_says_so_and_has_a_range(tmp_path):
    modest, huge = (
        finding_of(analyze(loading(wait, "data").save(tmp_path / f"{wait}.sqlite")), "input_stall")
        for wait in (28, 190)
    )
    assert (modest["assumption"], modest["predicted_range_ms"]) == (None, None)
    assert "20x as fast" in huge["assumption"]
    assert huge["predicted_range_ms"] == pytest.approx([10, 100], rel=0.02)


def test_a_fix_that_is_held_to_its_ceiling_names_the_cause_that_stays():
    found = finding_of(analyze(*files_of("nsys/sync")), "launch_overhead")
    assert found["next_limit"] == "sync_bound"


def test_a_rank_whose_host_hid_behind_the_straggler_becomes_the_limit(tmp_path):
    # Rank 3's host takes 20 ms a step, which pass while its GPU waits for rank 1.
    ranks = [(Machine(seed=1), wait) for wait in (0, 40, 0, 20)]
    for step in range(12):
        starts = [job.now for job, _ in ranks]
        for job, wait in ranks:
            job.jitter = float
            job.pause(wait)
            job.copy(1 << 20, 0.04)
            job.kernel(GEMM, 10)
        end = max(job.free_at[7] for job, _ in ranks) + 1
        for (job, _), since in zip(ranks, starts, strict=True):
            job.kernel("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", end - job.free_at[7])
            job.kernel("multi_tensor_apply_kernel<FusedAdam>", 0.05)
            job.range(f"step {step}", since)
    paths = [job.save(tmp_path / f"job.rank{rank}.sqlite") for rank, (job, _) in enumerate(ranks)]
    found = finding_of(analyze(*paths), "straggler")
    assert (round(found["recoverable_ms"]), round(found["predicted_step_ms"])) == (29, 20)


def test_overlap_is_not_expected_to_remove_the_wait_for_a_straggler():
    found = finding_of(analyze(*files_of("nsys/ddp_straggler")), "exposed_communication")
    shortest = (found["predicted_range_ms"] or [found["predicted_step_ms"]])[0]
    assert shortest > 120 and found["next_limit"] == "straggler"


def test_a_summary_from_before_there_were_replays_gives_its_ceiling():
    report = analyze(recording("own/format1_monitor.sqlite.xz"))
    assert report["verdict"]["replayed_step_ms"] is None
    assert [f["expectation"].startswith("That would save at most") for f in report["findings"]] == [True]
