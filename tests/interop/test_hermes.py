"""Against the real hermes-agent and HotMem, and a home that Hermes wrote."""

import json
import shutil
import sys

import peers
import pytest
from support import ROOT, read_tree, run_json, sql, write_jsonl

import hotmem_pack

sys.path.insert(0, str(ROOT))
from showcases import hermes as showcase


@pytest.fixture
def real_home(tmp_path):
    return shutil.copytree(peers.SHARED / "real" / "hermes", tmp_path / "home")


def test_the_showcase_holds(tmp_path):
    showcase.built_in_memory(tmp_path)
    showcase.provider_store(tmp_path)
    assert len(showcase.hermes(tmp_path / "new-home")["user"]) == 1


def test_hermes_edits_an_export_of_awkward_records_without_a_backup(tmp_path):
    awkward = ["  padded \n", "two\r\nlines", "cut\n§\nhere", "ends in\n§", "§\nstarts", "x" * 2201]
    records = [{"identifier": "a", "fact_text": text, "importance": 0.9} for text in awkward]
    records += [{"identifier": "b", "fact_text": f"Bed {n} holds leeks."} for n in range(300)]
    source, home = write_jsonl(tmp_path / "in.jsonl", records), tmp_path / "home"

    report = run_json("export", source, "--to", "hermes", "-o", home)

    loaded = showcase.hermes(home)["memory"]
    assert len(loaded) == report["written"] == len(records) - report["withheld"]
    assert loaded == [record.fact_text for record in hotmem_pack.read(home)]
    assert 2150 < len("\n§\n".join(loaded)) <= 2200
    edited = showcase.hermes(home, {"action": "remove", "old_text": "padded"})
    assert edited["replies"][0]["success"]
    assert len(edited["memory"]) == len(loaded) - 1
    assert not list(home.glob("memories/*.bak.*"))


def test_hermes_keeps_its_own_entries_beside_exported_ones(tmp_path):
    home = tmp_path / "home"
    showcase.hermes(home, {"action": "add", "content": "Written by Hermes."})
    source = write_jsonl(tmp_path / "in.jsonl", [{"identifier": "a", "fact_text": "Exported."}])
    hotmem_pack.export(source, "hermes", home)
    after = showcase.hermes(home, {"action": "replace", "old_text": "Exported", "content": "New."})
    assert after["memory"] == ["Written by Hermes.", "New."]
    assert not list(home.glob("memories/*.bak.*"))


def test_a_real_home_is_read_as_hermes_and_returns_byte_for_byte(real_home, tmp_path):
    report = hotmem_pack.inspect(real_home)
    assert (report.format, report.records) == ("hermes", 2)
    assert [warning.where for warning in report.warnings] == ["hotmem.sqlite"]
    hotmem_pack.pack(real_home, tmp_path / "home.hmpack")
    hotmem_pack.clone(tmp_path / "home.hmpack", tmp_path / "mount")
    hotmem_pack.export(tmp_path / "mount", "hermes", tmp_path / "new")
    assert read_tree(tmp_path / "new" / "memories") == read_tree(real_home / "memories")


def test_the_providers_store_survives_dump_and_hydrate_and_is_recalled(real_home, tmp_path):
    mount = tmp_path / "mount"
    hotmem_pack.pack(real_home / "hotmem.sqlite", tmp_path / "store.hmpack")
    report = hotmem_pack.hydrate(tmp_path / "store.hmpack", mount)
    assert report.loaded == 5
    assert report.digest == hotmem_pack.inspect(real_home / "hotmem-swap.jsonl").digest

    def rows(folder):
        columns = "metadata_json, id, identifier, fact_text, source, importance, embedding"
        found = sql(folder, f"SELECT {columns} FROM memories ORDER BY id")
        return [(json.loads(metadata), *rest) for metadata, *rest in found]

    assert rows(mount) == rows(real_home)
    with peers.hotmem_server("--mount", mount) as url:
        for query, word in [
            ("staging port", "5544"),
            ("metric units", "Dana"),
            ("sign tag", "tag"),
        ]:
            assert word in showcase.recall(url, query)
