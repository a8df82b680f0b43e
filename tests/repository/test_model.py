"""Three to five machines at random: they converge, lose no edit, and bring back no deletion.

Each has its own copy of the repository, between which files pass late and in any order. Every
line that is written is unique, so it can be followed.
"""

import os
import random
import re
from collections import defaultdict
from pathlib import Path

import pytest
from machines import Machine, unpacked
from support import fact, read_tree, sql

import hotmem_pack

SEEDS = range(60 if os.environ.get("HOTMEM_PACK_LONG") else 4)
LABEL = "---\nvisibility: private\n---\n"
_lines = re.compile(r"line-\d+").findall


@pytest.fixture(autouse=True)
def seeded_ids(seed, monkeypatch):
    """The ids of snapshots decide the order of files, and some ties."""
    by_size = defaultdict(lambda: random.Random(seed))  # Libraries ask for other sizes.
    monkeypatch.setattr(os, "urandom", lambda size: by_size[size].randbytes(size))


class Pages:
    def __init__(self, machine):
        self.machine, self.place = machine, machine.wiki

    def read(self):
        return self.machine.files if self.place.exists() else {}

    def write(self, name, text):
        self.machine.write({name: text})

    def delete(self, name):
        (self.place / name).unlink()

    def is_private(self, name):
        return LABEL in self.read()[name]

    def make_private(self, name):
        self.write(name, LABEL + self.read()[name])

    def everything(self):
        return self.read()


class Rows(Pages):
    """A mount, changed as another program would change it."""

    def __init__(self, machine):
        self.machine, self.place = machine, machine.mount

    def read(self):
        has_rows = (self.place / "hotmem.sqlite").exists()
        return dict(sql(self.place, "SELECT id, fact_text FROM memories")) if has_rows else {}

    def write(self, name, text):
        if name in self.read():
            change = "UPDATE memories SET fact_text = ?, content_hash = '' WHERE id = ?"
            sql(self.place, change, text, name)
        else:
            self.machine.hydrate([fact(name, text)], self.place)

    def delete(self, name):
        sql(self.place, "DELETE FROM memories WHERE id = ?", name)

    def is_private(self, name):
        return (
            "private"
            in sql(self.place, "SELECT metadata_json FROM memories WHERE id = ?", name)[0][0]
        )

    def make_private(self, name):
        change = (
            "UPDATE memories SET metadata_json = json_set(metadata_json, '$.visibility', 'private')"
        )
        sql(self.place, f"{change} WHERE id = ?", name)

    def everything(self):
        return {record.id: record.to_dict() for record in hotmem_pack.read(self.place)}


class World:
    def __init__(self, root, seed, kind, audience):
        self.random, self.audience = random.Random(seed), audience
        count = self.random.randint(3, 5)
        self.machines = [Machine(root / str(n), root / str(n) / "repo") for n in range(count)]
        self.stores = [kind(machine) for machine in self.machines]
        self.written, self.deleted, self.private = set(), set(), set()
        self.pruned = set()
        first = self.stores[0]
        for name in ("anchor.md", "MEMORY.md", "a.md", "b.md", "c.md"):
            first.write(name, "".join(self.line() for _ in range(4)))
        self.sync(0)
        self.deliver_all()
        for number in range(1, count):
            self.sync(number)

    def line(self):
        self.written.add(name := f"line-{len(self.written)}")
        return f"{name}\n"

    def sync(self, number):
        machine = self.machines[number]
        machine.clock = 1_800_000_000 + self.random.randint(-(10**8), 10**8)
        report = machine.push(self.stores[number].place, audience=self.audience)
        assert {problem.code for problem in report.problems} <= {"conflict", "not-arrived"}
        return report

    def act(self, number):
        store, choose = self.stores[number], self.random
        pages = store.read()
        name = choose.choice(sorted(pages.keys() - {"anchor.md"}) or ["MEMORY.md"])
        if name not in pages:
            return store.write(name, self.line())
        head = LABEL * pages[name].startswith(LABEL)
        lines = pages[name].removeprefix(head).splitlines(keepends=True)
        at, is_private = choose.randrange(len(lines)), store.is_private(name)
        action = choose.choice(
            ["append"] * 3 + ["insert", "replace", "cut", "new", "delete", "rename", "hide"]
        )
        if action == "new":
            return store.write(f"page-{len(self.written)}.md", self.line())
        if action == "hide":
            return is_private or store.make_private(name)
        if action in ("delete", "rename"):
            if action == "delete":
                self.deleted.update(_lines(pages[name]))
            elif not isinstance(store, Rows):
                store.write(f"moved-{choose.getrandbits(32)}.md", pages[name])
            else:
                return None
            return store.delete(name)
        if action in ("replace", "cut") and len(lines) > 1:
            self.deleted.update(_lines(lines.pop(at)))
        if action != "cut":
            lines.insert(len(lines) if action == "append" else at, new := self.line())
            self.private.update(_lines(new) if is_private else ())
        return store.write(name, head + "".join(lines))

    def missing(self, sender, receiver):
        return sorted(read_tree(sender.repo).keys() - read_tree(receiver.repo).keys() - self.pruned)

    def deliver(self, sender, receiver, share):
        for name in self.missing(sender, receiver):
            if self.random.random() < share:
                target = Path(receiver.repo, name)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(Path(sender.repo, name).read_bytes())
        for name in sorted(self.pruned):
            if self.random.random() < share:
                Path(receiver.repo, name).unlink(missing_ok=True)

    def deliver_all(self):
        for sender in self.machines:
            for receiver in self.machines:
                self.deliver(sender, receiver, 1)

    def removing(self, machine, job):
        before = set(read_tree(machine.repo))
        result = job()
        after = set(read_tree(machine.repo))
        self.pruned = (self.pruned | (before - after)) - (after - before)
        return result

    def play(self, steps):
        for _ in range(steps):
            number = self.random.randrange(len(self.machines))
            machine, roll = self.machines[number], self.random.random()
            if roll < 0.45:
                self.act(number)
            elif roll < 0.72:
                self.removing(machine, lambda n=number: self.sync(n))
            elif roll < 0.97:
                self.deliver(
                    self.random.choice(self.machines), machine, self.random.choice([0.5, 1])
                )
            else:
                self.removing(machine, lambda m=machine: m.prune(m.repo, keep_last=1))

    def settle(self):
        for _ in range(10):
            before = [read_tree(machine.repo).keys() for machine in self.machines]
            self.deliver_all()
            for number, machine in enumerate(self.machines):
                self.removing(machine, lambda n=number: self.sync(n))
            if before == [read_tree(machine.repo).keys() for machine in self.machines]:
                return
        raise AssertionError("the machines keep writing snapshots")


