import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, strategies as st
from support import SAMPLES, read_tree, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack
from hotmem_pack import Report, UsageError

MEMORY, USER = "memories/MEMORY.md", "memories/USER.md"
STATE = {".env": "KEY=SECRET", "config.yaml": "key: SECRET", "auth.json": '"SECRET"'}
awkward_text = st.lists(
    st.sampled_from(["a", "b", "é", " ", "§", "\n", "\r\n", "\r", "\n§\n", "\r\n§\r\n", "\ufeff"])
).map("".join)


def texts(source):
    return [record.fact_text for record in hotmem_pack.read(source)]


def facts(path, *given_texts, **fields):
    return write_jsonl(path, [{"identifier": "x", "fact_text": t, **fields} for t in given_texts])


def test_each_entry_is_a_private_record():
    records = list(hotmem_pack.read(SAMPLES / "hermes"))
    assert [record.pack["kind"] for record in records] == ["memory"] * 3 + ["user"] * 2
    assert records[1].fact_text == "Seed orders go out on Mondays.\nThe supplier closes at noon."
    assert "(§ 4)" in records[2].fact_text
    assert {record.pack["audience"] for record in records} == {"private"}


def test_the_memories_folder_itself_can_be_named():
    assert texts(SAMPLES / "hermes" / "memories") == texts(SAMPLES / "hermes")


def test_a_home_returns_byte_for_byte_after_package_and_mount(tmp_path):
    run("pack", SAMPLES / "hermes", "-o", tmp_path / "a.hmpack")
    run("clone", tmp_path / "a.hmpack", tmp_path / "mount")
    report = run_json("export", tmp_path / "mount", "--to", "hermes", "-o", tmp_path / "new")
    assert (report["written"], report["withheld"], report["losses"]) == (5, 0, {})
    assert read_tree(tmp_path / "new") == read_tree(SAMPLES / "hermes")
    for path in [tmp_path / "new", *(tmp_path / "new").rglob("*")]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077


@pytest.mark.parametrize(
    "text", ["\ufeffone\n§\ntwo", "one\r\n§\r\ntwo\r\n", "\none\n\n§\n\n§\ntwo\n§\none\n§\n"]
)
def test_a_file_as_people_save_it_gives_the_same_entries(tmp_path, text):
    assert texts(write_tree(tmp_path, {MEMORY: text})) == ["one", "two"]


def test_a_separator_that_hermes_would_miss_is_named(tmp_path):
    report = hotmem_pack.inspect(write_tree(tmp_path, {MEMORY: "one\n§\ntwo\n§ \nthree"}))
    assert (report.records, [warning.where for warning in report.warnings]) == (2, [f"{MEMORY}:3"])


@given(awkward_text)
def test_any_text_returns_byte_for_byte(text):
    assume(text.strip("\ufeff \r\n§"))
    with tempfile.TemporaryDirectory() as scratch:
        home = write_tree(Path(scratch, "home"), {MEMORY: text})
        hotmem_pack.export(home, "hermes", Path(scratch, "new"))
        assert read_tree(Path(scratch, "new")) == read_tree(home)


@given(st.lists(awkward_text, min_size=1, max_size=5))
def test_any_records_become_one_entry_each_in_hermes_form(parts):
    with tempfile.TemporaryDirectory() as scratch:
        source = facts(Path(scratch, "in.jsonl"), *(f"{n}{part}" for n, part in enumerate(parts)))
        hotmem_pack.export(source, "hermes", Path(scratch, "new"))
        written = Path(scratch, "new", MEMORY).read_bytes().decode()
    found = written.split("\n§\n")
    assert sorted(entry[0] for entry in found) == [str(n) for n in range(len(parts))]
    assert "\r" not in written and found == [entry.strip() for entry in found]


@given(st.binary(max_size=40))
def test_damaged_input_never_gives_a_traceback(data):
    with tempfile.TemporaryDirectory() as scratch:
        assert texts(write_tree(scratch, {MEMORY: data, USER: "kept"}))[-1] == "kept"


def test_another_encoding_travels_as_an_asset_and_removes_nothing(tmp_path):
    home = write_tree(tmp_path / "home", {MEMORY: "café", USER: "a\n§\nb"})
    hotmem_pack.hydrate(home, tmp_path / "mount")
    write_tree(home, {MEMORY: "café".encode("utf-16")})
    report = hotmem_pack.hydrate(home, tmp_path / "mount")
    assert (report.removed, [warning.code for warning in report.warnings]) == (0, ["not-utf8"])
    hotmem_pack.export(home, "hermes", tmp_path / "new")
    assert read_tree(tmp_path / "new") == read_tree(home)


def test_nothing_but_memory_is_read(tmp_path):
    others = {"memories/MEMORY.md.bak.17": "SECRET", "sessions/1.md": "SECRET", "SOUL.md": "SECRET"}
    home = write_tree(tmp_path, {MEMORY: "one", "hotmem.sqlite": "SECRET", **STATE, **others})
    result = run("import", home, "--include", "*")
    assert b"SECRET" not in result.stdout and result.stdout.count(b"\n") == 1
    assert b"hotmem.sqlite" in result.stderr


