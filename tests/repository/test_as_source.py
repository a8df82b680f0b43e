"""A repository, or one of its snapshots, as the source of any command."""

import shutil

import pytest
from machines import Machine, in_step, machines
from support import SAMPLES, codes, numbered_pages, page, private, texts_of, write_tree

import hotmem_pack as hp

DAY = 86400
MARCH_1 = 1772323200  # 2026


@pytest.fixture
def me(tmp_path):
    return Machine(tmp_path / "me", tmp_path / "back@up#1")


def back_up(machine, text, day, command="backup"):
    machine.clock = MARCH_1 + day * DAY
    machine.write(dict.fromkeys(["a.md", "b.md"], text))
    return getattr(machine, command)(machine.wiki, machine.repo).snapshot


def text_in(source):
    return texts_of(source)["a.md"]


def test_a_snapshot_is_named_by_id_or_date(me):
    first, _ = back_up(me, "one", 0), back_up(me, "two", 2)
    hp.backup(SAMPLES / "okf", me.repo.with_name("back"))
    for suffix in (
        first,
        first[:4],
        "2026-03-01",
        "2026-03-02",
        "2026-03-01T00:00Z",
        f"{first}#wiki",
    ):
        assert text_in(f"{me.repo}@{suffix}") == "one"
    for suffix in ("", "/", "@latest", "@2026-03-03", "#wiki", "/@2026-03-03T01:00+01:00"):
        assert text_in(f"{me.repo}{suffix}") == "two"
    for suffix in ("@2026-02-28", "@zzzz", "@2026-13-45", f"@{first[:2]}", "#other"):
        with pytest.raises(hp.UsageError, match=r"snapshot|source"):
            text_in(f"{me.repo}{suffix}")


def test_a_source_is_named_whatever_its_name(me):
    sources = [write_tree(me.root / name, {"a.md": name}) for name in ("a@b", "c#d")]
    name = me.backup(sources, me.repo).snapshot
    assert hp.inspect(me.repo).records == 2
    assert text_in(f"{me.repo}#a@b") == "a@b"
    assert text_in(f"{me.repo}@{name}#c#d") == "c#d"


def test_every_command_takes_a_snapshot(me):
    me.write({"a.md": page("old"), "mine.md": private("mine"), "gone.md": page("gone")})
    old = f"{me.repo}@{me.backup(me.wiki, me.repo).snapshot}"
    (me.wiki / "gone.md").unlink()
    me.backup(me.write({"a.md": page("new"), "b.md": page("b")}), me.repo)
    digest, root = hp.inspect(me.wiki).digest, me.root
    assert b"-old\n+new" in me.run("diff", old, me.repo, "--patch", expect=1).stdout
    assert b"gone.md" in me.run("list", old).stdout
    assert b"mine" not in me.run("import", me.repo, "--audience", "team").stdout
    assert hp.check(me.repo).digest == hp.pack(me.repo, root / "p.hmpack").digest == digest
    assert hp.inspect(old, select="path=a.md").records == 1
    hp.clone(old, me.mount)
    hp.pack(me.repo, root / "d.hmpack", since=old)
    assert hp.hydrate(root / "d.hmpack", me.mount).digest == digest
    hp.export(me.repo, "okf", root / "out", audience="team")
    assert {"a.md", "b.md"} <= texts_of(root / "out").keys() - {"mine.md", "gone.md"}
    assert not (root / "out/mine.md").exists()


def test_a_folder_counts_before_a_mount_that_holds_it(me):
    me.hydrate(me.write(numbered_pages()), me.mount)
    me.hydrate(me.wiki, other := me.root / "other")
    (me.wiki / "0.md").unlink()
    me.backup([me.write({"1.md": "new"}), me.mount], me.repo)
    assert hp.inspect(me.repo).digest == hp.inspect(me.wiki).digest
    assert me.hydrate(me.repo, other).digest == hp.inspect(me.wiki).digest


@pytest.mark.parametrize("days", [(0, 1, 2), (2, -900, -901), (9000, 1, 9001), (9002, 9001, 9000)])
@pytest.mark.parametrize("count", [1, 2])
def test_a_mount_goes_by_ancestry_and_not_by_clocks(tmp_path, days, count):
    writers = in_step(tmp_path, {"a.md": "start", "b.md": "start"}, count)
    reader, repo, names = Machine(tmp_path / "reader"), writers[0].repo, []
    for turn, (day, text) in enumerate(zip(days, ["one", "two", "one"], strict=True)):
        (writer := writers[turn % count]).push()
        names.append(back_up(writer, text, day, "sync"))
        assert not reader.hydrate(repo, reader.mount).problems
        assert text_in(reader.mount) == text
    assert codes(reader.hydrate(f"{repo}@{names[1]}", reader.mount).problems) == ["older-copy"]
    assert text_in(reader.mount) == "one"


def test_a_clock_that_was_behind_puts_no_snapshot_before_its_parent(me):
    for text, day in [("one", 0), ("two", 5), ("three", -900)]:
        back_up(me, text, day)
    assert [text_in(f"{me.repo}@2026-03-0{day}") for day in (2, 7)] == ["one", "three"]


def test_unmerged_backups_give_the_newest_and_a_warning(tmp_path):
    a, b = machines(tmp_path)
    back_up(a, "of a", 0), back_up(b, "of b", 1)
    assert (text_in(a.repo), codes(hp.inspect(a.repo).warnings)) == ("of b", ["unmerged"])
    shutil.rmtree(a.wiki)
    assert codes(a.restore(a.repo, a.wiki).warnings) == ["unmerged"]
