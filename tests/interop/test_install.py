"""As a new user gets it: a wheel or a git URL with no extras, and make in a fresh clone."""

import json
import shutil
import subprocess
import sys

import pytest
from peers import debian_peer
from support import ROOT, SAMPLES, read_tree, run


def call(*command, cwd, expect=0):
    result = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == expect, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh") / "checkout"
    call("git", "clone", "-q", ROOT, folder, cwd=ROOT)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_main_job_outside_the_checkout(way, checkout, tmp_path):
    requirement = f"git+{checkout.as_uri()}"
    if way == "wheel":
        call(sys.executable, "-m", "build", "-o", tmp_path, checkout, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    call("venv/bin/pip", "install", "-q", requirement, cwd=tmp_path)
    shutil.copytree(SAMPLES, tmp_path / "samples")

    def tool(arguments, expect=0):
        return call("venv/bin/hotmem-pack", *arguments.split(), cwd=tmp_path, expect=expect)

    assert tool("import samples/okf").stdout == run("import", SAMPLES / "okf").stdout.decode()
    tool("pack samples/okf -o a.hmpack")
    tool("verify a.hmpack")
    tool("clone a.hmpack mount")
    tool("inspect mount --html report.html")
    assert json.loads(tool("search refund -m mount --json").stdout)["results"]
    assert tool("formats --json").stdout == run("formats", "--json").stdout.decode()
    for extra, command in {
        "mcp": "mcp -m mount",
        "mem0": "export mount --to mem0 -o out --set embedder=ollama --set model=any",
        "postgres": "export mount --to postgres -o postgresql:///none?host=/nonexistent",
        "remote": "verify memory://a.hmpack",
    }.items():
        assert f'pip install ".[{extra}]"' in tool(command, expect=2).stderr


def test_make_in_a_fresh_clone(checkout, tmp_path):
    def make(*arguments):
        return call("make", f"PYTHON={sys.executable}", *arguments, cwd=checkout).stdout

    assert ".md" in make("demo")
    folder = tmp_path / 'it\'s $HOME & "more"'
    source, package = shutil.copytree(SAMPLES / "okf", folder / "my brain"), folder / "a b.hmpack"
    make("pack", f"SRC={source}", f"PKG={package}")
    make("clone", f"SRC={source}", f"DEST={folder}/a clone")
    for _ in range(2):
        make("restore", f"PKG={package}", f"DEST={folder}/restored")
    make("migrate", f"SRC={folder}/restored", "TO=okf", f"DEST={folder}/back again")
    assert read_tree(folder / "back again") == read_tree(source)
    run("diff", folder / "a clone", package)


def test_zstd_prints_exactly_the_jsonl(tmp_path):
    run("pack", SAMPLES / "okf", "-o", tmp_path / "a.hmpack")
    printed = call(debian_peer("zstd", "zstd"), "-dc", "a.hmpack", cwd=tmp_path).stdout
    assert printed == run("import", SAMPLES / "okf").stdout.decode()
