"""The mirror, against a real PostgreSQL server."""

import hashlib
import itertools
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
from base64 import b64encode
from contextlib import closing
from urllib.parse import quote

import peers
import psycopg
import pytest
from hypothesis import given, strategies as st
from servers import Proxy, postgres_server
from support import (
    COMMAND,
    ROOT,
    fact,
    page,
    read_tree,
    run,
    run_json,
    sql,
    write_jsonl,
    write_tree,
)

import hotmem_pack
from hotmem_pack import RefusedError, UsageError
from hotmem_pack.commands.export import restore_store

PASSWORD = "Xylo@Quux/Zork?Plugh&Frob%Wump"
ENCODED = quote(PASSWORD, safe="")
FRAGMENTS = re.findall(r"\w+", PASSWORD)
NOTHING = {"added": 0, "updated": 0, "removed": 0}
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def port():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        with postgres_server("admin", PASSWORD) as port:
            # Whatever is made of a malformed URL, it can lead only to this server.
            patch.setenv("PGHOSTADDR", "127.0.0.1")
            patch.setenv("PGPORT", str(port))
            patch.setenv("PGPASSFILE", f"{os.devnull}/none")
            query(url_of(port, "postgres"), f"CREATE ROLE loader LOGIN PASSWORD '{PASSWORD}'")
            yield port


def url_of(port, database, user="admin", password=ENCODED):
    return f"postgresql://{user}:{password}@127.0.0.1:{port}/{database}"


def new_database(port, options=""):
    """The URL of a new database, as its owner, who is no superuser."""
    name = f"brain{next(NUMBERS)}"
    query(url_of(port, "postgres"), f"CREATE DATABASE {name} OWNER loader {options}")
    return url_of(port, name, "loader")


@pytest.fixture
def url(port):
    return new_database(port)


def as_admin(url):
    return url.replace("loader", "admin", 1)


