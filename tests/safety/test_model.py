"""Folders, mounts, packages and deltas in any order: a mount never goes back unless it is told to.

The model knows when each copy of the brain was read, and what the brain then held.
"""

import os
import random
import shutil
from collections import Counter
from itertools import count
from typing import NamedTuple

import pytest
from support import codes, numbered_pages, private, texts_of, write_tree

import hotmem_pack as hp

SEEDS = range(150 if os.environ.get("HOTMEM_PACK_LONG") else 12)


class Copy(NamedTuple):
    path: object
    read_at: int
    texts: dict
    is_delta: bool = False


class World:
    def __init__(self, root, rng):
        self.root, self.rng, self.clock = root, rng, count()
        self.audience = rng.choice([None, "team"])
        # Left to be detected, the format changes with the pages, and every record with it.
        self.options = {"audience": self.audience, "format": "wiki"}
        self.folder = write_tree(root / "home/wiki", numbered_pages(10))
        self.stranger = write_tree(root / "stranger/wiki", numbered_pages(10, "another's"))
        self.past = [numbered_pages(10)]
        self.copies, self.outcomes = [], Counter()
        self.mounts = {root / f"mount{number}": None for number in range(3)}
        self.pack()
        for mount in self.mounts:
            self.hydrate(mount, self.read() if mount.name == "mount0" else self.copies[0])

    def read(self):
        return Copy(self.folder, next(self.clock), texts_of(self.folder, audience=self.audience))

    def edit(self):
        files, name = dict(self.past[-1]), f"{self.rng.randrange(11)}.md"
        kind = self.rng.choice(["edit", "edit", "delete", "private", "revert"])
        if kind == "revert":
            files = self.rng.choice(self.past[-3:])
        elif kind == "delete":
            files.pop(name, None)
        else:
            text = f"edit {next(self.clock)}\n"
            files[name] = private(text) if kind == "private" else text
        for path in self.folder.iterdir():
            path.unlink()
        write_tree(self.folder, files)
        self.past.append(files)

    def move(self):
        """The mount that the folder feeds sees it at each place, as its user would have it."""
        self.hydrate(self.root / "mount0", self.read())
        parent = self.root / f"place{next(self.clock)}"
        parent.mkdir()
        self.folder = self.folder.rename(parent / self.rng.choice(["wiki", f"wiki-{parent.name}"]))
        self.hydrate(self.root / "mount0", self.read())

    def pack(self, since=None):
        path, read = self.root / f"{next(self.clock)}.hmpack", self.read()
        hp.pack(self.folder, path, namespace="wiki", since=since, **self.options)
        self.copies.append(read._replace(path=path, is_delta=since is not None))

    def delta(self):
        self.pack(self.rng.choice([copy for copy in self.copies if not copy.is_delta][-2:]).path)
        self.pack()

    def dump(self):
        mount = self.rng.choice(list(self.mounts))
        path = self.root / f"{next(self.clock)}.copy"
        self.rng.choice([hp.pack, hp.clone])(mount, path)
        self.copies.append(self.mounts[mount]._replace(path=path, is_delta=False))

    def deliver(self):
        mount = self.rng.choice(list(self.mounts))
        self.hydrate(mount, self.rng.choice(self.copies[-6:] + self.copies[:1]))

    def refresh(self):
        self.hydrate(self.root / "mount0", self.read())

    def intrude(self):
        mount = self.rng.choice(list(self.mounts))
        with pytest.raises(hp.RefusedError, match="--namespace"):
            hp.hydrate(self.stranger, mount, audience=self.audience)

    def rewind(self):
        copy = self.rng.choice([copy for copy in self.copies if not copy.is_delta])
        mount = self.root / self.rng.choice(["mount1", "mount2"])
        hp.hydrate(
            copy.path, mount, **self.rng.choice([{"mirror": True}, {"rewind": True, "force": True}])
        )
        assert texts_of(mount) == copy.texts
        self.mounts[mount] = copy

    def hydrate(self, mount, copy):
        before, is_direct = self.mounts[mount], copy.path == self.folder
        try:
            report = hp.hydrate(copy.path, mount, **self.options if is_direct else {})
            outcome = "".join(set(codes(report.problems))) or "done"
        except hp.RefusedError as error:
            reasons = {"earlier deltas": "gap", "sync": "rival", "this would": "guard"}
            outcome = next(name for words, name in reasons.items() if words in str(error))
        self.outcomes[outcome] += 1
        texts = texts_of(mount)
        assert len(texts) == hp.inspect(mount).records, "the brain is there twice"
        is_newer = before is None or copy.read_at >= before.read_at
        if outcome == "done" and is_newer:
            assert texts == copy.texts
            self.mounts[mount] = copy
        else:
            assert texts == before.texts
            # Nothing is refused without cause, and no older copy is passed over in silence.
            assert outcome != "older-copy" or not is_newer
            assert outcome != "gap" or copy.is_delta
            assert outcome != "rival" or (mount.name == "mount0" and not is_direct)
            assert outcome != "done" or copy.is_delta or copy.texts == before.texts
            if outcome == "guard":
                touched = before.texts.items() - copy.texts.items()
                assert 2 * len(touched) > len(before.texts)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_edit_is_lost_and_no_deletion_returns(seed, tmp_path):
    world = World(tmp_path, rng := random.Random(seed))
    weights = {"edit": 6, "pack": 2, "delta": 2, "deliver": 9, "refresh": 2}
    weights |= {"move": 1, "dump": 2, "intrude": 1, "rewind": 1}
    for step in rng.choices(list(weights), list(weights.values()), k=90):
        getattr(world, step)()
    assert world.outcomes["done"] > 5 and world.outcomes["older-copy"], world.outcomes
    shutil.rmtree(tmp_path)
