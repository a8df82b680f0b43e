import re
import shutil
import stat

import pytest
from support import SAMPLES, read_tree, run, write_jsonl, write_tree

import hotmem_pack
from hotmem_pack import Report, UsageError
from hotmem_pack.lifecycle import audience_of

IMPORTS = "memory/imports/hotmem"
STATE = {
    "openclaw.json": "SECRET",
    "credentials/key.md": "SECRET",
    "agents/main/agent/openclaw-agent.sqlite": "SECRET",
    "agents/main/sessions/1.jsonl": "SECRET",
    "workspace/.env": "SECRET",
    "workspace/TOOLS.md": "SECRET",
    "workspace/SOUL.md": "SECRET",
    "workspace/skills/a/SKILL.md": "SECRET",
    "workspace/memory/.dreams/state.md": "SECRET",
    "workspace/memory/state.json": "SECRET",
}


def by_path(source, **options):
    return {record.source_uri: record for record in hotmem_pack.read(source, **options)}


def pages_of(workspace):
    return {p: data for p, data in read_tree(workspace / IMPORTS).items() if p.endswith(".md")}


@pytest.fixture
def workspace(tmp_path):
    return shutil.copytree(SAMPLES / "openclaw", tmp_path / "state" / "workspace")


def test_each_memory_file_is_a_private_record(workspace):
    more = ["DREAMS.md", "memory/dreaming/deep/2026-03-03.md", "memory/2026-03-02-0915.md"]
    write_tree(workspace, dict.fromkeys(more, "---\nvisibility: public\n---\nText."))
    records = by_path(workspace)
    assert [records[path].pack["role"] for path in more] == ["log", "log", "source"]
    assert len(records) == 7 and set(map(audience_of, records.values())) == {"private"}
    links = records["memory/2026-03-02.md"].pack["links"]
    assert [link["id"] for link in links] == [records["memory/repairs.md"].id]


def test_nothing_but_memory_is_read(workspace):
    write_tree(workspace.parent, STATE)
    for source in (workspace, workspace.parent):
        result = run("import", source, "--include", "*")
        assert b"SECRET" not in result.stdout and result.stdout.count(b"\n") == 4
    assert by_path(workspace, include=["SOUL.md"])["SOUL.md"].pack["role"] == "instructions"


def test_a_state_folder_without_memory_is_not_read_as_a_plain_folder(tmp_path):
    with pytest.raises(UsageError, match="no records"):
        by_path(write_tree(tmp_path, STATE))


@pytest.mark.parametrize(
    "target", ["../openclaw.json", "../credentials/key.md", ".env", "TOOLS.md"]
)
def test_a_link_to_anything_but_memory_is_not_read(workspace, target):
    write_tree(workspace.parent, STATE)
    (workspace / "memory" / "link.md").symlink_to(f"../{target}")
    (workspace / "memory" / "same.md").symlink_to("repairs.md")
    for source in (workspace, workspace.parent):
        report = Report()
        texts = [record.fact_text for record in hotmem_pack.read(source, report=report)]
        assert len(texts) == 5 and "SECRET" not in texts and report.invalid == 1


def test_a_workspace_returns_byte_for_byte_after_package_and_mount(workspace, tmp_path):
    odd = {"memory/a.md": "\ufeff---\r\naudience: team\r\n---\r\nA", "memory/b.md": b"\xff"}
    write_tree(workspace, odd | {"memory/empty.md": ""})
    write_tree(workspace.parent, {"openclaw.json": "{}"})
    for name, source in {"a": workspace, "b": workspace.parent}.items():
        hotmem_pack.pack(source, tmp_path / f"{name}.hmpack")
        hotmem_pack.clone(tmp_path / f"{name}.hmpack", tmp_path / f"{name}-mount")
        hotmem_pack.export(tmp_path / f"{name}-mount", "openclaw", tmp_path / name)
        assert read_tree(tmp_path / name) == read_tree(workspace)


