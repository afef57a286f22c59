"""The fleet's ranking from a real Prometheus on loopback, against that of `stepscope fleet`."""

import contextlib
import json
import re
import shlex
import signal
import urllib.parse

import pytest
from support.fleet import by_id, fleet, slurm
from support.live import eventually, replaying
from test_prometheus import DEPLOY, get, listening, promtool, serving, textfiles, tool, value


def test_the_fleets_rules_pass_their_tests():
    promtool("test", "rules", DEPLOY / "prometheus/fleet_test.yml")


@contextlib.contextmanager
def prometheus(folder, target):
    """Scrapes `target` with the fleet's rules. Its queries give their values by one label."""
    folder.mkdir()
    (folder / "rules.yml").write_text(
        (DEPLOY / "prometheus/fleet.yml").read_text().replace("interval: 5m", "interval: 1s")
    )
    scrape = {"job_name": "stepscope", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    (folder / "config.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "scrape_configs": [scrape]}))
    options = f"--config.file={folder}/config.yml", f"--storage.tsdb.path={folder}/data"
    with listening(folder / "log", tool("prometheus"), *options) as address:
        eventually(lambda: "Server is ready" in (folder / "log").read_text())

        def query(expression, label="job_id"):
            text = get(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}")
            return {
                one["metric"].get(label): float(one["value"][1]) for one in json.loads(text)["data"]["result"]
            }

        yield query


def test_promql_agrees_with_fleet_through_restarts_a_hang_and_short_jobs(tmp_path):
    metrics, out = tmp_path / "metrics", tmp_path / "out"
    out.mkdir()
    agent = {"STEPSCOPE_PROMETHEUS_DIR": metrics, "STEPSCOPE_KEEP_TOTALS": 1}

    def started(job_id, user, source, loops, *cues, **more):
        flags = [f"--cue={cue}" for cue in cues]
        variables = agent | slurm(job_id, job_id, user, **more)
        return replaying(source, tmp_path, *flags, loops=loops, speed=None, **variables)

    def run(*arguments, **more):
        with started(*arguments, **more) as job:
            job.wait()

    exporter = tool("prometheus-node-exporter"), "--collector.disable-defaults", "--collector.textfile"
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        node = start(listening(tmp_path / "node.log", *exporter, f"--collector.textfile.directory={metrics}"))
        served = urllib.parse.urlparse(start(serving(out, "--keep-totals"))).netloc
        servers = [
            start(prometheus(tmp_path / name, target)) for name, target in (("a", node), ("b", served))
        ]
        # This one is scraped as it runs, is killed, and starts again. It takes turns with the agent, so that
        # the kill loses as much however busy the machine is.
        scraped = tmp_path / "scraped"
        wait = f"shell=until [ -e {shlex.quote(str(scraped))} ]; do sleep 0.1; done@50"
        with started("again", "ada", "bandwidth", 5000, "pause=0.01:1@1", wait, "signal=9@120") as job:
            for query in servers:
                eventually(lambda query=query: query('stepscope_gpu_wasted_seconds_total{cause="host"} > 0'))
            scraped.touch()
            assert job.wait() == -signal.SIGKILL
        run("again", "ada", "loader", 40, SLURM_RESTART_COUNT=1)
        run("hung", "bob", "bandwidth", 50, "never-ends=200@90%")
        run("back", "bob", "bandwidth", 200, "pause=400@50%")
        run("short", "eve", "loader", 1)

        report = fleet(out)
        assert by_id(report)["again"]["runs"] == 2 and len(report["jobs"]) == 4
        expected = {
            ("job:stepscope_wasted_gpu_hours:7d", "job_id"): ("jobs", "job_id", "wasted_gpu_hours"),
            ("job:stepscope_compute_gpu_hours:7d", "job_id"): ("jobs", "job_id", "compute_gpu_hours"),
            ("job:stepscope_gpu_hours:7d", "job_id"): ("jobs", "job_id", "gpu_hours"),
            ("user:stepscope_wasted_gpu_hours:7d", "user"): ("users", "name", "wasted_gpu_hours"),
        }
        for query in servers:
            eventually(
                lambda query=query: len(
                    query('job_part:stepscope_gpu_hours:7d{job_id="short",part="unobserved"}')
                )
            )
            for question, (table, key, field) in expected.items():
                truth = pytest.approx({row[key]: row[field] for row in report[table]}, rel=0.05)
                with contextlib.suppress(AssertionError):  # The last rules may be an evaluation behind.
                    eventually(
                        lambda query=query, question=question, truth=truth: query(*question) == truth,
                        seconds=20,
                    )
                assert query(*question) == truth, question
            assert list(query("sort_desc(job:stepscope_wasted_gpu_hours:7d)")) == list(by_id(report))
            causes = query("cause:stepscope_wasted_gpu_hours:7d", "cause")
            for cause in ("startup", "input", "host"):
                assert causes[cause] == pytest.approx(report["total"][f"{cause}_gpu_hours"], rel=0.05)
            assert set(
                query('resets({__name__="stepscope_gpu_wasted_seconds_total"}[5m])', "cause").values()
            ) == {0}

        for panel in json.loads((DEPLOY / "grafana/fleet.json").read_text())["panels"]:
            filled = re.sub(r"\$(user|account)", ".*", panel["targets"][0]["expr"])
            assert servers[0](filled.replace("$price", "2").replace("$__rate_interval", "5m")), panel["title"]
        text = textfiles(metrics)
    assert value(text, "gpu_seconds_total", 'job_id="short"') and not value(
        text, "rank_info", 'job_id="short"'
    )
