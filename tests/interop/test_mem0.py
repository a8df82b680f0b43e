import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import peers
import pytest
from support import ROOT, SAMPLES, read_tree, run_json, sql, write_jsonl, write_tree

import hotmem_pack
from hotmem_pack.lifecycle import audience_of, is_expired, is_live, status_of
from hotmem_pack.record import fingerprint_of

REAL = peers.SHARED / "real" / "mem0"
NOW = datetime.now(UTC)
# Opens the folder in argv[1] as `memory`, with Mem0's mock embedder.
OPEN = """
import json, sys
from mem0 import Memory
from mem0.embeddings.mock import MockEmbeddings
from mem0.utils.factory import EmbedderFactory, LlmFactory
EmbedderFactory.create = lambda *_: MockEmbeddings()
LlmFactory.create = lambda *_: None
store = {"provider": "qdrant", "config": {"path": sys.argv[1] + "/qdrant"}}
memory = Memory.from_config({"vector_store": store, "history_db_path": sys.argv[1] + "/history.db"})
def listed():
    return memory.get_all(filters={"user_id": "*"}, top_k=5000)["results"]
def id_of(word):
    return next(item["id"] for item in listed() if word in item["memory"])
"""
# Exports with no `__main__` guard, and counts the states that the process has meanwhile.
EXPORT = """
import os, sys
import hotmem_pack
def state():
    os.umask(umask := os.umask(0))
    modules = {name: id(module) for name, module in sys.modules.copy().items() if name == "mem0"}
    return repr((umask, hash(frozenset(os.environ.items())), modules))
def watch(frame, event, _):
    if "importers" in frame.f_code.co_filename:
        states.add(state())
os.umask(0o022)
states, modules = {state()}, dict(sys.modules)
settings = {"embedder": "openai", "base_url": os.environ["OPENAI_BASE_URL"]}
sys.setprofile(watch)
report = hotmem_pack.export(sys.argv[1], "mem0", sys.argv[2], settings=settings)
sys.setprofile(None)
print(report.changes, len(states | {state()}), modules.items() <= sys.modules.items())
"""


class Embedder(BaseHTTPRequestHandler):
    """Answers as an OpenAI-compatible server does."""

    def do_POST(self):
        (text,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.texts.append(text)
        self.server.on_request()
        body = json.dumps({"data": [{"embedding": [0.5] * self.server.size, "index": 0}]}).encode()
        self.send_response(400 if text == "Refused." else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Peer:
    """hotmem-pack with the real mem0ai, a scratch home, and an embedder on loopback."""

    def __init__(self, home, embedder):
        self.bin = peers.python_peer("mem0", "-e", f"{ROOT}[mem0]")
        self.home, self.embedder = home, embedder
        self.url = f"http://127.0.0.1:{embedder.server_port}/v1"
        self.env = os.environ | {"MEM0_DIR": str(home), "no_proxy": "127.0.0.1"}
        self.env |= {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": self.url}

    def python(self, *arguments, expect=0):
        command = [self.bin / "python", *map(str, arguments)]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True)
        assert result.returncode == expect and "Traceback" not in result.stderr, result.stderr
        return result

    def export(self, source, out, *more, expect=0):
        if out.suffix != ".json":
            more += ("--set", "embedder=openai", "--set", f"base_url={self.url}")
        command = ["-m", "hotmem_pack", "export", source, "--to", "mem0", "-o", out, *more]
        if expect:
            return self.python(*command, expect=expect).stderr
        return json.loads(self.python(*command, "--json").stdout)

    def listed(self, folder, first=""):
        script = f"{OPEN}\n{first}\nprint(json.dumps(listed()))\nmemory.vector_store.client.close()"
        return json.loads(self.python("-c", script, folder).stdout)


@pytest.fixture
def peer(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Embedder) as embedder:
        embedder.texts, embedder.size, embedder.on_request = [], 10, lambda: None
        embedder.handle_error = lambda *details: None  # An interrupted export hangs up.
        threading.Thread(target=embedder.serve_forever, daemon=True).start()
        yield Peer(tmp_path / "home", embedder)
        embedder.shutdown()


@pytest.fixture
def real(tmp_path):
    return shutil.copytree(REAL, tmp_path / "real")


def state_of(record):
    if is_expired(record, NOW):
        return "EXPIRED"
    return {"active": "LIVE", "revoked": "DELETED"}[status_of(record)]


def live_texts(source):
    return sorted(r.fact_text for r in hotmem_pack.read(source) if is_live(r, NOW))


@pytest.mark.parametrize(
    ("folder", "part", "replaced"), [("", 0, ["Porto", "Braga"]), ("v0.1.118", 1, ["Porto"])]
)
def test_each_memory_of_a_real_store_has_its_right_state(real, tmp_path, folder, part, replaced):
    listing = (REAL / "SOURCES.txt").read_text().split("\nv0.1.118/")[part]
    expected = dict(re.findall(r"^([0-9a-f-]{36}) +(\w+)", listing, re.MULTILINE))
    records = list(hotmem_pack.read(real / folder))
    earlier = [r.fact_text for r in records if status_of(r) == "superseded"]
    assert earlier == [f"Ines lives in {town}." for town in replaced]
    assert {r.id: state_of(r) for r in records if status_of(r) != "superseded"} == expected
    assert hotmem_pack.hydrate(real / folder, tmp_path / "mount").loaded == len(records)
    query = "Ines Tomo Zed ferry"
    hits = run_json("search", query, "--mount", tmp_path / "mount", "--limit", 50)["results"]
    assert {hit["id"] for hit in hits} == {name for name in expected if expected[name] == "LIVE"}
    assert read_tree(real) == read_tree(REAL)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("get_all.guide-bot.json", 1),
        ("get_all.ines.json", 4),
        ("get_all.ines.show_expired.json", 5),
        ("get_all.tomo.json", 3),
        ("qdrant-payloads.json", 9),
        ("qdrant", 9),
    ],
)
def test_each_part_of_the_real_store_agrees_with_the_whole(real, name, count):
    def by_id(source):
        return {r.id: fingerprint_of(without_origin(r)) for r in hotmem_pack.read(source)}

    def without_origin(record):
        del record.pack["origin"]
        return record

    part = by_id(real / name)
    assert len(part) == count and part.items() <= by_id(real).items()


