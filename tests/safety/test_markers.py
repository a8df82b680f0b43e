"""A marker is planted wherever something private can be, and no team's output has it."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict, is_dataclass

import pytest
import zstandard
from support import (
    SAMPLES,
    fact,
    made_up_token,
    numbered_pages,
    private,
    read_tree,
    run,
    sql,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp

MARK = "wombat"
TOKEN = made_up_token(1)
SEEDS = range(4)
WRITERS = [one.name for one in hp.formats() if one.writer and one.name not in ("mem0", "postgres")]
LABELS = [
    "---\nvisibility: private\n{}---\n",
    "---\n{}audience:private\n---\n",
    "+++\nprivate = true\n{}+++\n",
    "<!-- x -->\n---\n{}private: yes\n---\n",
    "---\nvisibility: private\n{}visibility: team\n---\n",
    "---\n{}visibility: " + MARK + "s only\n---\n",
]
FIELDS = [
    *(f"{key}: {MARK}\n" for key in ("title", "description", "type", "tags", "aliases", MARK)),
    *(f"{key}: {MARK}\n" for key in ("stale_after", "expires_at", "status", "hotmem")),
    f"broken: [{MARK}\n",
    f"cover: {MARK}-cover.png\n",
]


def wiki_files(rng):
    files = numbered_pages() | {"logo.png": b"\0logo", "home.md": "![](logo.png) [[pay]] run.sh"}
    for number in range(6):
        head = rng.choice(LABELS).format("".join(rng.sample(FIELDS, 4)))
        name = rng.choice([f"{MARK}{number}", f"{MARK}/{number}", f"open/{MARK} {number}"])
        body = f"{MARK} [[1]] [[{MARK}-missing]] ![](logo.png) <img src='{MARK}-{number}.png'>"
        text = (head + body).replace("\n", rng.choice(["\n", "\r\n"]))
        data = text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))
        files[name + rng.choice([".md", ".md", ".markdown", ".mdx", ".md~"])] = data
        files[f"{MARK}-{number}.png"] = f"\0{MARK}".encode()
    return files | {
        "pay.md": private(f"{MARK} ![[slip.pdf]]"),
        "slip.pdf": f"\0{MARK} slip",
        "orphan.txt": MARK,
        "run.sh": f"{MARK} {TOKEN}",
        "leaky.md": f"{rng.choice(['', 'Use it:'])} {TOKEN}",
        ".env": MARK,
        ".git/config": MARK,
        "id_rsa": MARK,
        "age.txt": f"AGE-SECRET-KEY-1{MARK}",
        ".gitignore": "drafts/",
        f"drafts/{MARK}.md": MARK,
        "open/.hotmemignore": "local.md",
        "open/local.md": MARK,
    }


def records(rng):
    labels = [
        {"audience": "private"},
        {"visibility": MARK},
        {"metadata": {"pack": {"v": 1, "audience": "private", "title": MARK, "origin": MARK}}},
        {"metadata": {"private": True, MARK: MARK}},
        {"metadata_json": f'{{"{MARK}": "'},
    ]
    rest = {"namespace": MARK, "tags": [MARK], "fact_summary": MARK, "source_uri": f"{MARK}/a"}
    found = [fact(f"{MARK}{n}", MARK, **rest, **label) for n, label in enumerate(labels)]
    found += [fact("open"), fact("keyed", tags=[TOKEN])]
    return rng.sample(found, len(found))


@pytest.fixture(scope="module", params=SEEDS)
def sources(request, tmp_path_factory):
    """Each form of one brain, and an earlier state of it in which `pay.md` was shared."""
    rng, root = random.Random(request.param), tmp_path_factory.mktemp("markers")
    wiki = write_tree(root / "wiki", wiki_files(rng))
    (wiki / "link.txt").symlink_to(".env")
    (wiki / "open/link.md").symlink_to("../pay.md")
    lines = write_jsonl(root / "a.jsonl", records(rng))
    notes = write_tree(root / f".codex/{MARK}-notes", {"a.md": MARK})
    hermes = write_tree(root / f"{MARK}-bot", {"memories/MEMORY.md": MARK})
    hp.hydrate(wiki, wiki / "inner")
    hp.import_jsonl(wiki, wiki / "all.jsonl")
    everything = [wiki, lines, notes, hermes, SAMPLES / "okf"]
    hp.pack(everything, root / "all.hmpack")
    hp.hydrate(everything, root / "mount")
    sql(root / "mount", "UPDATE memories SET metadata_json = '{\"fro' WHERE source_uri = 'pay.md'")
    for name in ("okf", "akf", "hotmem-package", "ump", "amh"):
        hp.export(root / "all.hmpack", name, root / f"as-{name}", audience="private")
    forms = [wiki, lines, root / "all.hmpack", root / "mount", *sorted(root.glob("as-*"))]
    archive = shutil.make_archive(root / "wiki", "gztar", root, "wiki")
    return root, [*forms, archive]


def unpacked(data):
    """The bytes, and the content of each zstd frame in them."""
    yield data
    for part in data.split(b"\x28\xb5\x2f\xfd")[1:]:
        yield zstandard.ZstdDecompressor().decompressobj().decompress(b"\x28\xb5\x2f\xfd" + part)


def assert_clean(*outputs):
    for output in outputs:
        if is_dataclass(output):
            output = repr(asdict(output))
        if not isinstance(output, str | bytes):
            tree = read_tree(output) if output.is_dir() else {"": output.read_bytes()}
            assert_clean(*tree, *tree.values())
            continue
        for data in unpacked(output.encode() if isinstance(output, str) else output):
            plain = data.replace(b"\0", b"")
            assert TOKEN[4:].encode() not in plain
            start = plain.lower().find(MARK.encode())
            assert start < 0, plain[max(0, start - 200) : start + 200]


def test_the_check_finds_a_marker_in_every_form(sources):
    _, forms = sources
    for form in forms[:-1]:
        with pytest.raises(AssertionError):
            assert_clean(form)


@pytest.mark.parametrize("audience", ["team", "public"])
def test_no_command_gives_it_away(sources, audience, tmp_path):
    _, forms = sources
    base = write_jsonl(tmp_path / "base.jsonl", [fact("open", "before")])
    for number, form in enumerate(forms):
        out, options = tmp_path / str(number), {"audience": audience}
        out.mkdir()
        assert_clean(
            hp.import_jsonl(form, out / "a.jsonl", **options),
            hp.pack(form, out / "a.hmpack", **options),
            hp.pack(form, out / "d.hmpack", since=base, **options),
            hp.clone(form, out / "mount", **options),
            hp.write_overview(form, out / "a.html", **options),
            hp.inspect(form, **options),
            hp.check(form, **options),
            hp.diff(base, form, patch=True, **options),
            hp.diff(form, base, patch=True, **options),
            out,
        )
        assert audience == "public" or hp.inspect(out / "a.hmpack").records


@pytest.mark.parametrize("target", WRITERS)
def test_no_format_gives_it_away(sources, target, tmp_path):
    _, forms = sources
    base = write_jsonl(tmp_path / "base.jsonl", [fact("open", "before")])
    for number, form in enumerate(forms[:4]):
        out, since = tmp_path / str(number), base if target == "hotmem-delta" else None
        report = hp.export(form, target, out, audience="team", since=since)
        assert report.written
        assert_clean(report, out)


def test_no_answer_from_a_whole_mount_gives_it_away(sources):
    """The names of files with no label are served, so those are taken out first."""
    root, _ = sources
    mount = shutil.copytree(root / "mount", root / "served", dirs_exist_ok=True)
    unlabelled = "memory_type = 'file' AND NOT instr(metadata_json, '\"audience\"')"
    sql(mount, f"DELETE FROM memories WHERE {unlabelled}")
    assert hp.search(MARK, mount).results
    assert hp.search(MARK, mount, audience="team").results == []
    assert_clean(
        hp.context(mount, max_bytes=50_000).text,
        hp.context(mount, "page logo pay").text,
        hp.search("page pay slip", mount, audience="team"),
        hp.search("use leaky keyed", mount, audience="team"),
        hp.context(mount, "use leaky keyed").text,
        repr(hp.show("1.md", mount, audience="team")),
        repr(hp.show("home.md", mount, audience="team")),
        run("hook", "run", "--mount", mount, stdin=b"{}").stdout,
    )
    assert TOKEN in hp.show("leaky.md", mount).record.fact_text
    with pytest.raises(hp.UsageError, match="no record"):
        hp.show("leaky.md", mount, audience="team")
    with closing(sqlite3.connect(mount / "hotmem.sqlite")) as connection:
        assert (
            connection.execute(
                "SELECT count(*) FROM pack_rows WHERE audience = 'private'"
            ).fetchone()[0]
            > 8
        )


def test_no_error_gives_it_away(tmp_path):
    bad = [
        fact(MARK, audience="private", importance=MARK),
        fact(MARK + "2", metadata={"pack": {"v": MARK, "audience": "private"}}),
        fact("twice", MARK, audience="private"),
        fact("twice"),
    ]
    lines = "".join(json.dumps(record) + "\n" for record in bad) + f'{{"audience":"private","{MARK}'
    source = write_tree(tmp_path, {"a.jsonl": lines}) / "a.jsonl"
    mount = tmp_path / "mount"
    hp.hydrate(
        write_jsonl(tmp_path / "b.jsonl", [fact("a"), fact(MARK, audience="private")]), mount
    )
    sql(mount, "UPDATE memories SET importance = ? WHERE id = ?", MARK, MARK)
    for command, code in [
        (["import", source], 1),
        (["check", source, "--json"], 1),
        (["pack", mount, "-o", "-"], 1),
        (["hydrate", source, "-m", tmp_path / "new", "--strict", "--json"], 3),
    ]:
        result = run(*command, "--audience", "team", expect=code)
        assert_clean(result.stdout, result.stderr)
