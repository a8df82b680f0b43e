"""Choosing records, knowing them again, and erasing them from a mount."""

import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import (
    check_mount,
    codes,
    fact,
    page,
    read_tree,
    sql,
    texts_of,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp
from hotmem_pack.mount.forgetting import choose_in, erase, finish, sources_holding
from hotmem_pack.pipeline.choosing import choose
from hotmem_pack.pipeline.selection import Selection
from hotmem_pack.record import Record, to_json

SECRET = "Ottoline keeps her spare key under the zqxjkv stone by the north gate.\n"
NEW = "The orchard opens in May, and the press is booked for autumn.\n"
FORM = (
    "# Customer\nName: {}\nThis sheet is kept by the front desk, and is checked each spring.\n"
    "Ask before you change any line of it, and tell the owner afterwards.\nNotes: {}\n"
    "Orders are paid within thirty days of delivery, unless something else was agreed.\n"
)


def chosen(live, old=(), select="id=a"):
    def named(texts):
        return lambda: [(name, Record(id=name, fact_text=text)) for name, text in texts]

    return choose(Selection([select]), named(live.items()), named(old))


def has(choice, name, text, or_edited=True):
    return choice.forgotten.has(name, Record(id=name, fact_text=text), or_edited=or_edited)


def prose(count, seed=0):
    pick = random.Random(seed).randrange
    return [f"w{pick(5000)}" for _ in range(count)]


def forget(mount, *terms):
    forgotten = choose_in(mount, Selection(terms)).forgotten
    return forgotten, erase(mount, forgotten)


def holders(mount, word=b"zqxjkv"):
    return [path for path, data in read_tree(mount).items() if word in data]


@pytest.fixture
def wiki(tmp_path):
    files = {"a.md": page(SECRET, title="zqxjkv"), "b.md": "Plums.\n", "key.bin": b"\0zqxjkv" * 9}
    hp.hydrate(folder := write_tree(tmp_path / "wiki", files), tmp_path / "m")
    return folder


@pytest.mark.parametrize("count", [5, 6, 9, 30, 400])
def test_any_one_edit_is_known(count):
    words = prose(count)
    choice = chosen({"a": " ".join(words), "b": " ".join(prose(50, 1))})
    for at in range(count):
        for new in ([], ["x"], ["a", "whole", "line", words[at]]):
            assert has(choice, "a", " ".join(words[:at] + new + words[at + 1 :]))
        assert has(choice, "a", " ".join([*words[:at], "x", *words[at + 1 :], "and", "more"]))
    longer = " ".join(words + prose(9000, 2))
    assert has(choice, "a", longer) and not has(choice, "a", longer, or_edited=False)
    assert has(choice, "renamed", " ".join(words))
    assert not has(choice, "a", " ".join(prose(100_000, 3)))


def test_scattered_edits_of_a_long_text_are_known():
    words = prose(2000)
    edited = ["x" if at % 600 == 7 else word for at, word in enumerate(words)]
    assert has(chosen({"a": " ".join(words)}), "a", " ".join(edited))


def test_a_later_page_from_the_same_template_is_new():
    first, other = FORM.format("Ottoline", "likes figs"), FORM.format("Bram", "owes us a ladder")
    choice = chosen({"a": first, "b": other})
    assert not has(choice, "a", FORM.format("Cyrus", "has two dogs"))
    assert has(choice, "a", first + "Moved away.\n")
    assert has(choice, "a", first.replace("figs", "pears"))


def test_no_record_that_stays_is_known():
    choice = chosen({"a": SECRET, "twin": SECRET, "near": SECRET + "More."}, [("gone", SECRET)])
    assert (list(choice.records), choice.twins) == (["a"], ["twin"])
    assert not has(choice, "twin", SECRET) and not has(choice, "near", SECRET + "More.")
    assert has(chosen({"a": SECRET, "twin": SECRET}), "a", SECRET + "Edited.")


def test_the_text_is_followed_to_earlier_names_and_other_records():
    choice = chosen({"a": SECRET, "b": NEW}, [("was", SECRET), ("b", SECRET), ("b", "Other.")])
    assert (sorted(choice.records), choice.old_versions) == (["a", "was"], 1)
    assert has(choice, "b", SECRET, or_edited=False) and not has(choice, "b", "Other.")


def test_the_words_of_a_short_text_cannot_be_found_one_by_one():
    words = prose(12)
    choice = chosen({"a": " ".join(words)})
    (sketch,) = next(iter(choice.forgotten.sketches.values()))
    assert sketch.endswith("/")  # No phrase has a hash of its own.
    assert not any(has(choice, "a", " ".join(words[at : at + 9])) for at in range(4))


def test_no_byte_stays(wiki, tmp_path):
    mount = tmp_path / "m"
    hp.hydrate(write_tree(wiki, {"a.md": SECRET + "Second zqxjkv version.\n"}), mount)
    write_jsonl(mount / "swap.jsonl", [fact("saved", SECRET), fact("kept")])
    before = read_tree(mount)
    choice = choose_in(mount, Selection(["path=a.md", "path=key.bin"]))
    assert read_tree(mount) == before and len(choice.records) == 3
    assert len(erase(mount, choice.forgotten)) == 2
    assert holders(mount) == [] and b"zqxjkv" not in to_json(choice.forgotten)
    assert texts_of(mount) == {"b.md": "Plums.\n"} and b"kept" in read_tree(mount)["swap.jsonl"]
    assert check_mount(mount) == hp.hydrate(wiki, mount).digest
    assert sources_holding(mount, choice.forgotten) == [str(wiki)]
    before = read_tree(mount)
    assert erase(mount, choice.forgotten) == [] and read_tree(mount) == before
    (wiki / "a.md").unlink(), (wiki / "key.bin").unlink()
    assert sources_holding(mount, choice.forgotten) == []


@pytest.mark.parametrize("flag", ["keep", "rewind", "mirror", "force"])
def test_no_copy_brings_them_back(wiki, tmp_path, flag):
    mount = tmp_path / "m"
    hp.pack(wiki, tmp_path / "old.hmpack")
    hp.import_jsonl(wiki, tmp_path / "old.jsonl")
    forget(mount, "path=a.md", "path=key.bin")
    for source in (tmp_path / "old.hmpack", tmp_path / "old.jsonl", wiki):
        report = hp.hydrate(source, mount, **{flag: True})
        assert (report.loaded, report.skipped, report.problems) == (0, 3, [])
        assert [one.message[:2] for one in report.warnings if one.code == "forgotten"] == ["2 "]
        assert holders(mount) == []


def test_a_page_is_new_once_its_folder_has_let_go(wiki, tmp_path):
    mount, edit = tmp_path / "m", page(SECRET + "And more.", title="zqxjkv")
    forget(mount, "path=a.md")
    assert hp.hydrate(write_tree(wiki, {"a.md": edit}), mount).loaded == 0
    assert hp.hydrate(wiki, mount, select="path=b.md").loaded == 0
    assert hp.hydrate(wiki, mount).loaded == 0
    (wiki / "a.md").unlink()
    hp.hydrate(wiki, mount)
    assert hp.hydrate(write_tree(wiki, {"a.md": edit}), mount).loaded == 1


def test_a_chain_of_deltas_still_applies(wiki, tmp_path):
    mount, edit = tmp_path / "other", page(SECRET + "And more.", title="zqxjkv")
    hp.pack(wiki, tmp_path / "0.hmpack")
    hp.hydrate(tmp_path / "0.hmpack", mount)
    forget(mount, "path=a.md")
    for step, text in enumerate([edit, NEW], 1):
        write_tree(wiki, {"a.md": text, "b.md": f"Step {step}.\n"})
        hp.pack(wiki, tmp_path / f"{step}.hmpack")
        hp.pack(
            tmp_path / f"{step}.hmpack",
            delta := tmp_path / f"d{step}.hmpack",
            since=tmp_path / f"{step - 1}.hmpack",
        )
        report = hp.hydrate(delta, mount)
        assert (report.loaded, report.conflicts, report.problems) == (step, 0, [])
        assert codes(report.warnings) == ["forgotten"] * (step == 1)
    assert texts_of(mount) == texts_of(wiki)


def test_duplicates_go_too_and_stay_out(tmp_path):
    same = [fact(name, "zqxjkv", identifier="x", importance=len(name) / 9) for name in ("a", "bb")]
    source, mount = write_jsonl(tmp_path / "s.jsonl", [*same, fact("c")]), tmp_path / "m"
    assert hp.hydrate(source, mount).duplicates == 1
    assert forget(mount, "id=a")[1] == ["a"]
    assert hp.hydrate(source, mount).loaded == 0 and holders(mount) == []


def test_a_reader_delays_the_end_and_a_rerun_finishes(wiki, tmp_path):
    mount = tmp_path / "m"
    with closing(sqlite3.connect(mount / "hotmem.sqlite", isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM memories")
        with pytest.raises(hp.UsageError, match="run this command again"):
            forget(mount, "path!=b.md")
        reader.execute("COMMIT")
        finish(mount)
        assert holders(mount) == []


def test_a_rerun_finishes_after_a_kill(wiki, tmp_path):
    program = (
        "import os, sys, pathlib; from hotmem_pack.mount import forgetting as f;"
        "f.finish = lambda _: os.kill(os.getpid(), 9); m = pathlib.Path(sys.argv[1]);"
        "f.erase(m, f.choose_in(m, f.Selection(['path!=b.md'])).forgotten)"
    )
    mount = tmp_path / "m"
    assert subprocess.run([sys.executable, "-c", program, mount]).returncode == -signal.SIGKILL
    assert holders(mount) and not choose_in(mount, Selection(["path!=b.md"])).records
    finish(mount)
    assert holders(mount) == [] and sql(mount, "SELECT count(*) FROM memories") == [(1,)]