def test_saved_history_is_replayed(real):
    assert live_texts(real / "history.updated.json") == ["Ines lives in Faro."]


def test_mem0_lists_what_we_wrote_and_a_second_export_adds_nothing(peer, real, tmp_path):
    out = tmp_path / "out"
    assert peer.export(real, out)["changes"] == {"added": 9}
    assert not peer.home.exists() and out.stat().st_mode & 0o077 == 0
    assert not any("scooter" in text or "Porto" in text for text in peer.embedder.texts)
    again = peer.export(real, out)
    assert (again["written"], again["changes"]) == (0, {})

    def essence(item):
        metadata = {k: v for k, v in (item["metadata"] or {}).items() if k != "hotmem"}
        return json.dumps(item | {"id": "", "updated_at": "", "metadata": metadata}, sort_keys=True)

    names = ("get_all.ines.json", "get_all.tomo.json", "get_all.guide-bot.json")
    before = [item for name in names for item in json.loads((REAL / name).read_bytes())["results"]]
    assert sorted(map(essence, peer.listed(out))) == sorted(map(essence, before))
    assert set(map(fingerprint_of, hotmem_pack.read(out))) == {
        fingerprint_of(r) for r in hotmem_pack.read(real) if status_of(r) == "active"
    }


def test_another_format_returns_with_its_digest_and_edits_go_both_ways(peer, tmp_path):
    source = shutil.copytree(SAMPLES / "mcp-memory", tmp_path / "graph") / "memory.jsonl"
    out = tmp_path / "out"
    peer.export(source, out, "--set", "user_id=kim")
    assert hotmem_pack.inspect(out).digest == hotmem_pack.inspect(source).digest
    listed = peer.listed(out, "memory.update(id_of('walnuts'), 'Is allergic to pecans')")
    assert {item["user_id"] for item in listed} == {"kim"}
    (edited,) = [r for r in hotmem_pack.read(out) if "pecans" in r.fact_text]
    assert audience_of(edited) == "private" and edited.pack["title"] == "Nadia"
    text = source.read_text("utf-8").replace('"machine"', '"oven"').rpartition("\n")[0]
    source.write_text(text, "utf-8")
    report = peer.export(source, out, "--set", "user_id=kim")
    assert report["changes"] == {"updated": 1, "removed": 1}
    expected = [text.replace("walnuts", "pecans") for text in live_texts(source)]
    assert live_texts(out) == expected


def test_an_exported_memory_that_is_deleted_in_mem0_stays_deleted(peer, tmp_path):
    source, out, mount = SAMPLES / "mcp-memory", tmp_path / "out", tmp_path / "mount"
    peer.export(source, out)
    hotmem_pack.hydrate(out, mount)
    peer.listed(out, "memory.delete(id_of('walnuts'))")
    hotmem_pack.hydrate(out, mount)
    assert live_texts(mount) == [text for text in live_texts(source) if "walnuts" not in text]
    report = peer.export(source, out)
    assert (report["changes"], report["withheld_for"]) == ({}, {"unchanged": 11, "deleted": 1})


