"""Folders of notes as people have them: other kinds of file, and each editor's habits."""

import json
import os
import random
import subprocess
import sys

import pytest
from hotmem_pack.importers.markdown.syntax.links import without_code
from hotmem_pack.importers.markdown.syntax.tags import inline_tags
from support import codes, page, read_tree, run, sql, texts_of, write_tree

import hotmem_pack as hp

CANVAS = json.dumps(
    {
        "nodes": [
            {"id": "a", "type": "text", "text": "Wedge the stoneware. [[Kiln]]", "x": 0, "y": 0},
            {"id": "b", "type": "file", "file": "glaze.png", "x": 9, "y": 9},
        ],
        "edges": [{"id": "e", "fromNode": "a", "toNode": "b", "label": "afterwards"}],
    },
    indent="\t",
)


@pytest.fixture
def vault(tmp_path):
    def make(files):
        return write_tree(tmp_path / "vault", files)

    return make


def read(folder, **options):
    return {record.source_uri: record for record in hp.read(folder, **options)}


def links_of(folder, path):
    records = read(folder)
    paths = {record.id: path for path, record in records.items()}
    return {k["target"]: paths.get(k["id"]) for k in records[path].pack.get("links", ())}


def found(folder, query, **options):
    hp.hydrate(folder, mount := folder.parent / "mount")
    return [hit.source_uri for hit in hp.search(query, mount, **options).results]


def assert_returns(folder, format="wiki"):
    """Byte for byte as itself, and with the same digest through the other folder format."""
    work = folder.parent
    digest = hp.pack(folder, work / "a.hmpack").digest
    hp.clone(work / "a.hmpack", work / "clone")
    report = hp.export(work / "clone", format, work / "back", audience="private")
    expected = read_tree(folder) if folder.is_dir() else {folder.name: folder.read_bytes()}
    assert (read_tree(work / "back"), report.losses) == (expected, {})
    other = "okf" if format == "wiki" else "wiki"
    hp.export(work / "clone", other, work / "other", audience="private")
    assert hp.inspect(work / "other").digest == digest


FILES = {
    "Kiln.mdx": "---\ntitle: Kiln\n---\nimport X from './x'\n\n<X/> Wedge the stoneware.\n",
    "Kiln.txt": "\ufeffWedge the\r\nstoneware.\r\n",
    "Kiln.md": "Wedge the stoneware.",
    "Board.canvas": CANVAS,
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("is_alone", [False, True])
def test_each_kind_of_file_loads_is_found_and_returns(name, is_alone, vault):
    source = vault({name: FILES[name]})
    source = source / name if is_alone else source
    assert hp.inspect(source).format == "wiki"
    assert found(source, "stoneware") == [name]
    assert_returns(source)


def test_a_page_can_be_piped():
    result = run("import", "-", "--from", "wiki", stdin=b"---\ntitle: Kiln\n---\nHot")
    assert json.loads(result.stdout)["metadata"]["pack"]["title"] == "Kiln"


def test_one_file_does_not_stand_for_a_folder_of_its_name(tmp_path):
    write_tree(tmp_path, {"kiln/a.md": "a", "kiln/b.md": "b", "kiln.md": "c"})
    hp.hydrate(tmp_path / "kiln", tmp_path / "mount")
    report = hp.hydrate(tmp_path / "kiln.md", tmp_path / "mount")
    assert (report.loaded, report.removed) == (1, 0)


def test_text_files_migrate_as_text_and_need_no_attachment(vault, tmp_path):
    folder = vault({"a.txt": "Fire slowly.\n"})
    hp.import_jsonl(folder, tmp_path / "a.jsonl")
    hp.export(tmp_path / "a.jsonl", "wiki", tmp_path / "back")
    assert read_tree(tmp_path / "back") == read_tree(folder)
    assert hp.export(folder, "mcp-memory", tmp_path / "graph.jsonl").written == 1
    assert "Fire slowly." in (tmp_path / "graph.jsonl").read_text()


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "crème".encode("cp1252")},
        {"a.txt": "kiln".encode("utf-16-le")},
        {"a.canvas": "{broken"},
    ],
)
def test_a_file_whose_text_cannot_be_read_is_named_and_travels(files, vault):
    folder = vault(files)
    assert codes(hp.inspect(folder).warnings) == ["not-a-page"]
    assert_returns(folder)


