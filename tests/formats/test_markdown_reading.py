"""Frontmatter, encodings and labels, as every Markdown format reads them."""

import json

import pytest
import yaml
from hotmem_pack.importers.markdown.syntax import frontmatter, yaml_values
from hotmem_pack.importers.markdown.syntax.pages import MAX_PAGE_BYTES
from hypothesis import given, strategies as st
from support import read_tree, run, write_tree

import hotmem_pack
from hotmem_pack.lifecycle import audience_of, is_hidden


@pytest.fixture(params=["okf", "wiki"])
def load(request, tmp_path):
    """Read a tree: its records by path, and its warnings as (place, code)."""

    def load(files):
        root = write_tree(tmp_path / "notes", files)
        records = {r.source_uri: r for r in hotmem_pack.read(root, format=request.param)}
        report = hotmem_pack.inspect(root, format=request.param)
        assert report.invalid == 0
        return records, [(warning.where, warning.code) for warning in report.warnings]

    return load


def fields(record):
    return record.metadata.get("frontmatter", {})


def test_a_colon_in_a_value_costs_a_warning_with_its_line(load):
    records, warnings = load({"a.md": "---\ntype: note\ntitle: Tea: a guide\n---\nBody"})
    page = records["a.md"]
    assert (page.pack["title"], page.pack["kind"], page.fact_text) == (
        "Tea: a guide",
        "note",
        "Body",
    )
    assert warnings == [("a.md:3", "bad-frontmatter")]


def test_unquoted_wikilinks_in_frontmatter_become_links(load):
    head = "---\ntitle: Trees\nrelated: [[oak]], [[elm]]\nup: [[oak]]\ntags: [x]\n---\n"
    records, _ = load({"a.md": head, "oak.md": "Oak", "elm.md": "Elm"})
    page, oak, elm = records["a.md"], records["oak.md"].id, records["elm.md"].id
    assert (page.pack["title"], page.tags) == ("Trees", ["x"])
    links = [(link["rel"], link["id"]) for link in page.pack["links"]]
    assert links == [("related", oak), ("related", elm), ("up", oak)]


def test_one_bad_page_of_three_is_named_and_all_load(load):
    titles = {"a.md": "Ash", "b.md": "*Oak*", "c.md": "Elm"}
    records, warnings = load({p: f"---\ntitle: {t}\n---\nText" for p, t in titles.items()})
    assert {path: record.pack["title"] for path, record in records.items()} == titles
    assert warnings == [("b.md:2", "bad-frontmatter")]


def test_scalars_stay_as_typed_in_valid_json(tmp_path):
    kept = {"created": "2026-03-09", "title": "1.10", "country": "NO", "score": ".nan"}
    kept |= {"a": "007", "b": "True", "c": "~", "d": "1e3", "e": "0x1f", "f": "-0", "g": "1e+999"}
    head = "".join(f"{key}: {value}\n" for key, value in kept.items())
    page = f"---\n{head}h: 12\ni: 1.5\nj: true\nk:\nl: '12'\n2026: x\n---\nBody"
    line = run("import", write_tree(tmp_path / "w", {"a.md": page})).stdout
    record = json.loads(line, parse_constant=pytest.fail)
    typed = {"h": 12, "i": 1.5, "j": True, "k": None, "l": "12", "2026": "x"}
    assert record["metadata"]["frontmatter"] == kept | typed
    assert (record["metadata"]["pack"]["title"], record["created_at"]) == ("1.10", "2026-03-09")


def test_values_of_an_unexpected_type(load):
    heads = {"a.md": "tags: a, b", "b.md": "tags: [2026, x]", "c.md": "description: [a, b]"}
    records, warnings = load({path: f"---\n{head}\n---\nText" for path, head in heads.items()})
    assert (records["a.md"].tags, records["b.md"].tags) == (["a", "b"], ["2026", "x"])
    assert (records["c.md"].fact_summary, warnings) == ("a, b", [])


CLEAN = "---\ntype: note\ntitle: Tea\n---\n\nOne\nTwo\n"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.replace("\n", "\r\n", 3),
        "\n\n" + CLEAN.replace("---\n", "--- \n"),
    ],
)
def test_a_page_as_editors_save_it_reads_like_the_clean_one(load, saved):
    clean = load({"a.md": CLEAN})[0]["a.md"]
    records, warnings = load({"a.md": saved})
    page = records["a.md"]
    assert (page.pack["title"], page.fact_text, warnings) == ("Tea", "One\nTwo\n", [])
    assert page.content_hash == clean.content_hash


