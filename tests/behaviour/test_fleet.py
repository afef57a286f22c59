"""`stepscope fleet`, on replayed jobs whose waste is known from their own logs and raw records."""

import csv
import datetime
import gzip
import io
import re
import shutil
import time

import pytest
from support import raw
from support.browser import chromium, opened, settled
from support.edits import edit
from support.fleet import HOUR_NS, by_id, fleet, rerun, slurm, stretched, summarized, suspects
from support.product import analyze, recording, stepscope
from support.replay import recorded

HOSTILE = '=1+1,"x"</script><img src=x onerror=alert(1)>\x1b[2J'
HANG_SECONDS = 400
# For each job: its recording, how often it loops, its cues, and the cause that was planted.
PLANTED = {
    "hung": ("bandwidth", 100, [f"never-ends={HANG_SECONDS}@90%"], "stalled"),
    "saving": ("bandwidth", 200, ["pause=6:400@10%"], "pauses"),
    # A kill loses the last second, which CUPTI has not delivered yet, so this one runs for 24 s.
    "killed": ("bandwidth", 100, ["pause=0.06:1@0%", "signal=9@24"], "host"),
    "loader": ("loader", 20, [], "input"),
    "healthy": ("bandwidth", 100, [], "startup"),
}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    jobs = {}
    for index, (name, (source, loops, cues, _)) in enumerate(PLANTED.items()):
        variables = slurm(name, f"{name}-run", ("ada", "bob")[index % 2], STEPSCOPE_GPU_HOUR_COST=4**index)
        jobs[name] = summarized(folder, source, "--loop", loops, cues=cues, **variables)
    return folder, jobs


@pytest.fixture(scope="module")
def healthy(planted):
    return planted[1]["healthy"].summary


def true_waste(name, job):
    """Hours from the first CUDA call to the end of the last step, less the kernels of as many steps."""
    records, starts = recorded(PLANTED[name][0]), job.step_starts
    calls = records.of(raw.RUNTIME, raw.DRIVER)
    marks = {mark.name: mark.time for mark in records.of(raw.MARKER)}
    launches = {call.correlation for call in calls if marks["step 3"] <= call.start < marks["step 6"]}
    a_step = sum(one.end - one.start for one in records.of(raw.KERNEL) if one.correlation in launches) / 3
    end = 0
    for start in starts:  # The host may run far ahead of the GPU.
        end = max(end, start) + a_step
    wasted = end - min(call.start for call in calls) - a_step * len(starts)
    return wasted / HOUR_NS + (name == "hung") * HANG_SECONDS / 3600


def test_jobs_are_ranked_by_what_they_truly_wasted(planted):
    folder, jobs = planted
    truth = {name: true_waste(name, job) for name, job in jobs.items()}
    report = fleet(folder)
    assert list(by_id(report)) == sorted(truth, key=truth.get, reverse=True)
    for name, job in by_id(report).items():
        assert job["wasted_gpu_hours"] == pytest.approx(truth[name], rel=0.05), name
        assert (job["name"], job["cause"], job["runs"]) == (f"{name}-run", PLANTED[name][3], 1)
        parts = (job[f"{part}_gpu_hours"] for part in ("wasted", "compute", "unobserved"))
        assert sum(parts) == pytest.approx(job["gpu_hours"], abs=1e-5)
    states = {name: (job["state"], job["finding"]) for name, job in by_id(report).items()}
    assert states["hung"] == ("stalled", "hang") and states["killed"] == ("unfinished", "host_stall")
    loader = by_id(report)["loader"]
    assert (loader["class"], loader["finding"], loader["user"]) == ("input_bound", "input_stall", "bob")
    assert loader["recoverable_gpu_hours"] == pytest.approx(loader["input_gpu_hours"], rel=0.1)
    first = analyze(jobs["loader"].summary)["findings"][0]
    assert loader["predicted_step_ms"] == first["predicted_step_ms"]
    assert report["problems"] == [] and suspects(report) == set()


