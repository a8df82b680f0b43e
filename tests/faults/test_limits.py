"""Each stated limit is tried by a process that has a cap on its memory and its processor time."""

import gzip
import io
import json
import resource
import tarfile
import zipfile

import pytest
import zstandard
from support import fact, page, run, run_json, write_tree

MIB = 1 << 20


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (500 * MIB, 500 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (15, 15))


def inspect(source, expect):
    return run_json("inspect", source, expect=expect, preexec_fn=capped)


def test_a_line_over_the_record_limit(tmp_path):
    with (tmp_path / "a.jsonl").open("wb") as file:
        file.write(json.dumps(fact("a")).encode() + b'\n{"fact_text":"')
        file.seek(700 * MIB)
        file.write(b'"}\n' + json.dumps(fact("b")).encode())
    report = inspect(tmp_path / "a.jsonl", 1)
    assert (report["records"], report["problems"][0]["code"]) == (2, "too-large")


def test_a_page_over_the_record_limit_is_an_asset(tmp_path):
    brain = write_tree(tmp_path / "brain", {"a.md": page("A"), "huge.md": page("B")})
    with (brain / "huge.md").open("ab") as file:
        file.truncate(700 * MIB)
    assert inspect(brain, 0)["counts"]["role"] == {"asset": 1, "page": 1}


def test_a_deep_record(tmp_path):
    deep = '{"fact_text":"a","metadata":{"k":' + "[" * MIB + "]" * MIB + "}}"
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(fact('a'))}\n{deep}\n")
    assert "100 levels" in inspect(tmp_path / "a.jsonl", 1)["problems"][0]["message"]


ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20)
)


@pytest.mark.parametrize(
    "frontmatter",
    [
        pytest.param("k: " + "x" * (2 * MIB) + "\n", id="size"),
        pytest.param("k: " + "[" * 200_000 + "]" * 200_000 + "\n", id="flow-nesting"),
        pytest.param("k:\n " + "- " * 200_000 + "x\n", id="block-nesting"),
        pytest.param(ALIASES, id="aliases"),
        pytest.param("k: &k [*k]\n", id="cycle"),
    ],
)
def test_frontmatter_past_a_limit_costs_a_warning_and_not_the_page(frontmatter, tmp_path):
    brain = write_tree(tmp_path / "brain", {"a.md": f"---\ntype: Note\n{frontmatter}---\nBody"})
    report = inspect(brain, 0)
    assert report["records"] == 1
    assert report["warnings"][0]["where"].startswith("a.md")


@pytest.mark.parametrize("compress", [zstandard.compress, gzip.compress])
def test_jsonl_that_expands_too_far(compress, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(compress(b"\n" * (16 * MIB)) * 600)
    assert "times its size" in inspect(tmp_path / "a.jsonl", 3)["error"]


def test_archives_that_expand_too_far(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.md", "w") as member,
    ):
        for _ in range(100):
            member.write(bytes(MIB))
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as tarball:
        info = tarfile.TarInfo("a.md")
        info.size = 100 * MIB
        tarball.addfile(info, io.BytesIO(bytes(info.size)))
    for name in ("a.zip", "a.tgz"):
        result = run("import", tmp_path / name, expect=3, preexec_fn=capped)
        assert b"times its size" in result.stderr
