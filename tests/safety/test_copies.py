"""Which copy is newer, and what a source covers."""

import json
import os
import shutil
from itertools import count

import pytest
from support import (
    SAMPLES,
    check_mount,
    codes,
    fact,
    manifest_of,
    numbered_pages,
    private,
    read_tree,
    run,
    run_json,
    sql,
    texts_of,
    with_manifest,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp


@pytest.fixture
def wiki(tmp_path):
    return write_tree(tmp_path / "wiki", numbered_pages())


@pytest.fixture
def mount(tmp_path):
    return tmp_path / "mount"


@pytest.fixture
def packed(tmp_path):
    numbers = count()

    def pack(source, **options):
        hp.pack(source, path := tmp_path / f"{next(numbers)}.hmpack", **options)
        return path

    return pack


def change(wiki):
    write_tree(wiki, {"1.md": private("page 1"), "new.md": "New"})
    os.remove(wiki / "2.md")


def dated(package, as_of):
    data = package.read_bytes()
    readings = manifest_of(data)[1]["readings"]
    readings = {name: {"as_of": as_of} for name in readings} if as_of else {}
    package.write_bytes(with_manifest(data, readings=readings))
    return package


@pytest.mark.parametrize("kind", ["package", "mount", "hotmem-package", "archive", "jsonl", "okf"])
def test_an_older_copy_is_not_loaded_but_the_rest_is(kind, wiki, mount, tmp_path):
    old = tmp_path / "old"
    hp.hydrate(wiki, mount)
    if kind == "archive":
        old = shutil.make_archive(old, "zip", tmp_path, "wiki")
    elif maker := {"package": hp.pack, "mount": hp.clone, "jsonl": hp.import_jsonl}.get(kind):
        maker(wiki, old)
    else:
        hp.export(wiki, kind, old)
    before = texts_of(wiki)
    change(wiki)
    hp.hydrate(wiki, mount)
    note = write_jsonl(tmp_path / "note.jsonl", [fact("note")])
    report = run_json("hydrate", old, note, "-m", mount, expect=1)
    assert [problem["code"] for problem in report["problems"]] == ["older-copy"]
    assert (report["loaded"], report["skipped"], report["invalid"]) == (1, 6, 0)
    assert texts_of(mount) == texts_of(wiki) | {"": "about note"}
    with pytest.raises(hp.RefusedError, match="--strict"):
        hp.hydrate(old, mount, strict=True)
    hp.hydrate(old, mount, rewind=True, force=kind == "archive")
    assert before.items() <= texts_of(mount, audience="team").items()


def test_force_does_not_go_back_but_mirror_does(wiki, mount, packed):
    old = packed(wiki)
    change(wiki)
    hp.hydrate(new := packed(wiki), mount)
    assert codes(hp.hydrate(old, mount, force=True).problems) == ["older-copy"]
    assert hp.hydrate(old, mount, mirror=True).digest == hp.verify(old).digest
    assert hp.hydrate(new, mount).digest == hp.verify(new).digest


def test_an_older_copy_that_is_the_same_is_no_problem_and_a_revert_is_newer(wiki, mount, packed):
    first = packed(wiki)
    write_tree(wiki, {"1.md": "Edited"})
    second = packed(wiki)
    write_tree(wiki, numbered_pages())
    for source in (first, packed(wiki), first):
        assert hp.hydrate(source, mount).problems == []
    assert codes(hp.hydrate(second, mount).problems) == ["older-copy"]


@pytest.mark.parametrize(
    "as_of", [None, "2020-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"]
)
def test_where_times_cannot_tell_a_state_that_was_left_is_the_older(as_of, wiki, mount, packed):
    old = dated(packed(wiki), as_of)
    change(wiki)
    new = dated(packed(wiki), as_of)
    for source in (old, new, new):
        assert hp.hydrate(source, mount).problems == []
    assert codes(hp.hydrate(old, mount).problems) == ["older-copy"]
    for source, rewind in ((old, True), (new, False)):
        assert hp.hydrate(source, mount, rewind=rewind).digest == hp.verify(source).digest
    write_tree(wiki, {"3.md": "Later"})
    assert hp.hydrate(packed(wiki), mount).updated == 1


def test_one_package_may_be_loaded_through_different_filters(wiki, mount, packed):
    package = packed(write_tree(wiki, {"diary.md": private("Mine")}))
    for options in ({"audience": "team"}, {}, {"exclude": ["1.md"]}, {}, {"audience": "team"}):
        assert hp.hydrate(package, mount, **options).problems == []
    assert texts_of(mount) == texts_of(wiki)


def test_a_copy_that_was_cut_down_removes_nothing_from_its_parent(wiki, mount, packed):
    hp.hydrate(wiki, mount)
    assert hp.hydrate(packed(mount, exclude=["1.md"]), mount).removed == 0


def test_a_mount_since_fed_for_the_team_does_not_speak_for_private_records(
    wiki, mount, packed, tmp_path
):
    write_tree(wiki, {"diary.md": private("Monday"), "orphan.png": b"\0"})
    hp.hydrate(packed(wiki), tmp_path / "laptop")
    write_tree(wiki, {"diary.md": private("Tuesday"), "1.md": private("page 1")})
    hp.hydrate(wiki, mount)
    assert hp.hydrate(packed(wiki, audience="team"), tmp_path / "laptop").removed == 1
    assert codes(hp.hydrate(tmp_path / "laptop", mount).problems) == ["older-copy"]
    assert texts_of(mount) == texts_of(wiki)


def test_times_travel_and_paths_do_not(wiki, mount, packed, monkeypatch):
    package = packed(wiki)
    hp.clone(package, mount)
    (as_of,) = hp.inspect(package).as_of.values()
    assert hp.inspect(mount).as_of == hp.inspect(packed(mount)).as_of == {"wiki": as_of}
    assert f"wiki is as of {as_of}".encode() in run("inspect", package).stdout
    hp.hydrate(wiki, mount, exclude=["draft.md"])
    remembered = {
        os.fsdecode(path): json.loads(text)
        for path, text in sql(mount, "SELECT * FROM pack_sources")
    }
    assert remembered[str(wiki)]["options"] == {"exclude": ["draft.md"]}
    assert str(wiki).encode() not in packed(mount).read_bytes()
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    copy = shutil.copytree(wiki, wiki.parent / "elsewhere/wiki")
    assert packed(wiki).read_bytes() == packed(copy).read_bytes()
    assert manifest_of(packed(wiki).read_bytes())[1]["readings"] == {
        "wiki": {"as_of": "1970-01-02T00:00:00.000000Z"}
    }


@pytest.mark.parametrize("as_package", [False, True])
def test_a_copy_from_elsewhere_cannot_change_what_a_local_folder_feeds(
    as_package, wiki, mount, packed
):
    other = shutil.copytree(wiki, wiki.parent / "other/wiki")
    source = packed if as_package else lambda folder: folder
    hp.hydrate(wiki, mount)
    assert hp.hydrate(source(other), mount).loaded == 0
    os.remove(wiki / "2.md")
    hp.hydrate(wiki, mount)
    for _ in ("it would bring a page back", "it would change one"):
        with pytest.raises(hp.RefusedError, match=r"(?s)--namespace.*sync.*--force"):
            hp.hydrate(source(other), mount)
        (other / "2.md").unlink(missing_ok=True)
        write_tree(other, {"1.md": "Theirs"})
    assert texts_of(mount) == texts_of(wiki)
    assert hp.hydrate(source(other), mount, force=True).updated == 1


def test_the_guard_counts_what_another_source_of_the_name_would_overwrite(wiki, mount, packed):
    for _ in range(2):
        hp.hydrate(packed(wiki), mount)
    other = write_tree(wiki.parent / "other/wiki", numbered_pages(text="other"))
    with pytest.raises(hp.RefusedError, match="overwrite or remove 6 of the 6"):
        hp.hydrate(packed(other), mount)
    assert hp.hydrate(packed(write_tree(wiki, numbered_pages(text="new"))), mount).updated == 6


def test_a_nightly_package_from_a_new_machine_each_time(mount, packed, tmp_path):
    first, edited = numbered_pages(), numbered_pages() | {"1.md": "Edited"}
    fewer = {name: text for name, text in first.items() if name > "1.md"}
    nights = [first, edited, first, numbered_pages(text="rewritten"), first, fewer, edited]
    for night, files in enumerate(nights):
        package = packed(write_tree(tmp_path / f"runner{night}/wiki", files))
        shutil.rmtree(tmp_path / f"runner{night}")
        for _ in range(2):
            assert hp.hydrate(package, mount).problems == []
        assert texts_of(mount) == files


@pytest.mark.parametrize("leaves_link", [False, True])
def test_a_renamed_folder_keeps_its_namespace_and_ids(leaves_link, wiki, mount):
    hp.hydrate(wiki, mount)
    for name in ("notes", "notes-2027"):
        old, wiki = wiki, wiki.rename(wiki.with_name(name))
        if leaves_link:
            old.symlink_to(wiki)
        os.remove(min(wiki.iterdir()))
        write_tree(wiki, {"5.md": private(name)})
        report = hp.hydrate(wiki, mount)
        assert (report.updated, report.removed, codes(report.warnings)) == (1, 1, ["moved"])
        assert hp.hydrate(wiki, mount).digest == hp.inspect(wiki, namespace="wiki").digest


def test_a_copy_or_another_folder_is_no_renamed_one(wiki, mount):
    hp.hydrate(wiki, mount)
    assert hp.hydrate(shutil.copytree(wiki, wiki.with_name("copy")), mount).loaded == 6
    shutil.rmtree(wiki)
    assert (
        hp.hydrate(write_tree(wiki.with_name("new"), numbered_pages(text="x")), mount).loaded == 6
    )
    assert hp.inspect(mount).records == 18


@pytest.mark.parametrize("kind", ["pages", "plain"])
def test_a_missed_delta_is_a_gap_even_after_a_revert(kind, mount, packed, tmp_path):
    def state(one, two):
        if kind == "plain":
            return write_jsonl(tmp_path / "a.jsonl", [fact("1", one), fact("2", two), fact("3")])
        return write_tree(tmp_path / "wiki", {"1.md": one, "2.md": two, "3.md": "3"})

    hp.clone(base := packed(state("A", "A")), mount)
    deltas = []
    for texts in ("BA", "BC", "AA", "BA"):
        deltas.append(packed(source := state(*texts), since=base))
        base = packed(source)
    for delta in deltas[:2]:
        hp.hydrate(delta, mount)
    with pytest.raises(hp.RefusedError, match="earlier deltas"):
        hp.hydrate(deltas[3], mount)
    hp.hydrate(deltas[2], mount)
    again = hp.hydrate(deltas[0], mount)
    assert (again.loaded, again.problems) == (0, [])
    assert hp.hydrate(deltas[3], mount).digest == hp.verify(base).digest


@pytest.mark.parametrize("together", [False, True])
def test_deltas_of_two_plain_sources_apply_in_any_order(together, mount, packed, tmp_path):
    def state(name, text):
        return write_jsonl(tmp_path / f"{name}-{text}.jsonl", [fact(name, text), fact(name * 2)])

    old = [state(name, "old") for name in "ab"]
    for sources in [old] if together else old:
        hp.hydrate(sources, mount)
    for name, before, after in ["a", "old", "new"], ["b", "old", "new"], ["a", "new", "old"]:
        assert hp.hydrate(packed(state(name, after), since=state(name, before)), mount).updated == 1


def test_a_file_that_is_only_in_icloud_is_not_deleted(wiki, mount, packed):
    hp.hydrate(wiki, mount)
    (wiki / "2.md").rename(wiki / ".2.md.icloud")
    os.remove(wiki / "3.md")
    report = hp.hydrate(packed(wiki, audience="team"), mount)
    assert (report.removed, "2.md" in texts_of(mount)) == (1, True)
    assert [problem.where for problem in hp.hydrate(wiki, mount).problems] == ["2.md"]


def test_a_mirror_keeps_a_cut_line_though_another_source_has_an_unreadable_file(
    wiki, mount, tmp_path
):
    lines = write_jsonl(tmp_path / "a.jsonl", [fact("a"), fact("b")])
    hp.hydrate([wiki, lines], mount)
    os.truncate(lines, lines.stat().st_size - 5)
    (wiki / "1.md").unlink()
    (wiki / "1.md").symlink_to("nowhere")
    assert hp.hydrate([wiki, lines], mount, mirror=True).removed == 0


@pytest.mark.parametrize("format", ["okf", "akf"])
@pytest.mark.parametrize("by", ["folder", "package"])
def test_an_exported_folder_covers_what_was_written_into_it(
    by, format, wiki, mount, packed, tmp_path
):
    brain, note = tmp_path / "brain", write_jsonl(tmp_path / "a.jsonl", [fact("note")])
    hp.hydrate([wiki, note], mount)
    hp.export([wiki, note], format, brain, exclude=[], audience="team")
    write_tree(wiki, {"later.md": "Never exported"})
    hp.hydrate(wiki, mount)
    old = packed(brain)
    for name in ("wiki/1", "records/note"):
        for path in brain.glob(f"{name}.*"):
            path.unlink()
    report = hp.hydrate(
        brain if by == "folder" else packed(brain, force=True), mount, force=format == "akf"
    )
    assert report.removed == 2
    assert sorted(texts_of(mount)) == ["0.md", "2.md", "3.md", "4.md", "5.md", "later.md"]
    assert set(codes(hp.hydrate(old, mount).problems)) == {"older-copy"}
    assert check_mount(mount) == report.digest


def test_an_unreadable_page_of_an_exported_folder_is_not_deleted(wiki, mount, tmp_path):
    hp.export(wiki, "okf", brain := tmp_path / "brain")
    hp.hydrate(brain, mount)
    (brain / "1.md").rename(brain / ".1.md.icloud")
    assert hp.hydrate(brain, mount).removed == 0


def test_an_owner_whose_last_record_is_deleted_leaves(mount, packed, tmp_path):
    def store(*owners):
        document = {"ump": "1.0", "kind": "semantic", "time": {"created": "2026-03-01T09:00:00Z"}}
        documents = [
            document
            | {
                "id": f"urn:ump:{n}",
                "body": {"text": who},
                "scope": {"owner": who, "visibility": "shared"},
            }
            for n, who in enumerate(owners)
        ]
        return write_tree(tmp_path, {"a.ump.json": json.dumps(documents)}) / "a.ump.json"

    hp.hydrate(store("ann", "ann", "ann", "bob", "cy"), mount)
    assert hp.hydrate(store("ann", "ann", "ann", "bob"), mount).removed == 1
    assert hp.hydrate(packed(store("ann", "ann", "ann")), mount).removed == 1


def test_a_package_of_mem0s_history_takes_no_owners_from_a_mount(mount, packed):
    hp.hydrate(packed(SAMPLES / "mem0"), mount)
    with pytest.raises(hp.UsageError, match="owners and expiry"):
        hp.hydrate(packed(SAMPLES / "mem0/history.db"), mount)


def test_an_older_copy_does_not_change_an_openclaw_workspace(wiki, packed, tmp_path):
    old, home = packed(wiki), tmp_path / "home"
    hp.export(old, "openclaw", home)
    change(wiki)
    hp.export(wiki, "openclaw", home, audience="team")
    after = read_tree(home)
    assert not any(path.endswith("/1.md") for path in after)
    assert codes(hp.export(old, "openclaw", home).problems) == ["older-copy"]
    assert read_tree(home) == after
    assert hp.export(old, "openclaw", home, rewind=True).problems == []
    assert any(path.endswith("/1.md") for path in read_tree(home))


def test_a_page_that_was_deleted_in_the_mount_stays_deleted(wiki, mount):
    hp.hydrate(wiki, mount)
    sql(mount, "DELETE FROM memories WHERE source_uri IN ('1.md', '2.md')")
    os.remove(wiki / "2.md")
    report = hp.hydrate(wiki, mount)
    assert (report.loaded, report.removed, len(texts_of(mount))) == (0, 0, 4)


def test_a_teams_export_does_not_remove_the_page_that_it_lost_to_privacy(wiki, mount, tmp_path):
    hp.hydrate(wiki, mount)
    hp.export(mount, "okf", out := tmp_path / "out", audience="team")
    hp.hydrate(write_tree(wiki, {"1.md": private("page 1")}), mount)
    hp.export(mount, "okf", out, audience="team", force=True)
    assert hp.hydrate(out, mount).removed == 0


def test_undated_records_that_the_mount_never_had_do_not_publish_a_page(wiki, mount, tmp_path):
    hp.import_jsonl(wiki, old := tmp_path / "old.jsonl")
    hp.hydrate(write_tree(wiki, {"1.md": private("page 1")}), mount)
    assert codes(hp.hydrate(old, mount).problems) == ["older-copy"]
    assert "1.md" not in texts_of(mount, audience="team")


def test_packages_of_a_mount_are_ordered_by_what_was_edited_in_it(wiki, mount, packed, tmp_path):
    hp.hydrate(wiki, mount)
    old = packed(mount)
    sql(mount, "UPDATE memories SET fact_text = 'Edited' WHERE source_uri = '1.md'")
    hp.clone(packed(mount), replica := tmp_path / "replica")
    assert codes(hp.hydrate(old, replica).problems) == ["older-copy"]
    assert texts_of(replica) == texts_of(mount)


def test_an_archive_is_as_old_as_its_files_however_late_it_was_copied(wiki, mount, tmp_path):
    for path in (*wiki.iterdir(), wiki):
        os.utime(path, (1_700_000_000, 1_700_000_000))
    old = shutil.make_archive(tmp_path / "old", "gztar", tmp_path, "wiki")
    change(wiki)
    hp.hydrate(wiki, mount)
    assert codes(hp.hydrate(shutil.copy(old, tmp_path / "b.tgz"), mount).problems) == ["older-copy"]


def test_a_package_of_a_renamed_folder_does_not_double_it(wiki, mount, packed):
    hp.hydrate(wiki, mount)
    hp.hydrate(notes := wiki.rename(wiki.with_name("notes")), mount)
    with pytest.raises(hp.RefusedError, match="--namespace wiki"):
        hp.hydrate(packed(notes), mount)
    assert hp.hydrate(packed(notes, namespace="wiki"), mount).loaded == 0
