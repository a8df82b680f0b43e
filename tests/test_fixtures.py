"""Files that a release wrote open, whole, in every later one. Never regenerate a fixture."""

import json
import shutil

import pytest
from support import ROOT, check_mount, fact, write_jsonl

import hotmem_pack as hp


@pytest.fixture(params=sorted((ROOT / "tests/fixtures").iterdir()), ids=lambda path: path.name)
def frozen(request, tmp_path):
    """A copy of one version's files, and what its `expected.json` says of them."""
    folder = shutil.copytree(request.param, tmp_path / "frozen")
    return folder, json.loads((folder / "expected.json").read_text())


def test_jsonl_package_and_mount_have_their_digest(frozen, tmp_path):
    folder, expected = frozen
    assert hp.verify(folder / "brain.hmpack").attachments == expected["attachments"]
    for name in ("brain.jsonl", "brain.hmpack", "mount"):
        hp.import_jsonl(folder / name, tmp_path / "again.jsonl")
        assert hp.inspect(tmp_path / "again.jsonl").digest == expected["before"]
    assert hp.inspect(folder / "mount").attachments == expected["attachments"]


def test_the_mount_is_searched_and_takes_the_delta(frozen, tmp_path):
    folder, expected = frozen
    mount = folder / "mount"
    for query, path in expected["searches"].items():
        assert hp.search(query, mount).results[0].source_uri == path
    assert [version.record.fact_text for version in hp.history(mount)] == expected["history"]
    assert hp.hydrate(folder / "brain.hmpack", mount).loaded == 0
    assert hp.hydrate(folder / "delta.hmpack", mount).digest == expected["after"]
    assert check_mount(mount) == expected["after"]
    assert hp.hydrate(write_jsonl(tmp_path / "new.jsonl", [fact("new")]), mount).loaded == 1
