import json
import math
import sqlite3
import struct
from base64 import b64encode
from contextlib import closing
from hashlib import md5, sha256

import pytest
from hypothesis import example, given, strategies as st
from support import check_mount, fact, page, read_tree, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack as hp
from hotmem_pack.mount.vectors import HashEmbedder


@pytest.fixture
def mount(tmp_path):
    return tmp_path / "mount"


@pytest.fixture
def load(tmp_path, mount):
    def hydrate(*records, **options):
        report = hp.hydrate(write_jsonl(tmp_path / "in.jsonl", records), mount, **options)
        assert report.loaded + report.skipped + report.invalid + report.withheld == len(records)
        if not report.dry_run:
            assert report.digest == check_mount(mount)
        return report

    return hydrate


@pytest.fixture
def brain(tmp_path):
    pages = {f"{tree}.md": page(f"All about {tree}.") for tree in ("oak", "elm", "ash", "yew")}
    return write_tree(tmp_path / "brain", pages)


def texts(mount):
    return dict(sql(mount, "SELECT id, fact_text FROM memories"))


def old_texts(mount):
    return [version.record.fact_text for version in hp.history(mount)]


def found(mount, word):
    return [hit.source_uri for hit in hp.search(word, mount).results]


def test_new_same_and_changed(load, mount):
    assert load(fact("a"), fact("b")).loaded == 2
    report = load(fact("a"), fact("b", "new"), fact("c"), fact("c"))
    assert (report.loaded, report.skipped, report.updated, report.conflicts) == (2, 2, 1, 0)
    assert texts(mount) == {"a": "about a", "b": "new", "c": "about c"}
    assert old_texts(mount) == ["about b"]
    assert sql(mount, "SELECT DISTINCT created_at FROM memories") == [(None,)]


def test_a_local_change_stands_until_the_source_changes(load, mount):
    load(fact("a"), fact("b"))
    sql(mount, "UPDATE memories SET fact_text = 'local' WHERE id = 'a'")
    sql(mount, "DELETE FROM memories WHERE id = 'b'")
    assert load(fact("a"), fact("b")).loaded == 0
    assert texts(mount) == {"a": "local"}
    report = load(fact("a", "newer"), fact("b", "back"))
    assert (report.loaded, report.conflicts) == (2, 2)
    assert old_texts(mount) == ["local"]


def test_an_older_record_is_skipped_unless_forced(load, mount):
    load(fact("a", "june", updated_at="2026-06-01T01:00:00Z"))
    earlier = fact("a", "may", updated_at="2026-06-01T02:00:00+05:00")
    assert load(earlier).skipped == 1
    assert load(earlier, force=True).updated == 1


def test_a_reverted_page_is_a_change(tmp_path, mount):
    for day, text in ((2, "second"), (1, "first")):
        timestamp = f"{{by: x, at: 2026-06-0{day}T00:00:00Z}}"
        hp.hydrate(write_tree(tmp_path / "brain", {"a.md": page(text, generated=timestamp)}), mount)
    assert [text.strip() for text in texts(mount).values()] == ["first"]


@pytest.mark.parametrize("in_one_run", [True, False])
def test_duplicates(in_one_run, load, mount):
    first = fact("a")
    if not in_one_run:
        load(first)
    copies = [first | {"id": "same"}, first | {"id": "tagged", "tags": ["x"]}]
    elsewhere = first | {"id": "elsewhere", "namespace": "other"}
    assert load(first, *copies, elsewhere).duplicates == 2
    assert set(texts(mount)) == {"a", "elsewhere"}
    assert load(first, *copies, elsewhere).loaded == 0
    assert [(v.record.id, v.reason) for v in hp.history(mount)] == [("tagged", "duplicate")]
    assert load(first, *copies, elsewhere, mirror=True).loaded == 2


def test_a_duplicate_comes_in_once_its_original_has_changed(load, mount):
    copy = fact("a") | {"id": "copy"}
    load(fact("a"), copy)
    load(fact("a", "reworded"), copy)
    assert texts(mount) == {"a": "reworded", "copy": "about a"}


def test_a_deleted_record_does_not_come_back_as_its_duplicate(load, mount):
    records = [fact("a"), fact("a") | {"id": "copy"}, fact("b")]
    load(*records)
    sql(mount, "DELETE FROM memories WHERE id = 'a'")
    assert load(*records).loaded == 0