@pytest.mark.parametrize("force", [False, True])
def test_a_workspaces_own_files_are_never_overwritten(tmp_path, force):
    state = write_tree(tmp_path / "state", STATE | {"workspace/MEMORY.md": "Mine."})
    before = read_tree(state)
    hotmem_pack.export(SAMPLES / "openclaw", "openclaw", state, dry_run=True)
    assert read_tree(state) == before
    for _ in range(2):
        report = hotmem_pack.export(SAMPLES / "openclaw", "openclaw", state, force=force)
        assert before.items() <= read_tree(state).items()
        assert (report.written, [warning.where for warning in report.warnings]) == (
            4,
            ["MEMORY.md"],
        )
        [copy] = pages_of(state / "workspace").values()
        assert b"plot 14" in copy


def test_other_sources_get_undated_owner_only_files_and_return_the_same(tmp_path):
    files = {
        "2024-01-05.md": "See [[oak]].",
        "oak.md": "![a](a.png)",
        "a.png": b"\x89",
        "MEMORY.md": "M",
    }
    source = write_tree(tmp_path / "wiki", files)
    hotmem_pack.export(source, "openclaw", tmp_path / "out")
    written = read_tree(tmp_path / "out")
    assert all(path.startswith(IMPORTS) and not re.search(r"/\d{4}-", path) for path in written)
    assert not any(stat.S_IMODE(p.stat().st_mode) & 0o077 for p in (tmp_path / "out").rglob("*"))
    back = hotmem_pack.inspect(tmp_path / "out")
    assert (back.format, back.digest) == ("openclaw", hotmem_pack.inspect(source).digest)


def fact(name, text, **fields):
    return {"id": name, "identifier": "note", "fact_text": text, **fields}


def export_facts(tmp_path, *facts, **options):
    source = write_jsonl(tmp_path / "in.jsonl", facts)
    return hotmem_pack.export(source, "openclaw", tmp_path / "out", **options)


def texts(workspace):
    return {record.id: record.fact_text for record in hotmem_pack.read(workspace)}


def test_a_later_export_updates_its_own_pages_and_loses_no_others(tmp_path):
    export_facts(tmp_path, fact("a", "A"), fact("b", "B"), fact("c", "C"))
    dead = fact("c", "C", promotion_state="ARCHIVED")
    report = export_facts(tmp_path, fact("d", "D"), fact("b", "New B"), dead)
    assert texts(tmp_path / "out") == {"a": "A", "b": "New B", "d": "D"}
    assert (report.written, report.withheld_for) == (2, {"hidden": 1})


def test_a_page_edited_in_the_workspace_stays_and_imports_as_private(tmp_path):
    export_facts(tmp_path, fact("a", "Old"))
    page = tmp_path / "out" / IMPORTS / "records" / "note.md"
    page.write_text(page.read_text().replace("Old", "Edited"))
    assert export_facts(tmp_path, fact("a", "New")).withheld_for == {"edited": 1}
    [record] = hotmem_pack.read(tmp_path / "out")
    assert (record.fact_text, audience_of(record)) == ("Edited", "private")
    export_facts(tmp_path, fact("a", "New"), force=True)
    assert texts(tmp_path / "out") == {"a": "New"}


@pytest.mark.parametrize("ledger", ["", "[]", '{"a": {"origin": "", "files": {"MEMORY.md": ""}}}'])
def test_a_damaged_ledger_costs_no_file(tmp_path, ledger):
    mine = {"MEMORY.md": b"Mine.", f"{IMPORTS}/records/note.md": b"Mine too."}
    write_tree(tmp_path / "out", mine | {f"{IMPORTS}/.ledger.json": ledger})
    export_facts(tmp_path, fact("a", "A"), force=True)
    assert mine.items() <= read_tree(tmp_path / "out").items()
    assert texts(tmp_path / "out")["a"] == "A"


def test_a_record_cannot_name_a_configuration_file(tmp_path):
    place = {"namespace": "w", "source_uri": "openclaw.json", "identifier": "w/openclaw.json"}
    export_facts(
        tmp_path, fact("a", "{}", metadata={"pack": {"v": 1, "format": "openclaw"}}) | place
    )
    assert all(path.startswith(IMPORTS) for path in read_tree(tmp_path / "out"))


def test_nothing_is_written_through_a_link(tmp_path):
    write_tree(tmp_path, {"out/MEMORY.md": "Mine.", "elsewhere/a.md": "A"})
    (tmp_path / "out" / "memory").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UsageError, match="link"):
        export_facts(tmp_path, fact("a", "A"))
    assert list(read_tree(tmp_path / "elsewhere")) == ["a.md"]
