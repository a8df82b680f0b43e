"""A refresh reads only what changed, and gives just what a full read gives."""

import json
import os
import random
import shutil
import struct
import sys
import time
from base64 import b64encode
from contextlib import contextmanager
from dataclasses import asdict
from types import SimpleNamespace

import pytest
from support import (
    codes,
    fact,
    made_up_token,
    numbered_pages,
    page,
    private,
    read_tree,
    run,
    run_json,
    sql,
    texts_of,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp
from hotmem_pack.pipeline.intake import Intake
from hotmem_pack.pipeline.refresh import drop_readings, signature_of, stamp_of
from hotmem_pack.report import Report

SEEDS = range(40 if os.environ.get("HOTMEM_PACK_LONG") else 2)
NAMES = ["oak", "elm", "ash", "fir", "yew", "Oak", "index", "MEMORY"]
FOLDERS = ["", "", "a/", "b/", "raw/", "sources/", "wiki/", "b/.claude/"]
ASSETS = ["map.png", "a/map.png", "oak.txt", "plan.canvas", "data.bin"]
_watchers = []
sys.addaudithook(lambda event, about: event == "open" and [w.append(about[0]) for w in _watchers])


@pytest.fixture(autouse=True)
def memos(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "hotmem-pack" / "readings"


def settle():
    """Let the clock tick, since a file that changed within this tick is never trusted."""
    time.sleep(0.03)


@contextmanager
def opened_in(folder):
    """Afterwards, the list has the files in `folder` that were opened."""
    _watchers.append(found := [])
    try:
        yield found
    finally:
        _watchers.pop()
        inside = {str(path) for path in found if str(path).startswith(f"{folder}/")}
        found[:] = sorted(os.path.relpath(path, folder) for path in inside)


def hydrated(folder, mount, **options):
    settle()
    with opened_in(folder) as opened:
        report = hp.hydrate(folder, mount, **{"format": "wiki", **options})
    return report, opened


@pytest.fixture
def wiki(tmp_path):
    pages = {"a.md": "[[Bee]] [[new]] ![](x.png)", "b.md": page("b", title="Bee"), "x.png": b"\0x"}
    pages |= {"c.md": private("![](y.png)"), "y.png": b"\0y"}
    return write_tree(tmp_path / "wiki", numbered_pages(40) | pages)


def random_page(rng):
    def link():
        name, asset = rng.choice([*NAMES, "Tall", "Old"]), rng.choice(ASSETS)
        path = f"{rng.choice(FOLDERS)}{name}"
        to_pages = [f"[[{name}]]", f"[[{path}]]", f"[x]({path}.md)", f"[[label|{name}]]"]
        return rng.choice([*to_pages, f"![]({asset})", f"![[{asset}]]", f"see {asset}"])

    fields = {
        "title": rng.choice(["Tall", "Old"]),
        "aliases": f"[{rng.choice(['Tall', 'Old', 'fir'])}]",
        "visibility": rng.choice(["private", "private", "team", "unclear"]),
        "sources": f"[{rng.choice(NAMES)}.md]",
        "tags": "a, b",
        "status": "deprecated",
        "okf_version": '"0.3"',
    }
    body = " ".join(link() for _ in range(rng.randrange(5)))
    body += f"\n{made_up_token()}" * (rng.random() < 0.03)
    return page(body, **{key: value for key, value in fields.items() if rng.random() < 0.3})


def change_something(folder, rng):
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    files = [path for path in files if not path.name[0].isdigit()] or files
    one, new = rng.choice(files), f"{rng.choice(FOLDERS)}{rng.choice(NAMES)}.md"
    data, status = one.read_bytes(), one.stat()
    match rng.randrange(12):
        case 0 | 1 | 2:
            write_tree(folder, {new: random_page(rng)})
        case 3:
            write_tree(folder, {new: data})
            one.unlink()
        case 4:
            one.unlink()
        case 5:
            one.write_bytes(data.replace(b"Tall", b"Wide").replace(b"oak", b"elm"))
            os.utime(one, ns=(status.st_atime_ns, status.st_mtime_ns))
        case 6:
            label = b"visibility: private\n"
            flipped = data.replace(b"---\n", b"---\n" + label, 1)
            one.write_bytes(data.replace(label, b"") if label in data else flipped)
        case 7:
            mark = rng.choice([" 2", ".sync-conflict-20260101-101010"])
            one.with_stem(one.stem + mark).write_bytes(data)
        case 8 | 9:
            canvas = json.dumps({"nodes": [{"type": "file", "file": rng.choice([*ASSETS, new])}]})
            name = rng.choice(ASSETS)
            write_tree(folder, {name: canvas if "canvas" in name else f"{rng.choice(ASSETS)}\n"})
        case 10:
            rules = {".gitignore": rng.choice(["a/", "*.png", "oak*", ""]), ".obsidian/app": ""}
            write_tree(folder, dict([rng.choice([*rules.items(), ("a/SOUL.md", "soul")])]))
        case _:
            one.write_bytes(rng.choice([b"\xff\xfe", data + b"more", b"---\n: [\n---\n"]))


def all_of(report):
    return asdict(report) | {"warnings": sorted(map(repr, report.warnings))}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_exported", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"format": "wiki"},
        {"format": "wiki", "audience": "team"},
        {"format": "okf", "mirror": True},
        {"format": "okf", "audience": "team", "select": "tag!=a"},
    ],
    ids=str,
)
def test_a_refresh_equals_a_full_read(tmp_path, monkeypatch, options, is_exported, seed):
    rng, folder = random.Random(f"{options}{is_exported}{seed}"), tmp_path / "notes"
    start = {f"{rng.choice(FOLDERS[:6])}{name}.md": random_page(rng) for name in NAMES * 2}
    start |= numbered_pages(34) | {"map.png": b"\0", "oak.txt": "data.bin", "data.bin": b"\0\1"}
    write_tree(tmp_path / "first" if is_exported else folder, start)
    if is_exported:  # Its pages carry their records.
        hp.export(tmp_path / "first", "okf", folder, format="wiki", audience="private")
    options, spared = options | {"force": True}, 0
    for step in range(14):
        for _ in range(rng.randrange(4) if step else 0):
            change_something(folder, rng)
        quick, opened = hydrated(folder, tmp_path / "quick", **options)
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(tmp_path / f"empty{step}"))
            full, all_opened = hydrated(folder, tmp_path / "full", **options)
        assert all_of(quick) == all_of(full)
        assert read_tree(tmp_path / "quick/attachments") == read_tree(tmp_path / "full/attachments")
        spared += len(all_opened) - len(opened)
    assert spared > 100
    options.pop("mirror", None)
    # A hydrate does not remove all that has left a selection, or an exported folder.
    if "select" not in options and not is_exported:
        assert hp.clone(folder, tmp_path / "clone", **options).digest == quick.digest