def test_a_canvas_links_to_what_it_shows(vault):
    folder = vault({"Board.canvas": CANVAS, "Kiln.md": "", "glaze.png": b"\x89"})
    assert links_of(folder, "Board.canvas") == {"Kiln": "Kiln.md", "glaze.png": "glaze.png"}
    assert found(folder, "afterwards") == ["Board.canvas"]


def test_an_edit_of_a_canvas_in_the_mount_is_counted_as_lost(vault, tmp_path):
    hp.hydrate(vault({"Board.canvas": CANVAS}), mount := tmp_path / "mount")
    sql(mount, "UPDATE memories SET fact_text = 'other'")
    assert hp.export(mount, "wiki", tmp_path / "back").losses["fact_text"] == 1


def test_a_team_gets_only_the_text_files_that_a_shared_page_links_to(vault, tmp_path):
    card = json.dumps({"nodes": [{"text": "marker [[loose.txt]]"}]})
    folder = vault(
        {
            "shared.md": "See [[linked.txt]].",
            "diary.md": "---\nprivate: true\n---\n[[mine.txt]]",
            "labelled.txt": "visibility: private\nmarker",
            "loose.canvas": card,
            **dict.fromkeys(("linked.txt", "loose.txt", "mine.txt"), "marker"),
        }
    )
    assert found(folder, "marker", audience="team") == ["linked.txt"]
    assert len(found(folder, "marker")) == 5
    for source in (folder, tmp_path / "mount"):
        assert texts_of(source, audience="team").keys() == {"shared.md", "linked.txt"}
    for query in ("", "marker"):
        assert hp.context(tmp_path / "mount", query).text.count("\nmarker") <= 1
    with pytest.raises(hp.UsageError):
        hp.show("loose.txt", tmp_path / "mount", audience="team")
    hp.hydrate(folder, tmp_path / "team", audience="team", include=["loose.txt"])
    assert hp.show("loose.txt", tmp_path / "team", audience="team").record.fact_text == "marker"