def test_a_stale_hash_does_not_make_other_text_a_duplicate(load, mount):
    load(fact("a", content_hash="h"), fact("b", identifier="a", content_hash="h"))
    assert len(texts(mount)) == 2


def test_two_records_may_swap_their_content(load, mount):
    load(fact("a", "one", identifier="x"), fact("b", "two", identifier="x"))
    load(fact("a", "two", identifier="x"), fact("b", "one", identifier="x"))
    assert texts(mount) == {"a": "two", "b": "one"}


def test_strict_and_dry_run_change_nothing(load, mount):
    assert load(fact("a"), dry_run=True).loaded == 1
    assert not mount.exists()
    load(fact("a"))
    before = read_tree(mount)
    assert load(fact("a", "new"), fact("b"), dry_run=True).loaded == 2
    with pytest.raises(hp.RefusedError, match="--strict"):
        load(fact("b"), {"fact_text": 1}, strict=True)
    assert read_tree(mount) == before


def test_mirror_undoes_local_changes_and_removes_the_rest(load, mount, tmp_path):
    load(fact("a"), fact("b"), fact("c"))
    sql(mount, "UPDATE memories SET importance = 1 WHERE id = 'a'")
    sql(mount, "INSERT INTO memories (id, identifier, fact_text) VALUES ('z', 'z', 'local')")
    assert load(fact("a"), {"fact_text": 1}, mirror=True).removed == 0
    report = load(fact("a"), mirror=True)
    assert report.removed == 3
    assert report.digest == hp.inspect(tmp_path / "in.jsonl").digest


def test_search_shows_todays_state_and_no_other(brain, mount):
    hp.hydrate(brain, mount)
    write_tree(brain, {"oak.md": page("Acorns."), "yew.md": page("A yew.", status="deprecated")})
    (brain / "elm.md").rename(brain / "wych.md")
    (brain / "ash.md").unlink()
    report = hp.hydrate(brain, mount)
    assert (report.loaded, report.updated, report.removed) == (3, 2, 2)
    assert found(mount, "about") == ["wych.md"]
    assert found(mount, "acorns") == ["oak.md"]
    assert found(mount, "yew ash") == []
    assert check_mount(mount) == report.digest == hp.inspect(brain).digest


def test_history_restores_and_is_never_packed(brain, mount, tmp_path):
    hp.hydrate(brain, mount)
    (brain / "ash.md").unlink()
    hp.hydrate(brain, mount)
    assert hp.pack(mount, tmp_path / "a.hmpack").records == 3
    lines = run("history", "ash.md", "-m", mount).stdout
    assert run_json("hydrate", "-", "-m", mount, stdin=lines)["loaded"] == 1
    assert found(mount, "ash") == ["ash.md"]


def test_purging_leaves_no_trace(brain, mount):
    write_tree(brain, {"secret.md": page("xylophone", title="xylophone"), "a.bin": b"xylophone"})
    hp.hydrate(brain, mount)
    (brain / "secret.md").unlink()
    (brain / "a.bin").unlink()
    hp.hydrate(brain, mount)
    assert run_json("history", "--purge", "-m", mount) == {"purged": 2, "attachments": 1}
    assert not any(b"xylophon" in content for content in read_tree(mount).values())
    assert check_mount(mount) == hp.inspect(brain).digest


@pytest.mark.parametrize("through", ["folder", "package", "mount", "jsonl"])
def test_only_a_complete_source_removes(through, brain, mount, tmp_path):
    hp.hydrate(brain, mount)
    (brain / "ash.md").unlink()
    source = brain if through == "folder" else tmp_path / "carrier"
    makers = {"package": hp.pack, "mount": hp.clone, "jsonl": hp.import_jsonl}
    if through != "folder":
        makers[through](brain, source)
    assert hp.hydrate(source, mount, keep=True).removed == 0
    assert hp.hydrate(source, mount).removed == (through != "jsonl")


def test_an_unreadable_file_is_not_removed(brain, mount, tmp_path):
    hp.hydrate(brain, mount)
    (brain / "ash.md").unlink()
    (brain / "ash.md").symlink_to(brain / "nowhere")
    hp.pack(brain, tmp_path / "a.hmpack")
    for source in (brain, tmp_path / "a.hmpack"):
        assert hp.hydrate(source, mount).removed == 0
    assert found(mount, "ash") == ["ash.md"]