@pytest.mark.parametrize("audience", [None, "team"])
def test_only_files_whose_records_change_are_opened(wiki, tmp_path, audience):
    def opened_after(files):
        write_tree(wiki, files)
        return hydrated(wiki, tmp_path / "m", audience=audience)[1]

    assert len(opened_after({})) == 45
    assert opened_after({}) == []
    assert opened_after({"7.md": "edited"}) == ["7.md"]
    assert opened_after({"other.md": "added"}) == ["other.md"]
    assert opened_after({"new.md": "linked to"}) == ["a.md", "new.md"]
    assert opened_after({"b.md": page("b", title="Wasp")}) == ["a.md", "b.md"]
    # Once a team may have other files, its pages are searched for their names again.
    assert opened_after({"c.md": page("![](y.png)")}) == ["c.md", "y.png"] or audience


def test_an_unchanged_folder_does_not_start_the_secret_scanner(wiki, tmp_path):
    hydrated(wiki, tmp_path / "m", audience="team")
    arguments = "hydrate", wiki, "-m", tmp_path / "m", "--from", "wiki", "--audience", "team"
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    assert b"kingfisher" not in run(*arguments, env=env).stderr
    write_tree(wiki, {"1.md": made_up_token()})
    assert b"kingfisher" in run(*arguments, env=env).stderr
    assert "1.md" not in texts_of(tmp_path / "m")


def test_other_commands_read_every_file(wiki, tmp_path):
    hydrated(wiki, tmp_path / "m")
    for command, output in ((hp.import_jsonl, "o.jsonl"), (hp.pack, "o.hmpack"), (hp.clone, "o")):
        with opened_in(wiki) as opened:
            command(wiki, tmp_path / output, format="wiki")
        assert len(opened) == 45


