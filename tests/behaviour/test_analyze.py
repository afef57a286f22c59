"""`analyze` on real exports: the verdict, how it reads, and what must not change it."""

import sqlite3

import pytest
from support.export import Export
from support.product import analyze, recording, stepscope, unpacked

ACTIVITY = ["CUPTI_ACTIVITY_KIND_" + kind for kind in ("KERNEL", "MEMCPY", "MEMSET", "RUNTIME")]


def export(name):
    return recording(f"nsys/{name}.sqlite.xz")


def edited(name, folder, script):
    path = unpacked(f"nsys/{name}.sqlite.xz", folder)
    db = sqlite3.connect(path)
    db.executescript(script)
    db.close()
    return path


def words(*arguments, **variables):
    return " ".join(stepscope("analyze", *arguments, **variables).stdout.split())


# The gain is what removing the planted fault really saved, in ms a step.
@pytest.mark.parametrize("nvtx", [True, False])
@pytest.mark.parametrize(
    ("name", "verdict", "gain"),
    [
        ("loader", "input_bound", 38.9),
        ("launch", "launch_bound", 21.1),
        ("sync", "sync_bound", 8.7),
        ("pageable", "transfer_bound", 35.6),
        ("allocator", "allocator_bound", 10.4),
    ],
)
def test_the_planted_cause_and_its_gain_are_found(tmp_path, name, verdict, gain, nvtx):
    report = analyze(export(name) if nvtx else edited(name, tmp_path, "DROP TABLE NVTX_EVENTS"))
    assert report["verdict"]["class"] == verdict
    assert report["findings"][0]["recoverable_ms"] == pytest.approx(gain, rel=0.15)
    assert report["ranks"][0]["step_source"] == ("nvtx" if nvtx else "optimizer")
    assert len(report["ranks"][0]["steps"]) == 12


@pytest.mark.parametrize("name", ["healthy", "loader_fixed", "launch_fixed_graphlevel"])
def test_a_healthy_job_gets_no_alarm(name):
    report = analyze(export(name))
    assert (report["verdict"]["class"], report["findings"]) == ("gpu_bound", [])


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("loader", ["no CUDA call for 40.7 ms", "num_workers", "2.3x faster", "Ruled out:"]),
        ("sync", ["cudaStreamSynchronize drains the GPU 192 times a step", "reduce_kernel", ".item()"]),
        ("pageable", ["256 MiB", "pageable", "7.3 GB/s", "pin_memory"]),
        ("allocator", ["cudaFree (54 calls", "empty_cache"]),
        ("fp32_fixed", ["CUDA graph", "Tracing slows the host"]),
    ],
)
def test_the_text_gives_evidence_and_a_remedy(name, phrases):
    text = words(export(name))
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_layers_that_fill_a_small_part_of_the_step_are_not_steps(tmp_path):
    anonymous = """DROP TABLE NVTX_EVENTS;
        UPDATE StringIds SET value = 'fusion_' || id WHERE value LIKE '%multi_tensor%'"""
    (rank,) = analyze(edited("sync", tmp_path, anonymous))["ranks"]
    assert (rank["step_source"], rank["step_ms"]) == ("period", pytest.approx(27.3, rel=0.02))


def test_a_pause_is_one_finding_in_the_text(tmp_path):
    job = Export()
    for step in range(40):
        job.pause(100 if step % 10 == 7 else 0)
        for name in ("gemm", "fused_adam"):
            job.kernel(name, 5)
        job.synchronize()
    text = words(job.save(tmp_path / "pause.sqlite"))
    assert "(one in every 10)" in text
    assert text.count("Expect ") == 1


def test_a_wait_in_some_steps_only_is_counted_whole(tmp_path):
    job = Export()
    for step in range(40):
        for name in ("gemm", "fused_adam"):
            job.kernel(name, 0.5)
        if step % 2:
            job.synchronize()
            job.pause(0.8)
    assert " times in " in words(job.save(tmp_path / "sync.sqlite"))


def test_with_no_loop_communication_gets_no_gain_a_step(tmp_path):
    job = Export()
    job.kernel("gemm", 20)
    job.kernel("ncclDevKernel_AllReduce", 30)
    text = words(job.save(tmp_path / "once.sqlite"))
    assert "Communication runs for 30 ms in all" in text
    assert "Expect " not in text and "a step." not in text


