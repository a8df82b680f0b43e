"""`forget` of mounts, agents' homes and other stores, and its command line."""

import json
import os
import pty
import shutil
import subprocess

import pytest
from checkouts import checkout, claude_memory
from forgotten_pages import NEW, OTHERS, PAGES, SECRET, WORD, forget, holders
from machines import in_step, machines, unpacked
from support import (
    COMMAND,
    SAMPLES,
    check_mount,
    codes,
    fact,
    read_tree,
    sql,
    texts_of,
    write_jsonl,
    write_tree,
)


def synced_mounts(tmp_path):
    a, b = machines(tmp_path)
    a.hydrate(write_tree(tmp_path / "s", PAGES | {"key.bin": b"\0zqxjkv"}), a.mount)
    a.push(a.mount), b.push(b.mount)
    return a, b


BOTH = ["path=ottoline.md", "path=key.bin"]


@pytest.mark.parametrize("with_mount", [False, True])
def test_synced_mounts_lose_rows_history_and_attachments(tmp_path, with_mount):
    a, b = synced_mounts(tmp_path)
    a.hydrate(write_tree(tmp_path / "s", {"ottoline.md": SECRET + "Again.\n"}), a.mount)
    a.push(a.mount), b.push(b.mount)
    b.hydrate([fact("own", NEW)], b.mount)
    report = forget(a, BOTH, mount=a.mount if with_mount else None)
    assert report.still_held_by == [str(tmp_path / "s" if with_mount else a.mount)]
    for machine in a, b, a:
        assert machine.push(machine.mount).problems == []
    assert holders(a, b) == [] and check_mount(a.mount) == check_mount(b.mount)
    assert texts_of(a.mount) == OTHERS | {"": NEW}
    assert b.hydrate(tmp_path / "s", b.mount).loaded == 0


def test_a_mount_alone_says_that_its_repository_has_the_text(tmp_path):
    a, b = synced_mounts(tmp_path)
    assert str(a.repo) in a.forget(BOTH, mount=a.mount).still_held_by
    assert WORD not in unpacked(a.mount)
    b.hydrate(write_tree(tmp_path / "s", {"ottoline.md": SECRET + "Again.\n"}), b.mount, force=True)
    b.push(b.mount), a.push(a.mount)
    assert WORD not in unpacked(a.mount)
    forget(a, BOTH)
    for machine in a, b, a:
        assert machine.push(machine.mount).problems == []
    assert holders(a, b) == [] and texts_of(b.mount) == OTHERS


def test_a_restore_does_not_bring_it_back_into_a_mount(tmp_path):
    a, _ = synced_mounts(tmp_path)
    a.forget(BOTH, mount=a.mount)
    a.restore(a.repo, a.mount)
    assert WORD not in unpacked(a.mount) and texts_of(a.mount) == OTHERS


def test_clone_over_a_mount_keeps_it_out(tmp_path):
    a, _ = synced_mounts(tmp_path)
    a.forget(BOTH, mount=a.mount)
    for _ in range(2):
        report = a.clone(tmp_path / "s", a.mount, force=True)
        assert "forgotten" in codes(report.warnings) and report.digest == check_mount(a.mount)
        assert a.hydrate(tmp_path / "s", a.mount).loaded == 0
        assert WORD not in unpacked(a.mount) and texts_of(a.mount) == OTHERS


def test_a_mount_that_the_wiki_feeds_is_named(tmp_path):
    a, _ = in_step(tmp_path, PAGES)
    a.hydrate(a.wiki, a.mount), a.backup(a.mount, a.repo)
    report = forget(a)
    assert (report.records, report.still_held_by) == (1, [str(a.mount), str(a.wiki)])
    assert WORD not in unpacked(a.repo)


def test_a_store_that_still_has_it_is_backed_up_without_it(tmp_path):
    (a,) = machines(tmp_path, 1)
    store = write_jsonl(tmp_path / "s.jsonl", [fact("o", SECRET, tags=["crm"]), fact("p")])
    a.backup(store, a.repo)
    assert forget(a, "tag=crm").still_held_by == [str(store)]
    a.backup(write_jsonl(store, [fact("o", SECRET + "More."), fact("p"), fact("q")]), a.repo)
    assert holders(a) == [] and [one.id for one in a.read(a.repo)] == ["p", "q"]


def test_a_project_with_two_paths_is_erased_on_both(tmp_path):
    a, b = both = machines(tmp_path)
    own, other = (claude_memory(one, checkout(one.root / "code")) for one in both)
    write_tree(own, PAGES)
    for one in both:
        one.push(one.root / ".claude", projects=[one.root / "code"])
    write_tree(other, {"ottoline.md": SECRET + "More.\n"})
    b.push(b.root / ".claude")
    write_tree(other, {"ottoline.md": SECRET + "More.\nOffline.\n"})
    assert forget(b, f"path={other.relative_to(b.root / '.claude')}/plums.md", dry_run=True).records
    report = forget(a, f"path={own.relative_to(a.root / '.claude')}/ottoline.md")
    assert (report.records, report.old_versions) == (1, 0)
    assert [one.push(one.root / ".claude").erased for one in both] == [1, 1]
    assert holders(a, b) == [] and sorted(read_tree(other)) == sorted(OTHERS)