def test_totals_add_up_and_cost_can_set_the_order(planted):
    report = fleet(planted[0])
    for field in ("wasted_gpu_hours", "wasted_cost"):
        for table in ("jobs", "users", "accounts", "causes"):
            assert sum(row[field] for row in report[table]) == pytest.approx(report["total"][field], abs=1e-4)
    assert [(user["name"], user["jobs"]) for user in report["users"]] == [("ada", 3), ("bob", 2)]
    assert by_id(report)["killed"]["wasted_cost"] == pytest.approx(
        16 * by_id(report)["killed"]["wasted_gpu_hours"], rel=1e-3
    )
    costs = [job["wasted_cost"] for job in fleet("--sort", "cost", planted[0])["jobs"]]
    assert costs == sorted(costs, reverse=True) != [job["wasted_cost"] for job in report["jobs"]]
    total = fleet("--gpu-hour-cost", "$2.50", planted[0])["total"]
    assert total["wasted_cost"] == pytest.approx(2.5 * total["wasted_gpu_hours"], rel=1e-3)


@pytest.fixture(scope="module")
def paces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paces")
    sources = {factor: stretched("bandwidth", factor, folder) for factor in (0.98, 1, 1.03, 1.2)}
    return {factor: summarized(folder, source, "--loop", 10).summary for factor, source in sources.items()}


def nodes(folder, paces, slow_jobs, count=20):
    """Three jobs on each. `slow_jobs` says how many of them are slow on some nodes."""
    for node in range(count):
        for job in range(3):
            factor = 1.2 if job < slow_jobs.get(node, 0) else (0.98, 1, 1.03)[(node + job * node) % 3]
            rerun(paces[factor], folder, job_id=f"{node}{job}", job_name=f"j{node}{job}", host=f"node{node}")
    return folder


@pytest.mark.parametrize(("slow_jobs", "expected"), [({7: 3, 12: 1}, {"node7"}), ({}, set())])
def test_only_a_node_that_is_slow_in_several_jobs_is_suspect(tmp_path, paces, slow_jobs, expected):
    report = fleet(nodes(tmp_path, paces, slow_jobs))
    assert len(report["nodes"]) == 20 and suspects(report) == expected
    if expected:
        assert re.search(
            r"in 3 of 3 jobs: (19|2\d)% slower on the same kernels", report["nodes"][0]["evidence"]
        )
        assert "node7" in stepscope("fleet", tmp_path).stdout.split("Suspect nodes")[1].split("\n\n")[0]


def test_ranks_that_differ_by_their_own_noise_make_no_suspect():
    """These two share a GPU, so that the kernels of one took 13% longer in its few steps."""
    report = fleet(*(recording(f"nsys/ddp.rank{rank}.sqlite.xz") for rank in (0, 1)))
    assert [(gpu["compared_jobs"], gpu["slower_jobs"]) for gpu in report["nodes"]] == [(1, 0)]


def test_a_gpu_that_is_throttled_in_job_after_job_is_suspect(tmp_path, healthy):
    hot = summarized(tmp_path, "bandwidth", "--loop", 300, cues=["nvml-throttle=32@0"]).summary
    for job in range(12):
        rerun(healthy if job % 4 else hot, tmp_path / "fleet", job_id=job + 1, host=f"node{job % 4}")
    report = fleet(tmp_path / "fleet")
    assert suspects(report) == {"node0"} and "throttled in 3" in report["nodes"][0]["evidence"]


def test_a_job_is_compared_with_its_own_earlier_runs_only(tmp_path, paces, planted):
    runs = [
        ("a", paces[1]),
        ("a", paces[1.03]),
        ("b", paces[1.2]),
        ("a", paces[1.2]),
        ("b", planted[1]["loader"].summary),
    ]
    for day, (name, file) in enumerate(runs, 1):
        rerun(file, tmp_path, started_ns=24 * day * HOUR_NS, job_id=f"day{day}", job_name=name, user="ada")
    slower = {name: job for name, job in by_id(fleet(tmp_path)).items() if job["slowdown"]}
    assert list(slower) == ["day4"]
    assert slower["day4"]["step_ms"] / slower["day4"]["earlier_step_ms"] == pytest.approx(
        1.2 / 1.015, rel=0.01
    )


