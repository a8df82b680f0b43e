"""What the OKF and wiki writers both promise."""

import shutil
from unicodedata import normalize

import pytest
import yaml
from hotmem_pack.importers.markdown.writing.names import Names
from hypothesis import given, strategies as st
from support import SAMPLES, read_tree, sql, write_jsonl, write_tree

import hotmem_pack
from hotmem_pack.lifecycle import audience_of, is_hidden, trust_of


@pytest.fixture(params=["okf", "wiki"])
def to(request):
    return request.param


@pytest.fixture
def exported(tmp_path, to):
    """Export records, and check that they come back with the same digest."""

    def exported(*records, **options):
        source, out = write_jsonl(tmp_path / "in.jsonl", records), tmp_path / "any name"
        assert hotmem_pack.export(source, to, out, **options).losses == {}
        back = hotmem_pack.inspect(out)
        assert (back.format, back.digest) == (to, hotmem_pack.inspect(source, **options).digest)
        return out

    return exported


def memory(name="tea", text="Steep for three minutes.", pack=None, **fields):
    record = {"id": f"id-{name}", "identifier": name, "fact_text": text, **fields}
    return record | ({"metadata": {"pack": {"v": 1, **pack}}} if pack else {})


def head_of(path):
    return yaml.safe_load(path.read_text().split("\n---\n")[0])


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def only(source):
    (record,) = hotmem_pack.read(source)
    return record


ODD_FILES = {
    "index.md": "# Index\n* [a](a.md)",
    "a.md": "\ufeff---\r\ntype: x   # comment\r\n---\r\n\r\n\r\nText [[b]]\r\n",
    "mixed.md": "---\ntype: x\r\n---\nOne\r\nTwo\rThree\n\u2028\0",
    "bad.md": "---\ntitle: a: b\n---\nText",
    "no body.md": "---\ntype: x\n---",
    "empty.md": "",
    "same text.md": "",
    "what? a: name.md": "Text",
    "OAK.MD": "Upper",
    "latin.md": "Größe".encode("latin-1"),
    "img/a.png": b"\x89PNG\0",
    "img/a.png.md": "About the image",
    "img/empty.bin": b"",
}


def test_a_source_returns_byte_for_byte_after_package_and_mount(tmp_path, to):
    root = write_tree(tmp_path / "notes", ODD_FILES)
    hotmem_pack.pack(root, tmp_path / "b.hmpack", format=to)
    hotmem_pack.hydrate(tmp_path / "b.hmpack", tmp_path / "mount")
    report = hotmem_pack.export(tmp_path / "mount", to, tmp_path / "out")
    assert read_tree(tmp_path / "out") == read_tree(root)
    assert (report.written, report.losses) == (len(ODD_FILES), {})


def test_a_source_goes_through_the_other_format_and_home_again(tmp_path, to):
    own = "wiki" if to == "okf" else "okf"
    root = write_tree(tmp_path / "notes", ODD_FILES)
    hotmem_pack.export(root, to, tmp_path / "there", format=own)
    hotmem_pack.export(tmp_path / "there", own, tmp_path / "home")
    assert read_tree(tmp_path / "home") == read_tree(root)


def test_an_export_may_have_the_name_of_its_source(tmp_path, to):
    own = "wiki" if to == "okf" else "okf"
    hotmem_pack.export(SAMPLES / own, to, tmp_path / own)
    assert hotmem_pack.inspect(tmp_path / own).digest == hotmem_pack.inspect(SAMPLES / own).digest
    edit(tmp_path / own / "index.md", "\n* ", "\nMy own note.\n\n* ")
    ids = [{record.id for record in hotmem_pack.read(root / own)} for root in (SAMPLES, tmp_path)]
    assert ids[0] < ids[1]


def test_two_sources_with_the_same_paths_stay_apart(tmp_path, to):
    sources = [write_tree(tmp_path / name, ODD_FILES) for name in ("one", "two")]
    digest = hotmem_pack.hydrate(sources, tmp_path / "mount", format=to).digest
    hotmem_pack.export(tmp_path / "mount", to, tmp_path / "out")
    back = hotmem_pack.inspect(tmp_path / "out")
    assert (back.records, back.digest) == (2 * len(ODD_FILES), digest)