def essence(report, shift=0):
    (rank,) = report["ranks"]
    times = ("start_ns", "end_ns", "unix_ns")
    steps = [step | {name: step[name] - shift for name in times} for step in rank["steps"]]
    return report["verdict"], report["findings"], steps, rank["kernels"], rank["idle_ms"]


@pytest.mark.parametrize("name", ["sync", "launch_fixed_graphlevel"])
def test_shifting_times_reordering_rows_and_renumbering_ids_change_nothing(tmp_path, name):
    bare = "DROP TABLE NVTX_EVENTS; DROP TABLE IF EXISTS GPU_METRICS;"
    before = essence(analyze(edited(name, tmp_path, bare)))
    shift = 86_400 * 10**9
    script = bare + "UPDATE StringIds SET id = 5000000 - id;"
    for table in ACTIVITY + ["CUPTI_ACTIVITY_KIND_GRAPH_TRACE"] * ("graph" in name):
        column = {"KERNEL": "demangledName", "RUNTIME": "nameId"}.get(table.rsplit("_", 1)[1])
        script += f"""
            CREATE TABLE shuffled AS SELECT * FROM {table} ORDER BY start * 7919 % 10007;
            DROP TABLE {table}; ALTER TABLE shuffled RENAME TO {table};
            UPDATE {table} SET start = start + {shift}, end = end + {shift},
                correlationId = (correlationId + 4294960000) % 4294967295 + 1
                {f", {column} = 5000000 - {column}" if column else ""};"""
    assert essence(analyze(edited(name, tmp_path, script)), shift) == before


def test_a_file_too_large_to_hold_gives_the_same_steps_in_any_row_order(tmp_path):
    job = Export()
    for _ in range(700):
        job.pause(2)
        job.copy(1 << 20, 0.05)
        for kernel in range(100):
            job.kernel(f"kernel_{kernel % 37}", 0.02)
        job.synchronize()
    ordered = essence(analyze(job.save(tmp_path / "ordered.sqlite")))
    for rows in job.rows.values():
        rows.sort(key=lambda row: hash(row[:2]) if isinstance(row[0], int) else 0)
    assert essence(analyze(job.save(tmp_path / "shuffled.sqlite"))) == ordered
    assert len(ordered[2]) >= 698


def test_from_and_to_pick_steps_by_offset_or_by_the_clock():
    rank = analyze(export("loader"))["ranks"][0]
    start, end = rank["steps"][4]["start_ns"], rank["steps"][8]["end_ns"]
    picked = analyze(export("loader"), "--from", f"{start / 1e6 - 1}ms", "--to", end / 1e9 + 0.001)
    assert [step["index"] for step in picked["ranks"][0]["steps"]] == [4, 5, 6, 7, 8]

    unix = rank["epoch_ns"] + start - 10**6
    (moment,) = (
        sqlite3.connect(":memory:").execute("SELECT datetime(?, 'unixepoch')", [unix // 10**9]).fetchone()
    )
    picked = analyze(export("loader"), "--from", f"{moment}.{unix % 10**9:09}Z")
    assert picked["ranks"][0]["steps"][0]["index"] == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--from", "soon"], "not a time"),
        (["--from", "9h"], "no whole step"),
        (["--from", "2", "--to", "1"], "not before"),
    ],
)
def test_a_bad_part_is_refused(options, cause):
    assert cause in stepscope("analyze", export("one_block"), *options, status=2).stderr


def test_a_named_range_is_used_and_a_missing_one_is_reported():
    assert analyze(export("loader"), "--step-range", "step")["ranks"][0]["step_source"] == "user"
    report = analyze(export("loader"), "--step-range", "epoch")
    assert report["ranks"][0]["step_source"] == "nvtx"
    assert "step_range_not_found" in [warning["id"] for warning in report["warnings"]]


def test_steps_and_kernels_are_listed_on_request():
    text = stepscope("analyze", "--steps", "--kernels", export("loader")).stdout
    assert text.count("input_bound") == 11
    assert text.count("warm-up\n") == 1
    assert all(kind in text for kind in ("matrix", "attention", "normalization", "optimizer", "step #"))


