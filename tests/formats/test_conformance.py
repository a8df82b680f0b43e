"""What every format must do, and the migration rules for every pair of formats."""

import ast
import json
import shutil
from datetime import UTC, datetime
from functools import cache

import jsonschema
import pytest
from sample_sources import SOURCES
from support import ROOT, check_mount, read_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import TRUST_TIERS, audience_of, is_live, trust_of
from hotmem_pack.record import AUDIENCES, canonical

NOW = datetime.now(UTC)
FORMATS = {entry.name: entry for entry in hp.formats()}
# These need a server, an extra or an earlier state, and have tests of their own.
ELSEWHERE = {"postgres", "mem0", "hotmem-delta"}
WRITERS = [name for name, entry in FORMATS.items() if entry.writer and name not in ELSEWHERE]
RECORD_SCHEMA = json.loads((ROOT / "schemas/record.schema.json").read_text())
every_source = pytest.mark.parametrize("name", SOURCES)


@cache
def records_of(name):
    return list(hp.read(SOURCES[name]))


def test_every_reader_has_a_sample():
    sampled = {name.partition(":")[0] for name in SOURCES}
    assert FORMATS.keys() - sampled == {"hmpack", "mount", "repository", "postgres", "hotmem-delta"}


def test_the_core_imports_no_format():
    for path in (ROOT / "hotmem_pack").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        imports = [ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]
        assert not any("importers" in line for line in imports), path


@every_source
def test_a_sample_is_detected_and_all_its_records_are_valid(name):
    report = hp.inspect(SOURCES[name])
    assert (report.format, report.invalid) == (name.partition(":")[0], 0)
    validator = jsonschema.Draft202012Validator(RECORD_SCHEMA)
    for record in records_of(name):
        validator.validate(json.loads(canonical(record)))
        assert record.identifier
        assert record.fact_text or record.fact_summary or record.memory_type == "file"


@every_source
def test_a_copy_elsewhere_reads_the_same_and_is_not_changed(name, tmp_path):
    source = SOURCES[name]
    top = source if source.is_dir() else source.parent
    copy = shutil.copytree(top, tmp_path / top.name, copy_function=shutil.copyfile)
    assert list(hp.read(copy / source.relative_to(top))) == records_of(name)
    assert read_tree(copy) == read_tree(top)


@every_source
def test_source_package_and_mount_agree_and_search_shows_only_the_live(name, tmp_path):
    packed = hp.pack(SOURCES[name], tmp_path / "a.hmpack")
    mount = tmp_path / "mount"
    assert hp.clone(tmp_path / "a.hmpack", mount).digest == packed.digest == check_mount(mount)
    again = hp.hydrate(SOURCES[name], mount)
    assert (again.loaded, again.removed, again.skipped) == (0, 0, packed.records)
    for record in records_of(name):
        if any(map(str.isalnum, record.fact_text)):
            hits = hp.search(record.fact_text[:200], mount, limit=100).results
            assert (record.id in [hit.id for hit in hits]) == is_live(record, NOW)


def words(record):
    """The text, less the spacing and link syntax that a format may have to change."""
    return "".join(filter(str.isalnum, record.fact_text))


def copies_of(record, returned):
    same = [other for other in returned if other.id == record.id]
    return same or [other for other in returned if words(record) and words(other) == words(record)]


def round_trip(name, target, folder, **options):
    # A format's own records are named after their folder or file, so the copy keeps that name.
    out = folder / (SOURCES[name].name if name == target else "out")
    report = hp.export(SOURCES[name], target, out, **options)
    assert report.written + report.withheld == len(records_of(name))
    if not report.written:
        return report, []
    return report, list(hp.read(out, format=target))


@pytest.mark.parametrize("target", WRITERS)
@every_source
def test_the_migration_rules(name, target, tmp_path):
    originals = records_of(name)
    dry = hp.export(SOURCES[name], target, tmp_path / "out", audience="private", dry_run=True)
    assert list(tmp_path.iterdir()) == []
    report, returned = round_trip(name, target, tmp_path, audience="private")
    assert (dry.written, dry.losses) == (report.written, report.losses)

    live = [record for record in originals if is_live(record, NOW)]
    live_again = [record for record in returned if is_live(record, NOW)]
    all_text = " ".join(map(words, live_again))
    missing = [record.id for record in live if words(record) not in all_text]
    dead = sum(report.withheld_for.get(reason, 0) for reason in ("hidden", "expired"))
    assert len(missing) <= report.withheld - dead + report.losses.get("fact_text", 0), missing
    if not (report.losses or report.withheld):
        assert {canonical(record) for record in originals} <= set(map(canonical, returned))

    for record in originals:
        twins = [other for other in originals if words(other) == words(record)]
        for copy in copies_of(record, returned):
            assert not is_live(copy, NOW) or any(is_live(twin, NOW) for twin in twins)
            highest = max(TRUST_TIERS.index(trust_of(twin)) for twin in twins)
            assert TRUST_TIERS.index(trust_of(copy)) <= highest


@pytest.mark.parametrize("target", WRITERS)
@every_source
def test_no_audience_widens_unasked(name, target, tmp_path):
    originals = records_of(name)
    try:
        _, returned = round_trip(name, target, tmp_path)
    except hp.UsageError as error:
        assert "--audience" in str(error)
        assert list(tmp_path.iterdir()) == []
        _, returned = round_trip(name, target, tmp_path, audience="team")
    for record in originals:
        twins = [other for other in originals if words(other) == words(record)]
        widest = max(AUDIENCES.index(audience_of(twin)) for twin in twins)
        for copy in copies_of(record, returned):
            assert AUDIENCES.index(audience_of(copy)) <= widest