def test_changes_in_a_mount_show_in_the_export(tmp_path, to):
    page = "---\r\ntype: x # kept\r\n---\r\nOld\r\n"
    root = write_tree(tmp_path / "notes", dict.fromkeys(["a.md", "b.md", "c.md"], page))
    mount, out = tmp_path / "mount", tmp_path / "out"
    hotmem_pack.hydrate(root, mount, format=to)
    sql(mount, "UPDATE memories SET fact_text = 'New\n' WHERE source_uri = 'a.md'")
    sql(mount, "UPDATE memories SET promotion_state = 'ARCHIVED' WHERE source_uri = 'b.md'")
    hotmem_pack.export(mount, to, out)
    assert (out / "a.md").read_bytes() == page.replace("Old", "New").encode()
    assert head_of(out / "b.md")["status"] == "deprecated"
    assert (out / "c.md").read_bytes() == page.encode()
    assert [is_hidden(record) for record in hotmem_pack.read(out)] == [False, True, False]


def test_an_asset_that_is_only_a_reference_is_counted(tmp_path, to):
    hotmem_pack.import_jsonl(SAMPLES / to, tmp_path / "a.jsonl")
    report = hotmem_pack.export(tmp_path / "a.jsonl", to, tmp_path / "out")
    assert report.withheld_for == {"bytes-missing": 1}