def test_the_kernel_table_adds_up_to_the_file(tmp_path):
    path = unpacked("nsys/healthy.sqlite.xz", tmp_path)
    count, work = (
        sqlite3.connect(path).execute(f"SELECT count(*), sum(end - start) FROM {ACTIVITY[0]}").fetchone()
    )
    kernels = analyze(path)["ranks"][0]["kernels"]
    assert sum(kernel["launches"] for kernel in kernels) == count
    assert sum(kernel["work_ms"] for kernel in kernels) == pytest.approx(work / 1e6)
    assert len({kernel["short_name"] for kernel in kernels}) == len(kernels)


def test_impossible_records_are_counted_and_set_aside(tmp_path):
    kernels, far = ACTIVITY[0], 10**14
    script = f"""UPDATE {kernels} SET start = start - {far}, end = end - {far} WHERE rowid <= 3;
                 UPDATE {kernels} SET start = start + {far}, end = end + {far} WHERE rowid = 4;
                 UPDATE {kernels} SET end = start - 5 WHERE rowid = 900;
                 UPDATE {kernels} SET start = 0, end = 0 WHERE rowid = 1900;"""
    report = analyze(edited("healthy", tmp_path, script))
    (rank,) = report["ranks"]
    assert (rank["losses"]["wrong_clock"], rank["losses"]["bad_time"]) == (4, 2)
    assert rank["step_ms"] == pytest.approx(32.23, abs=0.05)
    assert {"wrong_clock", "bad_time"} <= {warning["id"] for warning in report["warnings"]}


def test_without_api_calls_only_a_wait_for_data_is_inferred_and_it_is_marked(tmp_path):
    assert analyze(edited("launch", tmp_path, f"DROP TABLE {ACTIVITY[3]}"))["verdict"]["class"] == "unknown"
    report = analyze(edited("loader", tmp_path, f"DROP TABLE {ACTIVITY[3]}"))
    assert report["verdict"]["class"] == "input_bound" and "(inferred)" in report["verdict"]["summary"]
    assert report["ranks"][0]["step_ms"] == pytest.approx(71.9, abs=0.2)
    assert "missing_launches" in [warning["id"] for warning in report["warnings"]]


@pytest.mark.parametrize("name, table", [("launch", 0), ("sync", 0), ("pageable", 1), ("loader", 1)])
def test_the_host_is_not_blamed_for_kernels_or_copies_that_the_export_lacks(tmp_path, name, table):
    report = analyze(edited(name, tmp_path, f"DROP TABLE {ACTIVITY[table]}"))
    assert report["verdict"]["class"] == "unknown"
    assert [finding["id"] for finding in report["findings"] if finding["recoverable_ms"]] == []


def test_absent_tables_and_columns_are_never_an_sql_error(tmp_path):
    slim = "start, end, correlationId, shortName"
    script = f"""CREATE TABLE slim AS SELECT {slim} FROM {ACTIVITY[0]}; DROP TABLE {ACTIVITY[0]};
                 ALTER TABLE slim RENAME TO {ACTIVITY[0]}; DROP TABLE {ACTIVITY[1]}; DROP TABLE {ACTIVITY[2]};
                 DROP TABLE TARGET_INFO_GPU; DROP TABLE TARGET_INFO_SESSION_START_TIME;"""
    assert analyze(edited("launch", tmp_path, script))["verdict"]["class"] == "launch_bound"

    nothing = analyze(edited("launch", tmp_path, "".join(f"DROP TABLE {table};" for table in ACTIVITY)))
    assert nothing["verdict"]["class"] == "unknown"
    assert (nothing["ranks"][0]["step_ms"], nothing["ranks"][0]["budget_ms"]) == (None, None)


def test_the_exports_own_warnings_are_shown(tmp_path):
    script = "INSERT INTO DIAGNOSTIC_EVENT VALUES (1, 2, 1, 2, 'CUPTI buffers overflowed.', NULL)"
    assert "nsys: CUPTI buffers overflowed." in words(edited("one_block", tmp_path, script))


def test_text_fits_the_terminal_and_a_kernel_name_cannot_drive_it(tmp_path):
    job = Export()
    for _ in range(10):
        job.kernel("\x1b[2Jcafé\n", 5)
    path = job.save(tmp_path / "t.sqlite")
    text = stepscope("analyze", "--kernels", path, COLUMNS=50, LC_ALL="C").stdout
    assert text.isascii()
    assert "\x1b" not in text
    assert "\\x1b[2Jcaf?\\n" in text
    assert max(map(len, text.splitlines())) <= 50
