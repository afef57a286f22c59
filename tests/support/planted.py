"""What the verdict must say of each job in tests/simgpu/jobs/planted.py."""

import re

from support.simulated import JOBS

JOB = JOBS / "planted.py"
# The findings that may lead, and the first site's process and reason.
CASES = {
    "python": ("input_stall", "main", "python"),
    "native": ("input_stall", "main", "native"),
    "network": ("input_stall", "main", "network"),
    "disk": ("input_stall", "main", "disk"),
    "garbage": ("host_stall input_stall", "main", "gc"),
    "gil": ("host_stall input_stall", "main", "gil"),
    "item": ("sync_stall", "main", "gpu"),
    "checkpoint": ("pauses host_stall", "main", "sleep"),
    "slow_workers": ("input_stall", "worker", "python"),
    "few_cores": ("input_stall", "worker", "descheduled"),
    "prefetch": ("input_stall", "worker", "sleep"),
    "two_threads": ("input_stall", "main", "lock"),
    "log": ("host_stall", "main", "native"),
    "startup": ("slow_startup", "main", "sleep"),
    "hang": ("hang", "main", "lock"),
}


def line_of(fault, job=JOB):
    lines = job.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if re.search(rf"# planted:.* {fault}\b", line))


def check(fault, report, loaded=False):
    """What is wrong with the report, or None. On a `loaded` machine, a thread may really lack a core."""
    findings = report["findings"]
    if fault == "healthy":
        return findings[0]["evidence"] if findings else None
    ids, process, reason = CASES[fault]
    if not findings or findings[0]["id"] not in ids.split() or not findings[0]["sites"]:
        return f"{report['verdict']['summary']} {[finding['evidence'] for finding in findings]}"
    site = findings[0]["sites"][0]
    reasons = {reason, "descheduled"} if loaded and reason in ("python", "native", "gc") else {reason}
    named = (site["file"], site["line"], site["process"]) == (JOB.name, line_of(fault), process)
    return None if named and site["reason"] in reasons else f"{site}: {findings[0]['evidence']}"
