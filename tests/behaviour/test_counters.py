"""Counters, what limits the kernels, and MFU."""

import collections
import json
import shlex
import shutil
import sqlite3

import pytest
from support.export import Export
from support.product import REPLAY_HOST, analyze, recording, stepscope, unpacked

LIMITS = {
    "bandwidth": "memory",
    "arithmetic": "compute",
    "fp32": "compute",
    "latency": "latency",
    "one_block": "underutilized",
}
Replay = collections.namedtuple("Replay", "report said log file")


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def counters(report):
    return {name: figure["mean"] for name, figure in (report["ranks"][0]["counters"] or {}).items()}


def replay(folder, name, source, *host_arguments, mode="trace"):
    """Plays a recording under the agent, with its counters beside it."""
    raw = unpacked(f"raw/{name}.cupti.xz", folder)
    shutil.copy(recording(f"raw/{name}.counters.csv.xz"), folder)
    out, log = folder / "out", folder / "log"
    job = [REPLAY_HOST, "--log", log, *host_arguments, raw]
    done = stepscope("run", "--mode", mode, "--counters", source, "-o", out, "--", *job)
    (file,) = out.glob("*.sqlite")
    # The verdict that `run` prints after the job repeats the stored warnings.
    said = [line for line in done.stderr.splitlines() if line.startswith("stepscope") and "counter" in line]
    return Replay(analyze(file), said, log.read_text(), file)


def loop(path, *kernels, idle_ms=0):
    """Twelve steps of (name, ms, blocks) kernels."""
    export = Export()
    for step in range(12):
        start = export.now
        export.pause(idle_ms)
        for name, ms, blocks in kernels:
            export.kernel(name, ms, blocks=blocks)
        export.synchronize()
        export.range(f"step {step}", start)
    return export.save(path / "loop.sqlite")


def edited(name, folder, script):
    path = unpacked(f"nsys/{name}.sqlite.xz", folder)
    db = sqlite3.connect(path)
    db.executescript(script)
    db.close()
    return path


@pytest.mark.parametrize("name", LIMITS)
def test_nsys_metrics_give_the_limit_of_the_job_its_steps_and_its_busiest_kernel(name):
    report = analyze(recording(f"nsys/{name}.sqlite.xz"))
    rank, limit = report["ranks"][0], LIMITS[name]
    assert report["verdict"]["gpu_limit"] == limit
    assert {step["gpu_limit"] for step in rank["steps"]} <= {limit, "unknown"}
    assert rank["steps"][3]["gpu_limit"] == limit
    busiest = rank["kernels"][0]
    assert (busiest["gpu_limit"], busiest["exclusive"]) == (limit, True)
    assert busiest["samples"] > 50


@pytest.mark.parametrize("name", LIMITS)
def test_pm_sampling_gives_the_limit_and_releases_the_counters(name, tmp_path):
    run = replay(tmp_path, name, "pm")
    assert run.report["verdict"]["gpu_limit"] == LIMITS[name]
    assert run.report["ranks"][0]["kernels"][0]["gpu_limit"] == LIMITS[name]
    assert run.said == []
    assert "cuptiPmSamplingDisable" in run.log


@pytest.mark.parametrize("name", LIMITS)
def test_without_counters_only_a_small_grid_proves_a_limit(name, tmp_path):
    report = replay(tmp_path, name, "off").report
    assert report["verdict"]["gpu_limit"] == ("underutilized" if name == "one_block" else "unknown")
    assert report["ranks"][0]["counters"] is None
    assert ("tensor_cores_unused" in ids(report)) == (name == "fp32")


@pytest.mark.parametrize("name", ["bandwidth", "arithmetic", "latency", "one_block"])
def test_monitoring_finds_the_limit_through_gpm_by_default(name, tmp_path):
    report = replay(tmp_path, name, "auto", "--loop", "200", mode="monitor").report
    assert report["verdict"]["gpu_limit"] == LIMITS[name]
    assert counters(report)["utilization"] > 95
    assert counters(report)["power_watts"] == pytest.approx(600, abs=20)


def test_pm_sampling_judges_each_kernel_while_monitoring_too(tmp_path):
    busiest = replay(tmp_path, "latency", "pm", mode="monitor").report["ranks"][0]["kernels"][0]
    assert (busiest["gpu_limit"], busiest["exclusive"]) == ("latency", True)
    assert busiest["launch"]["theoretical_occupancy"] == 1


def test_a_run_too_short_for_gpm_gets_no_limit(tmp_path):
    assert replay(tmp_path, "bandwidth", "gpm").report["verdict"]["gpu_limit"] == "unknown"


@pytest.mark.parametrize(
    "host",
    [
        "--cue nvml-no-gpm --load libdcgm.so.4",
        "--cue nvml-no-gpm --load libdcgm.so.4 --cue dcgm-few-fields",
        "--cue nvml-mig",
    ],
)
def test_an_a100_is_read_through_dcgm_and_a_mig_instance_through_gpm(host, tmp_path):
    run = replay(tmp_path, "bandwidth", "auto", "--loop", "60", *host.split())
    assert run.report["verdict"]["gpu_limit"] == "memory"
    assert counters(run.report)["dram_active"] == pytest.approx(90, abs=3)
    assert run.said == []