def test_what_the_mount_lacks_is_read(wiki, tmp_path):
    mount = tmp_path / "m"
    first, _ = hydrated(wiki, mount)
    attachments = read_tree(mount / "attachments")
    shutil.rmtree(mount / "attachments")
    sql(mount, "UPDATE memories SET fact_text = 'own' WHERE source_uri = '3.md'")
    assert hydrated(wiki, mount)[1] == ["x.png", "y.png"]
    assert read_tree(mount / "attachments") == attachments
    assert texts_of(mount)["3.md"] == "own"
    report, opened = hydrated(wiki, mount, mirror=True)
    assert (report.digest, opened) == (first.digest, ["3.md"])
    assert hydrated(wiki, tmp_path / "another")[0].digest == first.digest


def test_a_memo_is_private_and_only_a_cache(wiki, tmp_path, memos):
    first, _ = hydrated(wiki, tmp_path / "m")
    (memo,) = memos.iterdir()
    assert memo.stat().st_mode & 0o777 == 0o600
    written = memo.stat().st_ino
    assert hydrated(wiki, tmp_path / "m")[1] == [] and memo.stat().st_ino == written
    data = memo.read_bytes()
    for damaged in (b"", data[:-1], data.replace(b"7.md", b"8.md")):
        memo.write_bytes(damaged)
        report, opened = hydrated(wiki, tmp_path / "m")
        assert (report.digest, len(opened)) == (first.digest, 45)
    hydrated(wiki.rename(tmp_path / "moved"), tmp_path / "other")
    assert not memo.exists()
    drop_readings()
    assert not memos.exists()
    memos.touch()
    assert hydrated(tmp_path / "moved", tmp_path / "other")[0].skipped == 45


@pytest.mark.parametrize(
    ("changed", "age", "is_trusted"),
    [(5.5, 0.004, False), (5.5, 0.1, True), (6, 1.9, False), (6, 2.5, True), (5.5, -60, False)],
)
def test_a_change_within_one_clock_tick_is_not_trusted(changed, age, is_trusted):
    status = SimpleNamespace(st_size=1, st_ino=1, st_mtime_ns=0, st_ctime_ns=int(changed * 1e9))
    assert (stamp_of(status, int((changed + age) * 1e9)) is not None) == is_trusted


def reading(sources, held=None, **options):
    with Intake(sources, options, report := Report()) as intake:
        if held is not None:
            intake.refresh(held)
        pairs = [zip(b.fingerprints, b.records, strict=True) for b in intake.batches()]
        came = {fingerprint: record.id for batch in pairs for fingerprint, record in batch}
        totals = intake.count, intake.repeats, intake.digest, intake.sums, intake.has_private
        return came, (*totals, intake.origins_met, report)


def test_of_a_mount_only_rows_that_are_not_held_are_read(wiki, tmp_path):
    vector = {"embedding": b64encode(struct.pack("<2f", 1, 2)).decode(), "embedding_model": "m"}
    facts = [fact("a"), fact("b"), fact("c"), fact("v", embedding_dim=2, **vector)]
    facts.append(fact("twin", "about a", identifier="a"))
    hp.hydrate([wiki, write_jsonl(tmp_path / "f.jsonl", facts)], mount := tmp_path / "m")
    held, _ = reading(mount)
    sql(mount, "UPDATE memories SET fact_text = 'edited' WHERE id = 'b'")
    sql(mount, "DELETE FROM memories WHERE id = 'c'")
    sql(mount, "INSERT INTO memories (id, identifier, fact_text) VALUES ('d', 'd', 'own')")
    assets = {name for (name,) in sql(mount, "SELECT id FROM memories WHERE memory_type = 'file'")}
    for _ in ("before a hydrate has seen those rows", "after"):
        came, totals = reading(mount, held)
        assert set(came.values()) == {"b", "d", "v", *assets}
        assert totals == reading(mount)[1]
        hp.hydrate(wiki, mount)
    held, _ = reading(mount)
    assert reading([wiki, mount, mount], held)[1] == reading([wiki, mount, mount])[1]
    for options in ({"audience": "team"}, {"exclude": ["1*"]}, {"namespace": "n"}):
        assert reading(mount, held, **options)[1] == reading(mount, **options)[1]
    in_home = shutil.copytree(mount, tmp_path / ".codex" / "m")
    assert reading(in_home, held)[1] == reading(in_home)[1] != reading(mount)[1]


