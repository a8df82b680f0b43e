"""CSV, JSON and Parquet: rows as records, and records as rows."""

import csv
import gzip
import io
import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow
import pytest
from hypothesis import given, settings, strategies as st
from pyarrow import parquet
from strategies import record_sets
from support import SAMPLES, codes, fact, run, run_json, sql, write_jsonl, write_tree

import hotmem_pack as hp
from hotmem_pack.lifecycle import audience_of, is_live, status_of, trust_of
from hotmem_pack.record import content_hash

NOW = datetime.now(UTC)
TABLES = {name: next((SAMPLES / name).iterdir()) for name in ("csv", "json", "parquet")}
every_format = pytest.mark.parametrize("kind", TABLES)
CLEAN = (
    "id,text,created_at,importance,private,area\n"
    '1,"Größe zählt, auch im Café",2026-03-14,0.8,false,12.5\n'
    '2,"Zwei\nZeilen; ein ""Wort""",2026-04-02,0.25,true,3\n'
)
GERMAN = (
    "id;text;created_at;importance;private;area\r\n"
    "1;Größe zählt, auch im Café;14.03.2026;0,8;FALSCH;12,5\r\n"
    '2;"Zwei\nZeilen; ein ""Wort""";02.04.2026;0,25;WAHR;3\r\n'
)


@pytest.fixture
def put(tmp_path):
    def put(content, name="notes.csv"):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        return write_tree(tmp_path, {name: content}) / name

    return put


def read(source, **options):
    report = hp.Report()
    return list(hp.read(source, report=report, **options)), report


def texts(source, **options):
    return [record.fact_text for record in read(source, **options)[0]]


def lines_of(notices):
    return [int(notice.where.rpartition(":")[2]) for notice in notices]


def load(path):
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    text = path.read_bytes().decode("utf-8-sig")
    return (
        json.loads(text) if path.suffix == ".json" else list(csv.DictReader(io.StringIO(text, "")))
    )


def save(path, rows):
    names = list({name: None for row in rows for name in row})
    if path.suffix == ".parquet":
        parquet.write_table(pyarrow.table({n: [row.get(n) for row in rows] for n in names}), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows))
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, names)
            writer.writeheader()
            writer.writerows(rows)
    return path


@every_format
def test_usual_names_in_any_case_and_other_columns_as_metadata(kind, tmp_path):
    row = {"ID": "7", "Memory": "Tea.", "Created At": "2026-01-02", "TAGS": "a; b", "userId": "ada"}
    row |= {"Title": "Drinks", "Embedding": "[0.5, 1]", "Room": "east"}
    (record,) = hp.read(save(tmp_path / f"t.{kind}", [row]))
    assert (record.id, record.fact_text, record.created_at) == (f"t.{kind}:7", "Tea.", "2026-01-02")
    assert (record.tags, record.identifier, record.pack["title"]) == (["a", "b"], "ada", "Drinks")
    assert (record.embedding_dim, record.has_foreign_vector) == (2, True)
    assert record.metadata.keys() == {"pack", "Room", "userId"}


@every_format
def test_map_names_other_columns_and_mistakes_list_them(kind, tmp_path):
    table = save(
        tmp_path / f"t.{kind}", [{"Frage": "Wann?", "Antwort": "Um sechs.", "Geheim": "ja"}]
    )
    assert b"'Frage', 'Antwort', 'Geheim'" in run("import", table, expect=2).stderr
    terms = ["text=antwort", "title=Frage", "private=Geheim"]
    for mapped in (terms, dict(term.split("=") for term in terms)):
        (record,) = hp.read(table, map=mapped)
        assert (record.fact_text, record.pack["title"]) == ("Um sechs.", "Wann?")
        assert audience_of(record) == "private"
    for term, message in [
        ("private=Gehiem", "no column 'Gehiem'"),
        ("txt=a", "no field"),
        ("a", "="),
    ]:
        with pytest.raises(hp.UsageError, match=message):
            read(table, map=["text=Antwort", term])


