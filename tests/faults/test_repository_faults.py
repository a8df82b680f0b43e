"""Killed, out of space or run at once, no command harms a repository or loses an edit."""

import itertools
import os
import random
import resource
import shutil
import signal
import sqlite3
import sys
import threading
import time
import traceback

import pytest
from machines import in_step, unpacked
from support import check_mount, fact, numbered_pages, read_tree, sql, write_jsonl

from hotmem_pack import PackError
from hotmem_pack.system.staging import WORKSPACE_PREFIX

IS_LONG = bool(os.environ.get("HOTMEM_PACK_LONG"))
WRITES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod"}
SECRET = "the zebra's address"
JOBS = {
    "backup": lambda m, repo: m.backup([m.wiki, m.mount], repo),
    "sync-folder": lambda m, repo: m.sync(m.wiki, repo),
    "sync-mount": lambda m, repo: m.sync(m.mount, repo),
    "restore-folder": lambda m, repo: m.restore(f"{repo}#wiki", m.root / "old-wiki"),
    "restore-mount": lambda m, repo: m.restore(f"{repo}#mount", m.root / "old-mount"),
    "prune": lambda m, repo: m.prune(repo, keep_last=2),
    "forget": lambda m, repo: m.forget({"tag": "zebra"}, repo=repo, mount=m.mount),
}


def start(work, at_step):
    """Run `work` in a child, which calls `at_step` before each write to a folder or database."""
    if child := os.fork():
        return child
    connect = sqlite3.connect

    def traced(place, *arguments, **options):
        connection = connect(place, *arguments, **options)
        if place:  # Not a scratch database. FTS5's own statements start with dashes.
            connection.set_trace_callback(
                lambda text: text.lstrip().startswith(("SELECT", "PRAGMA", "--")) or at_step()
            )
        return connection

    def audit(event, arguments):
        if event in WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            at_step()

    code = 70
    try:
        sqlite3.connect = traced
        sys.addaudithook(audit)
        code = int(bool(work().problems))
    except PackError as error:
        print(error, file=sys.stderr)
        code = error.exit_code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(code)


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def files_of(folder):
    return {path: data for path, data in read_tree(folder).items() if WORKSPACE_PREFIX not in path}


def rows_of(mount):
    check_mount(mount)
    return dict(sql(mount, "SELECT id, fact_text || ' ' || importance FROM memories"))


class World:
    """Two machines with a folder and a mount each, and changes on both sides to merge."""

    def __init__(self, folder):
        self.root, self.saved = folder / "world", folder / "saved"
        pages = {"MEMORY.md": "- start\n", "secret.md": f"---\ntags: [zebra]\n---\n{SECRET}\n"}
        self.machines = a, b = in_step(self.root, numbered_pages() | pages)
        records = [*map(fact, "012345"), fact("secret", SECRET, tags=["zebra"])]
        a.hydrate(write_jsonl(folder / "facts.jsonl", records), a.mount)
        for machine in (a, b):
            machine.push(machine.mount)
            shutil.copytree(machine.wiki, machine.root / "old-wiki")
            shutil.copytree(machine.mount, machine.root / "old-mount")
        for number, machine in enumerate([b, b, b, a, b]):
            machine.append("MEMORY.md", f"- line {number}\n")
            machine.write({f"new/{number}.md": f"new {number}\n", "scan.bin": b"\0scan"})
            (machine.wiki / f"{number}.md").unlink()
            change = "importance = 0.9" if machine is a else f"fact_text = 'edit {number}'"
            sql(machine.mount, f"UPDATE memories SET {change} WHERE id = '5'")
            sql(machine.mount, "DELETE FROM memories WHERE id = ?", str(number))
            if number < 3:
                machine.sync([machine.wiki, machine.mount], machine.repo)
        shutil.copytree(self.root, self.saved)

    def reset(self):
        shutil.rmtree(self.root)
        shutil.copytree(self.saved, self.root)

    def state(self):
        """Each file and row that the first machine's jobs may change."""
        root = self.machines[0].root
        places = {"wiki": files_of, "old-wiki": files_of, "mount": rows_of, "old-mount": rows_of}
        return {(p, key): one for p, read in places.items() for key, one in read(root / p).items()}

    def check_merged(self, *, has_forgotten, later=()):
        """Once both have synced, they have every edit just once, and nothing that was deleted."""
        a, b = self.machines
        for machine in (a, b, a):
            assert machine.sync([machine.wiki, machine.mount], machine.repo).problems == []
        assert (files := files_of(a.wiki)) == files_of(b.wiki)
        assert (rows := rows_of(a.mount)) == rows_of(b.mount)
        lines = ["- start", *(f"- line {number}" for number in range(5)), *later]
        assert sorted(files["MEMORY.md"].decode().splitlines()) == sorted(lines)
        paths = {"MEMORY.md", "5.md", "scan.bin", *(f"new/{number}.md" for number in range(5))}
        assert files.keys() == paths | (set() if has_forgotten else {"secret.md"})
        assert rows.keys() == ({"5"} if has_forgotten else {"5", "secret"})
        assert rows["5"] == "edit 4 0.9"
        assert a.verify(a.repo).problems == []
        for place in (a.repo, a.mount, a.wiki):
            assert (SECRET.encode() in unpacked(place)) != has_forgotten


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("repository-faults"))