@pytest.mark.parametrize(
    "head",
    [
        '---\ntitle: Kiln\ntags: [raku]\ndate: 2026-01-02\naliases: ["oven"]\n---\n',
        '+++\ntitle = "Kiln"\ntags = ["raku"]\ndate = 2026-01-02\naliases = ["oven"]\n+++\n',
        '{ \n"title": "Kiln", "tags": ["raku"],\n"date": "2026-01-02", "aliases": ["oven"]\n}\n',
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_frontmatter_means_the_same_in_each_language(head, end, vault):
    folder = vault({"a.md": f"{head}Hot.\n".replace("\n", end), "b.md": "[[oven]]"})
    record = read(folder)["a.md"]
    assert (record.pack["title"], record.tags) == ("Kiln", ["raku"])
    assert (record.created_at, record.fact_text) == ("2026-01-02", "Hot.\n")
    assert links_of(folder, "b.md") == {"oven": "a.md"}
    assert_returns(folder)


@pytest.mark.parametrize("end", ["+++\nHot", "\nHot"])
def test_bad_toml_keeps_its_labels(end, vault):
    folder = vault({"a.md": f'+++\ntitle = Kiln\nstatus = "archived"\nprivate = true\n{end}'})
    assert codes(hp.inspect(folder).warnings) == ["bad-frontmatter"]
    info = read(folder)["a.md"].pack
    assert (info["status"], info["audience"]) == ("deprecated", "private")


@pytest.mark.parametrize("text", ['{\n"a": 1\n}\n', "{\nnot: json\n}\nHot", "{\nnever closed"])
def test_text_that_begins_with_a_brace_stays_text(text, vault):
    folder = vault({"a.md": text})
    assert (texts_of(folder), hp.inspect(folder).warnings) == ({"a.md": text}, [])


def test_toml_values_that_json_lacks_stay_text(vault):
    folder = vault({"a.md": "+++\nt = 10:00:00\nn = nan\nat = 2026-01-01T10:00:00Z\n+++\nHot"})
    fields = {"t": "10:00:00", "n": "nan", "at": "2026-01-01T10:00:00Z"}
    assert read(folder)["a.md"].metadata["frontmatter"] == fields


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Kiln\n====\n\n# Later", "Kiln"),
        ("Intro\n\nKiln\n=\ntext", "Kiln"),
        ("# Kiln\n\nLater\n====", "Kiln"),
        ("a = b\n\n```\n\nCode\n====\n```\n# Kiln", "Kiln"),
        ("<!--\n# No\n-->\n%%\n# No\n%%\n$$\n\n# No\n$$\n# Kiln", "Kiln"),
        ("Section\n-------", "a"),
    ],
)
def test_the_title_is_the_first_top_heading(text, title, vault):
    assert read(vault({"a.md": text}))["a.md"].pack["title"] == title


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("Fire slowly. #raku", ["raku"]),
        ("#studio/kiln, #y1984. #3d_print; #1-2", ["studio/kiln", "y1984", "3d_print", "1-2"]),
        ("#Größe #窯。 #मिट्टी #🔥 #[[two words]]", ["Größe", "窯", "मिट्टी", "🔥", "two words"]),
        ("#123 # heading ## two a#b \\#c &#39; #+BEGIN #!/bin/sh #---", []),
        ("`a #code` https://example.org/#url [x](#anchor) [[page #part]]", []),
        ('<b style="color: #fff">x</b> $a #b$ %% #c %% <!-- #d -->\n\n    #e', []),
    ],
)
def test_tags_in_the_text(text, tags):
    assert inline_tags(text) == tags


def test_tags_of_text_and_frontmatter_join_and_a_parent_selects(vault):
    folder = vault({"a.md": "---\ntags: ['#Raku']\n---\n#raku #studio/kiln", "b.md": "#studios"})
    assert read(folder)["a.md"].tags == ["Raku", "studio/kiln"]
    assert texts_of(folder, select="tag=studio").keys() == {"a.md"}
    assert found(folder, "raku", tag="studio") == ["a.md"]
    assert_returns(folder)


def test_a_tag_that_was_removed_in_the_mount_does_not_come_back(vault, tmp_path):
    hp.hydrate(vault({"a.md": "Fire. #raku"}), mount := tmp_path / "mount")
    sql(mount, "UPDATE memories SET tags = '[]'")
    hp.export(mount, "wiki", tmp_path / "back")
    assert read(tmp_path / "back")["a.md"].tags == []


def test_a_tag_that_is_typed_into_an_exported_page_counts(tmp_path):
    hp.export([{"identifier": "a", "fact_text": "Hot", "tags": ["old"]}], "wiki", tmp_path / "out")
    [file] = tmp_path.glob("out/*/a.md")
    file.write_text(f"{file.read_text()}#raku #OLD")
    assert [record.tags for record in hp.read(tmp_path / "out")] == [["old", "raku"]]


def test_a_logseq_graph(vault):
    names = ["studio/kiln", "oven", "hot box", "Why?", "Real Name", "Jan 22nd, 2026"]
    folder = vault(
        {
            "pages/studio___kiln.md": "alias:: oven, [[hot box]]\n\n- Fire slowly",
            "pages/Why%3F.md": "- Because\n  title:: of a block",
            "pages/x.md": "title:: Real Name\ntags:: raku, [[wood ash]], #old\n\n- Text",
            "journals/2026_01_22.md": "- Rain",
            "pages/all.md": "\n".join(f"- [[{name}]]" for name in names),
        }
    )
    paths = [*["pages/studio___kiln.md"] * 3, "pages/Why%3F.md", "pages/x.md"]
    expected = dict(zip(names, [*paths, "journals/2026_01_22.md"], strict=True))
    assert links_of(folder, "pages/all.md") == expected
    records = read(folder)
    assert [records[path].pack["title"] for path in paths[2:]] == [names[0], "Why?", "Real Name"]
    assert records["pages/x.md"].tags == ["raku", "wood ash", "old"]
    assert_returns(folder)


