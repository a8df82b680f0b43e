"""Public wikis and real programs' stores, through a repository and back."""

import shutil
import subprocess

import peers
import pytest

import hotmem_pack as hp

ARCHIVES = sorted((peers.SHARED / "corpora").glob("*.tar.gz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_corpus_comes_back_byte_for_byte(tmp_path, archive):
    subprocess.run(["tar", "xf", archive, "-C", tmp_path], check=True)
    folder = tmp_path / (name := archive.name.removesuffix(".tar.gz"))
    hp.backup(folder, repo := tmp_path / "repo")
    assert hp.inspect(repo).digest == hp.inspect(folder).digest
    copy = tmp_path / "new" / name
    assert not hp.restore(repo, copy).problems
    subprocess.run(["diff", "-r", "--exclude=.*", folder, copy], check=True)
    assert hp.restore(repo, folder).undo is None


@pytest.mark.parametrize(
    "name", ["amh/memory.db", "amh/memory.json", "mcp-memory/memory.jsonl", "hermes"]
)
def test_a_real_store_is_left_as_it_is_by_its_own_snapshot(tmp_path, name):
    shutil.copytree(peers.SHARED / "real", tmp_path / "real")
    hp.backup(store := tmp_path / "real" / name, repo := tmp_path / "repo")
    digest = hp.inspect(store).digest
    report = hp.restore(repo, store)
    assert (report.problems, report.undo) == ([], None)
    assert hp.inspect(repo).digest == hp.inspect(store).digest == digest
