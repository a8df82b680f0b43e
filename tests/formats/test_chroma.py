import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from support import SAMPLES, codes, write_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import audience_of, is_live

SAMPLE = SAMPLES / "chroma"


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "palace")


def change(store, script):
    with closing(sqlite3.connect(store / "chroma.sqlite3")) as connection:
        connection.executescript(script)


def by_identifier(source, **options):
    return {record.identifier: record for record in hp.read(source, **options)}


def test_items_become_records_and_deleted_text_in_the_queue_does_not():
    assert b"gate code" in (SAMPLE / "chroma.sqlite3").read_bytes()
    records = by_identifier(SAMPLE, report=(report := hp.Report()))
    assert list(records) == ["orchard/n1", "orchard/n2", "orchard/n3", "orchard/n5", "recipes/n1"]
    rosa, press, photo, track, quince = records.values()
    assert (rosa.fact_text, rosa.metadata["tags"]) == ("Rosa runs the orchard.", ["work", "people"])
    assert (
        repr([press.metadata[key] for key in ("year", "weight", "checked")]) == "[2026, 0.5, True]"
    )
    assert (photo.fact_text, photo.pack["native"]["uri"]) == ("", "photos/blossom.png")
    assert (quince.namespace, is_live(track, datetime.now(UTC))) == ("recipes", False)
    assert [audience_of(rosa), audience_of(press)] == ["private", "team"]
    assert [notice.message[:9] for notice in report.warnings] == ["5 vectors"]


def test_the_folder_its_file_and_a_renamed_copy_are_the_same(store):
    assert len({hp.inspect(one).digest for one in (SAMPLE, store, store / "chroma.sqlite3")}) == 1


def test_a_deleted_item_or_collection_leaves_a_mount(store, tmp_path):
    hp.hydrate(store, tmp_path / "mount")
    change(store, "DELETE FROM embeddings WHERE embedding_id = 'n2'")
    assert hp.hydrate(store, tmp_path / "mount").removed == 1
    change(store, "DELETE FROM collections WHERE name = 'recipes'")
    assert hp.hydrate(store, tmp_path / "mount").removed == 1


def test_text_in_the_metadata_stands_in_for_a_document(store):
    change(store, "UPDATE embedding_metadata SET key = 'data' WHERE key = 'chroma:document'")
    assert by_identifier(store)["orchard/n1"].fact_text == "Rosa runs the orchard."


def test_an_expiry_that_is_no_time_is_named(store):
    change(store, "UPDATE embedding_metadata SET string_value = 'soon' WHERE key = 'expires_at'")
    assert codes(hp.inspect(store).warnings) == ["bad-expiry", "vectors"]


def test_a_store_from_before_lists_is_read(store):
    change(store, "DROP TABLE embedding_metadata_array")
    assert "tags" not in by_identifier(store)["orchard/n1"].metadata


def test_a_folder_of_pages_with_an_index_is_still_a_wiki(store):
    assert hp.inspect(write_tree(store, {"notes/a.md": "a"})).format == "wiki"
    assert hp.inspect(store, format="chroma").records == 5


def test_what_is_no_store_gets_a_clear_error(tmp_path):
    with pytest.raises(hp.UsageError, match="not a Chroma store"):
        hp.inspect(SAMPLES / "wiki", format="chroma")
    with pytest.raises(hp.RefusedError, match="damaged"):
        hp.inspect(write_tree(tmp_path, {"chroma.sqlite3": "not a database" * 99}))


def test_a_wiki_leaves_its_index_out_and_a_readme_makes_no_wiki(store):
    assert hp.inspect(write_tree(store, {"README.md": "a"})).format == "chroma"
    write_tree(store, {"a.md": "a", "1f/data_level0.bin": "v", "1f/header.bin": "v"})
    records = hp.read(store, report=(report := hp.Report()))
    assert [record.source_uri for record in records] == ["README.md", "a.md"]
    assert set(codes(report.warnings)) == {"left-out"}


def test_copies_with_a_namespace_each_share_a_mount(store, tmp_path):
    hp.hydrate(SAMPLE, tmp_path / "mount", namespace="rosa")
    change(store, "DELETE FROM collections WHERE name = 'orchard'")
    hp.hydrate(store, tmp_path / "mount", namespace="sam")
    assert hp.inspect(tmp_path / "mount").records == 6