def test_a_label_may_come_first(vault, tmp_path):
    text = "[[the oven|studio.kiln]] [[see|Wood Ash#use]] [[studio.kiln|Wood Ash]] [[no|thing]]"
    folder = vault({"a.md": text, "studio.kiln.md": "", "Wood-Ash.md": ""})
    expected = {"studio.kiln": "studio.kiln.md", "Wood Ash#use": "Wood-Ash.md", "no": None}
    assert links_of(folder, "a.md") == expected
    assert_returns(folder)
    assert "[the oven](studio.kiln.md)" in (tmp_path / "other/a.md").read_text()


@pytest.mark.parametrize(
    ("marker", "text", "expected"),
    [
        ("dendron.yml", "[[kiln|studio.kiln]]", {"studio.kiln": "studio.kiln.md"}),
        ("dendron.yml", "[[kiln|missing]]", {"missing": None}),
        ("dendron.yml", "[[x|dendron://v/kiln]]", {"dendron://v/kiln": "kiln.md"}),
        ("_Sidebar.md", "[[a|KILN]]", {"KILN": "kiln.md"}),
        (".obsidian/app.json", "[[unwritten|kiln]]", {"unwritten": None}),
    ],
)
def test_the_editor_settles_which_part_is_the_label(marker, text, expected, vault):
    folder = vault({"a.md": text, "studio.kiln.md": "", "kiln.md": "", marker: "{}"})
    assert links_of(folder, "a.md") == expected


def test_a_notion_page_is_named_without_its_id(vault):
    name = "Kiln 0123456789abcdef0123456789abcdef.md"
    folder = vault({name: "Hot", "a.md": f"[x]({name.replace(' ', '%20')}) [[Kiln]]"})
    assert set(links_of(folder, "a.md").values()) == {name}
    assert read(folder)[name].pack["title"] == "Kiln"


@pytest.mark.parametrize(
    "hidden",
    [
        r"$$ \left[ x \right](\mu) $$",
        "$$\n[a](b)\n\n[[c]]\n$$",
        "$[a](b)$",
        r"\( \left[ x \right](\mu) \)",
        "\\[\n\\left[ x \\right](\\mu)\n\\]",
        "%% [[c]]\n\n[a](b) %%",
        "{/* [a](b) */}",
        "<div>\n<!-- [[c]] -->\n</div>",
    ],
)
def test_nothing_in_mathematics_or_a_comment_is_a_link(hidden, vault):
    assert links_of(vault({"a.md": f"[[a]]\n\n{hidden}\n\n[x](a.md)"}), "a.md").keys() == {
        "a",
        "a.md",
    }


@pytest.mark.parametrize(
    "text",
    [
        "$5 [[a]] $6",
        "$5,[[a]],US$6",
        r"\$x [[a]] y\$",
        r"\(see [[a]]\)",
        "`$x` [[a]] `y$`",
        "5%% [[a]]",
        "# H\n\t- b [[a]]",
        "<Tabs>\n    <Tab>\n\n    See [[a]]",
    ],
)
def test_prices_and_escapes_hide_no_link(text, vault):
    assert links_of(vault({"a.md": text}), "a.md") == {"a": "a.md"}


