"""Fleets of replayed jobs, and of copies of them with other times, users and nodes."""

import contextlib
import copy
import json
import secrets
import shutil
import sqlite3

from support import raw
from support.product import stepscope
from support.replay import recorded, replay

HOUR_NS = 3600 * 10**9


def fleet(*arguments, **options):
    return json.loads(stepscope("fleet", "--json", *arguments, **options).stdout)


def by_id(report):
    return {job["job_id"]: job for job in report["jobs"]}


def suspects(report):
    return {gpu["host"] for gpu in report["nodes"] if gpu["suspect"]}


def slurm(job_id, name, user, account="vision", **more):
    return {
        "SLURM_JOB_ID": job_id,
        "SLURM_JOB_NAME": name,
        "USER": user,
        "SLURM_JOB_ACCOUNT": account,
        **more,
    }


def summarized(folder, source, *flags, cues=(), **variables):
    """Replays a job in `monitor` mode. Its `summary` is the copy for shared storage."""
    shared = folder / secrets.token_hex(4)
    variables = {"STEPSCOPE_KERNELS": "on", "STEPSCOPE_EXIT_WAIT": "60s", **variables}
    job = replay(folder, source, *flags, cues=cues, mode="monitor", STEPSCOPE_SUMMARY_OUT=shared, **variables)
    job.summary = next(shared.glob("*.sqlite"), None)
    return job


def stretched(name, factor, folder):
    """A raw recording in which everything takes `factor` times as long, as it would on a slower node."""
    recording = copy.copy(recorded(name))
    origin = min(call.start for call in recording.of(raw.RUNTIME, raw.DRIVER))

    def slower(record):
        times = {
            field: getattr(record, field)
            for field in {"start", "end", "time"} & set(raw.LAYOUTS.get(record.kind, ()))
        }
        return record.changed(
            **{field: origin + round((ns - origin) * factor) for field, ns in times.items() if ns}
        )

    recording.records = [slower(record) for record in recording.records]
    return recording.write(folder / f"{name}-{factor}.cupti")


def rerun(file, folder, started_ns=None, **meta):
    """A copy of one of our files that says it is another run. `meta` are rows of STEPSCOPE_META."""
    meta = {"recording_id": secrets.token_hex(8), "launch": secrets.token_hex(8), **meta}
    folder.mkdir(parents=True, exist_ok=True)
    path = shutil.copy(file, folder / f"{meta['recording_id']}.sqlite")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        if started_ns:
            meta["started_unix_ns"] = started_ns
            database.execute("UPDATE STEPSCOPE_STATUS SET written_unix_ns = ? + updated", [started_ns])
        database.executemany("REPLACE INTO STEPSCOPE_META VALUES (?, ?)", meta.items())
        if "host" in meta:
            database.execute(
                "UPDATE TARGET_INFO_SYSTEM_ENV SET value = ? WHERE name = 'Hostname'", [meta["host"]]
            )
    return path