texts = st.text() | st.lists(
    st.sampled_from(["---\n", "\n", "\r\n", "\r", "a: b", "[[a]]", "'", "\ufeff", "\x85", " "])
).map("".join)
anything = st.recursive(
    texts | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
labels = st.fixed_dictionaries(
    {"v": st.just(1)},
    optional=dict.fromkeys(["title", "kind", "role", "status", "audience", "expires_at"], texts),
)
records = st.fixed_dictionaries(
    {"identifier": texts, "fact_text": texts, "fact_summary": texts.map(lambda text: text or "s")},
    optional={
        **dict.fromkeys(["namespace", "source_uri", "created_at", "updated_at"], texts),
        "tags": st.lists(anything, max_size=3),
        "ttl_seconds": st.integers(-(2**63), 2**63 - 1),
        "promotion_state": st.just("ARCHIVED"),
        "importance": st.floats(0, 1),
        "metadata": st.fixed_dictionaries({}, optional={"pack": labels, "frontmatter": anything}),
    },
)


@given(st.lists(records, min_size=1, max_size=5), st.sampled_from(["okf", "wiki"]))
def test_any_records_come_back_with_the_same_digest(tmp_path_factory, records, to):
    folder = tmp_path_factory.mktemp("any")
    source = write_jsonl(folder / "in.jsonl", records)
    hotmem_pack.export(source, to, folder / "out", audience="private")
    assert hotmem_pack.inspect(folder / "out").digest == hotmem_pack.inspect(source).digest


def test_large_metadata_and_a_foreign_vector_come_back(exported):
    vector = {"embedding": "AACAPw==", "embedding_dim": 1, "embedding_model": "other"}
    out = exported(memory(metadata={"log": "x" * (2 << 20)}, **vector))
    assert only(out).embedding == b"\0\0\x80?"


def test_a_strict_parser_reads_back_the_same_strings(exported):
    description = 'a\\(b\\) "c"'
    out = exported(
        memory(pack={"title": "@oak/core"}, fact_summary=description, tags=["NO", "1.10"])
    )
    head = head_of(out / "records/oak-core.md")
    assert (head["title"], head["description"]) == ("@oak/core", description)
    assert (head["type"], head["tags"]) == ("Memory", ["NO", "1.10"])


def test_an_update_time_and_an_expiry_return_unchanged(exported):
    times = {"created_at": "2026-01-01 08:00:00", "updated_at": "2026-02-01T10:00:00+01:00"}
    record = only(exported(memory(**times, ttl_seconds=10**10)))
    assert (record.updated_at, record.ttl_seconds) == (times["updated_at"], 10**10)


@pytest.mark.parametrize(
    "dead",
    [
        {"promotion_state": "ARCHIVED"},
        {"pack": {"status": "revoked"}},
        {"pack": {"role": "revision"}},
        {"created_at": "2020-01-01", "ttl_seconds": 1},
    ],
)
def test_a_dead_record_stays_dead_even_without_its_hotmem_key(exported, dead):
    page = exported(memory(**dead)) / "records/tea.md"
    assert head_of(page)["status"] == "deprecated"
    edit(page, """: '{"record""", """: '{damaged"record""")
    assert is_hidden(only(page.parent.parent))
    assert [w.code for w in hotmem_pack.inspect(page.parent.parent).warnings] == [
        "bad-carried-record"
    ]


def test_edits_to_an_exported_page_are_imported(exported):
    out = exported(memory(tags=["drink"], importance=0.9, pack={"trust": "human"}))
    page = out / "records/tea.md"
    edit(page, "three minutes", "four minutes")
    edit(page, "title: tea", "title: Green tea\nstatus: deprecated\nowner: kitchen")
    edit(page, "tags: [drink]", "tags: [drink, hot]")
    record = only(out)
    assert (record.id, record.importance) == ("id-tea", 0.9)
    assert (record.fact_text, record.tags) == ("Steep for four minutes.", ["drink", "hot"])
    assert (record.pack["title"], record.promotion_state) == ("Green tea", "ARCHIVED")
    assert record.metadata["frontmatter"] == {"owner": "kitchen"}
    assert trust_of(record) == "unverified"


def test_saving_an_exported_page_in_another_style_is_no_edit(exported):
    out = exported(memory(text="It's one\r\nand two", tags=["a"], fact_summary="word " * 40))
    page, digest = out / "records/tea.md", hotmem_pack.inspect(out).digest
    body = page.read_text().split("\n---\n")[1]
    restyled = f"\ufeff---\n{yaml.safe_dump(head_of(page))}---\n{body.rstrip()}"
    page.write_bytes(restyled.replace("\n", "\r\n").encode())
    assert hotmem_pack.inspect(out).digest == digest


def test_a_copy_is_a_new_record_and_a_moved_page_is_the_same(exported):
    out = exported(memory())
    shutil.copy(out / "records/tea.md", out / "a copy.md")
    edit(out / "a copy.md", "three", "five")
    ids = {record.fact_text: record.id for record in hotmem_pack.read(out)}
    assert ids["Steep for three minutes."] == "id-tea" != ids["Steep for five minutes."]
    (out / "a copy.md").unlink()
    (out / "records/tea.md").rename(out / "moved.md")
    assert only(out).id == "id-tea"


def test_a_new_page_links_to_the_carried_id(exported):
    out = write_tree(exported(memory()), {"a.md": "See [tea](records/tea.md)."})
    assert next(iter(hotmem_pack.read(out))).pack["links"][0]["id"] == "id-tea"


def test_an_asset_that_is_replaced_in_an_export_is_imported(tmp_path):
    hotmem_pack.export(SAMPLES / "wiki", "okf", tmp_path / "out")
    (tmp_path / "out/raw/harvest.csv").write_text("new")
    hotmem_pack.export(tmp_path / "out", "wiki", tmp_path / "home")
    assert (tmp_path / "home/raw/harvest.csv").read_text() == "new"


@pytest.mark.parametrize("path", ["../x.md", "ABSOLUTE", "a/../../x.md", ".git/x.md", "a\0.md", ""])
def test_a_source_uri_never_leads_out_of_the_destination(exported, tmp_path, to, path):
    path = str(tmp_path / "x.md") if path == "ABSOLUTE" else path
    out = exported(memory(f"n/{path}", namespace="n", source_uri=path, pack={"format": to}))
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["any name", "in.jsonl"]
    assert not (out / ".git").exists()


def test_no_title_becomes_a_file_that_means_something(exported):
    names = ["index", "log", "CLAUDE", "MEMORY", "2026-01-01", "con"]
    spaces = ["memory", "memories", "index.md", ".hidden", "node_modules"]
    out = exported(*(memory(n, id=n + s, namespace=s) for n in names for s in spaces))
    assert not {path.name.lower() for path in out.rglob("*")} & {"claude.md", "log.md", "con.md"}


@given(st.lists(st.text("aAéÉe\u0301ß ./:\\") | st.text() | st.just("知" * 300), max_size=12))
def test_names_are_portable_and_never_collide(wanted):
    names = Names()
    paths = [normalize("NFD", names.claim(path)).casefold() for path in wanted + wanted]
    assert len(set(paths)) == len(paths)
    assert not any(other.startswith(f"{path}/") for path in paths for other in paths)
    for part in (part for path in paths for part in path.split("/")):
        assert part[0] != "." and part[-1] not in ". " and not set(part) & set('<>:"\\|?*\0')
        assert len(normalize("NFC", part).encode()) <= 255


PRIVATE = memory("salary", "Earns plenty.", {"audience": "private", "title": "Salary talks"})


def test_private_records_need_an_audience_and_team_leaves_no_trace(exported, tmp_path):
    with pytest.raises(hotmem_pack.UsageError, match="--audience"):
        exported(memory(), PRIVATE)
    tree = read_tree(exported(memory(), PRIVATE, audience="team"))
    assert b"salary" not in repr(tree).lower().encode() and b"plenty" not in repr(tree).encode()


def test_what_is_private_stays_so_through_edits(exported):
    out = exported(PRIVATE, audience="private")
    edit(out / "records/salary-talks.md", "visibility: private\n", "")
    edit(out / "index.md", "\n* ", "\nMy own note.\n\n* ")
    found = [(record.pack.get("role"), audience_of(record)) for record in hotmem_pack.read(out)]
    assert found == [("index", "private"), (None, "private")]