def test_a_record_that_was_hidden_for_a_while_returns(peer, tmp_path):
    source, out = tmp_path / "in.jsonl", tmp_path / "out"
    for state, change in [("HOT", "added"), ("ARCHIVED", "removed"), ("HOT", "added")]:
        record = {"id": "a", "identifier": "a", "fact_text": "Back.", "promotion_state": state}
        assert peer.export(write_jsonl(source, [record]), out)["changes"] == {change: 1}
    assert live_texts(out) == ["Back."]


def test_a_mount_goes_back_into_the_store_that_it_came_from(peer, tmp_path):
    store, mount = shutil.copytree(SAMPLES / "mem0", tmp_path / "store"), tmp_path / "mount"
    hotmem_pack.hydrate(store, mount)
    peer.listed(store, "memory.delete(id_of('library')); memory.update(id_of('Quay'), 'Moved.')")
    sql(mount, "UPDATE memories SET fact_text = 'Walks.' WHERE fact_text LIKE '%canal%'")
    sql(mount, "UPDATE memories SET promotion_state = 'ARCHIVED' WHERE fact_text LIKE 'Confirm%'")
    report = peer.export(mount, store)
    assert report["changes"] == {"updated": 1, "removed": 1}
    assert report["withheld_for"]["deleted"] == 1
    assert live_texts(store) == ["Moved.", "Walks.", *["Wants replies in metric units."] * 2]


def test_a_configuration_names_the_store_which_must_not_be_the_source(peer, tmp_path):
    out = tmp_path / "out"
    config = {
        "embedder": {"provider": "openai", "config": {"openai_base_url": peer.url}},
        "vector_store": {"config": {"path": str(out / "qdrant"), "collection_name": "notes"}},
        "history_db_path": str(out / "history.db"),
    }
    path = write_tree(tmp_path, {"mem0.json": json.dumps(config)}) / "mem0.json"
    peer.export(SAMPLES / "mem0", path)
    assert live_texts(out) == live_texts(SAMPLES / "mem0")
    before = read_tree(out)
    assert "source" in peer.export(out, path, expect=2)
    peer.embedder.size = 4
    assert "vectors of 10 values" in peer.export(SAMPLES / "mcp-memory", path, expect=2)
    assert read_tree(out) == before


def test_an_embedder_that_fails_leaves_no_new_store(peer, tmp_path):
    records = [{"identifier": "a", "fact_text": text} for text in ("Fine.", "Refused.")]
    message = peer.export(write_jsonl(tmp_path / "in.jsonl", records), tmp_path / "out", expect=2)
    assert "400" in message and os.listdir(tmp_path) == ["in.jsonl"]


def test_a_failure_in_an_existing_store_is_exit_1_and_spares_the_other_records(peer, tmp_path):
    def source(*texts):
        records = [{"id": str(n), "identifier": "a", "fact_text": t} for n, t in enumerate(texts)]
        return write_jsonl(tmp_path / "in.jsonl", records)

    out = tmp_path / "out"
    peer.export(source("Old."), out)
    message = peer.export(source("Old.", "Refused.", "New.", *["Refused."] * 7), out, expect=1)
    assert "record 1" in message and "failed 8" in message
    assert peer.embedder.texts.count("Refused.") == 6
    assert live_texts(out) == ["New.", "Old."]


def open_to_others(folder):
    return [path.name for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077]


@pytest.mark.parametrize("first", ["", "import mem0"])
def test_an_export_from_python_changes_no_umask_variable_or_module(peer, tmp_path, first):
    script, out = write_tree(tmp_path, {"a.py": first + EXPORT}) / "a.py", tmp_path / "out"
    assert peer.python(script, SAMPLES / "mem0", out).stdout == "{'added': 7} 1 True\n"
    assert live_texts(out) == live_texts(SAMPLES / "mem0") and open_to_others(out) == []


def test_mem0_gets_telemetry_off_and_a_scratch_home(peer, tmp_path):
    peer.env["MEM0_TELEMETRY"] = "True"
    # This `mem0` only reports its environment, so that a failure of the test sends nothing.
    probe = "import os; raise ValueError(os.environ['MEM0_TELEMETRY'], os.environ['MEM0_DIR'])"
    peer.env["PYTHONPATH"] = str(write_tree(tmp_path / "site", {"mem0.py": probe}))
    message = peer.export(SAMPLES / "mem0", tmp_path / "out", expect=2)
    telemetry, home = re.search(r"\('(\w+)',\s+'(.*?)'\)", message).groups()
    assert telemetry == "False" and home != str(peer.home) and not os.path.exists(home)


@pytest.mark.parametrize("is_empty", [True, False])
def test_a_folder_that_exists_becomes_private_and_other_files_keep_their_modes(
    peer, tmp_path, is_empty
):
    out = tmp_path / "out"
    if not is_empty:
        shutil.copytree(SAMPLES / "mem0", out, ignore=shutil.ignore_patterns("get_all.json"))
    script = write_tree(out, {".run.sh": "true"}) / ".run.sh"
    for path in (out, *out.rglob("*")):
        path.chmod(0o755)
    assert peer.export(SAMPLES / "mcp-memory", out, "--force")["changes"] == {"added": 12}
    assert open_to_others(out) == [script.name] and script.stat().st_mode & 0o777 == 0o755