@pytest.mark.parametrize("option", ["--map=text=a", "--dates=day-first"])
def test_a_table_option_is_an_error_where_no_source_is_a_table(option, tmp_path):
    hp.pack(SAMPLES / "okf", tmp_path / "a.hmpack")
    for command in (
        "import a.hmpack",
        "pack a.hmpack -o b.hmpack",
        "pack a.hmpack --since a.hmpack -o b.hmpack",
        "hydrate a.hmpack -m m",
        "clone a.hmpack m",
        "export a.hmpack --to csv -o b.csv",
        "inspect a.hmpack",
        "check a.hmpack",
        "list a.hmpack",
        "diff a.hmpack a.hmpack",
    ):
        assert b"is for tables" in run(*command.split(), option, expect=2, cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.hmpack"]


def test_a_mount_remembers_the_map_of_its_tables_and_is_compared_with_it(put, tmp_path):
    table, mount = put("Antwort,n\nUm sechs.,1\n"), tmp_path / "mount"
    run("hydrate", table, "-m", mount, "--map", "text=Antwort", "--dates", "day-first")
    run("diff", table, mount, "--map", "text=Antwort")
    run("diff", mount, table, "--map", "text=Antwort")
    hp.hydrate([table, SAMPLES / "okf"], mount, map="text=Antwort")
    rows = sql(mount, "SELECT source FROM pack_sources")
    maps = [json.loads(row).get("options", {}).get("map") for (row,) in rows]
    assert sorted(maps, key=bool) == [None, {"text": "Antwort"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.csv", CLEAN.encode("utf-8-sig")),
        ("notes.CSV", GERMAN.encode("cp1252")),
        ("notes.csv", "sep=;\r\n" + GERMAN),
        ("notes.csv", "Notes;;;;;\r\nExported;today;;;;\r\n;;;;;\r\n" + GERMAN + ";;;;;\r\n"),
        ("notes.csv", GERMAN.replace("\r\n", ";;\r\n")),
        ("notes.csv", GERMAN.replace("\r\n", ";\r\n").replace("area;", "area")),
        ("notes.csv", ";" + GERMAN.replace("\r\n", "\r;")),
        ("notes.csv", "```csv\n" + CLEAN + "```\n"),
        ("notes.csv", CLEAN.replace("2026-03-14", "14/03/2026").replace("2026-04-02", "2/4/2026")),
        ("notes.csv", CLEAN.replace("2026-03-14", "3/14/26").replace("2026-04-02", "4/2/26")),
        ("notes.csv", CLEAN.replace("2026-03-14", "46095").replace("0.8", "80%")),
        ("notes.txt", re.sub(";(?! )", "\t", GERMAN).encode("utf-16")),
        ("notes.txt", re.sub(";(?! )", "\t", GERMAN)),
        ("notes (1).csv", CLEAN),
        ("notes.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
    ],
    ids=lambda value: "",
)
def test_a_csv_as_people_save_it_reads_as_a_clean_one(name, content, put):
    expected = list(hp.read(put(CLEAN, "clean/notes.csv")))
    assert (expected[0].importance, expected[0].metadata["area"]) == (0.8, 12.5)
    assert list(hp.read(put(content, name))) == expected


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Příliš žluťoučký kůň"),
        ("cp1251", "Склад открыт с шести"),
        ("cp1252", "It’s £5 for Zoë"),
        ("cp932", "冷蔵品のラベルは青です。"),
        ("cp949", "창고는 여섯 시에 엽니다"),
        ("gbk", "仓库每天早上六点开门"),
        ("utf-8", "Zoë\0 pays"),
    ],
)
def test_a_code_page_is_read_and_named_however_late_it_shows(encoding, text, put):
    rows = "".join(f"{number},{'plain ' * 50}\n" for number in range(1000))
    records, report = read(put(f"id,text\n{rows}last,{text}\n".encode(encoding)))
    assert records[-1].fact_text == text
    assert codes(report.warnings) == ["encoding"] * (encoding != "utf-8")


def test_a_stray_byte_costs_its_row_or_the_guess_that_it_causes_is_named(put):
    records, report = read(put(b"text\n" + "é\n".encode() * 500 + b"\xff\nlast\n"))
    assert (len(records), lines_of(report.problems), report.warnings) == (501, [502], [])
    assert codes(read(put(b"text\n\xc3\xa9\n\xff\nlast\n"))[1].warnings) == ["encoding"]


def test_one_column_keeps_its_commas_and_a_cell_is_not_taken_for_the_header(put):
    assert texts(put('text\nHello, world\nnote\n"a; b"\n')) == ["Hello, world", "note", "a; b"]
    with pytest.raises(hp.UsageError, match="'Art', 'Inhalt'"):
        read(put("Art,Inhalt\nfact,Tea\nnote,Coffee\n"))