def test_ranks_without_a_recording_are_unobserved(tmp_path, healthy):
    (alone,) = fleet(healthy)["jobs"]
    rerun(healthy, tmp_path, rank=0, world_size=8)
    (job,) = fleet(tmp_path)["jobs"]
    assert (job["gpus"], job["gpus_recorded"], job["wasted_share"]) == (8, 1, alone["wasted_share"])
    assert job["gpu_hours"] == pytest.approx(8 * alone["gpu_hours"], rel=1e-3)
    assert (
        job["unobserved_gpu_hours"] >= 7 * alone["gpu_hours"]
        and job["compute_gpu_hours"] == alone["compute_gpu_hours"]
    )
    assert "7 ranks of 1 job with no recording" in " ".join(stepscope("fleet", tmp_path).stdout.split())


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The summary of a process that has no rank and no scheduler."""
    return summarized(tmp_path_factory.mktemp("plain"), "loader").summary


def test_a_job_whose_kernels_were_never_traced_wastes_only_what_nvml_proves(tmp_path):
    traced, untraced = (
        fleet(summarized(tmp_path, "launch", "--loop", 15, STEPSCOPE_KERNELS=kernels).summary)["jobs"][0]
        for kernels in ("on", "off")
    )
    assert untraced["launch_gpu_hours"] == pytest.approx(
        traced["wasted_gpu_hours"] - traced["startup_gpu_hours"], rel=0.1
    )
    assert (
        untraced["compute_gpu_hours"] == 0
        and untraced["unobserved_gpu_hours"] > traced["unobserved_gpu_hours"]
    )
    assert untraced["wasted_share"] == pytest.approx(traced["wasted_share"], abs=0.1)


@pytest.mark.parametrize(
    ("meta", "folders", "gpus"),
    [
        ({"launch": "process group 7"}, "ab", [1, 1]),
        ({"launch": "process group 7"}, "aa", [2]),
        ({"launch": "process group 7", "job_id": "4711"}, "ab", [2]),
        ({"launch": "0123abcd"}, "ab", [2]),
    ],
    ids=["two folders", "one folder", "a scheduler's id", "stepscope run"],
)
def test_folders_tell_apart_the_jobs_that_one_script_starts_side_by_side(
    tmp_path, plain, meta, folders, gpus
):
    for folder in folders:
        rerun(plain, tmp_path / folder, **meta)
    assert [job["gpus"] for job in fleet(tmp_path)["jobs"]] == gpus


def test_waiting_for_a_straggler_is_a_cause_of_its_own():
    (job,) = fleet(*(recording(f"nsys/ddp_straggler.rank{rank}.sqlite.xz") for rank in (0, 1)))["jobs"]
    assert (job["gpus"], job["finding"], job["job_id"]) == (2, "straggler", None)
    assert job["straggler_gpu_hours"] > job["communication_gpu_hours"]


def test_copies_count_once_and_restarts_add_up(tmp_path, planted):
    job = planted[1]["loader"]
    (once,) = fleet(job.file)["jobs"]
    shutil.copy(job.file, tmp_path)
    (tmp_path / "a/b/c/d/e").mkdir(parents=True)
    shutil.copy(job.summary, tmp_path / "a")
    (tmp_path / "a/old.sqlite.gz").write_bytes(gzip.compress(job.summary.read_bytes()))
    (tmp_path / "a/b/loop").symlink_to(tmp_path)
    assert fleet(tmp_path, tmp_path / "a", job.summary)["total"]["gpu_hours"] == once["gpu_hours"]
    rerun(job.summary, tmp_path / "a/b/c/d/e", started_ns=time.time_ns() + HOUR_NS, restart_count=1)
    (twice,) = fleet(tmp_path)["jobs"]
    assert (twice["runs"], twice["gpus"]) == (2, 1)
    assert twice["wasted_gpu_hours"] == pytest.approx(2 * once["wasted_gpu_hours"], abs=1e-5)


def test_files_with_one_id_are_no_copies_if_they_name_other_hosts_or_jobs(tmp_path, healthy):
    for place, (job, host) in enumerate([(1, "a"), (1, "b"), (2, "a")]):
        rerun(healthy, tmp_path / str(place), recording_id="0123abcd", job_id=job, host=host)
    assert {name: job["gpus_recorded"] for name, job in by_id(fleet(tmp_path)).items()} == {"1": 2, "2": 1}


def test_run_completes_the_summary_of_a_job_that_was_killed(tmp_path):
    job = summarized(tmp_path, "loader", "--loop", 60, cues=["signal=9@90%"], loading="run")
    (copied,), (whole,) = fleet(job.summary)["jobs"], fleet(job.file)["jobs"]
    assert (copied["state"], copied["finding"]) == ("unfinished", "input_stall")
    assert copied["wasted_gpu_hours"] == whole["wasted_gpu_hours"]
    assert list(job.summary.parent.glob("*draft")) == []


DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:30_000]),
    "empty": lambda path: path.write_bytes(b""),
    "garbled": lambda path: path.write_bytes(b"\xfe" * 5000),
    "a bad row": lambda path: edit(path, "UPDATE STEPSCOPE_STEPS SET shares = '[[x'"),
    "bad totals": lambda path: edit(path, "UPDATE STEPSCOPE_RANKS SET kernels = '[[x'"),
    "a lost table": lambda path: edit(path, "DROP TABLE STEPSCOPE_GAPS"),
    "too new": lambda path: edit(path, "UPDATE STEPSCOPE_META SET value = 99 WHERE name = 'format_version'"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_costs_no_other_job(tmp_path, paces, damage):
    good = rerun(paces[1], tmp_path / "1", job_id="good")
    bad = rerun(paces[1], tmp_path / "2", job_id="bad")
    DAMAGE[damage](bad)
    report = fleet(tmp_path, bad)
    assert [problem["path"] for problem in report["problems"]] == [str(bad)]
    assert by_id(report)["good"]["gpu_hours"] == fleet(good)["total"]["gpu_hours"]
    assert (
        str(bad) in stepscope("fleet", tmp_path).stdout
        and str(bad) in stepscope("fleet", "--csv", tmp_path).stderr
    )


def test_nothing_to_read_is_an_error(tmp_path):
    assert "no trace there" in stepscope("fleet", tmp_path, status=2).stderr
    assert "no such file" in stepscope("fleet", tmp_path / "typo", status=2).stderr


def test_a_job_counts_only_for_its_part_of_the_period(tmp_path, planted):
    noon = int(datetime.datetime(2026, 3, 2, 12, tzinfo=datetime.UTC).timestamp()) * 10**9
    rerun(planted[1]["hung"].summary, tmp_path, started_ns=noon)

    def wasted(*period):
        return 3600 * fleet(*period, tmp_path, TZ="UTC")["total"]["wasted_gpu_hours"]

    assert wasted("--since", "2026-03-02 12:01", "--until", "2026-03-02 12:03") == pytest.approx(120, abs=0.1)
    halves = (wasted(option, "2026-03-02 12:00:05") for option in ("--since", "--until"))
    assert sum(halves) == pytest.approx(wasted(), abs=0.1)
    assert wasted("--since", "2026-03-02", "--until", "2026-03-02") == wasted()
    assert wasted("--since", "2026-03-03") == wasted("--until", "2026-03-01") == 0
    assert "No job ran in that period" in stepscope("fleet", "--since", "1h", tmp_path).stdout


def since(text, file):
    return fleet(f"--since={text}", file, TZ="CET-1")["since_unix_ns"] / 1e9


def test_times_are_read_as_people_type_them(paces):
    midnight = datetime.datetime(2026, 2, 28, 23, tzinfo=datetime.UTC).timestamp()
    dates = (
        "2026-03-01",
        " 2026/3/1\r",
        "20260301",
        "1 Mar 2026",
        "01-Mar-2026",
        "2026.03.01 12am",
        "2026-02-28 11:00 PM UTC",
        f"{midnight:.0f}",
        f"@{midnight}",
        "March 1, 2026",
        "2026-02-28T23:00:00Z",
        "2026-02-28 18:00 -05:00",
    )
    assert {since(text, paces[1]) for text in dates} == {midnight}
    for text in ("7d", "1w", "-7d", "now-7days", "7 Days ago", "168h"):
        assert since(text, paces[1]) == pytest.approx(time.time() - 7 * 86400, abs=600)
    for text, most_days in (("today", 1), ("Yesterday", 2), ("monday", 7), ("last Mon", 8)):
        start = since(text, paces[1])
        assert (start + 3600) % 86400 == 0 and 0 <= time.time() - start < most_days * 86400 + 600
    assert time.gmtime(since("monday", paces[1]) + 3600).tm_wday == 0


@pytest.mark.parametrize(
    "text", ["7", "1m", "01/02/2026", "01.02.2026", "01-Feb-26", "2026-02-30", "202631", "soon"]
)
def test_an_unclear_time_is_refused(tmp_path, text):
    assert f"'{text}' is not a clear time" in stepscope("fleet", "--since", text, tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({**slurm(7, "gpt", "ada", "nlp"), "SLURM_JOB_PARTITION": "h100"}, ["7", "gpt", "nlp", "h100"]),
        (
            {"PBS_JOBID": "7.a", "PBS_JOBNAME": "gpt", "PBS_ACCOUNT": "nlp", "PBS_QUEUE": "q"},
            ["7.a", "gpt", "nlp", "q"],
        ),
        (
            {"LSB_JOBID": 7, "LSB_JOBNAME": "gpt", "LSB_PROJECT_NAME": "nlp", "LSB_QUEUE": "q"},
            ["7", "gpt", "nlp", "q"],
        ),
        ({"LSB_JOBID": 7, "LSB_JOBNAME": "train --key=secret"}, ["7", "replay_host", None, None]),
        (
            {"KUBERNETES_SERVICE_HOST": "x", "JOB_NAME": "gpt", "POD_NAMESPACE": "nlp"},
            [None, "gpt", "nlp", None],
        ),
        (
            {**slurm(7, "bash", "ada"), "STEPSCOPE_JOB_NAME": "gpt", "STEPSCOPE_ACCOUNT": '"nlp" '},
            ["7", "gpt", "nlp", None],
        ),
    ],
)
def test_the_schedulers_names_are_stored(tmp_path, variables, expected):
    job = summarized(tmp_path, "bandwidth", **variables).report["job"]
    assert [job[field] for field in ("job_id", "name", "account", "partition")] == expected


def test_the_owner_is_slurms_even_in_a_container_that_runs_as_root(tmp_path):
    job = summarized(tmp_path, "bandwidth", **slurm(7, "gpt", "root", SLURM_JOB_USER="ada"))
    assert job.report["job"]["user"] == "ada"


def test_flops_tokens_and_price_stay_with_the_recording(tmp_path):
    given = {
        "STEPSCOPE_FLOPS_PER_STEP": "1e11",
        "STEPSCOPE_TOKENS_PER_STEP": "4Ki",
        "STEPSCOPE_GPU_HOUR_COST": "2.5",
    }
    file = summarized(tmp_path, "bandwidth", "--loop", 5, **given).summary
    stored, seconds = analyze(file)["efficiency"], analyze(file)["ranks"][0]["step_ms"] / 1e3
    expected = 1e11 / seconds / 989e12, 4096 / seconds, 60
    assert (stored["mfu"], stored["tokens_per_second"], stored["cost_per_day"]) == pytest.approx(
        expected, rel=1e-3
    )
    assert analyze("--params", "1M", file)["efficiency"]["mfu"] == pytest.approx(
        6e6 * 4096 / seconds / 989e12, rel=1e-3
    )
    impossible = analyze(rerun(file, tmp_path, flops_per_step=1e20))
    assert "mfu_input" in [warning["id"] for warning in impossible["warnings"]]


def test_analyze_on_many_jobs_points_to_fleet_and_fleet_points_back(tmp_path, planted):
    for job in planted[1].values():
        shutil.copy(job.summary, tmp_path)
    assert "stepscope fleet" in stepscope("analyze", tmp_path).stderr
    command = stepscope("fleet", tmp_path).stdout.split("The first job: stepscope ")[1].split()
    assert stepscope(*command).stdout.startswith("Stalled")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, planted, paces):
    folder = nodes(tmp_path_factory.mktemp("mixed"), paces, {2: 3}, count=3)
    for job in planted[1].values():
        shutil.copy(job.summary, folder)
    rerun(
        planted[1]["hung"].summary, folder, job_id="odd", job_name=HOSTILE, user=HOSTILE, gpu_hour_cost=None
    )
    (folder / "broken.sqlite").touch()
    return folder


def test_every_table_is_also_csv_and_names_stay_text(mixed):
    report = fleet(mixed)
    for table in ("jobs", "nodes", "users", "accounts", "causes", "problems"):
        rows = list(csv.DictReader(io.StringIO(stepscope("fleet", "--table", table, mixed).stdout)))
        assert len(rows) == len(report[table]) and list(rows[0]) == list(report[table][0])
    assert by_id(report)["odd"]["name"] == HOSTILE
    odd = next(
        row
        for row in csv.DictReader(io.StringIO(stepscope("fleet", "--csv", mixed).stdout))
        if row["job_id"] == "odd"
    )
    assert (
        odd["name"].startswith('\'=1+1,"x"')
        and float(odd["wasted_gpu_hours"]) == by_id(report)["odd"]["wasted_gpu_hours"]
    )
    assert "\x1b" not in stepscope("fleet", mixed).stdout


def test_the_page_shows_filters_and_sorts_the_fleet(tmp_path, mixed):
    stepscope("fleet", "-o", tmp_path / "fleet.html", mixed)
    report = fleet(mixed)
    with chromium() as browser, opened(browser, tmp_path / "fleet.html") as page:

        def first_column(section):
            return page.locator(f"#{section} tbody td:first-child").all_inner_texts()

        assert page.locator("h1").inner_text() == report["summary"]
        assert first_column("jobs") == list(by_id(report))[:12]
        cards = page.locator(".finding").all_inner_texts()
        assert len(cards) == 3 and report["jobs"][0]["remedy"][:40] in cards[0]
        assert "broken.sqlite" in page.locator(".warnings").inner_text()
        assert re.match(r"Suspect\s+node2\b", page.locator("#nodes tbody tr").first.inner_text())
        page.locator("#jobs").get_by_role("button", name="Cost").click()
        assert first_column("jobs")[0] == fleet("--sort", "cost", mixed)["jobs"][0]["job_id"]
        page.get_by_label("Filter the jobs").fill("BOB")
        assert sorted(first_column("jobs")) == ["loader", "saving"]
        settled(page.locator("#jobs td", has_text="loader-run")).hover()
        assert "Input-bound" in page.locator("#tooltip").inner_text()
        assert any("<img" in name for name in first_column("totals")) and page.locator("img").count() == 0
        page.get_by_role("button", name="Causes").click()
        assert first_column("totals")[0] == "Hang"
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