def test_blanking_keeps_every_offset():
    pieces = [
        "$",
        "$$",
        "%%",
        "{/*",
        "*/}",
        r"\(",
        r"\)",
        r"\mu",
        "`",
        "\n",
        "\n\n",
        "é",
        " ",
        "#a",
    ]
    choice = random.Random(3)
    for _ in range(2000):
        text = "".join(choice.choices(pieces, k=12))
        assert all(new in (old, " ") for old, new in zip(text, without_code(text), strict=True))


@pytest.mark.parametrize(
    ("line", "field", "meant"),
    [
        ("updated: 1767261600000", "updated_at", "2026-01-01T10:00:00Z"),
        ("created: 31.12.2025", "created_at", "2025-12-31"),
        ("date: Jan 2nd, 2026", "created_at", "2026-01-02"),
        (
            "date modified: Friday, January 2nd 2026, 3:00:00 pm",
            "updated_at",
            "2026-01-02T15:00:00",
        ),
        ("created: [[2026-01-02]]", "created_at", "2026-01-02"),
        ("lastmod: 2026-01-02", "updated_at", "2026-01-02"),
    ],
)
def test_a_time_in_another_spelling(line, field, meant, vault):
    folder = vault({"a.md": f"---\n{line}\n---\nHot"})
    assert getattr(read(folder)["a.md"], field) == meant
    assert_returns(folder)


def test_an_ambiguous_time_is_named_and_not_used(vault):
    folder = vault({"a.md": "---\nupdated: 01/02/2026\n---\nHot"})
    [warning] = hp.inspect(folder).warnings
    assert (warning.where, read(folder)["a.md"].updated_at) == ("a.md", None)
    assert "01/02/2026" in warning.message


@pytest.mark.parametrize(
    ("value", "is_live", "is_named"),
    [
        ("next spring", False, True),
        ("[2099-01-01, 2098-01-01]", False, True),
        ("{in: 2099}", False, True),
        ("01/02/2020", False, True),
        ("01/02/2099", True, True),
        ("31.12.2020", False, False),
        ("25-12-31", False, True),
        ("4102444800", True, False),
        *((value, True, False) for value in ("never", "", "null", "false")),
    ],
)
@pytest.mark.parametrize("form", ["own", "exported", "property"])
def test_an_expiry_never_leaves_a_page_live_in_silence(value, is_live, is_named, form, vault):
    text = f"expires_at:: {value}\n\nHot" if form == "property" else page("Hot", expires_at=value)
    folder = vault({"a.md": text} if form != "exported" else {})
    if form == "exported":
        hp.export([{"identifier": "a", "fact_text": "Hot"}], "wiki", folder)
        [file] = folder.glob("*/a.md")
        file.write_text(file.read_text().replace("---\n", f"---\nexpires_at: {value}\n", 1))
    assert bool(found(folder, "hot")) == is_live
    assert codes(hp.inspect(folder).warnings) == ["unclear-time"] * is_named
    if form == "own":
        assert_returns(folder, "okf")


def test_a_record_whose_limits_cannot_be_read_is_expired_and_stale(tmp_path):
    limits = {"v": 1, "expires_at": "soon", "stale_after": "later"}
    hp.hydrate([{"fact_text": "Hot", "metadata": {"pack": limits}}], tmp_path / "mount")
    assert not hp.search("hot", tmp_path / "mount").results
    [hit] = hp.search("hot", tmp_path / "mount", include_hidden=True).results
    assert hit.cautions == ["expired", "stale"]