def test_cells_are_typed_only_where_nothing_is_lost(put):
    (record,) = hp.read(put("text\ta\tb\tc\td\ta\t\nx\t007\t1.10\t1,234\t-3\tVRAI\tloose\n"))
    del record.metadata["pack"]
    expected = {"a": "007", "b": "1.10", "c": "1,234", "d": -3, "a.1": True, "column 7": "loose"}
    assert record.metadata == expected


def test_a_date_that_could_be_read_both_ways_is_named_with_a_way_to_settle_it(put):
    table = put("text,created,expires\na,01/02/2026,\nb,,03/04/2099\n")
    (first, second), report = read(table)
    assert (first.created_at, first.metadata["created"]) == (None, "01/02/2026")
    assert not is_live(second, NOW)
    assert lines_of(report.warnings) == [2, 3] and "--dates" in report.warnings[0].message
    (first, second), report = read(table, dates="month-first")
    assert (first.created_at, second.pack["expires_at"]) == ("2026-01-02", "2099-03-04")
    assert is_live(second, NOW) and not report.warnings


@every_format
@pytest.mark.parametrize(
    ("cells", "audience", "live"),
    [
        ({"Visibility": "Private"}, "private", True),
        ({"is_private": "WAHR"}, "private", True),
        ({"Private": "x"}, "private", True),
        ({"private": "no", "audience": "developers"}, "team", True),
        ({"audience": "public", "confidential": True}, "private", True),
        ({"visibility": "only me"}, "private", True),
        ({"metadata.visibility": "private"}, "private", True),
        ({"is_public": False}, "private", True),
        ({"audience": "public"}, "public", True),
        ({"extra": '{"a": {"visibility": "private"}}'}, "private", True),
        ({"metadata": "{'private': True}"}, "private", True),
        ({"metadata": '{"pack": {"audience": "private", "status": "revoked"}}'}, "private", False),
        ({"Status": "Deleted"}, "team", False),
        ({"status": "open", "deleted_at": "NULL", "expires": "never"}, "team", True),
        ({"status": "active", "deleted_at": "2026-01-01"}, "team", False),
        ({"active": 0}, "team", False),
        ({"Expiry Date": "2020-01-01"}, "team", False),
        ({"expires_at": "2999-01-01"}, "team", True),
        ({"expires_at": "2999-01-01", "valid_until": "2020-01-01"}, "team", False),
        ({"expires_at": "next spring"}, "team", False),
        ({"ttl_seconds": 60, "created_at": "2020-01-01"}, "team", False),
    ],
    ids=str,
)
def test_labels_in_columns_count_with_or_without_the_carried_record(
    kind, cells, audience, live, tmp_path
):
    table = save(tmp_path / f"t.{kind}", [{"text": "a", **cells}])
    hp.export(table, kind, tmp_path / f"plain.{kind}", settings={"carry": "false"})
    for source in (table, tmp_path / f"plain.{kind}"):
        (record,), report = read(source)
        assert (audience_of(record), is_live(record, NOW)) == (audience, live)
        assert ("unclear-expiry" in codes(report.warnings)) == ("next spring" in cells.values())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "CONFIDENTIAL\n\nid,text\n1,a\n"),
        ("a.csv", "# visibility: private\nid,text\n1,a\n"),
        ("a.json", {"memories": ["a"], "private": True}),
    ],
)
def test_a_label_on_the_whole_table_counts(name, content, put):
    assert [audience_of(record) for record in hp.read(put(content, name))] == ["private"]


@every_format
def test_a_mount_follows_a_table_that_has_no_ids(kind, tmp_path):
    rows = [{"text": text, "private": False} for text in ("a", "b", "b", "c", "d", "e")]
    table, mount = save(tmp_path / f"t.{kind}", rows), tmp_path / "mount"
    assert hp.hydrate(table, mount, audience="team").loaded == 6
    report = hp.hydrate(
        save(table, [rows[0] | {"text": "new"}, *rows[::-1]]), mount, audience="team"
    )
    assert (report.loaded, report.removed) == (1, 0)
    hp.hydrate(save(table, [rows[0] | {"private": True}, *rows[1:]]), mount, audience="team")
    assert sorted(texts(mount)) == ["b", "b", "c", "d", "e"]


def test_the_ids_of_different_tables_do_not_collide(put, tmp_path):
    mount = tmp_path / "mount"
    for name in ("a.2025.csv", "a.2026.csv", "b.csv"):
        hp.hydrate(put(f"id,text\n1,{name}\n", name), mount)
    hp.hydrate(put([{"id": 1, "text": "b.json"}], "b.json"), mount)
    for text in (b"one stream", b"another"):
        run("hydrate", "-", "-m", mount, stdin=b"id,text\n1," + text)
    assert len(texts(mount)) == 6


