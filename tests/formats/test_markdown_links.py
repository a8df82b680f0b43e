"""Which links a page has, and where each leads."""

import pytest
from support import write_tree

import hotmem_pack


@pytest.fixture
def leads(tmp_path):
    """The paths that the links of one page lead to; None for one that dangles."""

    def leads(text, *others, at="x/a.md", format="wiki", **pages):
        files = {at: text, **dict.fromkeys(others, "Text")}
        files |= {f"{name}.md": page for name, page in pages.items()}
        records = list(hotmem_pack.read(write_tree(tmp_path / "notes", files), format=format))
        paths = {record.id: record.source_uri for record in records}
        (page,) = (record for record in records if record.source_uri == at)
        return [link["id"] and paths[link["id"]] for link in page.pack.get("links", [])]

    return leads


@pytest.mark.parametrize("format", ["okf", "wiki"])
@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("[B](/y/b.md#cols)", "y/b.md"),
        ("[B](../y/b.md 'A title')", "y/b.md"),
        ("[B](y/b.md)", "y/b.md"),
        ("[B](/y/b)", "y/b.md"),
        ("[B](/repo/notes/y/b.md)", "y/b.md"),
        ("[Y](../y/)", "y/index.md"),
        ("[x](red%20oak.md)", "x/red oak.md"),
        ("[x](red oak.md)", "x/red oak.md"),
        ("[x](<red oak.md>)", "x/red oak.md"),
        ("[x][ref]\n\n[ref]: <red oak.md>", "x/red oak.md"),
        ("[x](oak (red).md)", "x/oak (red).md"),
        ("[x](cafe\u0301.md)", "x/café.md"),
        ("[x](100%25.md)", "x/100%.md"),
        ("![x](../map.png)", "map.png"),
        ("A claim.^[red oak.md]", "x/red oak.md"),
        ("[x](../../outside.md)", None),
        ("[x](/z/b.md)", None),
    ],
)
def test_markdown_links(leads, format, text, path):
    files = ["y/b.md", "y/index.md", "x/red oak.md", "x/oak (red).md", "x/café.md", "x/100%.md"]
    assert leads(text, *files, "map.png", format=format) == [path]


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("[[oak]]", "wiki/oak.md"),
        ("[[oak|the oak]]", "wiki/oak.md"),
        ("| [[oak\\|the oak]] |", "wiki/oak.md"),
        ("[[oak.md]]", "wiki/oak.md"),
        ("[[oak#Bark]]", "wiki/oak.md"),
        ("[[oak#^b1]]", "wiki/oak.md"),
        ("![[oak]]", "wiki/oak.md"),
        ("[[OAK]]", "wiki/oak.md"),
        ("[[../wiki/oak]]", "wiki/oak.md"),
        ("[x](oak.md)", "wiki/oak.md"),
        ("[[raw/oak]]", "raw/oak.md"),
        ("[[model-4.5]]", "model-4.5.md"),
        ("[[C#]]", "C#.md"),
        ("![[map.png|300]]", "img/map.png"),
        ("[[Ulmus]]", "elm.md"),
        ("[[the field elm]]", "elm.md"),
        ("[[ru/Red Ash]]", "wiki-ru/red-ash.md"),
        ("[[yew]]", None),
    ],
)
def test_wikilinks(leads, text, path):
    files = ["raw/oak.md", "wiki/oak.md", "model-4.5.md", "C#.md", "img/map.png"]
    elm = "---\ntitle: The Field Elm\naliases:\n- Ulmus\n- oak\n---\n"
    assert leads(text, *files, "wiki-en/red-ash.md", "wiki-ru/red-ash.md", elm=elm) == [path]


def test_of_several_pages_the_nearest_is_meant(leads):
    assert leads("[[oak]]", "oak.md", "x/y/oak.md", "z/oak.md") == ["x/y/oak.md"]


@pytest.mark.parametrize(
    "code",
    [
        "Type `[[elm]]` to link.",
        "Größe ``a ` [x](elm.md)``",
        "```\n[[elm]]\n```",
        "~~~\n[[elm]]\n~~~",
        "> ```\n> [[elm]]\n> ```",
        "Text\n\n    [[elm]]",
        "<!-- [[elm]] -->",
        "\\[[elm]] and [x\\](elm.md)",
        "[[#Heading]] [x](#top) [x](https://example.com/elm.md) [x](mailto:a@example.com)",
        "[^1]: elm.md",
    ],
)
def test_what_is_not_a_link(leads, code):
    assert leads(f"{code}\n\nSee [[oak]].", "oak.md", "elm.md") == ["oak.md"]


def test_a_nested_list_is_not_code_and_an_open_fence_is(leads):
    text = "- a\n    - [[oak]]\n\n```\n[[elm]]"
    assert leads(text, "oak.md", "elm.md") == ["oak.md"]


def test_cited_sources_lead_to_the_raw_layer(leads):
    sources = "[oak.md, raw/elm.pdf, raw/gone.pdf, 'https://example.com/a', a phone call]"
    found = leads(f"---\nsources: {sources}\n---\n", "raw/oak.md", "raw/elm.pdf", at="wiki/oak.md")
    assert found == ["raw/oak.md", "raw/elm.pdf", None]


def test_a_page_with_thousands_of_links_and_stray_brackets(leads):
    junk = "[[" * 20_000 + "](" * 20_000 + "^[" * 20_000
    links = "".join(f"[[oak#{number}]] " for number in range(5000))
    assert leads(f"{junk}\n\n{links}", "oak.md") == ["oak.md"] * 5000


@pytest.mark.parametrize("format", ["okf", "wiki"])
def test_a_wikilink_finds_a_page_by_its_alias_before_another_by_its_title(tmp_path, format):
    files = {"a.md": "[[Oak]] [[Elm]]", "b.md": "---\ntitle: Oak\naliases: [Elm]\n---\n"}
    root = write_tree(tmp_path, files | {"c.md": "---\ntitle: Elm\n---\n"})
    a, b, _ = hotmem_pack.read(root, format=format)
    assert [link["id"] for link in a.pack["links"]] == [b.id, b.id]
