"""Files that number things as an older release did."""

import contextlib
import json
import sqlite3

from support.product import analyze, unpacked
from support.replay import query
from test_counters import counters, replay


def test_counters_that_an_older_release_numbered_otherwise_keep_their_meaning(tmp_path):
    run = replay(tmp_path, "bandwidth", "auto", "--loop", "200", mode="monitor")
    numbering = "SELECT name, id FROM STEPSCOPE_ENUMS WHERE kind = 'counter'"
    old = dict(query(unpacked("own/format1_monitor.sqlite.xz", tmp_path), numbering))
    new = dict(query(run.file, numbering))
    assert old["limit_memory"] != new["limit_memory"]
    renumbered = {new[name]: number for name, number in old.items()}
    with contextlib.closing(sqlite3.connect(run.file)) as database, database:
        database.execute("DELETE FROM STEPSCOPE_ENUMS WHERE kind = 'counter'")
        database.executemany("INSERT INTO STEPSCOPE_ENUMS VALUES ('counter', ?2, ?1)", old.items())
        for row, text in database.execute("SELECT id, counters FROM STEPSCOPE_STEPS").fetchall():
            kept = [[renumbered[one], *rest] for one, *rest in json.loads(text) if one in renumbered]
            text = json.dumps(kept, separators=",:")
            database.execute("UPDATE STEPSCOPE_STEPS SET counters = ? WHERE id = ?", (text, row))
    report = analyze(run.file)
    assert report["verdict"]["gpu_limit"] == "memory"
    assert counters(report) == {name: mean for name, mean in counters(run.report).items() if name in old}