class Job:
    def __init__(self, world, name):
        self.world, self.name, self.machine = world, name, world.machines[0]
        world.reset()
        self.before = world.state()
        with open(world.saved.with_name("steps"), "w+b", buffering=0) as steps:
            assert exit_code(start(self.run, lambda: steps.write(b"."))) == 0
            self.steps = steps.tell()
        self.after = world.state()

    def run(self):
        return JOBS[self.name](self.machine, self.machine.repo)

    def check_recovery(self):
        """All is whole, an edit made meanwhile is kept, and a rerun finishes."""
        machine, state = self.machine, self.world.state()
        assert machine.verify(machine.repo).problems == []
        for key in {*state, *self.before, *self.after}:
            assert state.get(key) in (self.before.get(key), self.after.get(key)), key
        machine.append("MEMORY.md", "- later\n")
        assert self.run().problems == []
        edited = {("wiki", "MEMORY.md"): None}
        assert self.world.state() | edited == self.after | edited
        self.world.check_merged(has_forgotten=self.name == "forget", later=["- later"])


@pytest.fixture(params=JOBS)
def job(request, world):
    return Job(world, request.param)


def test_kill_9(job):
    moments = min(job.steps, 50 if IS_LONG else 2)
    for last in random.Random(job.name).sample(range(job.steps), moments):
        job.world.reset()
        print("killed at step", last, "of", job.steps)
        count = itertools.count()

        def kill(count=count, last=last):
            if next(count) == last:
                os.kill(os.getpid(), signal.SIGKILL)

        assert exit_code(start(job.run, kill)) == -signal.SIGKILL
        job.check_recovery()


def test_a_disk_that_fills_up(job):
    """A limit on file size fails writes as a full disk does. It sets in at one of the steps."""
    codes = set()
    for first in range(0, job.steps, job.steps // 8 if IS_LONG else job.steps):
        job.world.reset()
        count = itertools.count()

        def fill(count=count, first=first):
            if next(count) == first:
                sys.stderr = open(os.devnull, "w")  # noqa: SIM115
                resource.setrlimit(resource.RLIMIT_FSIZE, (5, 5))

        codes.add(exit_code(start(job.run, fill)))
        job.check_recovery()
    assert {0} != codes <= {0, 1, 2}


PAIRS = list(itertools.combinations_with_replacement(JOBS, 2))


@pytest.mark.parametrize("where", ["one machine", "two machines", "two machines and no lock"])
def test_two_at_once(world, where):
    """At a URL, as in S3 or Dropbox, a command may fail as files go. A rerun finishes it."""
    a, b = world.machines
    has_lock = "no lock" not in where
    repo = a.repo if has_lock else a.repo.as_uri()
    for names in PAIRS if IS_LONG else random.Random(where).sample(PAIRS, 2):
        world.reset()
        print("at once:", names)
        for machine in () if has_lock else (a, b):
            machine.backup(machine.wiki, repo, no_encrypt=True)
        jobs = list(zip(names, [a, a if where == "one machine" else b], strict=True))
        children = [
            start(lambda n=name, m=m: JOBS[n](m, repo), lambda: time.sleep(random.random() / 500))
            for name, m in jobs
        ]
        assert set(map(exit_code, children)) <= ({0} if has_lock else {0, 1, 2, 3})
        assert not has_lock or a.verify(repo).problems == []
        for name, machine in jobs:
            assert JOBS[name](machine, repo).problems == []
        world.check_merged(has_forgotten="forget" in names)


def test_an_agent_that_keeps_appending_loses_no_line(tmp_path):
    first, second = in_step(tmp_path, {"MEMORY.md": "- start\n"})
    lines, stop = ["- start"], threading.Event()

    def agent():
        while not stop.wait(random.expovariate(1 / 0.02)):
            lines.append(line := f"- agent {len(lines)}")
            first.append("MEMORY.md", f"{line}\n")

    (thread := threading.Thread(target=agent)).start()
    try:
        for number in range(60 if IS_LONG else 4):
            lines.append(line := f"- other {number}")
            second.append("MEMORY.md", f"{line}\n")
            second.push()
            try:
                first.push()
            except PackError as error:
                assert "keeps changing" in str(error)
    finally:
        stop.set()
        thread.join()
    assert [machine.push().problems for machine in (first, second)] == [[], []]
    assert first.files == second.files
    assert sorted(first.files["MEMORY.md"].splitlines()) == sorted(lines)