def test_with_no_source_a_mount_is_refreshed_from_those_it_remembers(tmp_path):
    mount, pages = tmp_path / "m", numbered_pages(3) | {"own.md": private("own")}
    gone, team, kept, real = (write_tree(tmp_path / name, pages) for name in "gtkr")
    (link := tmp_path / "link").symlink_to(real)
    for source, options in ((gone, {}), (team, {"audience": "team"}), (kept, {}), (link, {})):
        hp.hydrate(source, mount, **options)
    hp.hydrate(kept, mount, keep=True)
    shutil.rmtree(gone)
    for folder in (team, kept, real):
        write_tree(folder, {"0.md": "edited"})
        (folder / "1.md").unlink()
    report = run_json("hydrate", "--mount", mount, expect=1)
    assert [(one["where"], one["code"]) for one in report["problems"]] == [
        (str(gone), "source-gone")
    ]
    assert (report["loaded"], report["updated"], report["removed"]) == (3, 3, 2)
    assert report["digest"] == hp.inspect(mount).digest
    counts = sql(mount, "SELECT namespace, count(*) FROM memories GROUP BY 1")
    assert dict(counts) == {"g": 4, "t": 2, "k": 4, "link": 3}

    shutil.rmtree(team)
    team.mkdir()
    write_tree(real, {"0.md": "again"})
    report = hp.hydrate(None, mount)
    assert (codes(report.problems), report.updated) == (["source-gone", "not-refreshed"], 1)
    mirrored = hp.hydrate(link, mount, mirror=True)
    report = hp.hydrate(None, mount)
    assert (report.digest, report.problems) == (mirrored.digest, [])
    for options in ({"mirror": True}, {"audience": "team"}):
        with pytest.raises(hp.UsageError, match="needs a SOURCE"):
            hp.hydrate(None, mount, **options)


def test_a_mount_that_remembers_nothing_says_so(tmp_path):
    assert b"is not a mount" in run("hydrate", "-m", tmp_path / "m", expect=2).stderr
    hp.hydrate([fact("a")], tmp_path / "m")
    assert b"remembers no local source" in run("hydrate", "-m", tmp_path / "m", expect=2).stderr


def test_a_signature_changes_with_all_that_a_reading_depends_on(wiki, tmp_path):
    def same_size_and_time():
        status = (wiki / "1.md").stat()
        (wiki / "1.md").write_text("page 2\n")
        os.utime(wiki / "1.md", ns=(status.st_atime_ns, status.st_mtime_ns))

    seen = set()
    for change in (
        same_size_and_time,
        lambda: (wiki / "2.md").rename(wiki / "two.md"),
        (wiki / "3.md").unlink,
        (wiki / ".obsidian").mkdir,
        lambda: write_tree(tmp_path, {".gitignore": "4.md"}),
        lambda: write_tree(wiki, {".git/info/exclude": "5.md"}),
        lambda: (wiki / "link.md").symlink_to("6.md"),
        lambda: write_tree(tmp_path, {"SOUL.md": "", "IDENTITY.md": ""}),
    ):
        change()
        settle()
        signature = signature_of(wiki)
        assert signature and signature not in seen
        write_tree(tmp_path, {"unrelated": signature})
        assert signature_of(wiki) == signature
        seen.add(signature)
    (wiki / "outside.md").symlink_to(tmp_path / "unrelated")
    assert signature_of(wiki) is None
    home = write_tree(tmp_path / ".claude", {"settings.json": '{"autoMemoryDirectory": "/m"}'})
    settle()
    assert signature_of(home) is None and signature_of(tmp_path / "missing") is None


def test_reading_a_mount_keeps_its_signature_and_writing_does_not(wiki, tmp_path):
    hp.hydrate(wiki, mount := tmp_path / "m")
    settle()
    before = signature_of(mount)
    assert before
    for _ in hp.read(mount):
        assert signature_of(mount) == before
    assert signature_of(mount) == before
    sql(mount, "UPDATE memories SET importance = 1")
    settle()
    assert signature_of(mount) not in (None, before)
