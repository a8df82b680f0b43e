"""Mutated input of every format gives records or a clear error, and writes nowhere else."""

import shutil
from contextlib import suppress

import pytest
from hypothesis import given, strategies as st
from sample_sources import SOURCES
from strategies import values
from support import SAMPLES, manifest_of, read_tree, with_manifest

import hotmem_pack as hp

TOKENS = [
    *b'null [] {} "" 1e999 -1 true "../../x" \\ud800 [[ ]] ]( ``` --- &a *a !!x \xff \0'.split(),
    *(b"\n", b"\r", b": ", b"\n---\n", b'"', b"9" * 30),
]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(TOKENS) | st.binary(max_size=4)),
    min_size=1,
    max_size=4,
)


def mutated(content, changes):
    for share, length, insert in changes:
        at = int(share * len(content))
        content = content[:at] + insert + content[at + length :]
    return content


@pytest.mark.parametrize("name", SOURCES)
@given(changes=edits, choice=st.integers(0, 1000))
def test_a_mutated_sample(name, changes, choice, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    original, source = SOURCES[name], folder / "in" / SOURCES[name].name
    source.parent.mkdir()
    (shutil.copytree if original.is_dir() else shutil.copy)(original, source)
    files = sorted(path for path in source.parent.rglob("*") if path.is_file())
    victim = files[choice % len(files)]
    victim.write_bytes(mutated(victim.read_bytes(), changes))
    before = read_tree(folder)
    with suppress(hp.PackError):
        hp.export(source, "wiki", folder / "out", audience="private", force=True)
    assert {k: v for k, v in read_tree(folder).items() if not k.startswith("out/")} == before
    shutil.rmtree(folder)


@given(data=st.data())
def test_a_package_whose_checksummed_manifest_says_anything(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manifest")
    digest = hp.pack(SAMPLES / "okf", folder / "a.hmpack").digest
    whole = (folder / "a.hmpack").read_bytes()
    manifest = manifest_of(whole)[1]
    target = data.draw(st.sampled_from([manifest, *manifest["frames"]]))
    kinds = st.sampled_from(["records", "changes", "attachment", "padding"])
    target[data.draw(st.sampled_from(sorted(target)))] = data.draw(values | kinds)
    (folder / "a.hmpack").write_bytes(with_manifest(whole, **manifest))
    with suppress(hp.PackError):
        assert hp.clone(folder / "a.hmpack", folder / "mount").digest == digest
