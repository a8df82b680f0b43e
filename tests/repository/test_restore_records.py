"""`restore` into mounts and stores, and how it pairs a source with a destination."""

import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from machines import Machine
from sample_sources import SOURCES
from support import SAMPLES, check_mount, codes, fact, page, private, read_tree, sql, write_jsonl
from test_restore_stores import STORES, copy_of, damage, digest

import hotmem_pack as hp


@pytest.fixture
def me(tmp_path):
    return Machine(tmp_path / "me", tmp_path / "repo")


def undo(me, report):
    _, _, source, place, _, to = shlex.split(report.undo)
    return me.restore(source, place, to=to)


def counts(report):
    return report.added, report.updated, report.removed


def poisoned_mount(me, kind="mount"):
    """Gives the digest that the mount had when it, or its wiki, was backed up."""
    me.hydrate(me.write({f"{name}.md": page(name) for name in "abc"}), me.mount)
    me.backup(me.mount if kind == "mount" else me.wiki, me.repo)
    good = digest(me.mount)
    sql(me.mount, "UPDATE memories SET fact_text = 'Poison.' WHERE source_uri = 'a.md'")
    sql(me.mount, "DELETE FROM memories WHERE source_uri = 'b.md'")
    me.hydrate([fact("planted")], me.mount)
    return good


@pytest.mark.parametrize("kind", ["mount", "wiki"])
def test_a_mount_is_restored_while_it_is_open(me, kind):
    good, bad = poisoned_mount(me, kind), digest(me.mount)
    dry = me.restore(me.repo, me.mount, dry_run=True)
    assert sorted(change.action for change in dry.files) == ["added", "removed", "updated"]
    assert (digest(me.mount), list(me.root.glob("state/*/undo"))) == (bad, [])
    with closing(sqlite3.connect(me.mount / "hotmem.sqlite")) as server:
        server.execute("SELECT * FROM memories").fetchall()
        report = me.restore(me.repo, me.mount)
        assert not server.execute("SELECT 1 FROM memories WHERE id = 'planted'").fetchall()
    assert counts(report) == counts(dry) == (1, 1, 1)
    assert check_mount(me.mount) == good
    again = undo(me, report)
    assert (check_mount(me.mount), counts(again)) == (bad, (1, 1, 1))
    undo(me, again)
    assert check_mount(me.mount) == good


@pytest.mark.parametrize("fault", ["garbage", "cut", "empty", "gone"])
def test_a_damaged_mount_is_restored_and_its_bytes_are_kept(me, fault):
    good, database = poisoned_mount(me), me.mount / "hotmem.sqlite"
    damaged = {"garbage": b"x" * 9000, "cut": database.read_bytes()[:9000]}.get(fault, b"")
    database.unlink() if fault == "gone" else database.write_bytes(damaged)
    before = read_tree(me.mount)
    assert me.restore(me.repo, me.mount, dry_run=True).added == 3
    assert before.items() <= read_tree(me.mount).items()
    assert me.restore(me.repo, me.mount).added == 3
    assert check_mount(me.mount) == good
    if damaged:
        assert damaged in [path.read_bytes() for path in me.mount.glob("*.damaged-*")]


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_a_trusting_mount_takes_only_signed_snapshots_and_its_own_undo(me):
    key, signers = me.root / "key", me.root / "signers"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text("me " + key.with_suffix(".pub").read_text())
    me.backup(me.write({"a.md": "good\n"}), me.repo, sign=key)
    me.hydrate(me.repo, me.mount, trust=signers)
    sql(me.mount, "UPDATE memories SET fact_text = 'Poison.'")
    bad = digest(me.mount)
    me.backup(me.wiki, unsigned := me.root / "unsigned")
    with pytest.raises(hp.RefusedError, match="sign"):
        me.restore(unsigned, me.mount)
    report = me.restore(me.repo, me.mount)
    assert digest(me.mount) == digest(me.wiki)
    undo(me, report)
    assert digest(me.mount) == bad
    with pytest.raises(hp.RefusedError, match="sign"):
        me.hydrate(unsigned, me.mount)


@pytest.mark.parametrize("options", [{"select": "path=a.md"}, {"exclude": ["b.md", "new.md"]}, {}])
def test_a_mount_keeps_what_a_filter_or_a_teams_source_leaves_out(me, options):
    me.write({"a.md": page("a"), "b.md": private("b")})
    me.backup(me.wiki, me.repo, audience=None if options else "team")
    me.write({"a.md": page("bad"), "b.md": private("edited"), "new.md": private("new")})
    me.hydrate(me.wiki, me.mount)
    assert counts(me.restore(me.repo, me.mount, **options)) == (0, 1, 0)
    assert sorted(one.fact_text.strip() for one in hp.read(me.mount)) == ["a", "edited", "new"]