def test_a_uuid_is_kept_and_a_repeated_id_loses_nothing(put):
    uuid = "0b9f6a52-3c1d-4e8a-9d27-5f4e1c7a8b30"
    records, report = read(put(f"id,text\n{uuid},a\n1,b\n1,c\n1.0,c\n"))
    assert records[0].id == uuid and len({record.id for record in records}) == 4
    assert (codes(report.warnings), lines_of(report.warnings)) == (["repeated-id"] * 2, [4, 5])


@pytest.mark.parametrize("bad", ['2,"open,no', '2,"b" c,no', "2,b, c,", "2,b", "2,,no"])
@pytest.mark.parametrize("last", ["4,d,no", '4,"d",no'])
def test_a_bad_row_costs_only_itself_and_stays_in_a_mount(bad, last, put, tmp_path):
    table = "id,text,private\n1,a,no\n{}\n3,c,no\n{}\n"
    hp.hydrate(put(table.format("2,b,no", last)), tmp_path / "mount")
    assert texts(put(table.format(bad, last))) == ["a", "c", "d"]
    report = hp.hydrate(tmp_path / "notes.csv", tmp_path / "mount")
    assert (lines_of(report.problems), report.removed) == ([3], 0)


def test_no_piece_of_a_broken_private_row_is_shared(put):
    for row in ('"my pay\nis low" now,true', "my pay\nis low,true"):
        assert texts(put(f"text,private\nopen,false\n{row}\n"), audience="team") == ["open"]


def test_a_file_of_open_quotes_is_refused(put):
    with pytest.raises(hp.RefusedError, match="too many quotes"):
        read(put("text,b\n" + 'a","b\n' * 20_000))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '["a", "b"]'),
        ("a.json", '[{"text": "a"}, {"n": 1, "Content": "b"}]'),
        ("a.json", '{"facts": [\n{"text": "a"},\n{"text": "b"}], "count": 2}'),
        ("a.json", '{"message": "ok", "users": [{"n": 1}], "data": [{"text": "a"}, "b"]}'),
        ("a.json", '\ufeff{"memories": ["a", "b"]}'),
        ("a.json", '{"text": "a"}\n{"text": "b"}\n'),
        ("a.jsonl", '{"text": "a", "tags": ["x"]}\n\n{"text": "b"}'),
        ("a.jsonl.gz", gzip.compress(b'{"text": "a"}\n{"text": "b"}\n', mtime=0)),
    ],
    ids=lambda value: "",
)
def test_the_shapes_of_json(name, content, put):
    assert texts(put(content, name)) == ["a", "b"]


def test_a_bad_json_item_is_named_by_its_number(put):
    records, report = read(put([{"n": 1}, "a", 7, {"text": ["b"]}, {"text": "c"}], "a.json"))
    assert ([r.fact_text for r in records], lines_of(report.problems)) == (["a", "c"], [1, 3, 4])
    records, report = read(put('# my notes\n{"text": "a"}\n', "a.jsonl"))
    assert ([r.fact_text for r in records], lines_of(report.problems)) == (["a"], [1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"name": "pkg", "files": ["dist"]}', "no array of objects"),
        ('{"text": {"0": "a"}}', "orient"),
        ('{"a": [{"text": "a"}], "b": [{"text": "b"}]}', "'a', 'b'"),
        ('["a", "b', "JSON|cut short"),
        ("[]", "no records"),
        ('["a"]'.encode("utf-16"), "UTF-16"),
    ],
)
def test_json_that_is_no_table_is_a_clear_error(content, message, put):
    with pytest.raises(hp.PackError, match=message):
        read(put(content, "a.json"))


def test_an_array_of_hotmem_records_reads_as_those_records(put):
    records = list(hp.read(SAMPLES / "jsonl/memories.jsonl"))
    assert list(hp.read(put([record.to_dict() for record in records], "a.json"))) == records


def test_prose_is_not_taken_for_a_table(put):
    for name, content in [("a.txt", "Note\tbuy milk\n"), ("a.md", "id,text\n1,a\n")]:
        try:
            assert hp.inspect(put(content, name)).format not in TABLES
        except hp.UsageError as error:
            assert "in no format" in str(error)


