import io
import json
from hashlib import sha256

import pytest
import zstandard
from blake3 import blake3
from hypothesis import given, strategies as st
from strategies import record_sets
from support import (
    SAMPLES,
    fact,
    manifest_of,
    page,
    read_tree,
    run,
    run_json,
    with_manifest,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    path = tmp_path_factory.mktemp("package") / "brain.hmpack"
    hp.pack(SAMPLES / "okf", path)
    return path


def test_a_zstd_reader_sees_exactly_the_jsonl(package):
    reader = zstandard.ZstdDecompressor().stream_reader(
        io.BytesIO(package.read_bytes()), read_across_frames=True
    )
    assert reader.read() == run("import", SAMPLES / "okf").stdout


def test_the_specification_is_enough_to_read_one(package):
    data = package.read_bytes()
    end, manifest = manifest_of(data)
    position, lines, files = 0, [], {}
    for frame in manifest["frames"]:
        stored = data[position : position + frame["size"]]
        assert (frame["offset"], frame["blake3"]) == (position, blake3(stored).hexdigest())
        position += frame["size"]
        if frame["kind"] == "records":
            lines += zstandard.decompress(stored).split(b"\n")[:-1]
        elif frame["kind"] == "attachment":
            name = frame["attachment"]
            files[name] = files.get(name, b"") + zstandard.decompress(stored[8:])
    assert position == end
    marks = sorted(blake3(line).digest() for line in lines)
    assert blake3(b"".join(marks)).hexdigest() == manifest["digest"]
    hashes = sorted(json.loads(line)["content_hash"] for line in lines)
    assert sha256("".join(hashes).encode()).hexdigest() == manifest["logical_id"]
    assert files
    assert all(sha256(content).hexdigest() == name for name, content in files.items())


def test_folder_jsonl_package_and_mount_have_one_digest(package, tmp_path):
    digests = {
        hp.inspect(SAMPLES / "okf").digest,
        hp.import_jsonl(SAMPLES / "okf", tmp_path / "a.jsonl").digest,
        hp.inspect(tmp_path / "a.jsonl").digest,
        hp.verify(package).digest,
        hp.clone(package, tmp_path / "mount").digest,
        hp.pack(tmp_path / "mount", tmp_path / "dump.hmpack").digest,
    }
    assert len(digests) == 1
    assert (tmp_path / "dump.hmpack").read_bytes() == package.read_bytes()
    assert hp.inspect(package).counts == hp.inspect(SAMPLES / "okf").counts


def test_packages_go_through_pipes(package, tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1790000000")
    hp.pack(SAMPLES / "okf", package)
    data = run("pack", SAMPLES / "okf", "-o", "-").stdout
    assert data == package.read_bytes()
    assert run_json("clone", "-", tmp_path / "m", stdin=data)["digest"] == hp.verify(package).digest


@given(records=record_sets)
def test_any_records_survive_package_and_mount(records, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trip")
    source = write_jsonl(folder / "in.jsonl", records)
    hp.pack(source, folder / "a.hmpack")
    hp.clone(folder / "a.hmpack", folder / "mount")
    hp.import_jsonl(source, folder / "before.jsonl")
    hp.import_jsonl(folder / "mount", folder / "after.jsonl")
    assert (folder / "after.jsonl").read_bytes() == (folder / "before.jsonl").read_bytes()
    again = hp.hydrate(source, folder / "mount")
    assert (again.loaded, again.skipped) == (0, len(records))


@given(data=st.data())
def test_any_damage_is_refused_and_leaves_the_mount_untouched(data, package, tmp_path_factory):
    whole = package.read_bytes()
    ends = st.integers(0, 40) | st.integers(len(whole) - 80, len(whole) - 1)
    frames = st.sampled_from([frame["offset"] for frame in manifest_of(whole)[1]["frames"]])
    at = data.draw(st.integers(0, len(whole) - 1) | ends | frames)
    flipped = whole[:at] + bytes([whole[at] ^ data.draw(st.integers(1, 255))]) + whole[at + 1 :]
    folder = tmp_path_factory.mktemp("damage")
    hp.hydrate(write_jsonl(folder / "a.jsonl", [fact("a")]), folder / "mount")
    before = read_tree(folder / "mount")
    for damaged in (flipped, whole[: at or 1], whole + whole[at : at + 1]):
        # With no suffix, only its contents say what the file is.
        (folder / "damaged").write_bytes(damaged)
        with pytest.raises(hp.RefusedError):
            hp.verify(folder / "damaged")
        with pytest.raises(hp.RefusedError):
            hp.hydrate(folder / "damaged", folder / "mount")
        assert read_tree(folder / "mount") == before


def test_verify_lists_every_damaged_frame(package, tmp_path):
    data = bytearray(package.read_bytes())
    for frame in manifest_of(data)[1]["frames"][1:3]:
        data[frame["offset"] + 12] ^= 1
    (tmp_path / "a.hmpack").write_bytes(data)
    assert len(run_json("verify", tmp_path / "a.hmpack", expect=3)["problems"]) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": "2.0"}, "upgrade"),
        ({"digest": "0" * 64}, "digest"),
        ({"logical_id": "0" * 64}, "logical_id"),
        ({"records": 1}, "distinct records"),
        ({"frames": []}, "every byte"),
    ],
)
def test_a_manifest_that_lies_is_refused(changes, message, package, tmp_path):
    (tmp_path / "a.hmpack").write_bytes(with_manifest(package.read_bytes(), **changes))
    assert message in run("verify", tmp_path / "a.hmpack", expect=3).stderr.decode()


def test_a_later_minor_version_is_read(package, tmp_path):
    (tmp_path / "a.hmpack").write_bytes(with_manifest(package.read_bytes(), version="1.7", new=1))
    assert hp.verify(tmp_path / "a.hmpack").digest == hp.verify(package).digest


def test_attachments_are_stored_once_and_span_frames(tmp_path):
    big = blake3(b"seed").digest(3_000_000)
    files = {"a.md": page("A"), "one.bin": big, "two.bin": big, "empty.bin": b""}
    report = hp.pack(write_tree(tmp_path / "brain", files), tmp_path / "a.hmpack")
    assert (report.records, report.attachments) == (4, 2)
    assert report.size < 3_100_000
    hp.clone(tmp_path / "a.hmpack", tmp_path / "mount")
    assert sorted(read_tree(tmp_path / "mount/attachments").values()) == [b"", big]


def test_what_shrinks_past_the_expansion_limit_still_opens(tmp_path):
    brain = write_tree(tmp_path / "brain", {"a.md": page("A")})
    with (brain / "zeros.bin").open("wb") as file:
        file.truncate(330 << 20)
    hp.pack(brain, tmp_path / "a.hmpack")
    assert hp.verify(tmp_path / "a.hmpack").attachments == 1


def test_an_audience_leaves_out_narrower_records(tmp_path):
    secret = {"pack": {"v": 1, "audience": "private"}}
    unclear = {"pack": {"v": 1, "audience": "friends"}}
    public = {"pack": {"v": 1, "audience": "public"}}
    labelled = zip("abcd", (secret, unclear, {}, public), strict=True)
    source = write_jsonl(tmp_path / "a.jsonl", [fact(n, metadata=m) for n, m in labelled])
    for audience, ids in (("private", "abcd"), ("team", "cd"), ("public", "d")):
        path = tmp_path / f"{audience}.hmpack"
        assert hp.pack(source, path, audience=audience).withheld == 4 - len(ids)
        assert "".join(record.id for record in hp.read(path)) == ids
        assert (path.stat().st_mode & 0o077 == 0) == (audience == "private")


def test_every_fault_of_a_manifest_is_named(tmp_path):
    hp.pack(SAMPLES / "okf", tmp_path / "a.hmpack")
    data = with_manifest((tmp_path / "a.hmpack").read_bytes(), records="many", partial=None)
    (tmp_path / "a.hmpack").write_bytes(data)
    with pytest.raises(hp.RefusedError, match="partial must be boolean; records must be integer"):
        hp.verify(tmp_path / "a.hmpack")
