"""stepscope stats, on timelines that can be checked by eye and against SQL on real recordings."""

import csv
import io
import json
import re
import sqlite3

import pytest
from support.export import CALL_MS, Export, ns
from support.product import CORPUS, ROOT, record, recording, stepscope, unpacked

REPORTS = ["info", "kernels", "comm", "streams", "api", "queueing", "dependencies", "memcpy"]
REPORTS += ["collectives", "metrics", "alignment", "operators", "modules", "shapes"]


def reports(names, *arguments):
    found = json.loads(stepscope("stats", "--report", names, "--format", "json", *arguments).stdout)
    return {report["name"]: report for report in found["reports"]}


def rows(name, *arguments):
    return reports(name, *arguments)[name]["rows"]


def pick(found, *columns):
    return [tuple(row[column] for column in columns) for row in found]


def query(path, sql):
    db = sqlite3.connect(f"file:{path}?immutable=1", uri=True)
    db.row_factory = sqlite3.Row
    found = [dict(row) for row in db.execute(sql)]
    db.close()
    return found


def extend(path, sql):
    db = sqlite3.connect(path)
    db.executescript(sql)
    db.close()
    return path


def test_work_counts_overlap_twice_and_busy_time_once(tmp_path):
    export = Export()
    export.kernel("a", 10)
    export.kernel("b", 4, stream=8)
    export.pause(20)
    export.kernel("b", 2, stream=8)
    found = reports("kernels,streams", export.save(tmp_path / "a.sqlite"))
    assert pick(found["kernels"]["rows"], "name", "launches", "work_ms") == [("a", 1, 10), ("b", 2, 6)]
    assert pick(found["streams"]["rows"], "stream", "span_ms", "busy_ms") == [(7, 10, 10), (8, 22.005, 6)]
    assert "busy for 12 ms of 22 ms" in found["streams"]["notes"][0]


def test_a_call_that_waits_for_a_working_gpu_is_no_stall(tmp_path):
    export = Export()
    export.kernel("a", 10)
    export.synchronize()
    export.kernel("a", 1)
    export.call("cudaMalloc_v3020", 4)
    found = pick(rows("api", export.save(tmp_path / "a.sqlite")), "call", "host_ms", "gpu_idle_ms")
    assert found[:2] == [("cudaStreamSynchronize", 10.005, CALL_MS), ("cudaMalloc", 4, 3)]


def test_queueing_trusts_no_id_that_belongs_to_several_calls(tmp_path):
    export = Export()
    for _ in range(4):
        export.kernel("a", 1)
    export.correlation -= 1
    export.call("cudaLaunchKernel_v7000")
    (row,) = rows("queueing", export.save(tmp_path / "a.sqlite"))
    assert pick([row], "kernels", "correlated", "min_us", "median_us", "max_us") == [(4, 3, 0, 995, 1990)]


def test_a_graphs_nodes_share_one_launch():
    (graph,) = (
        row for row in rows("queueing", recording("nsys/launch_fixed.sqlite.xz")) if row["via"] == "graph"
    )
    assert graph["launches"] == 12 and graph["kernels"] > 12 * 100


def test_processes_with_clashing_ids_keep_their_own_launches(tmp_path):
    first, second = Export(pid=100), Export(pid=200)
    first.kernel("a", 1)
    second.pause(500)
    second.kernel("a", 1)
    for table in ("CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_KERNEL"):
        first.rows[table] += second.rows[table]
    assert pick(rows("queueing", first.save(tmp_path / "a.sqlite")), "rank", "max_us") == [(0, 0), (1, 0)]