KILN = "# Kiln\n\nThe kiln stands in the yard, under the old tin roof.\n"
COPIES = [
    "Kiln.sync-conflict-20260101-101010-ABCDEFG.md",
    "Kiln (Rosa's conflicted copy 2026-01-01).md",
    "Kiln (conflicted copy 2026-01-01 101010).md",
    "Kiln_conflict-20260101-101010.md",
    "Kiln-DESKTOP-A1B2C3D.md",
    "Kiln_BACKUP_1234.md",
    "Kiln (Ann's conflicted copy 2026-01-01 (1)).md",
    "Kiln (conflicted copy 2026-01-01) (1).md",
    "Kiln (1).sync-conflict-20260101-101010-ABCDEFG.md",
    "Kiln (Ann の競合コピー 2026-01-01).md",
    *("Kiln-Anns-MacBook-Pro.md", "Copy of Kiln.md", "Kiln.old.md"),
    *("Kiln.bak.md", "Kiln.md.bak", "Kiln.md.orig", "Kiln.md~", "Kiln.md.~2~", "#Kiln.md#"),
    *("Kiln 2.md", "Kiln (1).md", "Kiln copy.md", "Kiln - Copy (2).md"),
    "logseq/bak/Kiln/2026-01-01T10_10_10.000Z.Desktop.md",
]


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_travels_is_named_and_never_outranks_its_page(name, vault):
    folder = vault({"Kiln.md": KILN, name: f"{KILN}yard yard yard\n"})
    assert found(folder, "yard")[0] == found(folder, "Kiln")[0] == "Kiln.md"
    for source in (folder, folder.parent / "mount"):
        assert [(f.file, f.code) for f in hp.check(source).findings if f.code != "orphan"] == [
            (name, "conflict-copy")
        ]
    assert_returns(folder)


def test_a_page_that_only_has_such_a_name_is_no_copy(vault):
    files = {"Python.md": "A snake.", "Python 3.md": "A language.", "Lone (conflict).md": "War."}
    files |= {"Python (2023 conflict).md": "A quarrel.", "Python.backup.md": "How to back up."}
    assert {record.pack["role"] for record in read(vault(files)).values()} == {"page"}


@pytest.mark.parametrize("name", [COPIES[0], "Kiln 2.md"])
@pytest.mark.parametrize(
    "head",
    [
        "---\nvisibility: private\nnote: a line that is much longer than all of the body is\n---",
        "---\nstatus: deprecated\n---",
        "---\nexpires_at: 31.12.2020\n---",
        "status:: archived",
    ],
)
def test_a_copy_is_as_private_and_as_hidden_as_its_page(head, name, vault, tmp_path):
    folder = vault({"Kiln.md": f"{head}\n{KILN}", name: KILN})
    assert not found(folder, "yard", audience="team")
    hp.export(folder, "wiki", tmp_path / "one", select="role=copy", audience="private")
    hp.hydrate(tmp_path / "one", tmp_path / "again")
    assert not hp.search("yard", tmp_path / "again", audience="team").results
    assert_returns(folder)


def test_a_shared_copy_does_not_share_its_original(vault):
    folder = vault({"a.md": "[[old.txt.bak]]", "old.txt.bak": "Old", "old.txt": "marker"})
    assert texts_of(folder, audience="team").keys() == {"a.md", "old.txt.bak"}


def test_names_outside_ascii_under_the_c_locale(vault, tmp_path):
    folder = vault({"crème.md": "[[brûlée]]", "brûlée.md": "Hot"})
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run("pack", folder, "-o", tmp_path / "é.hmpack", env=plain)
    assert hp.inspect(tmp_path / "é.hmpack").digest == hp.inspect(folder).digest
    script = f"import hotmem_pack as hp; print(hp.inspect({str(folder)!a}).digest)"
    by_api = subprocess.check_output([sys.executable, "-c", script], env=plain, text=True)
    assert by_api.strip() == hp.inspect(folder).digest
    run("export", tmp_path / "é.hmpack", "--to", "wiki", "-o", tmp_path / "back", env=plain)
    assert read_tree(tmp_path / "back") == read_tree(folder)
    assert "brûlée".encode() in run("list", folder, "--select", "path=brûlée.md", env=plain).stdout


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_single_file_goes_back_into_its_folder_and_harms_nothing(is_edited, vault, tmp_path):
    folder = vault({"Kiln.md": "Hot", "other.md": "Cold", "a.png": b"\x89"})
    hp.hydrate(folder / "Kiln.md", mount := tmp_path / "mount")
    sql(mount, "UPDATE memories SET fact_text = 'Hotter'")
    if is_edited:
        (folder / "Kiln.md").write_text("Newer")
    report = hp.export(mount, "wiki", folder, force=True)
    text = b"Newer" if is_edited else b"Hotter"
    assert read_tree(folder) == {"Kiln.md": text, "other.md": b"Cold", "a.png": b"\x89"}
    assert bool(report.problems) == is_edited