@pytest.mark.parametrize(
    ("head", "body", "line"),
    [
        ("---\ntype: a\n---\n", "---\ntype: b\n---\nText", 4),
        ("---\ntype: a\n---\n", "```yaml\n---\ntype: b\n---\n```\nText", 4),
        ("", "```markdown\n---\ntype: b\n---\nText\n```\n", 1),
        ("", "---\ntype: b\n\nText", 1),
    ],
)
def test_misplaced_frontmatter_is_kept_as_text_with_a_warning(load, head, body, line):
    records, warnings = load({"a.md": head + body})
    assert records["a.md"].fact_text == body
    assert warnings == [(f"a.md:{line}", "bad-frontmatter")]


def test_prose_between_two_rules_is_text(load):
    text = "---\nA motto, set off by rules.\n---\nMore"
    records, warnings = load({"a.md": text})
    assert (records["a.md"].fact_text, warnings) == (text, [])


def test_a_page_without_a_body_has_a_summary(load):
    records, _ = load({"a.md": "---\ntitle: Tea\n---\n", "empty.md": ""})
    assert [record.fact_summary for record in records.values()] == ["Tea", "empty"]


def test_a_title_comes_from_the_first_heading_outside_code(load):
    records, _ = load({"a.md": "```sh\n# comment\n```\n\n# Real `one`\n", "model-4.5.md": "Text"})
    assert [record.pack["title"] for record in records.values()] == ["Real `one`", "model-4.5"]


def test_similar_names_are_distinct_pages(load):
    names = ["red_oak.md", "red-oak.md", "old/red-oak.md", "OAK.MD"]
    records, _ = load(dict.fromkeys(names, "Oak"))
    assert len({record.id for record in records.values() if record.fact_text == "Oak"}) == 4


def test_a_symlink_is_read_only_inside_the_root(tmp_path):
    root = write_tree(tmp_path / "w", {"notes/a.md": "Inside"})
    (root / "MEMORY.md").symlink_to("notes/a.md")
    (root / "out.md").symlink_to(write_tree(tmp_path, {"secret.md": "Outside"}) / "secret.md")
    result = run("import", root, "--from", "wiki", expect=1)
    texts = {r["source_uri"]: r["fact_text"] for r in map(json.loads, result.stdout.splitlines())}
    assert texts == {"MEMORY.md": "Inside", "notes/a.md": "Inside"}
    assert b"out.md" in result.stderr


def test_another_encoding_travels_as_an_asset_and_stays_private(load):
    private = "---\naudience: private\n---\nGröße".encode("utf-16")
    records, warnings = load({"a.md": "Größe".encode("latin-1"), "b.md": private})
    assert [(r.memory_type, audience_of(r)) for r in records.values()] == [
        ("file", "team"),
        ("file", "private"),
    ]
    assert warnings == [("a.md", "not-a-page"), ("b.md", "not-a-page")]