def test_a_wait_is_joined_to_its_own_record_of_a_reused_event(tmp_path):
    export, waits, events = Export(), [], []
    for sync_id, stream, ms in ((1, 8, 3), (2, 9, 10)):
        export.kernel(f"producer{stream}", ms, stream)
        export.call("cudaEventRecord_v3020")
        events.append((0, stream, export.correlation, export.pid, 5, sync_id))
        export.kernel("after_the_event", 50, stream)
        waits.append((ns(export.now), 7, export.correlation + 1, export.pid, 0, 5, sync_id))
        export.call("cudaStreamWaitEvent_v3020")
    export.synchronize()
    waits.append((ns(export.now), 7, export.correlation, export.pid, 2, 5, 1))  # Its syncType misleads.
    path = extend(
        export.save(tmp_path / "a.sqlite"),
        f"""CREATE TABLE CUPTI_ACTIVITY_KIND_CUDA_EVENT
            (timestamp, streamId, correlationId, globalPid, eventId, eventSyncId);
        CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION
            (start, streamId, correlationId, globalPid, syncType, eventId, eventSyncId);
        INSERT INTO CUPTI_ACTIVITY_KIND_CUDA_EVENT VALUES {str(events)[1:-1]};
        INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION VALUES {str(waits)[1:-1]};""",
    )
    found = pick(
        rows("dependencies", path), "waiting_stream", "recording_stream", "waits", "blocked_ms", "mostly_by"
    )
    assert found == [(7, 8, 1, 2.99, "producer8"), (7, 9, 1, 7.02, "producer9")]


def test_copies_are_split_by_direction_and_memory(tmp_path):
    export = Export()
    export.copy(50_000_000, 10, pinned=False)
    export.copy(50_000_000, 1, stream=8)
    export.copy(1000, 0, to_device=False)
    found = pick(rows("memcpy", export.save(tmp_path / "a.sqlite")), "direction", "host_memory", "gb_per_s")
    assert found == [("to_device", "pageable", 5), ("to_device", "pinned", 50), ("to_host", "pinned", None)]


def test_a_name_that_only_says_combine_is_listed_but_not_counted_as_communication(tmp_path):
    export = Export()
    expected = [
        ("ncclDevKernel_AllReduce_Sum_f32", "nccl", "communication"),
        ("nvshmemi_barrier", "transport", "communication"),
        ("deep_ep::intranode::dispatch", "packing_or_routing", "communication"),
        ("flash_fwd_splitkv_combine_kernel", "packing_or_routing", "compute"),
        ("mystery", "unclassified", "compute"),
    ]
    for ms, (name, *_) in zip((9, 8, 7, 6, 5), expected):
        export.kernel(name, ms)
    export.kernel("sm90_xmma_gemm_bf16", 50)
    export.kernel("tiny", 0.01)
    assert pick(rows("comm", export.save(tmp_path / "a.sqlite")), "name", "role", "counted_as") == expected


def collective_loop(path, sequence_of):
    export = Export()
    for step in range(12):
        began = export.now
        for operation in sequence_of(step):
            export.kernel("gemm", 2)
            export.kernel(f"ncclDevKernel_{operation}", 1)
        export.synchronize()
        export.range("step", began)
    return export.save(path)


def test_collectives_have_a_position_only_if_their_sequence_recurs(tmp_path):
    steady = collective_loop(tmp_path / "a.sqlite", lambda _: ["AllGather", "AllGather", "ReduceScatter"])
    found = rows("collectives", steady)
    assert pick(found, "position", "per_step") == [(1, 2), (2, 2), (3, 1)]
    assert [row["offset_ms"] for row in found] == pytest.approx([2, 5, 8], abs=0.1)
    names = ["AllGather", "Reduce", "Broadcast"]
    shifting = collective_loop(tmp_path / "b.sqlite", lambda step: names[step % 3 :] + names[: step % 3])
    assert (
        pick(rows("collectives", "--step-range", "step", shifting), "position", "per_step") == [(None, 1)] * 3
    )


def test_alignment_shows_a_straggler_start_late_and_end_with_its_peer():
    found = rows("alignment", *(recording(f"nsys/ddp_straggler.rank{rank}.sqlite.xz") for rank in (0, 1)))
    late = [row for row in found if 100_000 < row["start_delta_us"] < 140_000]
    assert len(late) >= 10 and all(row["rank"] == 1 and abs(row["end_delta_us"]) < 10_000 for row in late)


