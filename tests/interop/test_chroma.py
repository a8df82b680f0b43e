"""Stores that the real Chroma wrote. It is always given vectors, so it fetches no model."""

import json
import subprocess

import peers
import pytest
from support import read_tree

import hotmem_pack as hp

OPENING = """
import json, sys
import chromadb

settings = chromadb.Settings(anonymized_telemetry=False)
client = chromadb.PersistentClient(sys.argv[1], settings)
def collection(name, client=client):
    return client.get_or_create_collection(name, embedding_function=None)
def add(to, ids, documents=None, metadatas=None):
    to.add(ids=ids, embeddings=[[1.0, 2.0]] * len(ids), documents=documents, metadatas=metadatas)
exec(sys.stdin.read())
found = {}
for name in [one.name for one in client.list_collections()]:
    got = collection(name).get()
    for key, text, fields in zip(got["ids"], got["documents"], got["metadatas"]):
        found[f"{name}/{key}"] = [text or "", fields or {}]
print(json.dumps(found))
"""
FILL = """
notes = collection("notes")
fields = {"n": 1, "f": 1.0, "no": False, "tags": ["z", "a", "z"], "odds": [0.1, 1e-9], "s": ""}
add(notes, ["a", "b", "c"], ["Zoë keeps\\0bees.", None, "deleted"], [fields, None, {"l": [1]}])
notes.delete(ids=["c"])
add(notes, ["a", "d"], ["ignored", "replaced"], [None, {"x": [1, 2], "y": 1, "z": 1}])
notes.update(["d"], [[2.0, 1.0]], [{"x": "one", "y": [True], "z": None}], ["Rosa likes figs."])
add(collection("other"), ["a"], ["The same id."])
add(collection("dropped"), ["a"], ["deleted"])
client.delete_collection("dropped")
"""


@pytest.fixture(scope="module")
def chroma(tmp_path_factory):
    """Runs a script on a store, and returns what Chroma then finds in it."""
    python = peers.python_peer("chroma", "chromadb==1.5.9") / "python"
    home = tmp_path_factory.mktemp("home")
    options = {"capture_output": True, "cwd": home, "env": peers.QUIET | {"HOME": str(home)}}

    def call(folder, script):
        done = subprocess.run([python, "-c", OPENING, folder], input=script.encode(), **options)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    return call


def ours(folder):
    return {
        record.identifier: [
            record.fact_text,
            {k: v for k, v in record.metadata.items() if k != "pack"},
        ]
        for record in hp.read(folder)
    }


@pytest.mark.parametrize("more", [0, 2500], ids=["in-the-queue", "queue-purged"])
def test_we_read_what_chroma_finds_and_change_nothing(chroma, tmp_path, more):
    bulk = f"ids = list(map(str, range({more})))\nif ids: add(notes, ids, ids)"
    theirs = chroma(tmp_path, FILL + bulk)
    before = read_tree(tmp_path)
    assert len(theirs) == 4 + more
    # As text, so that 1, 1.0 and true differ.
    assert json.dumps(ours(tmp_path), sort_keys=True) == json.dumps(theirs, sort_keys=True)
    [warning] = hp.inspect(tmp_path).warnings
    assert warning.message.startswith(f"{4 + more:,} vectors")
    assert read_tree(tmp_path) == before


def test_deletions_reach_a_mount_and_a_renamed_collection_keeps_its_ids(chroma, tmp_path):
    store, mount = tmp_path / "store", tmp_path / "mount"
    chroma(store, FILL)
    hp.hydrate(store, mount)
    script = "collection('notes').delete(ids=['a']); client.delete_collection('other')"
    theirs = chroma(store, f"{script}; collection('notes').modify(name='diary')")
    assert hp.hydrate(store, mount).removed == 2
    assert ours(mount) == theirs


def test_another_tenants_collection_of_the_same_name_stays_apart(chroma, tmp_path):
    script = """
add(collection("notes"), ["a"], ["mine"])
admin = chromadb.AdminClient(client.get_settings())
admin.create_tenant("acme")
admin.create_database("sales", "acme")
theirs = chromadb.PersistentClient(sys.argv[1], settings, "acme", "sales")
add(collection("notes", theirs), ["a"], ["theirs"])
"""
    chroma(tmp_path, script)
    texts = {record.namespace: record.fact_text for record in hp.read(tmp_path)}
    assert texts == {"notes": "mine", "acme/sales/notes": "theirs"}
