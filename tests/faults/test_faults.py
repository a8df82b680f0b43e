"""Whatever goes wrong, a destination is whole: as it was before, or as it should be after."""

import os
import random
import resource
import signal
import subprocess
import time

import psutil
import pytest
from support import (
    COMMAND,
    check_mount,
    drop_privileges,
    fact,
    page,
    read_tree,
    run,
    write_jsonl,
    write_tree,
)

import hotmem_pack as hp
from hotmem_pack.mount.writer import MountWriter
from hotmem_pack.package.writer import FrameWriter

IS_LONG = bool(os.environ.get("HOTMEM_PACK_LONG"))


def interrupt(job, number, moments):
    """Send a signal at seeded moments, counting only those at which the job was still running."""
    rng = random.Random(f"{job.folder.name} {number}")
    while moments:
        job.reset()
        with job.launch() as process:
            time.sleep(rng.uniform(0.1, 1) * job.seconds)
            process.send_signal(number)
            message = process.communicate()[1]
        assert job.is_whole()
        yield message
        job.check_recovery()
        moments -= process.returncode != 0


def test_kill_9(job):
    assert list(interrupt(job, signal.SIGKILL, 34 if IS_LONG else 2))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_clears_up(job, number):
    for _ in interrupt(job, number, 5 if IS_LONG else 1):
        assert [path.name for path in job.folder.iterdir()] in ([], ["out"])


def test_a_disk_that_takes_no_more(job):
    """A limit on file size fails writes as a full disk does, and needs no privileges."""
    limit = (resource.RLIMIT_FSIZE, (100_000, 100_000))
    with job.launch(preexec_fn=lambda: resource.setrlimit(*limit)) as process:
        message = process.communicate()[1]
    assert (process.returncode, message[:13]) == (2, b"hotmem-pack: ")
    assert job.state() == job.before
    job.check_recovery()


def test_a_read_only_destination(job):
    entries = [job.folder, *job.folder.rglob("*")]
    for path in entries:
        path.chmod(0o555 if path.is_dir() else 0o444)
    with job.launch(preexec_fn=drop_privileges) as process:
        message = process.communicate()[1]
    for path in entries:
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert (process.returncode, message[:13]) == (2, b"hotmem-pack: ")
    assert job.state() == job.before
    job.check_recovery()


def test_two_at_once(job):
    with job.launch() as first, job.launch() as second:
        results = [(process.communicate()[1], process.returncode) for process in (first, second)]
    assert sorted(code for _, code in results) in ([0, 0], [0, 2])
    assert not any(b"Traceback" in message for message, _ in results)
    assert job.state() == job.after


@pytest.mark.parametrize("job", ["pack", "hydrate", "delta"], indirect=True)
def test_a_reader_during_a_write(job):
    digests = [state if isinstance(state, str) else state[0] for state in (job.before, job.after)]
    seen = set()
    with job.launch() as process:
        while process.poll() is None:
            seen.add(hp.inspect(job.out).digest)
    assert process.returncode == 0
    assert digests[0] in seen <= set(digests)


def test_a_writer_process_that_dies(inputs, tmp_path):
    def kill(*progress):
        for child in psutil.Process().children():
            child.kill()

    with pytest.raises(hp.UsageError, match="writer ended"):
        hp.hydrate(inputs / "new.jsonl", tmp_path / "mount", progress=kill)
    assert list(tmp_path.iterdir()) == []


def test_a_worker_thread_that_dies(inputs, tmp_path, monkeypatch):
    def die(*arguments):
        raise MemoryError

    hp.hydrate(inputs / "old.jsonl", tmp_path / "mount")
    before = read_tree(tmp_path)
    monkeypatch.setattr(MountWriter, "add", die)
    monkeypatch.setattr(FrameWriter, "_compress", die)
    with pytest.raises(MemoryError):
        hp.hydrate(inputs / "new.jsonl", tmp_path / "mount")
    with pytest.raises(MemoryError):
        hp.pack(inputs / "new.jsonl", tmp_path / "a.hmpack")
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize("write", [hp.pack, hp.hydrate, hp.clone])
def test_an_asset_that_changes_while_it_is_read(write, tmp_path):
    brain = write_tree(tmp_path / "brain", {"a.md": page("A"), "b.bin": b"first"})
    with pytest.raises(hp.RefusedError, match=r"b\.bin"):
        write(brain, tmp_path / "out", progress=lambda *_: write_tree(brain, {"b.bin": b"other"}))
    assert not (tmp_path / "out").exists()


def test_jsonl_that_is_rewritten_while_it_is_read(inputs, tmp_path):
    source = tmp_path / "a.jsonl"
    source.write_bytes((inputs / "new.jsonl").read_bytes())
    with pytest.raises(hp.UsageError, match="changed while"):
        hp.hydrate(source, tmp_path / "out", progress=lambda *_: write_jsonl(source, [fact("a")]))
    assert not (tmp_path / "out").exists()


def test_a_mount_that_changes_while_it_is_dumped_gives_one_state(inputs, tmp_path):
    mount = tmp_path / "mount"
    before = hp.hydrate(inputs / "old.jsonl", mount).digest

    def change(*progress):
        run("hydrate", inputs / "new.jsonl", "-m", mount)

    assert hp.pack(mount, tmp_path / "a.hmpack", progress=change).digest == before
    assert check_mount(mount) == hp.inspect(inputs / "new.jsonl").digest


def test_stdout_on_a_full_disk(inputs):
    with open("/dev/full", "wb") as full:
        command = [*COMMAND, "import", inputs / "old.jsonl"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (2, b"hotmem-pack: No space left on device\n")