@pytest.mark.parametrize(
    ("source", "host", "words"),
    [
        ("pm", "--cue fail=cuptiPmSamplingEnable:26", "dcgmi profile --pause"),
        ("pm", "--cue fail=cuptiPmSamplingStart:26", "DCGM"),
        ("pm", "--cue fail=cuptiPmSamplingEnable:35", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("pm", "--cue fail=cuptiPmSamplingDecodeData:999", "cuptiPmSamplingDecodeData"),
        ("pm", "--cue version=24", "CUPTI 12.8"),
        ("gpm", "--cue nvml-no-gpm", "Hopper"),
        ("auto", "--cue nvml-forbidden", "may not read"),
        ("auto", "--cue nvml-no-gpm --load libdcgm.so.4 --cue dcgm-no-engine", "nv-hostengine"),
    ],
)
def test_a_source_that_fails_says_why_once_and_tracing_goes_on(source, host, words, tmp_path):
    run = replay(tmp_path, "bandwidth", source, *host.split())
    assert len(run.said) == 1 and words in run.said[0]
    assert run.report["verdict"]["class"] == "gpu_bound"
    assert run.report["verdict"]["gpu_limit"] == "unknown"
    assert "sm_issue" not in counters(run.report)
    assert run.log.count("cuptiPmSamplingEnable") == run.log.count("cuptiPmSamplingDisable")


def test_gpm_takes_over_when_pm_sampling_is_busy(tmp_path):
    run = replay(tmp_path, "latency", "pm", "--loop", "60", "--cue", "fail=cuptiPmSamplingEnable:26")
    assert run.report["verdict"]["gpu_limit"] == "latency"


def test_pm_sampling_starts_again_after_an_overflow(tmp_path):
    run = replay(tmp_path, "latency", "pm", "--loop", "10", "--cue", "pm-overflow@10%")
    assert len(run.said) == 1 and "overflowed" in run.said[0]
    assert run.report["ranks"][0]["steps"][-3]["gpu_limit"] == "latency"


def test_pm_sampling_is_left_alone_once_another_profiler_has_cupti(tmp_path):
    run = replay(tmp_path, "latency", "pm", "--loop", "60", "--cue", "profiler=kineto@10%")
    before, _, after = run.log.partition("profiler")
    assert "cuptiPmSamplingStart" in before
    assert after and "cuptiPmSampling" not in after


def test_a_hung_nvml_costs_only_the_counters(tmp_path):
    report = replay(tmp_path, "bandwidth", "auto", "--loop", "60", "--cue", "nvml-hangs@0").report
    assert len(report["ranks"][0]["steps"]) > 500
    assert report["ranks"][0]["counters"] is None


@pytest.mark.parametrize(("mask", "words"), [("0x48", "temperature"), ("0x4", "power cap"), ("0x1", None)])
def test_throttling_is_a_finding_and_an_idle_clock_is_not(mask, words, tmp_path):
    report = replay(
        tmp_path, "arithmetic", "basic", "--loop", "60", "--cue", f"nvml-throttle={mask}@0"
    ).report
    found = [finding["evidence"] for finding in report["findings"] if finding["id"] == "throttling"]
    assert [words in text and "1200 of 1980 MHz" in text for text in found] == ([True] if words else [])


def test_a_healthy_job_with_counters_gets_no_finding():
    report = analyze(recording("nsys/healthy_metrics.sqlite.xz"))
    assert report["verdict"]["gpu_limit"] == "compute"
    assert report["findings"] == []


def test_a_busy_half_precision_job_with_idle_tensor_cores_is_told_so(tmp_path):
    assert "tensor_cores_underused" in ids(replay(tmp_path, "launch_fixed", "pm").report)


def test_a_launch_bound_job_is_not_scolded_for_its_small_kernels():
    assert ids(analyze(recording("nsys/launch.sqlite.xz"))) == ["launch_overhead"]


def test_an_older_export_of_an_a100_is_read():
    figures = counters(analyze(recording("public/a100_metrics.sqlite.xz")))
    assert 0 < figures["tensor_active"] < figures["sm_active"] < figures["utilization"] < 20
    assert 1000 < figures["sm_clock_mhz"] <= 1411


def test_metrics_go_by_name_and_by_the_gpu_behind_the_cuda_device(tmp_path):
    renumbered = """
        UPDATE GPU_METRICS SET metricId = 99 - metricId, typeId = typeId + 3;
        UPDATE TARGET_INFO_GPU_METRICS SET metricId = 99 - metricId, typeId = typeId + 3;
        UPDATE TARGET_INFO_GPU_METRICS SET metricName = 'SM Active' WHERE metricName LIKE 'SMs Active%';
    """
    assert analyze(edited("latency", tmp_path, renumbered))["ranks"][0]["counters"] is None
    moved = renumbered + "UPDATE TARGET_INFO_CUDA_DEVICE SET gpuId = 3; UPDATE TARGET_INFO_GPU SET id = 3;"
    assert analyze(edited("latency", tmp_path, moved))["verdict"]["gpu_limit"] == "latency"


def test_exports_that_keep_their_metrics_as_json_events_are_read(tmp_path):
    older = """
        CREATE TABLE GENERIC_EVENTS AS
          SELECT timestamp, typeId, json_group_object(metricName, CAST(value AS TEXT)) AS data
          FROM GPU_METRICS JOIN TARGET_INFO_GPU_METRICS USING (typeId, metricId) GROUP BY timestamp;
        INSERT INTO GENERIC_EVENTS VALUES (0, 5, 'not JSON: SM Active'), (0, 6, NULL);
        DROP TABLE GPU_METRICS;
        DROP TABLE TARGET_INFO_GPU_METRICS;
    """
    report = analyze(edited("bandwidth", tmp_path, older))
    assert counters(report) == counters(analyze(recording("nsys/bandwidth.sqlite.xz")))
    assert report["verdict"]["gpu_limit"] == "memory"


def test_the_verdict_shows_the_gap_and_the_command_that_looks_deeper():
    text = stepscope("analyze", recording("nsys/one_block.sqlite.xz"), COLUMNS=200).stdout
    assert "100% as nvidia-smi counts it; SMs active 1" in text
    assert "1 block of 256 threads on 132 SMs" in text
    assert "-k spin " in text


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("ampere_sgemm_128x64_nn", ["tensor_cores_unused"]),
        ("cutlass_80_tensorop_f16_s16816gemm_f16_128x128_64x3_tn_align1", ["unaligned_shapes"]),
        ("sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32", ["tf32_matrices"]),
        ("triton_tem_fused_mm_0", []),
    ],
)
def test_kernel_names_alone_show_what_misses_the_tensor_cores(name, finding, tmp_path):
    assert ids(analyze(loop(tmp_path, (name, 6, 1024), ("relu", 4, 1024)))) == finding