def test_info_and_metrics_say_what_the_export_holds(tmp_path):
    path = unpacked("nsys/bandwidth.sqlite.xz", tmp_path)
    found = reports("info,metrics", path)
    info = pick(found["info"]["rows"], "field", "value")
    assert {
        ("schema_version", "3.20.3"),
        ("warning", "nsys: Not all CUDA events might have been collected."),
    } <= set(info)
    overhead = sum(row["time_ms"] for row in found["info"]["rows"] if row["field"] == "overhead")
    assert overhead == pytest.approx(
        query(path, "SELECT sum(end - start) / 1e6 AS ms FROM PROFILER_OVERHEAD")[0]["ms"]
    )
    assert sum(row["samples"] for row in found["metrics"]["rows"]) == len(
        query(path, "SELECT 1 FROM GPU_METRICS")
    )


def test_csv_keeps_a_name_as_text_in_a_spreadsheet(tmp_path):
    export = Export()
    for ms, name in enumerate(['=HYPERLINK("x")', 'a,"b";c', " -1+1", "two\nlines"]):
        export.kernel(name, 9 - ms)
    text = stepscope("stats", "--format", "csv", export.save(tmp_path / "a.sqlite")).stdout
    names = [row["name"] for row in csv.DictReader(io.StringIO(text))]
    assert names == ['\'=HYPERLINK("x")', 'a,"b";c', "' -1+1", "two\\nlines"]


def test_the_overview_fits_the_terminal_and_names_the_reports():
    text = stepscope("stats", recording("nsys/ddp.rank0.sqlite.xz"), COLUMNS=90).stdout
    assert max(map(len, text.splitlines())) <= 90 and "not wall time" in text
    assert all(name in text for name in REPORTS)


@pytest.mark.parametrize(
    "options, complaint", [(["-r", "kernel"], "kernels"), (["-r", "all", "--format", "csv"], "one table")]
)
def test_bad_usage_gets_one_line(options, complaint):
    error = stepscope("stats", *options, "a.sqlite", status=2).stderr
    assert complaint in error and error.count("\n") == 1


OTHERS = [*CORPUS.glob("public/*.xz"), *CORPUS.glob("torch_profiler/*")]


@pytest.mark.parametrize(
    "path", [path for path in OTHERS if path.stat().st_size < 1 << 20], ids=lambda path: path.name
)
def test_every_report_reads_other_peoples_traces(path):
    found = reports("all", path)
    assert (
        list(found) == REPORTS
        and found["streams"]["rows"]
        and all(report["notes"] for report in found.values())
    )


def documented_queries():
    page = (ROOT / "docs/reference/sql.md").read_text()
    return dict(re.findall(r"```sql\n-- (\w+):[^\n]*\n(.*?)```", page, re.DOTALL))


@pytest.mark.parametrize("source", ["ours", "nsys/ddp.rank0.sqlite.xz", "nsys/latency.sqlite.xz"])
def test_the_documented_sql_agrees_with_the_reports(source, tmp_path):
    path = record("launch_fixed", tmp_path) if source == "ours" else unpacked(source, tmp_path)
    found, queries = reports("all", path), documented_queries()
    steps = queries.pop("steps")
    assert source != "ours" or sum(row["steps"] for row in query(path, steps)) >= 10
    filled = [name for name in queries if found[name]["rows"]]
    assert len(filled) >= 5
    sums = {"launches", "work_ms", "calls", "host_ms", "correlated", "waits", "bytes", "samples"}
    for name in filled:
        answer = query(path, queries[name])
        for column in sums & set(answer[0]):
            reported = sum(row[column] for row in found[name]["rows"])
            assert sum(row[column] for row in answer) == pytest.approx(reported), (name, column)
