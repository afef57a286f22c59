"""The report page, in a real browser. `opened` fails a test on any console error or request."""

import itertools
import json
import math
import re

import pytest
from support.browser import chromium, opened, settled
from support.cluster import grid
from support.export import Export
from support.product import analyze, record, recording, stepscope

HOSTILE = "</script><img src=x onerror=alert(1)><!--{{script}}"
STRAGGLER = ("nsys/ddp_straggler.rank0.sqlite.xz", "nsys/ddp_straggler.rank1.sqlite.xz")


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    return report(tmp_path_factory.mktemp("loader"), recording("nsys/loader.sqlite.xz"))


def report(folder, *arguments):
    stepscope("report", "-o", folder / "page.html", *arguments)
    return folder / "page.html"


def data_of(path):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text(), re.S)[1])


def loop(steps, work):
    export = Export()
    for step in range(steps):
        start = export.now
        work(export, step)
        export.synchronize()
        export.range(f"step {step}", start)
    return export


def in_view_ms(page):
    number, unit = page.inner_text("#timeline .span").split()[:2]
    return float(number.replace(",", "")) * {"µs": 1e-3, "ms": 1, "s": 1e3}[unit]


def pixels_of(page, canvas, colour):
    """How many of the canvas's pixels have exactly this colour of the theme."""
    count = """(canvas, colour) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      const [wanted] = new Uint32Array(Uint8Array.of(...theme.channels(colour), 255).buffer);
      return new Uint32Array(data.buffer).filter((pixel) => pixel === wanted).length;
    }"""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator(canvas).evaluate(count, colour)


def tooltips_along(page, canvas, share_of_width):
    """What the tooltip says as the pointer goes down the canvas."""
    box = settled(page.locator(canvas)).bounding_box()
    seen = set()
    for y in range(10, int(box["height"]), 18):
        page.mouse.move(box["x"] + box["width"] * share_of_width, box["y"] + y)
        seen.update(page.locator("#tooltip:visible > b").all_text_contents())
    return seen


def test_the_page_gives_the_verdict_that_analyze_gives(browser, loader):
    verdict = analyze(recording("nsys/loader.sqlite.xz"))
    with opened(browser, loader) as page:
        assert page.inner_text(".badge") == "Input-bound"
        assert page.inner_text("h1").replace("\xa0", " ").lower() in verdict["verdict"]["summary"].lower()
        assert verdict["findings"][0]["remedy"] in page.inner_text(".finding")
        ratio = pixels_of(page, "#steps canvas", "input") / pixels_of(page, "#steps canvas", "compute")
        rank = verdict["ranks"][0]
        assert ratio == pytest.approx(rank["idle_ms"]["input"] / rank["budget_ms"]["compute"], rel=0.1)


def test_a_cause_that_lies_in_the_slow_steps_is_shown_once(browser, tmp_path):
    def work(export, step):
        export.kernel("gemm", 10)
        if step % 10 == 9:
            export.synchronize()
            export.pause(200)
        export.kernel("adam", 1)

    trace = loop(40, work).save(tmp_path / "pauses.sqlite")
    assert {finding["id"] for finding in analyze(trace)["findings"]} == {"host_stall", "slow_steps"}
    with opened(browser, report(tmp_path, trace)) as page:
        assert page.locator(".finding h3").all_inner_texts() == ["Slow steps"]
        assert "faster" in page.locator(".finding aside").inner_text()
        assert re.search(r"Steps\s*\d+%\s*Pauses\s*\d+%", page.locator(".ledger").inner_text())


def test_clicking_a_finding_shows_its_evidence_on_the_timeline(browser, loader):
    with opened(browser, loader) as page:
        assert pixels_of(page, "#timeline canvas", "compute") > 0
        page.click(".finding")
        assert page.inner_text(".evidence").startswith("Input stall")
        assert pixels_of(page, "#timeline canvas", "input") > 5000
        assert pixels_of(page, "#timeline canvas", "compute") == 0
        assert "Idle: input" in tooltips_along(page, "#timeline canvas", 0.35)
        page.click("text=Clear")
        assert pixels_of(page, "#timeline canvas", "compute") > 0


