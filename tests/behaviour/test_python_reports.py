"""The Python package in a notebook."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys

import pytest
import stepscope
from stepscope._record import Record
from support import browser, product, torch_trace
from support.export import Export
from support.replay import replay

LOADER, FIXED = product.DATA / "nsys/loader.sqlite.xz", product.DATA / "nsys/loader_fixed.sqlite.xz"


@pytest.fixture(autouse=True)
def command_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{product.STEPSCOPE.parent}:{os.environ['PATH']}")


@pytest.fixture
def trace(tmp_path):
    (path := tmp_path / "trace.json").write_text(torch_trace.trace(kernel='gemm<"&amp;">'))
    return path


def missing_fields(value):
    """The fields that the classes of these objects declare, and the JSON lacks."""
    if isinstance(value, list):
        return set().union(*map(missing_fields, value))
    if not isinstance(value, Record):
        return set()
    declared = {name for kind in type(value).__mro__ for name in vars(kind).get("__annotations__", ())}
    absent = {name for name in declared if not name.startswith("_") and not hasattr(value, name)}
    return absent | missing_fields(list(value.values()))


def test_an_analysis_is_the_json_as_typed_objects():
    report = stepscope.analyze(LOADER, tokens_per_step=4096, comm_pattern=["a2a", "ring"], job=None)
    assert report.to_dict() == product.analyze(
        "--tokens-per-step", 4096, "--comm-pattern", "a2a,ring", LOADER
    )
    assert (report.verdict.class_, report.findings[0].id) == ("input_bound", "input_stall")
    rank = report.ranks[0]
    assert isinstance(rank, stepscope.results.Rank) and isinstance(rank.steps[0], stepscope.results.Step)
    assert rank.budget_ms.compute == rank["budget_ms"]["compute"] > 0
    assert missing_fields(report) == set()
    assert repr(report) == f"<Analysis: {report.verdict.summary}>"


def test_the_files_of_a_job_may_come_from_a_glob():
    assert len(stepscope.analyze(product.DATA.glob("nsys/ddp.rank*")).ranks) == 2


def test_a_field_from_a_later_release_is_kept_and_a_misspelled_one_is_refused():
    rank = stepscope.results.Rank({"class": "gpu_bound", "novelty": [{"depth": 2}]})
    assert rank.novelty[0].depth == 2 and {"class_", "novelty"} <= set(dir(rank))
    with pytest.raises(AttributeError, match="Rank has no field 'noveltee'"):
        _ = rank.noveltee


def test_a_failed_gate_is_a_result():
    change = stepscope.compare(FIXED, LOADER, fail_above=5, strict=True)
    assert change.failed and change.step.after_ms > change.step.before_ms
    assert (change.after.class_, change.findings.new[0].id) == ("input_bound", "input_stall")
    assert missing_fields(change) == set()


def test_bad_input_raises_with_the_commands_message(tmp_path, trace, monkeypatch):
    with pytest.raises(stepscope.Error, match="nothing.sqlite"):
        stepscope.analyze(tmp_path / "nothing.sqlite")
    with pytest.raises(stepscope.Error, match="--step-rang"):
        stepscope.analyze(trace, step_rang="step")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(stepscope.Error, match="command is neither in .* nor on the PATH"):
        stepscope.analyze(trace)


def test_a_path_may_begin_with_a_dash_or_a_tilde_and_outlive_the_working_folder(tmp_path, trace, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert stepscope.analyze("~/trace.json").ranks[0].step_count == 8
    monkeypatch.chdir(tmp_path)
    report = stepscope.analyze(trace.rename("-a b.json"), from_="20ms")
    monkeypatch.chdir("/")
    assert report.ranks[0].step_count < 8 and "<html" in report.html()


def test_the_table_has_the_rows_of_the_csv(tmp_path):
    path = replay(tmp_path, "launch", "--loop", 40, mode="monitor", STEPSCOPE_KERNELS="on").file
    table = stepscope.analyze(path).steps_table()
    rows = list(
        csv.DictReader(io.StringIO(product.stepscope("export", "--format", "csv", "-o", "-", path).stdout))
    )
    assert set(table["traced"]) == {True, False}
    assert list(table["unix_ns"]) == [int(row["unix_ns"]) for row in rows] == [t.value for t in table["time"]]
    for column in ("job_step", "step", "steps", "step_ms", "compute_ms", "idle_input_ms"):
        expected = [float(row[column] or "nan") for row in rows]
        assert list(table[column].astype(float)) == pytest.approx(expected, abs=1e-3, nan_ok=True)


def test_a_job_with_no_loop_has_an_empty_table(tmp_path):
    job = Export()
    job.kernel("once", 5)
    table = stepscope.analyze(job.save(tmp_path / "once.sqlite")).ranks[0].steps_table()
    assert table.empty and {"job_step", "time", "step_ms"} <= set(table)


def test_the_pages_show_inside_a_notebook(tmp_path, trace):
    report, change = stepscope.analyze(trace), stepscope.compare(trace, trace)
    (notebook := tmp_path / "notebook.html").write_text(
        f"<meta charset=utf-8>{report._repr_html_()}{change._repr_html_()}"
    )
    with browser.chromium() as chromium, browser.opened(chromium, notebook) as page:
        first, second = (frame.inner_text("body") for frame in page.frames[1:])
        assert (
            "The numbers are the job's own." in first and report.verdict.summary.split(": ")[1][1:20] in first
        )
        assert change.summary.split(":")[0] in second


@pytest.mark.parametrize("site", ["lib/python3.11/site-packages", "."])
def test_the_command_beside_the_package_comes_before_the_path(tmp_path, site):
    shutil.copytree(product.ROOT / "python/stepscope", tmp_path / site / "stepscope")
    (beside := tmp_path / "bin/stepscope").parent.mkdir()
    beside.write_text("""#!/bin/sh\necho '{"format": "beside"}'\n""")
    beside.chmod(0o755)
    script = "import json, stepscope; print(json.dumps(stepscope.analyze('out').to_dict()))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / site)
    assert json.loads(printed) == {"format": "beside"}


def test_a_folder_of_several_jobs_warns_that_one_was_chosen(tmp_path):
    for _ in range(2):
        replay(tmp_path, "loader", STEPSCOPE_OUT=tmp_path / "out")
    with pytest.warns(UserWarning, match="found 2 jobs, and took the newest") as caught:
        stepscope.analyze(tmp_path / "out")
    assert caught[0].filename == __file__
