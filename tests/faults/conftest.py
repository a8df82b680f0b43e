"""Jobs that write something, each with a destination that is known before and after."""

import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from support import COMMAND, check_mount, fact, page, read_tree, run, write_jsonl, write_tree

import hotmem_pack as hp
from hotmem_pack.system.staging import WORKSPACE_PREFIX

# By name: the command, and what its destination `out` is a copy of at the start.
JOBS = {
    "pack": ("pack ../new.jsonl ../brain -o out", "old.hmpack"),
    "hydrate-new": ("hydrate ../new.hmpack -m out", None),
    "hydrate": ("hydrate ../new.hmpack -m out", "old-mount"),
    "clone": ("clone ../new.hmpack out --force", "old-mount"),
    "delta": ("hydrate ../delta.hmpack -m out", "old-mount"),
    "export": ("export ../brain --to okf -o out --force", "old-folder"),
}


@dataclass
class Job:
    folder: Path
    arguments: list
    start: Path | None
    before: object = None
    after: object = None
    seconds: float = 0

    @property
    def out(self):
        return self.folder / "out"

    def reset(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        if self.start:
            (shutil.copytree if self.start.is_dir() else shutil.copy)(self.start, self.out)

    def state(self):
        """What the destination holds, having checked that it is whole."""
        if not self.out.exists():
            return None
        if self.out.is_file():
            return hp.verify(self.out).digest
        if (self.out / "hotmem.sqlite").exists():
            return check_mount(self.out), hp.inspect(self.out).attachments
        files = read_tree(self.out).items()
        return {path: data for path, data in files if not path.startswith(WORKSPACE_PREFIX)}

    def is_whole(self):
        """Old or new. In a folder that existed, that holds for each file by itself."""
        state = self.state()
        if not isinstance(state, dict):
            return state in (self.before, self.after)
        paths = {*state, *self.before, *self.after}
        return all(state.get(p) in (self.before.get(p), self.after.get(p)) for p in paths)

    def launch(self, prefix=(), **options):
        command = [*prefix, *COMMAND, *self.arguments]
        return subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, **options)

    def check_recovery(self):
        """Nothing lingers, and a rerun succeeds and clears what was left over."""
        others = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(self.folder)]
        psutil.wait_procs(others, timeout=20)
        assert [p for p in others if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
        run(*self.arguments, cwd=self.folder)
        assert self.state() == self.after
        assert list(self.folder.rglob(f"{WORKSPACE_PREFIX}*")) == []


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    records = [fact(f"r{n}", f"note {n} " + "lorem ipsum " * (n % 40)) for n in range(6000)]
    old = write_jsonl(folder / "old.jsonl", records[:4000])
    edited = [record | {"importance": 0.9} for record in records[:1000]]
    new = write_jsonl(folder / "new.jsonl", edited + records[1000:])
    files = {f"area{n % 9}/{n}.md": page(f"Page {n}") for n in range(400)}
    files |= {f"{n}.bin": bytes([n]) * 300_000 for n in range(4)}
    brain = write_tree(folder / "brain", files)
    write_tree(folder / "old-folder", {"a.md": page("Old"), "b/c.md": page("Older")})
    hp.pack(old, folder / "old.hmpack")
    hp.pack([new, brain], folder / "new.hmpack")
    hp.pack(folder / "new.hmpack", folder / "delta.hmpack", since=old)
    hp.clone(old, folder / "old-mount")
    return folder


@pytest.fixture(params=JOBS)
def job(request, inputs):
    command, start = JOBS[request.param]
    job = Job(inputs / request.param, command.split(), start and inputs / start)
    job.reset()
    job.before = job.state()
    started = time.monotonic()
    run(*job.arguments, cwd=job.folder)
    job.seconds = time.monotonic() - started  # Only to spread faults over the run.
    job.after = job.state()
    assert job.before != job.after
    job.reset()
    return job
