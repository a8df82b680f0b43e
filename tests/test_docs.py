"""The docs are true: their commands run, their links resolve, and what is made is current."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import generated
import jsonschema
import pytest
from support import ROOT, SAMPLES, manifest_of, run, run_json

import hotmem_pack as hp

PAGES = sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md"))
PAGES += ["README.md", "CHANGELOG.md"]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def commands(page):
    return re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)", "".join(blocks(page, "console")))


@pytest.fixture
def scratch(tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_run(page, scratch):
    script = "\n".join(["set -ex", *commands(page)])
    environment = ENVIRONMENT | {"HOME": str(scratch)}
    result = subprocess.run(
        ["bash", "-c", script], cwd=scratch, env=environment, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()


@pytest.mark.parametrize("page", ["README.md", "docs/python-api.md", "docs/selecting.md"])
def test_the_python_runs_as_a_script_with_no_main_guard(page, scratch):
    start = "import multiprocessing; multiprocessing.set_start_method('spawn')\n"
    (scratch / "script.py").write_text(start + "".join(blocks(page, "python")))
    result = subprocess.run([sys.executable, "script.py"], cwd=scratch, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert b".md" in result.stdout


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", generated.FILES)
def test_generated_files_are_current(name):
    assert (ROOT / name).read_text(encoding="utf-8") == generated.FILES[name](), "run `make docs`"


def test_the_api_page_names_every_function():
    text = (ROOT / "docs/python-api.md").read_text(encoding="utf-8")
    assert [name for name in hp.__all__ if getattr(hp, name).__name__ not in text] == []


def test_reports_and_manifests_fit_their_schemas(scratch):
    def schema(name):
        return json.loads((ROOT / f"schemas/{name}.schema.json").read_text())

    for command in [
        "import samples/okf -o a.jsonl",
        "pack samples/okf -o a.hmpack",
        "verify a.hmpack",
        "inspect a.hmpack",
        "clone a.hmpack mount",
        "hydrate a.hmpack -m mount",
        "export mount --to mcp-memory -o memory.jsonl",
        "diff a.jsonl mount",
        "check samples/wiki",
        "list samples/wiki",
    ]:
        only = {"anyOf": [{"$ref": f"#/$defs/{command.split()[0]}"}]}
        jsonschema.validate(run_json(*command.split(), cwd=scratch), schema("report") | only)
    jsonschema.validate(manifest_of((scratch / "a.hmpack").read_bytes())[1], schema("manifest"))


def test_the_guide_makes_a_working_plug_in(tmp_path):
    """Installed as pip would: the module, and a record of its entry points."""
    guide = "docs/adding-a-format.md"
    ((group, points),) = tomllib.loads(blocks(guide, "toml")[0])["project"]["entry-points"].items()
    (tmp_path / "notes.py").write_text(blocks(guide, "python")[0])
    info = tmp_path / "notes_format-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: notes-format\nVersion: 1\n")
    lines = [f"[{group}]", *map("=".join, points.items()), "broken=no_such_module:FORMAT"]
    lines.append("raises=raises:FORMAT")
    (tmp_path / "raises.py").write_text(
        "import dataclasses, notes\n"
        "FORMAT = dataclasses.replace(notes.FORMAT, name='raises', detect=lambda source: 1 / 0)"
    )
    (info / "entry_points.txt").write_text("\n".join(lines))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    notes = "# notes\nWater the ferns.\nFeed the cat.\nLock the shed.\n"
    (tmp_path / "home.txt").write_text(notes)
    assert run_json("hydrate", "home.txt", "-m", "mount", **options)["loaded"] == 3
    assert run("export", "mount", "--to", "notes", "-o", "-", **options).stdout.decode() == notes
    (tmp_path / "home.txt").write_text(notes.replace("Feed the cat.\n", ""))
    assert run_json("hydrate", "home.txt", "-m", "mount", **options)["removed"] == 1
    # The guide's way to report a bad record keeps that record in the mount.
    (tmp_path / "home.txt").write_text(notes.replace("Lock the shed.", "Lock the\0shed."))
    report = run_json("hydrate", "home.txt", "-m", "mount", expect=1, **options)
    assert (report["invalid"], report["removed"]) == (1, 0)
    assert [warning["code"] for warning in report["warnings"]] == ["plug-in-failed"]
    failure = run("import", "home.txt", "--from", "broken", expect=2, **options)
    assert b"no_such_module" in failure.stderr