def test_parquet_types_become_json_values_and_damage_is_refused(tmp_path):
    times = pyarrow.array([1_767_261_600_123_456_789], pyarrow.timestamp("ns", "Asia/Tokyo"))
    labels = pyarrow.array([[("private", "true")]], pyarrow.map_("string", "string"))
    columns = {"text": [b"a"], "created_at": times, "day": [date(2026, 1, 2)], "n": [float("nan")]}
    table = pyarrow.table(columns | {"price": [Decimal("1.10")], "metadata": labels})
    parquet.write_table(table, path := tmp_path / "a.parquet")
    (record,) = hp.read(path)
    assert (record.fact_text, record.created_at) == ("a", "2026-01-01T10:00:00.123456Z")
    assert record.metadata.pop("pack")["audience"] == "private"
    assert record.metadata == {"day": "2026-01-02", "price": "1.10", "private": "true"}
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(hp.RefusedError, match="cannot be read as Parquet"):
        read(path)


@every_format
@settings(derandomize=True)
@given(records=record_sets)
def test_any_records_return_though_another_program_saves_the_table(kind, records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    expected = [r.to_dict() for r in hp.read(write_jsonl(folder / "a.jsonl", records))]
    hp.export(folder / "a.jsonl", kind, table := folder / f"b.{kind}")
    assert [r.to_dict() for r in hp.read(table)] == expected
    save(table, [dict(reversed(row.items())) for row in load(table)])
    assert [r.to_dict() for r in hp.read(table)] == expected


FORMULAS = st.text("=+-@'\" \t\r\n;,(|a1＝", min_size=1, max_size=8)


@settings(derandomize=True)
@given(text=FORMULAS, name=FORMULAS)
def test_text_never_becomes_a_formula_and_reads_back_exactly(text, name, tmp_path_factory):
    folder = tmp_path_factory.mktemp("formula")
    source = save(folder / "a.json", [{"n": "1", "text": text, name: text}])
    hp.export(source, "csv", folder / "b.csv")
    assert list(hp.read(folder / "b.csv")) == list(hp.read(source))
    for separator in ",;\t":
        formula = r"\s*[-+@=＝](?!1+$)" if separator == "," else r" *(=(?!=)|[-+@]a+[(|])"
        written = io.StringIO((folder / "b.csv").read_bytes().decode("utf-8-sig"), "")
        cells = [cell for row in csv.reader(written, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if re.match(formula, cell)]


@every_format
@pytest.mark.parametrize("source", TABLES)
def test_a_table_comes_out_with_its_own_columns(source, kind, tmp_path):
    hp.hydrate(TABLES[source], tmp_path / "mount")
    hp.export(tmp_path / "mount", kind, table := tmp_path / f"out.{kind}")
    own = list({name: None for row in load(TABLES[source]) for name in row})
    assert {name for row in load(table) for name in row} == {*own, "hotmem"}
    save(table, [dict(reversed(row.items())) for row in load(table)])
    assert hp.inspect(table).digest == hp.inspect(TABLES[source]).digest
    if kind != "json":
        save(table, [{name.upper(): cell for name, cell in row.items()} for row in load(table)])
        assert hp.inspect(table).digest == hp.inspect(TABLES[source]).digest


def test_a_parquet_column_of_mixed_or_huge_values_loses_nothing(tmp_path):
    cells = [(1, 2**53 + 1, 2**62, 2**70), ("a", 0.5, 1, 1)]
    rows = [{"text": "a", **dict(zip("wxyz", row, strict=True))} for row in cells]
    hp.export(source := write_jsonl(tmp_path / "a.jsonl", rows), "parquet", tmp_path / "b.parquet")
    assert list(hp.read(tmp_path / "b.parquet")) == list(hp.read(source))
    assert load(tmp_path / "b.parquet")[0]["y"] == 2**62


def test_without_the_carried_record_a_csv_comes_out_as_it_went_in(tmp_path):
    report = run_json(
        "export", TABLES["csv"], "--to=csv", "-o", tmp_path / "a.csv", "--set=carry=false"
    )
    assert load(tmp_path / "a.csv") == load(TABLES["csv"])
    assert report["losses"] == {"pack.origin": 5}


def test_columns_that_cannot_show_a_label_give_way_to_the_usual_ones(put, tmp_path):
    hp.export(put("Note,n\na,1\n", ".claude/a.csv"), "csv", tmp_path / "out.csv")
    (row,) = load(tmp_path / "out.csv")
    assert (row["text"], row["audience"], row["metadata"]) == ("a", "private", '{"n":1}')


@every_format
def test_edits_in_the_columns_are_applied(kind, tmp_path):
    vector = {"embedding": "AAAAPwAAgD4=", "embedding_dim": 2, "embedding_model": "m"}
    info = {"pack": {"v": 1, "trust": "human"}, "source": "old", "turn": 1}
    facts = [fact(name, metadata=info, **vector) for name in ("a", "b", "c", "d", "007")]
    hp.export(write_jsonl(tmp_path / "a.jsonl", facts), kind, table := tmp_path / f"b.{kind}")
    rows = load(table)
    rows[0]["text"] = "Changed."
    rows[1] |= {"audience": "private", "status": "revoked", "title": "B", "owner": "Ada"}
    rows[2]["metadata"] = '{"source": "new", "pack": {"v": 1, "origin": "other"}}'
    rows[3]["identifier"], rows[4]["id"] = "other", "7"
    rows += [rows[3] | {"id": "e"}, {"text": "Added."}]
    a, b, c, d, unedited, copy, added = hp.read(save(table, rows))
    assert (a.fact_text, trust_of(a), a.embedding) == ("Changed.", "unverified", None)
    assert (audience_of(b), status_of(b), b.pack["title"]) == ("private", "revoked", "B")
    assert (b.metadata["owner"], trust_of(b), b.embedding_model) == ("Ada", "human", "m")
    assert (c.metadata["source"], "turn" in c.metadata, c.pack) == ("new", False, info["pack"])
    assert (d.identifier, d.content_hash) == ("other", content_hash(d))
    assert unedited == list(hp.read(tmp_path / "a.jsonl"))[4]
    assert (copy.id, added.fact_text) == ("e", "Added.")


def test_a_mapped_table_that_was_exported_and_edited_needs_no_map(put, tmp_path):
    table, mount = put("id,Antwort,date\n1,a,2026-03-04\n2,b,\n3,c,\n"), tmp_path / "mount"
    hp.hydrate(table, mount, map={"text": "Antwort"})
    hp.export(mount, "csv", table, force=True)
    first, second, _ = load(table)
    save(
        table, [first | {"date": "3/4/2026"}, second | {"Antwort": "B"}, {"id": 4, "Antwort": "d"}]
    )
    report = hp.hydrate(table, mount)
    assert (report.skipped, report.removed, report.warnings) == (1, 1, [])
    assert sorted(texts(mount)) == ["B", "a", "d"]


def test_a_long_cell_returns_with_a_warning_for_excel(tmp_path):
    report = hp.export([fact("a", "long " * 50_000)], "csv", tmp_path / "a.tsv.gz")
    assert codes(report.warnings) == ["long-cell"]
    assert gzip.decompress((tmp_path / "a.tsv.gz").read_bytes()).startswith(b"\xef\xbb\xbfid\ttext")
    assert texts(tmp_path / "a.tsv.gz") == ["long " * 50_000]


@every_format
@pytest.mark.parametrize("only", [{"audience": "team"}, {"select": "tag=x"}, {}])
def test_an_export_named_as_its_table_removes_rows_only_if_it_was_whole(kind, only, tmp_path):
    rows = [{"id": name, "text": name, "tag": "x", "private": "no"} for name in "abcd"]
    rows[3] |= {"tag": "y", "private": "yes"}
    save(table := tmp_path / f"notes.{kind}", rows)
    hp.hydrate(table, tmp_path / "mount")
    hp.export(table, kind, copy := tmp_path / "copy" / table.name, **only)
    save(copy, load(copy)[:3])
    assert hp.hydrate(copy, tmp_path / "mount").removed == (0 if only else 1)


def test_a_summary_does_not_cost_a_row_its_text(put):
    [record], _ = read(put([{"text": "the text", "fact_summary": "s"}], "a.json"))
    assert (record.fact_text, record.fact_summary) == ("the text", "s")


@pytest.mark.parametrize(
    ("key", "value"),
    [("is_private", True), ("deleted", True), ("status", "archived"), ("expires_at", "2020-01-01")],
)
def test_a_label_counts_inside_metadata_as_in_a_column(put, key, value):
    forms = {"metadata": {key: value}}, {"metadata": json.dumps({key: value})}
    rows = [{"text": "a", **one} for one in (*forms, {f"metadata.{key}": value}, {key: value})]
    states = {(audience_of(one), is_live(one, NOW)) for one in read(put(rows, "a.json"))[0]}
    assert states == {("private", True) if key == "is_private" else ("team", False)}