@pytest.mark.parametrize("options", [{"audience": "team"}, {"select": "path=a.md"}])
def test_the_undo_of_a_filtered_mount_takes_out_all_that_came(me, options):
    me.backup(me.write({"a.md": page("a"), "b.md": private("b")}), me.repo)
    before = me.hydrate(me.wiki, me.mount, **options).digest
    assert counts(undo(me, me.restore(me.repo, me.mount))) == (0, 0, 1)
    assert digest(me.mount) == before


def test_a_damaged_attachment_of_a_mount_is_restored(me):
    me.hydrate(me.write({"a.md": "![](a.png)", "a.png": b"\x89PNG"}), me.mount)
    me.backup(me.mount, me.repo)
    (file,) = (me.mount / "attachments").iterdir()
    file.write_bytes(b"evil")
    me.restore(me.repo, me.mount)
    assert file.read_bytes() == b"\x89PNG"


@pytest.mark.parametrize(("name", "to"), STORES.items())
def test_a_store_is_restored_and_that_is_undone(me, name, to):
    store, _ = copy_of(name, me.root)
    me.backup([store, SAMPLES / "wiki"], me.repo)
    good, wanted = digest(store), {record.id: record.fact_text for record in hp.read(store)}
    damage(store, to)
    bad, found = digest(store), {record.id: record.fact_text for record in hp.read(store)}
    dry, report = me.restore(me.repo, store, dry_run=True), me.restore(me.repo, store)
    assert (digest(store), report.format) == (good, to)
    changed = [name for name in wanted.keys() & found if wanted[name] != found[name]]
    expected = len(wanted.keys() - found), len(changed), len(found.keys() - wanted)
    assert counts(report) == counts(dry) == expected
    undo(me, report)
    assert digest(store) == bad
    shutil.rmtree(store) if store.is_dir() else store.unlink()
    assert counts(me.restore(me.repo, store)) == (hp.inspect(store).records, 0, 0)
    assert digest(store) == good


def test_a_file_that_is_no_store_needs_force_and_is_kept(me):
    store, before = copy_of("amh.db", me.root)
    store.write_bytes(b"\0my thesis")
    with pytest.raises(hp.UsageError, match="--force"):
        me.restore(before, store)
    assert "damaged" in codes(me.restore(before, store, force=True).warnings)
    assert digest(store) == digest(before)
    assert [path.read_bytes() for path in me.root.glob("*.damaged-*")] == [b"\0my thesis"]


@pytest.mark.parametrize("source", ["wiki", "codex", "facts"])
@pytest.mark.parametrize(
    "name", ["okf", "hermes", "mem0", "mount", "pmem", "amh/memory.json", "langgraph/store.db"]
)
def test_a_wrong_pairing_is_refused(me, source, name):
    me.hydrate(write_jsonl(me.root / "facts.jsonl", [fact("one")]), me.root / "facts")
    me.backup(me.root / source if source == "facts" else SAMPLES / source, me.repo)
    places, top = me.root / "places", name.partition("/")[0]
    if name == "mount":
        me.hydrate([fact("other")], places / name)
    else:
        shutil.copytree(SAMPLES / top, places / top)
    before = digest(places / name)
    with pytest.raises(hp.PackError, match=r"--force|is a home of"):
        me.restore(me.repo, places / name)
    assert digest(places / name) == before


def test_a_home_is_not_restored_over_one_projects_memory(me):
    me.backup(home := shutil.copytree(SAMPLES / "claude-memory", me.root / ".claude"), me.repo)
    with pytest.raises(hp.RefusedError):
        me.restore(me.repo, home / "projects/-srv-shop/memory")
    assert read_tree(home) == read_tree(SAMPLES / "claude-memory")


def test_a_new_home_gets_only_its_own_agents_memory(me):
    me.backup([SAMPLES / "codex", SAMPLES / "wiki"], me.repo)
    with pytest.raises(hp.UsageError, match="--namespace"):
        me.restore(me.repo, me.root / ".claude")
    with pytest.raises(hp.UsageError, match="is a home of"):
        me.restore(f"{me.repo}#codex", me.root / ".claude")
    me.restore(me.repo, me.root / ".codex")
    assert read_tree(SAMPLES / "codex").items() <= read_tree(me.root / ".codex").items()


@pytest.mark.parametrize("name", SOURCES)
def test_every_sample_is_backed_up_and_restored(me, name):
    sample = SOURCES[name]
    me.backup(sample, me.repo)
    assert digest(me.repo) == digest(sample)
    format = next(one for one in hp.formats() if one.name == name.partition(":")[0])
    to = "mount" if format.name in ("mem0", "pmp") else None  # They need a model or a server.
    report = me.restore(me.repo, place := me.root / sample.name, to=to)
    assert not report.problems
    assert digest(place) == digest(sample) or name == "gemini"
    if format.layout:
        lacking = dict(read_tree(sample).items() - read_tree(place).items())
        # Gemini CLI's own records of where a project is are no memory.
        assert lacking.keys() <= {"projects.json", "tmp/ferry/.project_root"}