def test_ctrl_c_ends_mem0_while_it_waits_for_the_embedder(peer, tmp_path):
    asked, done = threading.Event(), threading.Event()
    peer.embedder.on_request = lambda: (asked.set(), done.wait(120))
    command = [peer.bin / "python", "-m", "hotmem_pack", "export", SAMPLES / "mem0", "--to", "mem0"]
    command += ["-o", tmp_path / "out", "--set", "embedder=openai", "--set", f"base_url={peer.url}"]
    with subprocess.Popen(command, env=peer.env, stderr=subprocess.PIPE) as export:
        assert asked.wait(60)
        export.send_signal(signal.SIGINT)
        # Mem0's process shares this pipe, which ends only when both have.
        assert b"Traceback" not in export.communicate(timeout=20)[1]
    done.set()
    assert export.returncode != 0 and os.listdir(tmp_path) == []


def test_an_older_package_does_not_take_mem0_back_and_nothing_private_gets_there(peer, tmp_path):
    files = {f"{name}.md": f"About {name}." for name in "abcde"}
    wiki, out = write_tree(tmp_path / "wiki", files), tmp_path / "out"
    hotmem_pack.pack(wiki, old := tmp_path / "old.hmpack")
    peer.export(old, out)
    write_tree(wiki, {"a.md": "Edited.", "b.md": "---\nprivate: true\n---\nwombat"})
    assert peer.export(wiki, out, "--audience", "team")["changes"] == {"updated": 1, "removed": 1}
    assert "wombat" not in str(peer.embedder.texts)
    assert "older-copy" in peer.export(old, out, expect=1)
    assert live_texts(out) == ["About c.", "About d.", "About e.", "Edited."]
    assert peer.export(old, out, "--rewind")["changes"] == {"updated": 1, "added": 1}


def test_restore_brings_back_ids_times_and_vectors_with_no_embedder(peer, tmp_path):
    store, before = tmp_path / "store", tmp_path / "before.hmpack"
    peer.export(write_tree(tmp_path / "wiki", {"a.md": "Quince.", "b.md": "Medlar."}), store)
    adding = "memory.add({!r}, user_id='rosa', metadata={{'n': 1}}, infer=False)\n".format
    listed = peer.listed(store, "".join(map(adding, ["Figs.", "Plums.", "Pears."])))
    hotmem_pack.pack(store, before)
    changes = "memory.delete(id_of('Figs')); memory.update(id_of('Plums'), 'Bad.')\n"
    changes += "memory.delete(id_of('Quince')); memory.update(id_of('Medlar'), 'Worse.')\n"
    peer.listed(store, changes + adding("Poison."))
    peer.embedder.texts.clear()
    script = (
        "import json, sys; from hotmem_pack.commands.export import restore_store;"
        "r = restore_store(sys.argv[1], 'mem0', sys.argv[2]);"
        "print(json.dumps([r.changes, r.losses]))"
    )
    done, losses = json.loads(peer.python("-c", script, before, store).stdout)
    assert (done, list(losses)) == ({"added": 2, "updated": 2, "removed": 1}, ["records.extra"])
    now, then = (
        {fingerprint_of(r) for r in hotmem_pack.read(one) if is_live(r, NOW)}
        for one in (store, before)
    )
    assert now == then and peer.embedder.texts == []
    own = [item for item in listed if item["user_id"] == "rosa"]
    after = peer.listed(store)
    assert len(after) == 5 and len(own) == 3 and all(item in after for item in own)


def test_a_snapshot_is_restored_in_place_and_that_is_undone(peer, tmp_path):
    store, repo = tmp_path / "store", tmp_path / "repo"
    adding = "memory.add({!r}, user_id='rosa', infer=False)\n".format
    peer.export(write_tree(tmp_path / "wiki", {"a.md": "Figs."}), store)
    peer.listed(store, adding("Plums."))
    hotmem_pack.backup(store, repo)
    peer.listed(store, "memory.update(id_of('Plums'), 'Bad.')\n" + adding("Poison."))
    report = json.loads(peer.python("-m", "hotmem_pack", "restore", repo, store, "--json").stdout)
    assert (report["added"], report["updated"], report["removed"]) == (0, 1, 1)
    assert sorted(item["memory"] for item in peer.listed(store)) == ["Figs.", "Plums."]
    peer.python("-m", "hotmem_pack", *shlex.split(report["undo"])[1:])
    assert sorted(item["memory"] for item in peer.listed(store)) == ["Bad.", "Figs.", "Poison."]