def query(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def column(url, statement, *values):
    return [row[0] for row in query(url, statement, *values)]


def export(source, url, **options):
    return hotmem_pack.export(source, "postgres", url, **options)


def digest(source, **options):
    return hotmem_pack.inspect(source, **options).digest


def found(url, words):
    return column(url, "SELECT identifier FROM hotmem_pack.search(%s)", words)


def identifiers(url):
    return column(url, "SELECT identifier FROM hotmem_pack.records ORDER BY 1")


def row_versions(url):
    tables = ("records", "links", "attachments")
    return [
        query(url, f"SELECT ctid::text, xmin::text FROM hotmem_pack.{t} ORDER BY 1") for t in tables
    ]


def labelled(name, text=None, namespace="", **info):
    return fact(name, text, namespace=namespace, metadata={"pack": {"v": 1, **info}})


def sql_in_doc():
    text = (ROOT / "docs/formats/postgres.md").read_text()
    return re.findall(r"```sql\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def wiki(tmp_path):
    files = {
        "index.md": '---\nokf_version: "0.2"\n---\n# Trees\n',
        "oak.md": page("Acorns fall near the [elm](elm.md) and the [yew](yew.md).", title="Oak"),
        "elm.md": page("A refund for a late order.", title="Elm"),
        "ash.md": page("Keys spin down.", title="Ash"),
        "map.bin": random.Random(1).randbytes(2_500_000),
        "empty.bin": b"",
    }
    return write_tree(tmp_path / "trees", files)


def test_mount_to_mirror_to_mount_gives_the_same_digest_and_files(url, wiki, tmp_path):
    first = run_json("clone", wiki, tmp_path / "first")
    written = run_json("export", tmp_path / "first", "--to", "postgres", "-o", url)
    assert (written["written"], written["withheld"], written["losses"]) == (6, 0, {})
    second = run_json("clone", url.replace("postgresql:", "postgres:"), tmp_path / "second")
    assert second["digest"] == first["digest"] == digest(wiki)
    assert read_tree(tmp_path / "second/attachments") == read_tree(tmp_path / "first/attachments")
    sizes = column(url, "SELECT length(bytes) FROM hotmem_pack.attachments ORDER BY 1")
    assert (sizes[0], sizes[-2:]) == (0, [1 << 20, 1 << 20])
    hotmem_pack.export(url, "okf", tmp_path / "back")
    assert read_tree(tmp_path / "back") == read_tree(wiki)


def test_a_second_export_writes_nothing(url, wiki):
    assert export(wiki, url).changes == NOTHING | {"added": 6}
    before = row_versions(url)
    assert export(wiki, url).changes == NOTHING
    assert export(wiki, url, settings={"mirror": "true"}).changes == NOTHING
    assert row_versions(url) == before


def test_edits_and_deletions_reach_the_mirror_and_a_mount_made_from_it(url, wiki, tmp_path):
    export(wiki, url)
    hotmem_pack.hydrate(url, tmp_path / "mount")
    links = "SELECT target, r.title FROM hotmem_pack.links LEFT JOIN hotmem_pack.records AS r "
    links += "ON r.id = target_id ORDER BY position"
    assert query(url, links) == [("elm.md", "Elm"), ("yew.md", None)]
    write_tree(wiki, {"oak.md": page("Galls, as on the [ash](ash.md).", title="Oak")})
    (wiki / "map.bin").unlink()
    before = row_versions(url)
    changes = {"added": 0, "updated": 1, "removed": 1}
    assert export(wiki, url, dry_run=True).changes == changes
    assert row_versions(url) == before
    assert export(wiki, url).changes == changes
    assert query(url, links) == [("ash.md", "Ash")]
    assert (found(url, "acorns"), found(url, "galls")) == ([], ["trees/oak.md"])
    assert column(url, "SELECT sum(length(bytes)) FROM hotmem_pack.attachments")[0] < 1000
    report = hotmem_pack.hydrate(url, tmp_path / "mount")
    assert (report.removed, report.digest) == (1, digest(wiki))


def test_a_dry_run_makes_no_schema(url, wiki):
    assert export(wiki, url, dry_run=True).changes["added"] == 6
    assert column(url, "SELECT to_regnamespace('hotmem_pack')") == [None]
    assert b"no mirror" in run("inspect", url, expect=2).stderr


def test_another_folder_of_the_same_name_cannot_erase_the_first(url, wiki, tmp_path):
    export(wiki, url)
    other = write_tree(tmp_path / "other/trees", {"fir.md": page("Cones.")})
    shutil.copy(wiki / "index.md", other)
    refusal = run("export", other, "--to", "postgres", "-o", url, expect=3).stderr
    assert b"--set keep=true" in refusal and digest(url) == digest(wiki)
    assert export(other, url, settings={"keep": "true"}).changes["removed"] == 0
    assert export(other, url, force=True).changes["removed"] == 5
    assert digest(url) == digest(other)


def test_jsonl_removes_nothing_unless_it_is_mirrored(url, wiki, tmp_path):
    export(wiki, url)
    lines = write_jsonl(tmp_path / "a.jsonl", [fact("a"), fact("b")])
    assert export(lines, url).changes == NOTHING | {"added": 2}
    query(url, "UPDATE hotmem_pack.records SET body = 'edited' WHERE id = 'a'")
    report = export(lines, url, settings={"mirror": "true"})
    assert report.changes == {"added": 0, "updated": 1, "removed": 6}
    assert digest(url) == digest(lines)
    assert column(url, "SELECT count(*) FROM hotmem_pack.origins") == [0]
    lines.write_text(json.dumps(fact("a")) + '\n{"id": "b", "fact_te')
    assert export(lines, url, settings={"mirror": "true"}).changes == NOTHING


def test_an_older_record_does_not_replace_a_newer_one(url, tmp_path):
    new = write_jsonl(tmp_path / "new.jsonl", [fact("a", "new", updated_at="2026-02-01")])
    old = write_jsonl(tmp_path / "old.jsonl", [fact("a", "old", updated_at="2026-01-01")])
    export(new, url)
    assert [warning.code for warning in export(old, url).warnings] == ["older"]
    assert digest(url) == digest(new)
    export(old, url, force=True)
    assert digest(url) == digest(old)


def whole(tmp_path, records):
    """A source that has seen all of its origins."""
    mount = tmp_path / f"mount{next(NUMBERS)}"
    hotmem_pack.clone(write_jsonl(tmp_path / "whole.jsonl", records), mount)
    sql(mount, "INSERT INTO pack_origins SELECT DISTINCT origin, 'private', NULL FROM pack_rows")
    sql(mount, "DELETE FROM pack_origins WHERE origin = ''")
    return mount


def test_a_filtered_export_speaks_only_for_its_audience(url, tmp_path):
    team = [labelled(name, origin="o") for name in "abcd"]
    secret = labelled("s", origin="o", audience="private")
    export(whole(tmp_path, [*team, secret]), url)
    assert export(whole(tmp_path, team[1:]), url, audience="team").changes["removed"] == 1
    assert identifiers(url) == ["b", "c", "d", "s"]
    turned = labelled("b", origin="o", audience="private")
    export(whole(tmp_path, [turned, *team[2:]]), url, audience="team")
    assert identifiers(url) == ["c", "d", "s"]


def test_a_record_that_cannot_be_read_is_not_removed(url, tmp_path):
    records = [labelled(name, origin="o") for name in "abc"]
    mount = whole(tmp_path, records)
    export(mount, url)
    with closing(sqlite3.connect(mount / "hotmem.sqlite")) as connection, connection:
        connection.execute("UPDATE memories SET importance = 'high' WHERE id = 'a'")
    report = export(mount, url)
    assert (report.invalid, report.changes) == (1, NOTHING)
    query(url, "UPDATE hotmem_pack.records SET record = '{' WHERE id = 'b'")
    report = hotmem_pack.hydrate(url, whole(tmp_path, records))
    assert (report.invalid, report.removed) == (1, 0)


def test_odd_values_come_back_and_can_be_removed(url, tmp_path):
    vector = {"embedding": b64encode(b"\x00\x00\xc0\x7f\x00\x00\x00\x80").decode()}
    vector |= {"embedding_model": "other-model", "embedding_dim": 2}
    link = {"target": "t\0", "id": "nul\0id", "rel": "r\0", "weight": 1.7976931348623157e308}
    long_id = random.Random(2).randbytes(4000).hex()
    odd = [
        labelled("nul\0id", "a\0b \\u0000 \\N\t\r\n\\.\n", "n\0", origin="o", title="\0"),
        labelled("nul\ufffdid", origin="o", links=[link, {}]),
        labelled(long_id, origin="o", expires_at="0001-01-01T00:00:00Z"),
    ]
    rest = [
        labelled("origin", origin="o\0" + long_id),
        fact("floats", importance=5e-324, metadata={"\0": [1e308, -0.0, 1.0, 1, 2**63, 0.1]}),
        fact("'; DROP TABLE x; --%s", tags=["\0", 1, {"a": None}], updated_at="not a time"),
        fact("vector", **vector),
        *(labelled(name, origin="o") for name in "abc"),
    ]
    source = write_jsonl(tmp_path / "odd.jsonl", odd + rest)
    assert export(source, url).invalid == 0
    there, here = (sorted(run("import", place).stdout.split(b"\n")) for place in (url, source))
    assert there == here and vector["embedding"].encode() in b"".join(there)
    assert export(whole(tmp_path, odd + rest), url).changes == NOTHING
    assert export(whole(tmp_path, rest), url).changes == NOTHING | {"removed": 3}


def test_a_new_vector_is_an_update_and_no_vector_is_not(url, tmp_path):
    def export_with(**fields):
        return export(write_jsonl(tmp_path / "v.jsonl", [fact("v", **fields)]), url).changes

    export_with(embedding="AAAAAA==", embedding_model="m", embedding_dim=1)
    assert export_with(embedding="AACAPw==", embedding_model="m", embedding_dim=1)["updated"] == 1
    assert export_with() == NOTHING
    assert [record.embedding for record in hotmem_pack.read(url)] == [b"\0\0\x80?"]


SCALARS = (
    st.none() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
)
VALUES = st.recursive(SCALARS | st.text(), lambda inner: st.dictionaries(st.text(), inner))
RECORDS = st.fixed_dictionaries(
    {"id": st.text(min_size=1), "identifier": st.text(), "fact_text": st.text(min_size=1)},
    optional={
        "namespace": st.text(),
        "tags": st.lists(VALUES, max_size=2),
        "provenance": st.dictionaries(st.text(), VALUES, max_size=2),
        "ttl_seconds": st.integers(-(2**62), 2**62),
        "created_at": st.datetimes().map(str),
        "updated_at": st.text() | st.datetimes().map(str),
    },
)


def test_any_records_give_their_digest_back(url, tmp_path):
    @given(st.lists(RECORDS, min_size=1, max_size=5, unique_by=lambda record: record["id"]))
    def check(records):
        source = write_jsonl(tmp_path / "any.jsonl", records)
        assert export(source, url, settings={"mirror": "true"}).invalid == 0
        assert digest(url) == digest(source)

    check()


def test_search_finds_live_records_by_plain_words(url, tmp_path):
    records = [
        labelled("title", "Something else.", title="Refund of late orders"),
        fact("text", "We refund a late order. See <billing> in docs/ledger.md, or C++."),
        fact("cjk", "梨は冷やすと甘いです"),
        fact("russian", "Груши слаще в холоде", tags=["fruit"]),
        labelled("revoked", "refund late order", status="revoked"),
        labelled("expired", "refund late order", expires_at="2001-01-01T00:00:00Z"),
    ]
    export(write_jsonl(tmp_path / "s.jsonl", records), url)
    assert column(url, sql_in_doc()[0]) == ["title", "text"]
    assert found(url, "billing ledger") == found(url, 'C++ "see') == ["text"]
    assert found(url, "冷やす") == ["cjk"]
    assert found(url, "груши fruit") == ["russian"]
    assert found(url, "a-b: NOT !(") == []


def test_huge_pages_load_and_are_found(url, tmp_path):
    han = [chr(code) for code in (*range(0x4E00, 0x9FFF), *range(0x20000, 0x2A6DF))]
    records = [
        fact("long", "the same old words " * 300_000 + "needle"),
        fact("varied", "first " + " ".join(f"w{n:x}-q{n}" for n in range(300_000))),
        fact("han", "".join(han) * 2),
        fact("han-short", "".join(han)[-62_000:]),
        fact("one-word", "x" * 3_000_000),
        labelled("title", title=" ".join(f"t{n}" for n in range(300_000))),
    ]
    source = write_jsonl(tmp_path / "huge.jsonl", records)
    warned = {warning.where for warning in export(source, url).warnings}
    assert warned == {"varied", "han", "one-word", "title"}
    assert (found(url, "needle"), found(url, "first")) == (["long"], ["varied"])
    assert digest(url) == digest(source)


def test_tables_of_others_are_left_alone(url, wiki):
    query(url, "CREATE TABLE records (note text); INSERT INTO records VALUES ('mine')")
    query(url, "CREATE SCHEMA hotmem_pack; CREATE TABLE hotmem_pack.mirror AS SELECT 1 AS version")
    with pytest.raises(UsageError, match="not a mirror's"):
        export(wiki, url, force=True)
    assert query(url, "SELECT * FROM hotmem_pack.mirror") == [(1,)]
    query(url, "DROP TABLE hotmem_pack.mirror")
    export(wiki, url)
    query(
        url,
        "CREATE TABLE hotmem_pack.stars (id text REFERENCES hotmem_pack.records ON DELETE CASCADE);"
        "INSERT INTO hotmem_pack.stars SELECT id FROM hotmem_pack.records WHERE title = 'Ash'",
    )
    write_tree(wiki, {"ash.md": page("Changed.")})
    assert export(wiki, url, force=True, settings={"mirror": "true"}).changes["updated"] == 1
    assert len(query(url, "TABLE hotmem_pack.stars")) == 1
    assert query(url, "TABLE records") == [("mine",)]


def test_a_dropped_mirror_is_rebuilt_and_a_newer_one_refused(url, wiki):
    export(wiki, url)
    query(url, "UPDATE hotmem_pack.mirror SET hotmem_pack_version = 2")
    for attempt in (lambda: export(wiki, url), lambda: digest(url)):
        with pytest.raises(RefusedError, match="upgrade"):
            attempt()
    query(url, "DROP SCHEMA hotmem_pack CASCADE")
    export(wiki, url)
    assert digest(url) == digest(wiki)


def test_bad_usage_is_refused(port, url, wiki, tmp_path):
    latin = new_database(port, "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    for source, output, settings, message in [
        (wiki, latin, {}, "UTF8"),
        (wiki, tmp_path / "file", {}, "takes a URL"),
        (wiki, url, {"mirror": "maybe"}, "true or false"),
        (wiki, url, {"mirror": "true", "keep": "true"}, "pick one"),
        (url, url, {}, "is the source"),
    ]:
        with pytest.raises(UsageError, match=message):
            export(source, output, settings=settings)


def test_a_damaged_attachment_is_refused(url, wiki, tmp_path):
    export(wiki, url)
    query(url, "DELETE FROM hotmem_pack.attachments WHERE part = 1")
    assert b"checksum" in run("clone", url, tmp_path / "mount", expect=3).stderr
    assert not (tmp_path / "mount").exists()


def test_two_first_exports_at_once_both_succeed(url, wiki):
    command = [*COMMAND, "export", wiki, "--to", "postgres", "-o", url]
    processes = [subprocess.Popen(command) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert digest(url) == digest(wiki)


@pytest.mark.parametrize("limit", [4_000, 300_000, 2_000_000])
def test_a_cut_connection_changes_nothing(port, url, wiki, tmp_path, limit):
    small = write_jsonl(tmp_path / "small.jsonl", [fact("a")])
    many = write_jsonl(tmp_path / "many.jsonl", [fact(f"m{n}", "word " * 80) for n in range(1000)])
    export(small, url)
    hotmem_pack.clone(small, tmp_path / "mount")
    with Proxy(port) as proxy:
        through = url.replace(f":{port}/", f":{proxy.port}/")
        proxy.reset(up=limit)
        error = run("export", many, wiki, "--to", "postgres", "-o", through, expect=2).stderr
        assert proxy.cuts and b"connection" in error and error.count(b"\n") == 1
        assert digest(url) == digest(small)
        export([many, wiki], url)
        proxy.reset(down=limit)
        error = run("hydrate", through, "--mount", tmp_path / "mount", expect=2).stderr
        assert proxy.cuts and b"connection" in error and error.count(b"\n") == 1
        assert digest(tmp_path / "mount") == digest(small)


@pytest.fixture
def company(url, tmp_path):
    """A mirror with a linked, file-backed record for each of two namespaces and three audiences."""
    names = list(itertools.product(("support", "sales"), ("private", "team", "public")))
    records, files = [], {}
    for namespace, audience in names:
        name = f"{namespace}-{audience}"
        checksum = hashlib.sha256(name.encode()).hexdigest()
        info = {"origin": "o", "audience": audience, "links": [{"target": name}]}
        file = {"memory_type": "file", "source_uri": name, "byte_length": len(name)}
        records.append(labelled(name, "plan", namespace, **info) | file)
        records[-1]["source_checksum"] = checksum
        files[f"attachments/{checksum}"] = name
    mount = write_tree(whole(tmp_path, records), files)
    export(mount, url)
    return mount


def seen_by(url):
    """What a role sees, which must be the same by every road."""
    bytes_ = "SELECT convert_from(bytes, 'UTF8') FROM hotmem_pack.attachments ORDER BY 1"
    names = identifiers(url)
    assert column(url, "SELECT target FROM hotmem_pack.links ORDER BY 1") == names
    assert column(url, bytes_) == sorted(found(url, "plan")) == names
    assert sorted(record.id for record in hotmem_pack.read(url)) == names
    return names


def test_a_grant_alone_shows_no_private_record(url, company):
    query(
        as_admin(url), f"CREATE ROLE analyst LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data"
    )
    visible = ["sales-public", "sales-team", "support-public", "support-team"]
    assert seen_by(url.replace("loader", "analyst")) == visible
    assert len(seen_by(url)) == 6


def test_the_row_security_recipe_in_the_docs(url, company, tmp_path):
    for statements in sql_in_doc()[1:]:
        query(as_admin(url), statements)
    bot = url.replace(f"loader:{ENCODED}", "support_bot:change-me")
    visible = ["sales-public", "support-public", "support-team"]
    assert seen_by(bot) == visible
    export(company, url, settings={"mirror": "true"})
    assert seen_by(bot) == visible
    with pytest.raises(UsageError, match="owner"):
        export(company, bot)
    report = hotmem_pack.hydrate(bot, company, force=True)
    assert (report.removed, [warning.code for warning in report.warnings]) == (0, ["partial-view"])
    assert hotmem_pack.hydrate(bot, company, mirror=True).removed == 3


def assert_no_password(*outputs):
    for output in outputs:
        assert not [part for part in FRAGMENTS if part.lower().encode() in output.lower()], output


@pytest.mark.parametrize(
    "template",
    [
        "loader:{wrong}@{host}/postgres",
        "loader:{right}@{host}/absent",
        "loader:{raw}@{host}/postgres",
        "loader:Xylo@Quux@{host}/postgres",
        "loader:Xylo/Quux@{host}/postgres",
        "loader:Xylo?Quux@{host}/postgres",
        "loader:Xylo%Quux@{host}/postgres",
        "loader:Xylo%ffQuux@{host}/postgres",
        "loader:Xylo#Quux@{host}/postgres",
        "loader:Xylo Quux@{host}/postgres",
        "loader:Xylo@[{host}/postgres",
        "Xylo:Xylo@{host}/postgres",
        "{host}/postgres?user=loader&password={wrong}",
        "{host}/postgres?user=loader&password={raw}",
        "{host}/postgres?user=loader&password=Xylo@Quux",
        "{host}/postgres?user=loader&password=Xylo&Quux",
        "{host}/postgres?user=loader&password=Xylo&Quux=Zork",
        "{host}/postgres?user=loader&password={right}&sslmode=odd",
        "{host}?password=Xylo@Quux",
        "{host}/postgres&password=Xylo",
    ],
)
def test_no_failure_shows_the_password(port, tmp_path, template):
    values = {"host": f"127.0.0.1:{port}", "raw": PASSWORD, "right": ENCODED}
    bad = "postgresql://" + template.format(wrong=ENCODED + "x", **values)
    source = write_jsonl(tmp_path / "a.jsonl", [fact("a")])
    for attempt in (lambda: export(source, bad), lambda: digest(bad)):
        with pytest.raises(UsageError) as failure:
            attempt()
        assert_no_password(str(failure.value).encode())
        assert failure.value.__cause__ is None


def test_no_output_or_package_has_the_password(port, url, wiki, tmp_path):
    in_query = url.replace(f"loader:{ENCODED}@", "") + f"?user=loader&password={ENCODED}"
    for place in (url, in_query):
        results = [run("export", wiki, "--to", "postgres", "-o", place, "--json")]
        query(url, "UPDATE hotmem_pack.records SET record = '{' WHERE title = 'Ash'")
        results += [
            run("pack", place, "-o", tmp_path / "p.hmpack", "--json", expect=1),
            run("import", place, expect=1),
            run("verify", place, "--json", expect=2),
            run("inspect", wiki, place, expect=2),
            run("inspect", place.replace("brain", "absent"), "--json", expect=2),
        ]
        assert_no_password(*(result.stdout + result.stderr for result in results))
        assert_no_password((tmp_path / "p.hmpack").read_bytes()[-4000:])


@pytest.fixture
def amh(url, tmp_path):
    """A store that the real AMH wrote, whose two tables are also copied to the database."""
    store = shutil.copy(peers.SHARED / "real/amh/memory.db", tmp_path)
    with closing(sqlite3.connect(store)) as lite, psycopg.connect(url) as connection:
        for name, definition in lite.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            if name in ("memories", "audit_log"):
                connection.execute(definition)
                with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                    for row in lite.execute(f"SELECT * FROM {name}"):
                        copy.write_row(row)
            else:
                lite.execute(f"DELETE FROM {name}")  # AMH has no principals in PostgreSQL.
        lite.commit()
    return store


def test_amh_tables_read_as_the_same_store_in_sqlite_does(url, amh, tmp_path):
    report = hotmem_pack.hydrate(url, tmp_path / "mount")
    assert report.loaded == column(url, "SELECT count(*) FROM memories")[0] > 5
    assert digest(url) == digest(amh)
    query(url, "DELETE FROM memories WHERE created_at = (SELECT max(created_at) FROM memories)")
    assert hotmem_pack.hydrate(url, tmp_path / "mount").removed == 1


def test_a_mirror_beside_amh_tables_needs_a_choice(url, amh, wiki):
    before = query(url, "TABLE memories")
    export([f"{url}#amh", wiki], url)
    with pytest.raises(UsageError, match="#mirror or #amh"):
        digest(url)
    assert digest(f"{url}#amh") == digest(amh)
    assert hotmem_pack.inspect(f"{url}#mirror").records == len(before) + 6
    assert query(url, "TABLE memories") == before


PLUG_IN = """
from hotmem_pack.record import Record, complete
from hotmem_pack.registry import Format, Match, PostgresTable
def read(source, tables, is_whole):
    return (complete(Record(identifier="n", fact_text=row["text"])) for row in tables["notes"])
FORMAT = Format(
    name="notes", summary="", carries="", tested="description", detect=lambda source: Match.NO,
    postgres_tables=(PostgresTable("notes", ("text",), "text"), PostgresTable("gone", ("a",), "a")),
    postgres_reader="notes:read",
)
"""


def test_a_plug_in_can_declare_its_own_tables(url, amh, tmp_path, monkeypatch):
    files = {
        "notes.py": PLUG_IN,
        "notes-1.dist-info/METADATA": "Name: notes\nVersion: 1\n",
        "notes-1.dist-info/entry_points.txt": "[hotmem_pack.formats]\nnotes = notes:FORMAT\n",
    }
    monkeypatch.setenv("PYTHONPATH", str(write_tree(tmp_path / "site", files)))
    query(url, "CREATE TABLE notes AS SELECT unnest(ARRAY['Two.', 'One.']) AS text")
    assert b"#amh or #notes" in run("import", url, expect=2).stderr
    lines = run("import", f"{url}#notes").stdout.splitlines()
    assert [json.loads(line)["fact_text"] for line in lines] == ["One.", "Two."]


@pytest.mark.parametrize("has_times", [True, False])
def test_an_older_package_does_not_take_the_mirror_back(url, wiki, tmp_path, has_times):
    hotmem_pack.pack(wiki, old := tmp_path / "old.hmpack")
    export(old, url)
    if not has_times:  # As release 0.1 made it.
        query(url, "ALTER TABLE hotmem_pack.origins DROP COLUMN held")
        assert hotmem_pack.inspect(url).digest == hotmem_pack.verify(old).digest
    write_tree(wiki, {"oak.md": page("Mine now.", visibility="private")})
    (wiki / "ash.md").unlink()
    export(wiki, url)
    report = export(old, url)
    assert ([p.code for p in report.problems], report.changes) == (["older-copy"], NOTHING)
    assert hotmem_pack.inspect(url).digest == hotmem_pack.inspect(wiki).digest
    assert [*hotmem_pack.inspect(url).as_of.values()] > [*hotmem_pack.inspect(old).as_of.values()]
    export(old, url, rewind=True)
    assert hotmem_pack.inspect(url).digest == hotmem_pack.verify(old).digest


def test_a_teams_mirror_has_nothing_private(url, wiki, tmp_path):
    write_tree(
        wiki, {"wombat.md": page("wombat <img src=a.png>", private="true"), "a.png": b"wombat"}
    )
    home = write_tree(tmp_path / "wombat-bot", {"memories/MEMORY.md": "wombat"})
    export([wiki, home], url, audience="team")
    assert query(url, "SELECT count(*) FROM hotmem_pack.attachments WHERE bytes = 'wombat'") == [
        (0,)
    ]
    for table in ("records", "links", "origins"):
        rows = query(url, f"SELECT t::text FROM hotmem_pack.{table} AS t")
        assert rows and "wombat" not in str(rows)


def test_a_selection_changes_only_its_own_records(url, tmp_path):
    pages = {f"{name}.md": name for name in "abcdef"}
    folder = write_tree(tmp_path / "pages", pages)
    export(folder, url)
    write_tree(folder, {"a.md": "edited", "c.md": "edited"})
    for name in ("b.md", "d.md"):
        (folder / name).unlink()
    changes = export(folder, url, select="path=[ab].md").changes
    assert changes == NOTHING | {"updated": 1, "removed": 1}
    bodies = column(url, "SELECT body FROM hotmem_pack.records ORDER BY 1")
    assert bodies == ["c", "d", "e", "edited", "f"]


def test_restore_undoes_later_changes(url, tmp_path):
    export([fact("a"), fact("b"), fact("c", promotion_state="ARCHIVED")], url)
    hotmem_pack.pack(url, before := tmp_path / "before.hmpack")
    export([fact("a", "Bad."), fact("new"), fact("other")], url)
    query(url, "DELETE FROM hotmem_pack.records WHERE id = 'b'")
    assert restore_store(before, "postgres", url, select="id=new").changes == NOTHING | {
        "removed": 1
    }
    report = restore_store(before, "postgres", url)
    assert (report.changes, report.losses) == (dict.fromkeys(NOTHING, 1), {})
    assert digest(url) == digest(before)