def test_a_little_fp32_is_not_worth_a_finding(tmp_path):
    assert ids(analyze(loop(tmp_path, ("ampere_sgemm_128x64_nn", 1, 1024), ("relu", 9, 1024)))) == []


def test_small_grids_that_do_not_set_the_limit_are_still_named(tmp_path):
    report = analyze(loop(tmp_path, ("wide", 6, 1024), ("narrow", 4, 8)))
    assert (report["verdict"]["gpu_limit"], ids(report)) == ("unknown", ["small_grids"])
    assert "narrow" in report["findings"][0]["evidence"]


def test_a_kernel_name_cannot_inject_into_the_ncu_command(tmp_path):
    command = analyze(loop(tmp_path, ("evil'; touch $(pwned) `x`", 10, 1)))["limit"]["ncu"]
    assert not set(";$`()") & set(command)
    assert shlex.split(command)[-2].startswith("regex:evil")


@pytest.mark.parametrize(
    ("options", "tflops", "peak"),
    [
        ("--flops-per-step 4.2e12", 420, 989),
        ("--params 7B --tokens-per-step 100", 420, 989),
        ("--params 7e9 --tokens-per-step 0.8k --gpus 8 --dtype fp8", 420, 1979),
        ("--flops-per-step 1T --peak-tflops 200", 100, 200),
    ],
)
def test_mfu_is_one_gpus_share_of_the_flops_over_its_dense_peak(options, tflops, peak, tmp_path):
    efficiency = analyze(*options.split(), loop(tmp_path, ("work", 10, 1024)))["efficiency"]
    assert efficiency["tflops_per_gpu"] == pytest.approx(tflops, rel=0.01)
    assert efficiency["mfu"] == pytest.approx(tflops / peak, rel=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--flops-per-step 1e13", "impossible"),
        ("--params 7B", "--tokens-per-step"),
        ("--params 7Q", "7e9 or 7B"),
        ("--flops-per-step nan", "above 0"),
        ("--gpus 1.5", "whole number"),
        ("--dtype int3", "bf16"),
    ],
)
def test_impossible_mfu_inputs_are_refused_in_one_line(options, words, tmp_path):
    done = stepscope("analyze", *options.split(), loop(tmp_path, ("work", 10, 1024)), status=2)
    assert words in done.stderr and done.stdout == ""


def test_an_unknown_gpu_gets_tflops_but_no_mfu(tmp_path):
    path = edited("arithmetic", tmp_path, "UPDATE TARGET_INFO_GPU SET name = 'NVIDIA X1'")
    report = analyze("--flops-per-step", "1e11", path)
    assert report["efficiency"]["mfu"] is None and report["efficiency"]["tflops_per_gpu"] > 0
    assert "--peak-tflops" in json.dumps(report["warnings"])


def test_a_finding_costs_its_share_of_the_whole_jobs_price(tmp_path):
    half_idle = loop(tmp_path, ("work", 10, 1024), idle_ms=10)
    report = analyze("--gpu-hour-cost", "2.5", "--gpus", "8", half_idle)
    assert report["efficiency"]["cost_per_day"] == 480
    assert report["findings"][0]["cost_per_day"] == pytest.approx(240, rel=0.02)