def test_two_folders_of_one_name_do_not_erase_each_other(brain, mount, tmp_path):
    hp.hydrate(brain, mount)
    others = {f"{number}.md": page(f"Fish {number}") for number in range(9)}
    other = write_tree(tmp_path / "other" / "brain", others | {"oak.md": page("All about oak.")})
    message = run("hydrate", other, "-m", mount, expect=3).stderr.decode()
    assert all(way in message for way in ("--namespace", "sync", "--force"))
    assert hp.hydrate(other, mount, namespace="fish").loaded == 10
    assert found(mount, "oak") == ["oak.md", "oak.md"]
    assert hp.hydrate(other, mount, force=True).removed == 3


def test_a_filtered_package_is_complete_for_its_audience_only(brain, mount, tmp_path):
    write_tree(brain, {"diary.md": page("Mine.", audience="private")})
    hp.hydrate(brain, mount)
    assert mount.stat().st_mode & 0o077 == 0
    (brain / "ash.md").unlink()
    hp.pack(brain, tmp_path / "team.hmpack", audience="team")
    hp.clone(tmp_path / "team.hmpack", tmp_path / "team")
    assert hp.hydrate(tmp_path / "team", mount).removed == 1
    assert found(mount, "mine") == ["diary.md"]


def test_a_record_that_turns_private_leaves_a_team_mount(load, mount):
    load(fact("a"), fact("b"), audience="team")
    private = fact("b", metadata={"pack": {"v": 1, "audience": "private"}})
    assert load(fact("a"), private, audience="team").removed == 1
    assert mount.stat().st_mode & 0o044
    load(private)
    assert (mount / "hotmem.sqlite").stat().st_mode & 0o077 == 0


def reference_vector(text):
    text, sums = text.lower(), [0] * 64
    for start in range(max(1, len(text) - 2)):
        digest = md5(text[start : start + 3].encode()).digest()
        sums[digest[15] & 63] += -1 if digest[7] % 2 else 1
    norm = math.sqrt(sum(value * value for value in sums)) or 1
    return struct.pack("<64f", *(value / norm for value in sums))


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1))
@example(["", "a", "İ", "", "ΟΔΟΣ ab", "\0\0\0", "知识库 of notes " * 25_000, "zz", ""])
def test_hash_vectors_follow_their_definition(batch):
    assert HashEmbedder().embed(batch) == list(map(reference_vector, batch))


def test_vectors_are_reused_computed_or_kept(load, mount):
    def embedded(name, vector, **fields):
        return fact(name, embedding=b64encode(vector).decode(), **fields)

    theirs = {"embedding_model": "acme/small", "embedding_dim": 2}
    edited = embedded("edited", reference_vector("before"), content_hash="of the text before")
    reused = embedded("reused", reference_vector("about reused"))
    report = load(fact("new"), edited, reused, embedded("kept", b"12345678", **theirs))
    assert vars(report.vectors) == {"reused": 1, "computed": 2, "kept": 1}
    stored = dict(sql(mount, "SELECT id, embedding FROM memories"))
    assert stored.pop("kept") == b"12345678"
    assert stored == {name: reference_vector(f"about {name}") for name in stored}
    assert load(embedded("kept", b"87654321", **theirs)).updated == 1
    assert load(fact("kept")).loaded == 0
    assert load(fact("kept"), re_embed=True).vectors.computed == 1
    assert sql(mount, "SELECT DISTINCT embedding_model FROM memories") == [("hotmem-hash-v1",)]


def test_the_published_test_vector(load, mount):
    load(fact("a", "Hello"))
    [(vector,)] = sql(mount, "SELECT embedding FROM memories")
    assert sha256(vector).hexdigest().startswith("4ac1bfded18ec4f6363aba2d64c04938")


def test_an_old_database_is_read_and_completed(load, mount):
    mount.mkdir()
    sql(mount, "CREATE TABLE memories (id TEXT PRIMARY KEY, identifier TEXT, fact_text TEXT, mine)")
    sql(mount, "INSERT INTO memories VALUES ('a', 'a', 'old', 7), ('b', 'b', 'stays', 8)")
    assert [record.fact_text for record in hp.read(mount)] == ["old", "stays"]
    assert load(fact("a"), fact("c")).updated == 1
    assert sql(mount, "SELECT mine FROM memories ORDER BY id") == [(7,), (8,), (None,)]


