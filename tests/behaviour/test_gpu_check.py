"""The GPU check's rules each pass a good file and fail a bad one, and its bundle works wherever it is put."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from gpu import results, rules
from support import product
from support.replay import replay
from support.simulated import PRIORITY


@pytest.fixture(autouse=True)
def built_command(monkeypatch):
    monkeypatch.setattr(rules, "STEPSCOPE", product.STEPSCOPE)


def test_a_wrong_verdict_or_count_fails(tmp_path):
    job = replay(tmp_path, "one_block")
    rules.assert_verdict(job.out, "gpu_bound", "underutilized")
    rules.assert_complete(rules.only_file(job.out), 12, 37)
    for wrong in ({"bound": "input_bound"}, {"limit": "memory"}, {"stragglers": [1]}):
        with pytest.raises(AssertionError):
            rules.assert_verdict(job.out, **wrong)
    for steps, kernels in ((12, 38), (20, 37)):
        with pytest.raises(AssertionError):
            rules.assert_complete(job.file, steps, kernels)


def test_lost_records_fail_and_so_does_the_agents_warning(tmp_path):
    job = replay(tmp_path, "one_block", cues=["drop=1@0.1"])
    with pytest.raises(AssertionError):
        rules.assert_complete(job.file, 12)
    with pytest.raises(AssertionError, match="the agent warned"):
        rules.assert_no_warning(job.stderr)
    rules.assert_no_warning(job.stderr, "some were dropped")


@pytest.mark.parametrize(("cues", "share"), [([], 1), (["ids-repeat@12"], 0)])
def test_a_late_window_shows_garbled_correlation_ids(tmp_path, cues, share):
    settings = {"STEPSCOPE_KERNELS": "on", "STEPSCOPE_BUDGET": "2%"}
    file = replay(tmp_path, "launch", "--loop", 90, cues=cues, mode="monitor", **settings).file
    windows = rules.windows(file)
    assert rules.share_matched(file, windows[-1]) == pytest.approx(share, abs=0.01)


def test_paired_runs_cancel_a_machine_that_slows_down():
    drifting = (10 * 1.02**run for run in range(100))
    quartiles = rules.paired_cost(lambda: next(drifting), lambda: 1.05 * next(drifting), rounds=5)
    assert quartiles == pytest.approx([5, 5, 5], abs=0.05)


def test_another_line_or_reason_fails(tmp_path):
    (script := tmp_path / "job.py").write_text("first()\nsecond()  # planted\n")
    site = {"file": "/run/job.py", "line": 2, "reason": "sleep", "share": 0.9, "samples": 40}

    def report(*sites):
        return {"verdict": {"summary": ""}, "findings": [{"sites": sites}]}

    assert "job.py:2, sleep" in rules.assert_first_site(report(site), script, "planted", "sleep")
    for wrong in ([], [{**site, "line": 1}, site], [{**site, "reason": "disk"}], [{**site, "file": "b.py"}]):
        with pytest.raises(AssertionError):
            rules.assert_first_site(report(*wrong), script, "planted", "sleep")


def test_a_gain_far_from_the_real_one_fails():
    report = {"ranks": [{"step_ms": 100}], "findings": [{"id": "unfused_kernels", "predicted_step_ms": 60}]}
    assert rules.assert_gain(report, "unfused_kernels", 55) == "100.0 ms was to become 60.0, and became 55.0"
    for finding, fixed_ms in (("unfused_kernels", 30), ("unfused_kernels", 80), ("unfused_attention", 55)):
        with pytest.raises(AssertionError):
            rules.assert_gain(report, finding, fixed_ms)


def test_a_samples_figures_are_read_by_name():
    assert rules.printed("step_ms", "steps=40 kernels=840 step_ms=12.500\n") == 12.5


def test_results_keep_to_their_limits_and_the_first_folders_come_first(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "MOST_BYTES", 25_000)
    folders = [tmp_path / f"scratch/{number:02}" for number in range(14)]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "recording.sqlite").write_bytes(os.urandom(10_000))
    (remark,) = results.pack(tmp_path / "scratch", folders, tmp_path)
    assert remark.endswith(": 12, 13")
    archives = sorted(tmp_path.glob("recordings-*"))
    assert len(archives) == 6 and all(archive.stat().st_size <= 25_000 for archive in archives)
    listing = subprocess.run(["tar", "-tzif", archives[0]], capture_output=True, text=True, check=True).stdout
    assert listing.split() == ["00/recording.sqlite", "01/recording.sqlite"]


def check(bundle, out, *arguments):
    command = [*PRIORITY, sys.executable, "-S", bundle / "check", "--out", out, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=product.environment(), timeout=480)


def test_a_moved_bundle_needs_only_glibc_and_passes_on_the_simulated_gpu(tmp_path):
    subprocess.run([product.ROOT / "scripts/gpu-bundle", tmp_path / "made"], check=True, capture_output=True)
    bundle = shutil.move(tmp_path / "made", tmp_path / "moved here")
    assert sum(path.lstat().st_size for path in bundle.rglob("*")) <= 15 << 20
    for program in (
        "bin/stepscope",
        "lib/libstepscope.so",
        "replay/libsimgpu.so",
        "replay/librecorded_counters.so",
    ):
        loaded = subprocess.run(["ldd", bundle / program], capture_output=True, text=True, check=True).stdout
        outside = [
            line.split()[0] for line in loaded.splitlines() if "=>" in line and str(bundle) not in line
        ]
        assert set(outside) <= {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"}

    done = check(bundle, tmp_path / "results", "--simulated")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SIMULATED" in done.stdout.splitlines()[0]
    assert re.fullmatch(r"\d+ passed, 0 failed, \d+ not run", done.stdout.splitlines()[-1])
    assert not re.search(r"not run .* part [123]:", done.stdout)
    files = list((tmp_path / "results").iterdir())
    assert 3 <= len(files) <= 8 and all(file.stat().st_size <= 16 << 20 for file in files)
    assert "not an empty folder" in check(bundle, tmp_path / "results", "--simulated").stderr

    if not os.path.exists("/proc/driver/nvidia"):
        done = check(bundle, tmp_path / "no GPU")
        assert done.returncode == 1 and "No NVIDIA driver" in done.stdout
        assert done.stdout.splitlines()[-1].startswith("0 passed, 1 failed")