def test_a_copy_is_private_though_its_original_is_not_read(vault):
    folder = vault({"a.md": "a", "Kiln.md": f"---\nprivate: true\n---\n{KILN}", COPIES[0]: KILN})
    assert texts_of(folder, audience="team", exclude=["Kiln.md"]) == {"a.md": "a"}
    assert texts_of(folder / COPIES[0], audience="team") == {}


def test_logseqs_backup_of_a_deleted_page_is_hidden(vault):
    folder = vault({"pages/a.md": "a", "logseq/bak/pages/Gone/2026-01-01.Desktop.md": KILN})
    assert not found(folder, "yard")
    assert_returns(folder)


def test_a_copy_in_an_exported_folder(vault, tmp_path):
    hp.export(vault({"Kiln.md": KILN}), "okf", out := tmp_path / "out")
    text = (out / "Kiln.md").read_text()
    (out / COPIES[0]).write_text(f"{text}yard yard")
    assert found(out, "yard") == ["Kiln.md", COPIES[0]]
    (out / "Kiln.md").write_text(text.replace("---\n", "---\nvisibility: private\n", 1))
    assert texts_of(out, audience="team") == {}


@pytest.mark.parametrize(
    "files",
    [
        {"b.canvas": json.dumps({"nodes": [{"text": "visibility: private\nmarker"}]})},
        {"b.md": "visibility:: #private\n\nmarker"},
        {"b.md": "visibility:: hr-only\n\nmarker"},
        {"b.txt": "marker", "me.md": "---\nprivate: true\n---\n[[b.txt]]"},
    ],
)
def test_what_a_team_must_not_get(files, vault):
    folder = vault({"a.md": "[[b]] [[b.canvas]]", **files})
    assert texts_of(folder, audience="team").keys() == {"a.md"}
    assert_returns(folder)


@pytest.mark.parametrize(
    "text",
    [
        "---\nexpires_at: 2020-01-01\n\nHot",
        "---\ntitle: a\n---\n---\nexpires_at: 2020-01-01\n---\nHot",
        '{\n  "expires_at": "2020-01-01",\n}\nHot',
        '{\n"title": "Hot",\n"status": "deprecated"\n}',
        "expires-at:: 2020-01-01\n\nHot",
        "---\nExpires_At: 2020-01-01\n---\nHot",
        "+++\nexpiryDate = 2020-01-01\n+++\nHot",
    ],
)
def test_a_page_ends_however_that_is_written(text, vault):
    folder = vault({"a.md": text})
    assert not found(folder, "hot")
    assert found(folder, "hot", include_hidden=True) == ["a.md"]


def test_tags_in_frontmatter_lose_their_signs(vault):
    folder = vault({"a.md": '---\ntags: ["#raku #glaze", "[[wood ash]]"]\n---\n'})
    assert read(folder)["a.md"].tags == ["raku", "glaze", "wood ash"]


def test_a_replacement_may_be_named_in_a_property_or_in_an_exported_page(vault, tmp_path):
    old = "status:: deprecated\nsuperseded_by:: [[new]]\n\nBrick"
    folder = vault({"old.md": old, "new.md": "Gas", "other.md": "Clay"})
    assert found(folder, "brick") == ["new.md"]
    hp.export(folder, "okf", out := tmp_path / "x/out")
    added = "---\nstatus: deprecated\nsuperseded_by: new.md\n"
    (out / "other.md").write_text((out / "other.md").read_text().replace("---\n", added, 1))
    assert found(out, "clay") == ["new.md"]