def test_one_entry_of_a_hermes_file(tmp_path):
    a, b = both = machines(tmp_path)
    entries = ["Figs are ripe.", SECRET.strip(), "Plums are late."]

    def write(machine, *texts):
        write_tree(machine.root, {".hermes/memories/MEMORY.md": "\n§\n".join(texts)})

    write(a, *entries)
    for one in both:
        one.push(one.root / ".hermes")
    write(a, "From a.", *entries), write(b, *entries, "From b.")
    (name,) = [one.id for one in a.read(a.repo) if "zqxjkv" in one.fact_text]
    assert forget(a, f"id={name}").records == 1 and WORD not in unpacked(a.repo)
    for one in a, b, a:
        assert one.push(one.root / ".hermes").problems == []
    assert holders(a, b) == [] and a.verify(a.repo).problems == []
    for one in both:
        text = (one.root / ".hermes/memories/MEMORY.md").read_text()
        assert text.split("\n§\n") == ["From a.", entries[0], entries[2], "From b."]


def command(machine):
    return ["forget", "--select", "path=ottoline.md", "--repo", machine.repo]


def test_nothing_is_erased_without_a_yes(tmp_path):
    a, _ = in_step(tmp_path, PAGES)
    before = read_tree(a.repo)
    refused = a.run(*command(a), expect=2, stdin=b"y\n").stderr
    assert b"wiki/ottoline.md" in refused and b"--yes" in refused
    assert a.run(*command(a), "--dry-run").stdout == b"wiki/ottoline.md\n"
    assert read_tree(a.repo) == before
    report = json.loads(a.run(*command(a), "--yes", "--json").stdout)
    assert (report["names"], report["still_held_by"]) == (["wiki/ottoline.md"], [str(a.wiki)])
    assert WORD not in unpacked(a.repo)


@pytest.mark.parametrize("answer", [b"y\n", b"n\n", b"\n", b"\x04"])
def test_a_terminal_is_asked(tmp_path, answer):
    a, _ = in_step(tmp_path, PAGES | {"twin.md": SECRET})
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(
        [*COMMAND, *command(a)], env=os.environ | a.environment, **streams
    ) as run:
        os.close(terminal)
        shown = b""
        while b"for good?" not in shown:
            shown += os.read(keyboard, 4096)
        os.write(keyboard, answer)
    shown_after = os.read(keyboard, 4096)
    os.close(keyboard)
    assert b"wiki/ottoline.md" in shown and b"Traceback" not in shown_after
    assert ("ottoline.md" not in texts_of(a.repo)) == (answer == b"y\n")
    assert run.returncode == 0 or answer != b"y\n"


def test_an_akf_bundle_restores_without_the_page_and_its_history(tmp_path):
    a, b = machines(tmp_path)
    a.backup(shutil.copytree(SAMPLES / "akf", a.wiki), a.repo)
    report = forget(a, "path=care/pruning.md")
    assert "care/pruning.kdl" in report.files and report.still_held_by == [str(a.wiki)]
    b.restore(a.repo, b.wiki)
    assert [path for path in read_tree(b.wiki) if "pruning" in path] == []
    gone = {"care/pruning.md", "_history/care/pruning/1.md", "evidence/frost-log.csv"}
    assert texts_of(a.wiki).keys() - texts_of(b.wiki).keys() == gone | {"_integrity/manifest.json"}
    assert not (b.wiki / "evidence").exists()


def test_a_conflict_copy_in_a_home_goes_only_with_its_own_file(tmp_path):
    a, b = both = machines(tmp_path)
    for ending in "", "a", "b":
        for one in both if not ending else [both[ending == "b"]]:
            rule = SECRET.replace("Fridays", f"day {ending}")
            own = {"rules/ottoline.md": rule, "CLAUDE.md": f"See rules/ottoline.md {ending}.\n"}
            write_tree(one.root / ".claude", own)
        for one in both if not ending else ():
            one.push(one.root / ".claude")
    for one in a, b, a:
        one.push(one.root / ".claude")
    assert len(list((a.root / ".claude").rglob("*conflict copy*"))) == 2
    forget(a)
    for one in a, b, a:
        one.push(one.root / ".claude")
    assert holders(a, b) == [] and len(list((b.root / ".claude").glob("CLAUDE*"))) == 2


def test_a_fact_that_two_mounts_saved_is_one_row(tmp_path):
    a, b = synced_mounts(tmp_path)
    insert = "INSERT INTO memories(id, identifier, fact_text, content_hash, importance) VALUES "
    for one in a, b:
        name = one.root.name
        sql(one.mount, insert + "(?, 'x', 'Same.', 'h1', 0.5)", name)
        sql(one.mount, insert + "(?, 'x', 'Rated.', 'h2', ?)", name * 2, ord(name) / 100)
    for one in (a, b) * 3:
        one.push(one.mount)
    query = "SELECT id FROM memories WHERE identifier = 'x' ORDER BY 1"
    assert sql(a.mount, query) == sql(b.mount, query) == [("a",), ("aa",), ("bb",)]