def test_a_locked_mount_gets_a_message(load, mount, tmp_path):
    load(fact("a"))
    with closing(sqlite3.connect(mount / "hotmem.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert b"locked" in run("hydrate", tmp_path / "in.jsonl", "-m", mount, expect=2).stderr
        assert hp.inspect(mount).records == 1


def test_a_newer_mount_is_refused(load, mount):
    load(fact("a"))
    sql(mount, "UPDATE pack_meta SET value = 3 WHERE key = 'version'")
    with pytest.raises(hp.RefusedError, match="upgrade"):
        load(fact("b"))


def test_clone_keeps_duplicates_and_replaces_only_when_forced(mount, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [fact("a"), fact("a") | {"id": "copy"}])
    assert hp.clone(source, mount).digest == hp.inspect(source).digest
    other = write_jsonl(tmp_path / "b.jsonl", [fact("b")])
    assert b"--mirror" in run("clone", other, mount, expect=2).stderr
    hp.clone(other, mount, force=True)
    assert texts(mount) == {"b": "about b"}
    assert json.loads((mount / "manifest.json").read_text())["version"] == 2


def test_many_batches(load):
    records = [fact(str(n), f"note {n} 知识", tags=[f"t{n}"] * (n % 2)) for n in range(5000)]
    assert load(*records[:3000]).loaded == 3000
    records[2500]["importance"] = 0.1
    report = load(*records)
    assert (report.loaded, report.updated) == (2001, 1)


def test_an_expired_record_is_no_original_for_a_live_one(load, mount):
    load(fact("a", created_at="2020-01-01T00:00:00Z", ttl_seconds=60), fact("a") | {"id": "live"})
    assert [hit.id for hit in hp.search("about", mount).results] == ["live"]


def test_a_mount_that_had_part_of_an_origin_removes_nothing_elsewhere(brain, mount, tmp_path):
    hp.hydrate(brain, mount)
    hp.import_jsonl(brain, tmp_path / "part.jsonl", exclude=["oak.md"])
    hp.hydrate(tmp_path / "part.jsonl", tmp_path / "laptop")
    assert hp.hydrate(tmp_path / "laptop", mount).removed == 0


def test_a_package_remembers_that_a_line_was_invalid(load, mount, tmp_path):
    load(fact("a"), fact("b"))
    hp.pack(write_jsonl(tmp_path / "cut.jsonl", [fact("a"), {"fact_text": 1}]), tmp_path / "p")
    assert hp.hydrate(tmp_path / "p", mount, mirror=True).removed == 0


def test_a_label_without_a_version_is_still_private(load):
    secret = fact("b", metadata={"pack": {"audience": "private"}})
    assert load(fact("a"), secret, audience="team").withheld == 1


def test_missing_attachments_are_named_and_can_come_later(brain, mount, tmp_path):
    write_tree(brain, {"map.png": b"map"})
    hp.import_jsonl(brain, tmp_path / "a.jsonl")
    for report in (hp.clone(tmp_path / "a.jsonl", mount), hp.pack(mount, tmp_path / "p")):
        assert [(w.where, w.code) for w in report.warnings] == [("map.png", "attachment-missing")]
    assert hp.hydrate(brain, mount).warnings == []
    assert hp.hydrate(tmp_path / "a.jsonl", mount).warnings == []


def test_hash_vectors_of_every_letter_that_has_a_case():
    letters = [chr(point) for point in range(0x20000) if chr(point).lower() != chr(point)]
    batch = [f"A{letter}b {letter}{letter} " for letter in letters] + letters
    assert HashEmbedder().embed(batch) == list(map(reference_vector, batch))


def test_a_private_row_with_damaged_metadata_stays_private(load, mount):
    load(fact("a"), fact("b", metadata={"pack": {"v": 1, "audience": "private"}}))
    sql(mount, "UPDATE memories SET metadata_json = rtrim(metadata_json, '}') WHERE id = 'b'")
    assert [record.id for record in hp.read(mount, audience="team")] == ["a"]