def test_a_home_without_memory_is_not_read_as_a_plain_folder(tmp_path):
    result = run("import", write_tree(tmp_path, {**STATE, "SOUL.md": "Be kind."}), expect=2)
    assert b"no records" in result.stderr and not result.stdout


@pytest.mark.parametrize("target", [*STATE, "../outside.md"])
def test_a_link_to_anything_but_memory_is_not_read(tmp_path, target):
    home = write_tree(tmp_path / "home", {USER: "one", "../outside.md": "SECRET", **STATE})
    (home / MEMORY).symlink_to(f"../{target}")
    report = Report()
    assert [record.fact_text for record in hotmem_pack.read(home, report=report)] == ["one"]
    assert [problem.where for problem in report.problems] == [MEMORY]


def test_an_entry_removed_in_hermes_leaves_the_mount(tmp_path):
    home = write_tree(tmp_path / "home", {MEMORY: "a\n§\nb\n§\nc"})
    hotmem_pack.hydrate(home, tmp_path / "mount")
    hotmem_pack.hydrate(write_tree(home, {MEMORY: "a\n§\nc\n§\nd"}), tmp_path / "mount")
    hotmem_pack.export(tmp_path / "mount", "hermes", tmp_path / "new")
    assert read_tree(tmp_path / "new") == read_tree(home)


def test_changes_made_in_a_mount_are_exported(tmp_path):
    mount = tmp_path / "mount"
    hotmem_pack.hydrate(write_tree(tmp_path / "home", {MEMORY: "a\r\n§\r\nb\r\n§\r\nc\r\n"}), mount)
    sql(mount, "UPDATE memories SET fact_text = 'B' WHERE fact_text = 'b'")
    sql(mount, "UPDATE memories SET promotion_state = 'ARCHIVED' WHERE fact_text = 'a'")
    report = hotmem_pack.export(mount, "hermes", tmp_path / "new")
    assert read_tree(tmp_path / "new") == {MEMORY: "B\n§\nc".encode()}
    assert report.withheld_for == {"hidden": 1}


def test_size_limits_withhold_whole_entries_and_say_so(tmp_path):
    records = [
        {"identifier": "x", "fact_text": "a" * 1500, "importance": 0.2},
        {"identifier": "x", "fact_text": "é" * 1500, "importance": 0.9},
        {"identifier": "x", "fact_text": "c" * 697, "importance": 0.1},
        {"identifier": "hermes:user", "fact_text": "u" * 1376},
    ]
    source = write_jsonl(tmp_path / "in.jsonl", records)
    report = hotmem_pack.export(source, "hermes", tmp_path / "new")
    assert read_tree(tmp_path / "new") == {MEMORY: ("é" * 1500 + "\n§\n" + "c" * 697).encode()}
    assert (report.written, report.withheld_for) == (2, {"size-limit": 2})
    assert [warning.where for warning in report.warnings] == [MEMORY, USER]
    assert report.losses["importance"] == 2
    limits = {"memory_char_limit": "4000", "user_char_limit": "4000"}
    assert hotmem_pack.export(source, "hermes", tmp_path / "big", settings=limits).written == 4
    with pytest.raises(UsageError, match="number of characters"):
        hotmem_pack.export(source, "hermes", tmp_path / "x", settings={"user_char_limit": "-1"})


def test_the_most_important_of_many_records_are_chosen(tmp_path):
    records = [{"identifier": "x", "fact_text": f"n{n}", "importance": n / 999} for n in range(999)]
    source, settings = write_jsonl(tmp_path / "in.jsonl", records), {"memory_char_limit": "11"}
    report = hotmem_pack.export(source, "hermes", tmp_path / "new", settings=settings)
    assert (texts(tmp_path / "new"), report.withheld) == (["n998", "n997"], 997)


def test_a_home_with_a_raised_limit_returns_whole(tmp_path):
    home = write_tree(tmp_path / "home", {MEMORY: "a" * 2000 + "\n§\n" + "b" * 2000})
    report = hotmem_pack.export(home, "hermes", tmp_path / "new")
    assert read_tree(tmp_path / "new") == read_tree(home)
    assert [warning.code for warning in report.warnings] == ["over-limit"]


@pytest.mark.parametrize("force", [False, True])
def test_an_existing_home_keeps_all_that_it_has(tmp_path, force):
    full = "u" * 1375
    home = write_tree(
        tmp_path / "home", {MEMORY: "mine\n", USER: full, f"{USER}.lock": "", **STATE}
    )
    before = read_tree(home)
    hotmem_pack.export(SAMPLES / "hermes", "hermes", home, dry_run=True)
    assert read_tree(home) == before
    for _ in range(2):
        report = hotmem_pack.export(SAMPLES / "hermes", "hermes", home, force=force)
        assert (report.written, report.withheld) == (3, 2)
        added = (SAMPLES / "hermes" / MEMORY).read_bytes()
        assert read_tree(home) == {**before, MEMORY: "mine\n§\n".encode() + added}


def test_nothing_is_written_through_a_link_or_after_a_refusal(tmp_path):
    home = write_tree(tmp_path / "home", {MEMORY: "mine", **STATE})
    (home / USER).symlink_to("../config.yaml")
    before = read_tree(home)
    result = run("export", SAMPLES / "hermes", "--to", "hermes", "-o", home, expect=2)
    assert b"link" in result.stderr and read_tree(home) == before