def test_the_timeline_zooms_and_pans_by_button_wheel_key_and_drag(browser, loader):
    with opened(browser, loader) as page:
        whole = in_view_ms(page)
        assert whole == pytest.approx(72 * 1.08, rel=0.03)
        page.click("[aria-label='Zoom in']")
        assert in_view_ms(page) == pytest.approx(whole / 2, rel=0.01)

        page.hover("#timeline canvas")
        before = page.inner_text("#timeline .span")
        page.mouse.down()
        page.hover("#timeline canvas", position={"x": 300, "y": 40})
        page.mouse.up()
        assert page.inner_text("#timeline .span") != before
        assert in_view_ms(page) == pytest.approx(whole / 2, rel=0.01)

        page.dispatch_event("#timeline canvas", "wheel", {"deltaY": -100, "ctrlKey": True})
        assert in_view_ms(page) < whole / 3
        page.press("#timeline canvas", "0")
        assert in_view_ms(page) == whole


def test_the_kernel_table_sorts_and_filters_and_the_flame_graph_zooms(browser, loader):
    def column(title):
        at = page.locator("#kernels th").all_inner_texts().index(title) + 1
        return page.locator(f"#kernels td:nth-child({at})").all_inner_texts()

    kernels = analyze(recording("nsys/loader.sqlite.xz"))["ranks"][0]["kernels"]
    launches = sorted(f"{kernel['launches']:20,}" for kernel in kernels)
    with opened(browser, loader) as page:
        for expected in (launches[::-1], launches):
            page.click("#kernels th >> text=Launches")
            assert column("Launches") == [count.strip() for count in expected[:12]]
        page.fill("#kernels input", "optimizer")
        assert set(column("Kind")) == {"optimizer"}

        frame = page.locator(".flame button:nth-child(4)")
        graph = page.locator(".flame").bounding_box()["width"]
        assert frame.bounding_box()["width"] < graph / 2
        name = frame.get_attribute("aria-label")
        frame.click()
        assert page.get_by_label(name, exact=True).bounding_box()["width"] == graph


def test_names_stay_text(browser, tmp_path):
    def work(export, _):
        start = export.now
        export.kernel(HOSTILE, 10)
        export.synchronize()
        export.range(HOSTILE, start)

    export = loop(8, work)
    export.rows["TARGET_INFO_SYSTEM_ENV"] = [("Hostname", HOSTILE)]
    path = report(tmp_path, export.save(tmp_path / "<img src=x onerror=alert(2)>.sqlite"))
    assert "<img" not in path.read_text()
    with opened(browser, path) as page:
        settled(page.locator("#kernels td.name").first).hover()
        assert page.inner_text("#tooltip") == HOSTILE
        assert HOSTILE in tooltips_along(page, "#timeline canvas", 0.5)
        assert HOSTILE in page.inner_text("footer")
        assert page.locator("img").count() == 0


def test_a_straggler_is_a_stripe_on_the_heat_map_and_both_ranks_share_the_timeline(browser, tmp_path):
    path = report(tmp_path, *map(recording, STRAGGLER))
    data = data_of(path)
    healthy, late = ([ms for ms in row["late"] if ms is not None] for row in data["heat"]["rows"])
    assert min(late) > 50 > max(healthy)
    assert [{panel["rank"] for panel in scene["panels"]} for scene in data["scenes"]][0] == {0, 1}
    with opened(browser, path) as page:
        assert page.inner_text(".badge") == "Straggler"
        assert any(tip.startswith("Rank 1, step") for tip in tooltips_along(page, "#ranks canvas", 0.7))
        for rank in (0, 1):
            page.click(f"header >> text=Rank {rank}")
            assert page.inner_text("#kernels p").startswith(f"Rank {rank}.")


def test_the_latest_rank_is_shown_even_if_the_trace_is_too_short_to_blame_it(tmp_path):
    job = grid(4, 1, steps=2, slowness={2: 1.5}).save(tmp_path / "job")
    assert [rank["rank"] for rank in data_of(report(tmp_path, job))["ranks"]] == [0, 2]


def test_counters_are_shown_only_where_they_were_measured(browser, loader, tmp_path):
    with opened(browser, report(tmp_path, recording("nsys/bandwidth.sqlite.xz"))) as page:
        assert int(page.inner_text(".counter:has-text('DRAM') b").rstrip("%")) > 75
    with opened(browser, loader) as page:
        assert page.locator("#counters").count() == 0


