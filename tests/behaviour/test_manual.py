"""The manual agrees with the product: its commands run, and its output, links and names are real."""

import functools
import json
import re
import shlex
import subprocess

import pytest
from support.product import (
    REPLAY_HOST,
    ROOT,
    STEPSCOPE,
    environment,
    record,
    recording,
    stepscope,
    unpacked,
)

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
MANUAL = "\n".join(page.read_text() for page in PAGES)
PRODUCT = ["trace", "sink", "source", "analysis", "report", "settings", "agent", "injection", "cli", "job"]
TOOLING = ["scripts", "cmake", "deploy", "tests/gpu"]


def page_name(page):
    return str(page.relative_to(ROOT))


def page_text(name):
    return (ROOT / name).read_text()


def files_in(folders):
    found = [path for folder in folders for path in sorted((ROOT / folder).rglob("*")) if path.is_file()]
    assert found, folders
    return [path for path in found if "__pycache__" not in path.parts]


def text_of(folders):
    """The files' text, with string literals that continue on the next line joined up."""
    return "\n".join(re.sub(r'"\s*\n\s*"', "", path.read_text()) for path in files_in(folders))


@functools.cache
def help_texts():
    names = re.findall(r"^  (\w+)  ", stepscope("--help").stdout.split("Subcommands:")[1], re.MULTILINE)
    return {name: stepscope(name, "--help").stdout for name in names}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def names_in(text):
    """The lower-case names in backticks. `steps[]` counts as `steps`."""
    return set(re.findall(r"`([a-z][a-z0-9_]*)(?:\[\])?`", text))


def commands(text):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    lines = [line.split(" #")[0].strip() for line in blocks.splitlines()]
    return [line for line in lines if "stepscope " in line]


def run_as_a_reader(lines, folder):
    """Runs shell lines in a folder with the bundled recordings, where `python` replays a training job."""
    (folder / "tests").symlink_to(ROOT / "tests")
    job = shlex.join([str(REPLAY_HOST), str(unpacked("raw/loader.cupti.xz", folder))])
    (folder / "python").write_text(f"#!/bin/sh\nexec {job}\n")
    (folder / "python").chmod(0o755)
    variables = environment()
    variables["PATH"] = f"{folder}:{STEPSCOPE.parent}:{variables['PATH']}"
    for line in lines:
        done = subprocess.run(line, shell=True, cwd=folder, env=variables, capture_output=True, timeout=120)
        # `doctor` fails where there is no GPU.
        assert done.returncode in ((0, 1) if "doctor" in line else (0,)), (line, done.stderr)


def test_the_readmes_commands_run(tmp_path):
    lines = commands(page_text("README.md"))
    assert len(lines) >= 10
    run_as_a_reader(lines, tmp_path)
    assert stepscope("analyze", tmp_path / "stepscope-out").stdout.startswith("Input-bound")


def test_the_guides_commands_run(tmp_path):
    baselines = page_text("docs/guide/compare.md").split("## Baselines")[1]
    lines = commands(page_text("docs/guide/one-step.md") + baselines)
    assert len(lines) >= 5
    run_as_a_reader(["stepscope run -- python train.py", *lines], tmp_path)


def test_the_readmes_verdict_is_real():
    verdict = stepscope("analyze", recording("own/photos.sqlite.xz")).stdout.split("\nRuled out:")[0]
    assert verdict in page_text("README.md")


def test_the_excerpts_of_output_are_real():
    shown = re.findall(r"```\n\$ stepscope ([^\n]*tests/data[^\n]*)\n(.*?)```", MANUAL, re.DOTALL)
    assert len(shown) >= 3
    for arguments, excerpt in shown:
        output = stepscope(*arguments.split(), cwd=ROOT).stdout
        for part in excerpt.split("...\n"):
            assert part in output, arguments