def test_a_page_too_large_for_a_record_is_an_asset(load):
    records, warnings = load({"a.md": b"\x01" * (MAX_PAGE_BYTES // 5)})
    assert (records["a.md"].memory_type, warnings) == ("file", [("a.md", "not-a-page")])


BOMB = "a: &a [x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    "block",
    [
        BOMB,
        "a: " + "[" * 99 + "]" * 99 + "\n",
        "a: " + "[" * 50_000 + "\n",
        "a:\n" + "- " * 2000 + "x\n",
        "a:\n " + "? " * 2000 + "x\n",
        "a: " + "{a: " * 1000 + "\n",
        "a: &a " + "[" * 60 + "]" * 60 + "\nb: " + "[" * 60 + "*a" + "]" * 60 + "\n",
        "a: {{ date }}\n",
    ],
    ids=range(8),
)
def test_yaml_past_a_limit_costs_a_warning_and_not_the_other_keys(load, block):
    records, warnings = load({"a.md": f"---\ntitle: Kept\n{block}---\nBody"})
    assert (records["a.md"].pack["title"], records["a.md"].fact_text) == ("Kept", "Body")
    assert [code for _, code in warnings] == ["bad-frontmatter"]


def test_the_deepest_frontmatter_allowed_is_a_valid_record(load):
    records, warnings = load({"a.md": "---\nsources: " + "[" * 97 + "]" * 97 + "\n---\nBody"})
    assert (type(fields(records["a.md"])["sources"]), warnings) == (list, [])


def test_frontmatter_over_the_size_limit_is_kept_as_text(load):
    text = f"---\nnote: {'x' * (1 << 20)}\naudience: private\n---\nBody"
    records, warnings = load({"a.md": text})
    assert (records["a.md"].fact_text, audience_of(records["a.md"])) == (text, "private")
    assert warnings == [("a.md:1", "bad-frontmatter")]


def test_aliases_and_merges_within_the_limit(load):
    records, _ = load({"a.md": "---\nbase: &b {title: Tea, type: x}\n<<: *b\ntype: y\n---\n"})
    assert (records["a.md"].pack["title"], records["a.md"].pack["kind"]) == ("Tea", "y")


@pytest.mark.parametrize(
    ("head", "audience", "is_unclear"),
    [
        ("title: x", "team", False),
        ("audience: Public", "public", False),
        ("visibility: internal", "team", False),
        ("private: true", "private", False),
        ("private: false", "team", False),
        ("Audience: confidential", "private", False),
        ("audience: public\nvisibility: private", "private", False),
        ("audience: [developers, beginners]", "team", False),
        ("audience: payroll staff\nvisibility: team", "team", False),
        ("audience: payroll staff", "private", True),
        ("audience: privat", "private", True),
        ("visibility: developers", "private", True),
    ],
)
def test_audience_labels(load, head, audience, is_unclear):
    records, warnings = load({"a.md": f"---\n{head}\n---\nText"})
    assert audience_of(records["a.md"]) == audience
    assert warnings == [("a.md", "unclear-audience")] * is_unclear


@pytest.mark.parametrize(
    "text",
    [
        "---\naudience: private\nstatus: deprecated\n\nNever closed",
        "---\ntitle: a: b\naudience: private\nstatus: deprecated\n---\n",
        "# Title\n---\naudience: private\nstatus: deprecated\n---\n",
        "---\nstatus: Superseded by 12\n---\n---\naudience: private\n---\n",
    ],
)
def test_broken_frontmatter_neither_reveals_nor_revives_a_page(load, text):
    page = load({"a.md": text})[0]["a.md"]
    assert (audience_of(page), is_hidden(page)) == ("private", True)


PIECES = [
    *("---\n", "\n", "\r\n", "\r", "\ufeff", " ", "  ", "\t", "\0", "\x85", "\u2028", "é", "..."),
    *("title", "tags", "sources", "verified", "generated", "status", "audience", "aliases"),
    *("hotmem", "expires_at", "created", "by", "at", "resource", "a", "1.10", "2026-01-01"),
    *(": ", ":\n", "- ", "? ", ", ", "[", "]", "{", "}", "'", '"', "&a ", "*a", "!x ", "|", "#"),
    *("[[", "]]", "](", ")", "`", "```\n", "<!--", "\\", "/", "../", "^", "%", "\\ud800"),
]
soup = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(st.lists(st.tuples(soup, soup), min_size=20, max_size=20), st.binary(max_size=20))
def test_any_files_load_and_return_byte_for_byte(tmp_path_factory, pages, noise):
    files = {f"{n}.md": f"---\n{head}\n---\n{body}" for n, (head, body) in enumerate(pages)}
    files |= {f"a/{n}.md": head + body for n, (head, body) in enumerate(pages)}
    folder = tmp_path_factory.mktemp("soup")
    root = write_tree(folder / "w", files | {"noise.md": noise})
    options = {"format": "wiki", "audience": "private"}
    assert hotmem_pack.export(root, "wiki", folder / "wiki", **options).invalid == 0
    assert read_tree(folder / "wiki") == read_tree(root)
    hotmem_pack.export(root, "okf", folder / "okf", **options)
    assert hotmem_pack.inspect(folder / "okf").digest == hotmem_pack.inspect(root, **options).digest


values = st.recursive(
    st.text() | soup | st.integers(-(10**17), 10**17) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text(max_size=20), values, min_size=1, max_size=5))
def test_written_frontmatter_reads_the_same_in_every_parser(written):
    head = frontmatter.write(written)
    block = head.removeprefix("---\n").removesuffix("---\n\n")
    assert frontmatter.read(head).fields == written
    assert yaml_values.load(block) == yaml.safe_load(block) == written


@pytest.mark.parametrize("size", [10, 30_000, 65_525, 65_530, 70_000])
def test_frontmatter_of_any_size_is_found_before_a_long_body(size):
    head = f"---\na: {'x' * size}\n---\n\n"
    assert frontmatter.read(head + "Text\n" * 20_000) == (head, {"a": "x" * size}, [])


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("[\na,\n1.10\n]", ["a", "1.10"]),
        ('"one\ntwo 2\n\nthree"', "one two 2\nthree"),
        ('\n  inner: "one\n  two"\n  other: [a,\n  b]', {"inner": "one two", "other": ["a", "b"]}),
    ],
)
def test_the_rest_of_a_value_in_quotes_or_brackets_need_not_be_indented(written, value):
    found = frontmatter.read(f"---\nkey: {written}\nnext: x\n---\nbody")
    assert (found.fields, found.problems) == ({"key": value, "next": "x"}, [])
