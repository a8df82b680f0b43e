"""Text that was edited outside loses its trust and its vector, whatever format carried it."""

import shutil

import pytest
from support import ROOT, check_mount, page, read_tree, sql, write_tree

import hotmem_pack as hp
from hotmem_pack.carry import carry, restore
from hotmem_pack.lifecycle import trust_of
from hotmem_pack.record import Record, content_hash

EXPORTS = ROOT / "tests/fixtures/v1/exports"
RECORDS = EXPORTS / "records.jsonl"
NAMES = {"ump": "ump.json", "amh": "amh.json", "jsonl": "records.jsonl"}
CARRIERS = ["ump", "amh", "pmem", "okf", "wiki", "akf", "openclaw", "jsonl"]


def edit(path):
    files = [path / name for name in read_tree(path)] if path.is_dir() else [path]
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"30 days", b"90 days"))


def refund(source):
    return next(record for record in hp.read(source, force=True) if record.id == "refund")


@pytest.mark.parametrize("format", CARRIERS)
def test_an_edit_takes_trust_and_vector(format, tmp_path):
    hp.export(RECORDS, format, out := tmp_path / NAMES.get(format, "out"))
    assert list(hp.read(out)).count(refund(RECORDS)) == 1
    edit(out)
    record = refund(out)
    assert "90 days" in record.fact_text
    assert (trust_of(record), record.embedding) == ("unverified", None)


@pytest.mark.parametrize(
    "format", ["ump", "amh", "pmem", "okf", "akf", "openclaw", "hotmem-package"]
)
def test_what_version_1_exported_is_read_whole(format, tmp_path):
    copy = shutil.copytree(EXPORTS, tmp_path / "copy") / NAMES.get(format, format)
    assert hp.inspect(copy).digest == hp.inspect(RECORDS).digest
    # UMP's envelope had no checksum of the text, and HotMem's package is refused if edited.
    if format not in ("ump", "hotmem-package"):
        edit(copy)
        assert (trust_of(refund(copy)), refund(copy).embedding) == ("unverified", None)


def test_a_plug_in_gets_the_rule_and_reads_what_it_carried_before():
    record = refund(RECORDS)
    assert restore(carry(record), record.fact_text) == record
    assert restore(carry(record)["record"], record.fact_text) == record
    edited = restore(carry(record), "Other")
    assert (trust_of(edited), edited.content_hash) == ("unverified", content_hash(edited))
    summary = Record(id="a", fact_summary="Short")
    assert restore(carry(summary, "Short"), "Short").fact_text == ""


def test_a_row_that_is_edited_in_the_mount_is_no_longer_trusted(tmp_path):
    hp.hydrate(RECORDS, mount := tmp_path / "mount")
    sql(mount, "UPDATE memories SET fact_text = 'Refund in 90 days' WHERE id = 'refund'")
    assert hp.search("refund", mount).results[0].trust == "unverified"
    assert (trust_of(refund(mount)), refund(mount).embedding) == ("unverified", None)
    assert hp.hydrate(RECORDS, mount).digest == check_mount(mount)
    assert hp.clone(mount, tmp_path / "copy").digest == check_mount(mount)


def test_an_exported_pages_old_review_does_not_cover_its_new_text(tmp_path):
    review = "{by: 'human:ada', at: 2026-03-01}"
    wiki = write_tree(tmp_path / "wiki", {"a.md": page("30 days [[b]]", verified=review)})
    hp.export(wiki, "okf", out := tmp_path / "out", format="wiki")
    trusts = [trust_of(next(hp.read(out)))]
    for old, new in [
        ("30 days", "90 days"),
        ("type: Note", "type: Rule"),
        ('at: "2026-03', 'at: "2026-04'),
    ]:
        write_tree(out, {"a.md": (out / "a.md").read_text().replace(old, new, 1)})
        trusts.append(trust_of(next(hp.read(out))))
    assert trusts == ["human", "unverified", "unverified", "human"]


@pytest.mark.parametrize(
    ("generated", "verified", "trust"),
    [
        (None, "{by: 'human:ada', at: 2026-03-01}", "human"),
        (None, "{by: 'human:ada'}", "unverified"),
        ("2026-03-01T00:00:00Z", "{by: 'human:ada', at: 2026-03-01}", "human"),
        ("2026-03-01T00:00:01Z", "{by: 'human:ada', at: 2026-03-01}", "unverified"),
        ("2026-03-01T09:00:00+02:00", "{by: 'human:ada', at: 2026-03-01T08:00:00Z}", "human"),
        (
            "2026-06-01",
            "[{by: 'human:ada', at: 2026-03-01}, {by: ci/1, at: 2026-07-01}]",
            "machine",
        ),
        ("last week", "{by: 'human:ada', at: 2026-03-01}", "unverified"),
    ],
)
def test_only_a_current_review_counts(generated, verified, trust, tmp_path):
    fields = {"generated": f"{{by: bot/1, at: {generated}}}"} if generated else {}
    (record,) = hp.read(write_tree(tmp_path, {"a.md": page("A", verified=verified, **fields)}))
    assert trust_of(record) == trust