def test_the_worked_step_has_the_recordings_figures():
    report = json.loads(stepscope("analyze", "--json", recording("nsys/loader.sqlite.xz")).stdout)
    step = report["ranks"][0]["steps"][5]
    for name in ("docs/guide/one-step.md", "docs/guide/one-step.svg"):
        for figure in (step["length_ms"], step["budget_ms"]["compute"], step["idle_ms"]["input"]):
            assert f"{figure:.1f} ms" in page_text(name)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "samples/README.md"], ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_index_lists_every_page():
    pages = {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/**/*.md")} - {"README.md"}
    assert set(re.findall(r"\]\(([^)#]*)", page_text("docs/README.md"))) == pages


def test_the_pages_that_code_and_scripts_name_exist():
    named = set(re.findall(r"docs/[\w/-]+\.md", text_of(PRODUCT + TOOLING) + page_text("CMakeLists.txt")))
    assert named and not [name for name in named if not (ROOT / name).exists()]


def test_every_command_has_examples_in_its_help():
    assert len(help_texts()) == 12
    for name, text in help_texts().items():
        assert f"stepscope {name}" in text.split("Examples:")[1]


def test_each_command_shown_has_the_options_that_it_is_given():
    shown = re.findall(rf"(?:stepscope |`)({'|'.join(help_texts())})( [^`\n]*)", MANUAL)
    assert len(shown) >= 30
    for name, arguments in shown:
        assert flags_in(arguments.split(" -- ")[0]) <= flags_in(help_texts()[name]), (name, arguments)


def test_the_options_named_alone_exist():
    of_other_programs = {"--trace", "--include-json", "--cuda-graph-trace", "--nonblocking"}
    known = flags_in("".join(help_texts().values()) + text_of(TOOLING)) | of_other_programs
    known |= flags_in(page_text("tests/replay/README.md"))
    assert set(re.findall(r"`(--[a-z-]+)", MANUAL)) - known == set()


def test_the_variables_and_tables_named_exist():
    settings = {f"STEPSCOPE_{flag[2:].upper().replace('-', '_')}" for flag in flags_in(help_texts()["run"])}
    code = text_of(PRODUCT + TOOLING) + page_text("tests/behaviour/test_kills.py")
    variable = r"STEPSCOPE_[A-Z_]+"
    assert set(re.findall(variable, MANUAL)) - settings - set(re.findall(variable, code)) == set()


def keys_of(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_of, value.values()))
    return set().union(*map(keys_of, value)) if isinstance(value, list) else set()


@pytest.fixture(scope="module")
def json_keys(tmp_path_factory):
    """The keys that the product writes, by the heading of the section that must list them."""
    folder = tmp_path_factory.mktemp("json")
    ours, baseline = record("loader", folder), folder / "baseline.json"
    ranks = [recording(f"nsys/ddp_straggler.rank{rank}.sqlite.xz") for rank in (0, 1)]
    counters, loader, before, after = (
        recording(f"nsys/{name}.sqlite.xz") for name in ("latency", "loader", "fp32", "fp32_fixed")
    )

    def keys(command, *arguments):
        return keys_of(json.loads(stepscope(command, "--json", *arguments, status=None).stdout))

    stepscope("analyze", "--save-baseline", baseline, loader)
    return {
        "`analyze`": keys("analyze", ours) | keys("analyze", counters) | keys("analyze", *ranks),
        "`compare`": keys("compare", before, after) | keys("compare", "--parity", ours, loader),
        "Baselines": keys_of(json.loads(baseline.read_text())),
        "`fleet`": {re.sub(r"\w+_gpu_hours", "gpu_hours", key) for key in keys("fleet", ours, *ranks)},
        "`stats`": keys("stats", "-r", "all", counters) | keys("stats", "-r", "all", *ranks),
        "`doctor`": keys("doctor"),
    }


def test_every_json_field_is_listed_under_its_command(json_keys):
    introduction, *rest = page_text("docs/reference/json.md").split("\n## ")
    listed = {section.split("\n")[0]: names_in(introduction + section) for section in rest}
    # These sections refer to others for the fields that they share.
    listed["`analyze`"] |= names_in(page_text("docs/reference/counters.md"))
    listed["Baselines"] |= names_in(rest[0].split("`budget_ms` |")[1].split("`waiting_ms`")[0])
    listed["`compare`"] |= listed["Baselines"]
    for section, keys in json_keys.items():
        assert keys - listed[section] == set(), section


@pytest.mark.parametrize("page", ["json", "findings", "counters"])
def test_the_fields_and_ids_in_the_reference_exist(page, json_keys):
    literals = set(re.findall(r'"(\w+)"', text_of(PRODUCT)))
    findings = re.findall(r"^RULE\((\w+)", page_text("analysis/rules/list.h"), re.MULTILINE)
    known = literals.union(*json_keys.values(), findings, {"null"})
    assert names_in(page_text(f"docs/reference/{page}.md")) - known == set()


def test_the_troubleshooting_headings_are_real_messages():
    # SQLite words the first, and the others have a value filled in.
    not_spelled_out = {
        "database is locked",
        "is not a time with a clear unit",
        "ignoring STEPSCOPE_",
        "the limit is 64 GiB",
        "step time rose from",
    }
    headings = re.findall(r"^### (.*)", page_text("docs/guide/troubleshooting.md"), re.MULTILINE)
    assert len(headings) >= 80
    code = text_of([*PRODUCT, "cmake"])
    parts = [part for heading in set(headings) - not_spelled_out for part in heading.split(": ")]
    assert [part for part in parts if part not in code] == []
