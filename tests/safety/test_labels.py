"""A private label counts however it is written, and every command agrees on it."""

import json
import shutil

import pytest
from support import codes, fact, page, private, run, sql, texts_of, write_jsonl, write_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import audience_of

PRIVATE = {
    "no space": "---\ntitle: x\nvisibility:private\n---\nText",
    "after a comment": "<!-- made\nby a tool -->\n---\nvisibility: private\n---\nText",
    "repeated": "---\nvisibility: private\nvisibility: public\n---\nText",
    "never closed": "---\ntitle: x\n\nvisibility: private\nText",
    "second block": "---\nvisibility: team\n---\n---\nvisibility: private\n---\nText",
    "after prose": "Some words first.\n\n---\ntitle: x\naudience: private\n---\nText",
    "far down": "Words.\n" * 2000 + "\n---\nprivate: true\n---\n",
    "toml": "+++\nprivate = true\n+++\nText",
    "toml table": '+++\ntitle = "x"\n[extra]\nvisibility = "private"\n+++\nText',
    "toml unclear": '+++\nvisibility = "board"\n+++\nText',
    "json": '{\n  "visibility": "private"\n}\n\nText',
    "json line": '---\n{"title": "x", "audience": "private"}\n---\nText',
    "nested": "---\nmetadata:\n  visibility: private\n---\nText",
    "list": "---\ntitle: [\naudience:\n  - developers\n  - private\n---\nText",
    "quoted": "---\ntitle: [\n'visibility': \"Private\" # not yet\n---\nText",
    "fenced whole": "```markdown\n---\nvisibility: private\n---\nText\n```",
    "no delimiters": "Title: x\nVisibility: private\n\nText",
    "logseq": "title:: x\nprivate:: true\n\n- Text",
    "comment": "<!-- visibility: private -->\nText",
    "dashes": "—\nvisibility: private\n—\nText",
    "windows": "\ufeff\r\n---\r\nVISIBILITY : private\r\n---\r\nText",
    "bold": "# Plan\n\n**Visibility:** private\n\nText",
    "flow": "---\nmeta: {owner: me, visibility: private}\n---\nText",
    "dotted": '+++\nextra.visibility = "private"\n+++\nText',
    "after imports": "import X from './x'\n\n---\nvisibility: confidential\n---\nText",
}
SHARED = {
    "example": "How to hide a page:\n\n```yaml\n---\nvisibility: private\n---\n```\n",
    "prose": "# Roads\n\nPrivate: the lane behind the mill.\n\nSay visibility: private to hide.",
    "readers": "# Plan\nAudience: the sales team\n\nText",
    "fenced json": '```json\n{\n  "private": true\n}\n```\n\nThat keeps it off the registry.',
    "trainers": "# Plan\nAudience: personal trainers\n\nText",
    "false": "---\nprivate: false\naudience: developers\n---\nText",
    "style": "p {\n  visibility: hidden;\n}",
}


def audiences(source, **options):
    return {r.source_uri or r.id: audience_of(r) for r in hp.read(source, **options)}


@pytest.mark.parametrize("name", ["a.md", "a.mdx", "a.md~", "a.txt", "a"])
def test_a_label_counts_however_it_is_written(name, tmp_path):
    files = {f"{case}/{name}": text for case, text in (PRIVATE | SHARED).items()}
    found = audiences(write_tree(tmp_path, files | {"home.md": "Home"}), format="wiki")
    assert {case for case in PRIVATE | SHARED if found[f"{case}/{name}"] == "private"} == {*PRIVATE}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_a_label_counts_in_any_encoding(encoding, tmp_path):
    data = ("\ufeff" * (encoding == "utf-16-be") + private("Größe")).encode(encoding)
    found = audiences(write_tree(tmp_path, {"a.md": data, "b.txt": data}))
    assert found == {"a.md": "private", "b.txt": "private"}


def test_a_label_counts_anywhere_in_saved_json(tmp_path):
    lines = [{"note": "x" * 500}] * 3000 + [{"scope": {"visibility": "private"}}]
    write_tree(tmp_path, {"a.md": "[saved](saved.json)", "saved.json": json.dumps(lines)})
    assert list(texts_of(tmp_path, audience="team")) == ["a.md"]


LABELLED = [
    {"audience": "private"},
    {"visibility": "board only"},
    {"private": True},
    {"metadata": {"visibility": "Private"}},
    {"metadata": {"okf": {"frontmatter": {"audience": "private"}}}},
    {"metadata_json": '{"frontmatter":{"vis'},
    {"metadata": {"pack": {"v": 1, "audience": "public"}}, "audience": "private"},
]