def test_a_narrow_dark_page_fits_its_window(browser, loader):
    with opened(browser, loader, width=360, scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert max(page.evaluate("theme.channels('page')")) < 40
        page.click("text=Light")
        assert min(page.evaluate("theme.channels('page')")) > 220
        assert pixels_of(page, "#steps canvas", "compute") > 0


# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "normal": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]]


def lab(channels, vision):
    def apply(matrix, vector):
        return [min(max(sum(a * b for a, b in zip(row, vector)), 0), 1) for row in matrix]

    linear = [((channel / 255 + 0.055) / 1.055) ** 2.4 for channel in channels]
    x, y, z = (max(value, 0.008856) ** (1 / 3) for value in apply(TO_XYZ, apply(vision, linear)))
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def test_the_parts_of_a_step_stay_apart_for_colour_blind_readers(browser, loader):
    with opened(browser, loader) as page:
        for scheme in ("Light", "Dark"):
            page.click(f"header >> text={scheme}")
            colours = page.evaluate("Object.keys(PARTS).map((name) => [name, theme.channels(name)])")
            assert len(colours) == 10
            for (first, a), (second, b) in itertools.combinations(colours, 2):
                for name, vision in VISIONS.items():
                    assert math.dist(lab(a, vision), lab(b, vision)) > 15, (scheme, first, second, name)


def test_a_recording_with_no_loop_shows_its_whole_span(browser, tmp_path):
    export = Export()
    export.kernel("once", 5)
    with opened(browser, report(tmp_path, export.save(tmp_path / "once.sqlite"))) as page:
        assert "no loop found" in page.inner_text(".eyebrow")
        assert "once" in tooltips_along(page, "#timeline canvas", 0.5)


def test_a_crowded_timeline_is_merged_to_fit_and_keeps_its_count_and_time(browser, tmp_path):
    export = Export()
    for kernel in range(30_000):
        export.kernel(f"kernel_{kernel}_{'x' * 40}", 0.006)
    path = report(tmp_path, export.save(tmp_path / "crowded.sqlite"))
    assert path.stat().st_size < 2.5e6
    with opened(browser, path) as page:
        marks = page.evaluate(
            "layOutScene(data.scenes[0]).panels[0].rows.at(-1).lanes.flat().map((m) => [m.count, m.busy])"
        )
    assert len(marks) < 30_000
    assert [sum(column) for column in zip(*marks)] == [30_000, 30_000 * 6000]


def test_a_monitor_file_shows_the_whole_run_and_a_step_that_is_still_on_file(browser, tmp_path):
    written = record("loader", tmp_path, "--loop", 40, mode="monitor", STEPSCOPE_MAX_DISK="4M")
    path = report(tmp_path, written)
    assert sum(bar["count"] for bar in data_of(path)["ranks"][0]["bars"]) > 300
    for scene in data_of(path)["scenes"]:
        assert {track["row"] for track in scene["panels"][0]["tracks"]} == {
            "ranges",
            "calls",
            "idle",
            "stream",
        }
    with opened(browser, path) as page:
        assert pixels_of(page, "#timeline canvas", "input") > 5000


def test_the_comparison_page_shows_both_sides(browser, tmp_path):
    runs = recording("nsys/loader.sqlite.xz"), recording("nsys/loader_fixed.sqlite.xz")
    path = tmp_path / "page.html"
    path.write_text(stepscope("compare", "--format", "html", *runs).stdout)
    with opened(browser, path) as page:
        assert page.inner_text(".badge") == "Faster"
        before, after = (bar.bounding_box()["width"] for bar in page.locator(".stack").all())
        assert before / after == pytest.approx(2.3, rel=0.15)
        assert page.inner_text("#parts td") == "Idle: input"
        assert "Resolved: input stall" in page.inner_text(".notes")


def test_the_page_goes_to_a_file_unless_stdout_is_asked_for(tmp_path):
    trace = loop(6, lambda export, _: export.kernel("work", 1)).save(tmp_path / "job.sqlite")
    assert stepscope("report", trace, cwd=tmp_path).stdout == ""
    assert stepscope("report", "-o", "-", trace).stdout == (tmp_path / "stepscope-report.html").read_text()
    assert "is a recording" in stepscope("report", "-o", trace, trace, status=2).stderr
