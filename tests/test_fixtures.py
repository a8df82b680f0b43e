"""Files that a release wrote open, whole, in every later one. Never regenerate a fixture."""

import json
import resource
import shutil
import subprocess
from hashlib import sha256

import pytest
from support import (
    ROOT,
    check_mount,
    codes,
    drop_privileges,
    fact,
    read_tree,
    run,
    sql,
    write_jsonl,
)

import hotmem_pack as hp


@pytest.fixture(params=sorted((ROOT / "tests/fixtures").glob("v*")), ids=lambda path: path.name)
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


def test_reading_changes_nothing_and_needs_no_room_on_the_disk(frozen):
    folder, expected = frozen
    before, query = read_tree(folder), next(iter(expected["searches"]))

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    def read_only():
        subprocess.run(["chmod", "-R", "a-w", folder], check=True)
        drop_privileges()

    for limit in (None, no_room, read_only):
        for command in (["search", query, "-m"], ["context", "-m"], ["history", "-m"], ["import"]):
            assert run(*command, folder / "mount", preexec_fn=limit).stdout
        # SQLite may have made its two files before it found that it could not fill them.
        assert {path: data for path, data in read_tree(folder).items() if data} == {
            path: data for path, data in before.items() if data
        }
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def test_a_mount_is_migrated_with_the_hydrate_or_not_at_all(frozen, tmp_path):
    folder, _ = frozen
    mount, new = folder / "mount", write_jsonl(tmp_path / "new.jsonl", [fact("new"), {"id": []}])
    before = read_tree(mount)
    assert hp.hydrate(new, mount, dry_run=True).loaded == 1
    with pytest.raises(hp.RefusedError):
        hp.hydrate(new, mount, strict=True)
    assert read_tree(mount) == before
    hp.hydrate(new, mount)
    hp.clone(new, tmp_path / "fresh")
    assert sql(mount, "SELECT value FROM pack_meta WHERE key = 'version'") == [(2,)]
    names = "SELECT name FROM sqlite_master WHERE name LIKE 'pack%' ORDER BY 1"
    assert sql(mount, names) == sql(tmp_path / "fresh", names)


def test_the_package_is_older_than_the_delta_that_follows_it(frozen):
    folder, expected = frozen
    for _ in range(2):
        assert hp.hydrate(folder / "delta.hmpack", folder / "mount").digest == expected["after"]
    report = hp.hydrate(folder / "brain.hmpack", folder / "mount")
    assert (codes(report.problems), report.digest) == (["older-copy"], expected["after"])


def test_a_package_of_a_selection_removes_nothing_else(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/v2", tmp_path / "frozen")
    assert hp.verify(folder / "selection.hmpack").records == 1
    report = hp.hydrate(folder / "selection.hmpack", folder / "mount", mirror=True)
    assert (report.skipped, report.removed) == (1, 0)


def test_a_vault_that_was_read_by_earlier_rules_returns_byte_for_byte(tmp_path):
    """Its tags, TOML and spelled times were only text then."""
    package = ROOT / "tests/fixtures/v2/vault.hmpack"
    hp.export(package, "wiki", tmp_path / "back")
    written = {
        path: sha256(data).hexdigest() for path, data in read_tree(tmp_path / "back").items()
    }
    assert written == {r.source_uri: r.source_checksum for r in hp.read(package)}


def test_an_mdx_file_that_was_exported_as_an_asset_stays_one_private_record():
    records = {r.source_uri: r for r in hp.read(ROOT / "tests/fixtures/v2/mdx-as-asset")}
    assert (len(records), records["diary.mdx"].pack["audience"]) == (2, "private")


def test_the_repository_of_version_1_restores_merges_and_still_forgets(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/repository-1", tmp_path / "frozen")
    repository, expected = folder / "repository", json.loads((folder / "expected.json").read_text())
    assert hp.verify(repository).snapshots == len(expected)
    for source, digest in expected.items():
        assert hp.inspect(f"{repository}{source}").digest == digest
    hp.sync(notes := tmp_path / "notes", repository)
    assert read_tree(notes) == read_tree(folder / "notes")
    (notes / "customer.md").write_text("Mara Quillfeather owes us for the blue teapot.\n")
    assert hp.sync(notes, repository).erased == 1