@pytest.mark.parametrize("written_by", ["us", "another program"])
@pytest.mark.parametrize("label", LABELLED, ids=str)
def test_every_command_agrees_on_a_record(label, written_by, tmp_path):
    mount, closed = tmp_path / "mount", fact("b", "wombat", namespace="wombat")
    shared = fact("a", metadata={"audience": "sales", "value": "{}"}, visibility="public")
    source = write_jsonl(tmp_path / "in.jsonl", [shared, closed | label])
    if written_by == "us":
        hp.hydrate(source, mount)
    else:
        hp.hydrate(write_jsonl(tmp_path / "first.jsonl", [shared, closed]), mount)
        metadata = json.dumps(list(hp.read(source))[1].metadata)
        sql(mount, "UPDATE memories SET metadata_json = ? WHERE id = 'b'", metadata)
    for _ in ("before the next hydrate", "after it"):
        assert [record.id for record in hp.read(mount, audience="team")] == ["a"]
        assert hp.inspect(mount).counts["audience"] == {"private": 1, "team": 1}
        assert hp.search("wombat", mount, audience="team").results == []
        assert "wombat" not in hp.context(mount).text
        assert "1 private" in hp.context(mount).text
        hp.hydrate(write_jsonl(tmp_path / "more.jsonl", [shared]), mount)
    assert sql(mount, "SELECT audience FROM pack_rows WHERE id = 'b'") == [("private",)]


@pytest.mark.parametrize("home", [".codex", ".claude/notes", "copy", "named", "link"])
def test_all_in_an_agents_home_is_private(home, tmp_path, monkeypatch):
    folder = tmp_path / home / "memories"
    if home == "link":
        (tmp_path / ".gemini").mkdir()
        (tmp_path / "link").symlink_to(".gemini")
    write_tree(folder, {"a.md": page("A", visibility="public"), "b.png": b"\0"})
    write_tree(folder.parent, {"auth.json": "{}", "config.toml": ""} if home == "copy" else {})
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "named"))
    lines = write_jsonl(folder.parent / "notes.jsonl", [fact("a")])
    archive = shutil.make_archive(folder.parent / "saved", "zip", folder)
    for source in (folder, lines, archive):
        assert set(audiences(source).values()) == {"private"}


def test_in_a_home_a_mount_keeps_its_labels_and_the_agents_rows_are_private(tmp_path):
    mount = tmp_path / ".hermes/brain"
    hp.clone(write_tree(tmp_path / "wiki", {"a.md": "A"}), mount)
    sql(mount, "INSERT INTO memories (id, identifier, fact_text) VALUES ('own', 'own', 'Mine')")
    assert audiences(mount) == {"a.md": "team", "own": "private"}


def test_a_checkout_that_an_agent_keeps_is_not_its_own(tmp_path):
    wiki = write_tree(tmp_path / ".claude/worktrees/fix/wiki", {"a.md": "A"})
    assert audiences(wiki) == {"a.md": "team"}


def test_a_home_inside_a_folder_is_private_and_returns_as_it_was(tmp_path):
    files = {"a.md": "A", ".claude/notes.md": "Mine", "bot/MEMORY.md": "M", "bot/USER.md": "U"}
    found = audiences(write_tree(tmp_path / "w", files), format="wiki", include=[".*"])
    assert [path for path, audience in found.items() if audience == "team"] == ["a.md"]
    hp.export(
        tmp_path / "w",
        "wiki",
        tmp_path / "out",
        include=[".*"],
        exclude=["bot"],
        audience="private",
    )
    assert (tmp_path / "out/.claude/notes.md").read_text() == "Mine"


def test_a_mount_that_has_gained_a_private_record_is_no_teams_copy(tmp_path):
    mount, package = tmp_path / "mount", tmp_path / "a.hmpack"
    hp.hydrate(write_tree(tmp_path / "wiki", {"a.md": "A"}), mount, audience="team")
    hp.hydrate(write_jsonl(tmp_path / "p.jsonl", [fact("x", "wombat", audience="private")]), mount)
    hp.pack(mount, package)
    later = write_jsonl(tmp_path / "t.jsonl", [fact("x", "open")])
    assert (
        b"wombat"
        not in run("diff", package, later, "--audience", "team", "--patch", expect=1).stdout
    )


def test_nothing_is_said_of_a_withheld_page(tmp_path):
    files = {"a.md": "A", "wombat.md": "---\nvisibility: private\ntitle: [\n---\n[x](none.md)"}
    wiki = write_tree(tmp_path, files)
    assert codes(hp.inspect(wiki).warnings) == ["bad-frontmatter"]
    assert hp.inspect(wiki, audience="team").warnings == []
    assert hp.check(wiki, audience="team").findings == []


def test_an_agents_copy_of_a_page_turns_private_with_it(tmp_path):
    wiki, mount = write_tree(tmp_path / "wiki", {"a.md": "My salary\n"}), tmp_path / "mount"
    hp.hydrate(wiki, mount)
    sql(mount, "INSERT INTO memories (id, identifier, fact_text) VALUES ('c', 'x', 'My salary')")
    hp.hydrate(write_tree(wiki, {"a.md": private("My salary")}), mount)
    assert list(hp.read(mount, audience="team")) == []
    assert hp.search("salary", mount, audience="team").results == []