@pytest.mark.parametrize("kind", [Pages, Rows])
@pytest.mark.parametrize("seed", SEEDS)
def test_machines_converge_and_lose_nothing(tmp_path, seed, kind):
    world = World(tmp_path, seed, kind, "private")
    world.play(70)
    world.settle()
    first, *others = world.stores
    assert all(other.everything() == first.everything() for other in others)
    pages = first.read()
    assert world.written - world.deleted <= set(_lines("".join(pages.values())))
    shared = hotmem_pack.read(first.place, audience="team")
    assert world.private.isdisjoint(_lines("".join(record.fact_text for record in shared)))
    machine = world.machines[0]
    machine.prune(machine.repo, keep_last=3)
    assert machine.verify(machine.repo).digest == hotmem_pack.inspect(first.place).digest


@pytest.mark.parametrize("kind", [Pages, Rows])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_teams_repository_never_gets_private_text(tmp_path, seed, kind):
    world = World(tmp_path, seed, kind, "team")
    for _ in range(3):
        world.play(20)
        stored = b"".join(unpacked(machine.repo) for machine in world.machines)
        assert world.private.isdisjoint(_lines(stored.decode(errors="ignore")))
    world.settle()
    stored = unpacked(world.machines[0].repo).decode(errors="ignore")
    assert world.private.isdisjoint(_lines(stored))
    everywhere = "".join(text for store in world.stores for text in store.read().values())
    assert world.written - world.deleted <= set(_lines(everywhere + stored))


@pytest.mark.parametrize("kind", [Pages, Rows])
@pytest.mark.parametrize("seed", SEEDS)
def test_no_deletion_returns(tmp_path, seed, kind):
    """An edit rightly brings back a page that was deleted meanwhile, so each page has an owner.

    All of them add to MEMORY.md, and take out of it only what they have added. To merge lines
    exactly takes their common state, so a prune sees all that has been sent so far.
    """
    world = World(tmp_path, seed, kind, "private")
    choose, owned = world.random, [{} for _ in world.stores]
    for _ in range(80):
        number = choose.randrange(len(world.stores))
        store, own, roll = world.stores[number], owned[number], choose.random()
        if roll < 0.15:
            own[name := f"page-{len(world.written)}.md"] = world.line()
            store.write(name, own[name])
        elif roll < 0.25:
            own[line := world.line()] = None
            store.write("MEMORY.md", store.read()["MEMORY.md"] + line)
        elif roll < 0.45 and own:
            name = choose.choice(sorted(own))
            if text := own.pop(name):
                store.delete(name)
            else:
                store.write("MEMORY.md", store.read()["MEMORY.md"].replace(name, ""))
            world.deleted.update(_lines(text or name))
        elif roll < 0.72:
            world.removing(store.machine, lambda n=number: world.sync(n))
        elif roll < 0.98:
            world.deliver(choose.choice(world.machines), store.machine, choose.choice([0.5, 1]))
        else:
            for other in world.machines:
                world.deliver(other, store.machine, 1)
            world.removing(store.machine, lambda m=store.machine: m.prune(m.repo, keep_last=1))
    world.settle()
    for store in world.stores:
        lines = _lines("".join(store.read().values()))
        assert sorted(lines) == sorted(world.written - world.deleted)
