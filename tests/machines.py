"""Several machines in one test: each has its own state, cache, clock and folder."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import support
import zstandard

import hotmem_pack


class Machine:
    """`machine.sync(...)`, and so on for any function of the API, runs as this machine."""

    def __init__(self, root, repo=None):
        self.root, self.repo, self.clock = Path(root), repo, None
        self.wiki, self.mount = self.root / "wiki", self.root / "mount"
        self.root.mkdir(parents=True, exist_ok=True)

    @property
    def environment(self):
        own = {
            "HOME": str(self.root),
            "XDG_STATE_HOME": str(self.root / "state"),
            "XDG_CACHE_HOME": str(self.root / "cache"),
        }
        return own | ({"SOURCE_DATE_EPOCH": str(self.clock)} if self.clock else {})

    @contextmanager
    def active(self):
        before = dict(os.environ)
        for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "HERMES_HOME", "OPENCLAW_STATE_DIR"):
            os.environ.pop(name, None)
        os.environ.update(self.environment)
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)

    def __getattr__(self, name):
        function = getattr(hotmem_pack, name)

        def call(*arguments, **options):
            with self.active():
                return function(*arguments, **options)

        return call

    def push(self, source=None, **options):
        """`sync` of the wiki, or of `source`, with this machine's repository."""
        return self.sync(source or self.wiki, self.repo, **options)

    def run(self, *arguments, **options):
        return support.run(*arguments, env=os.environ | self.environment, **options)

    def write(self, files):
        return support.write_tree(self.wiki, files)

    def append(self, path, text):
        with (self.wiki / path).open("a", encoding="utf-8") as file:
            file.write(text)

    @property
    def files(self):
        return {path: data.decode() for path, data in support.read_tree(self.wiki).items()}


def machines(tmp_path, count=2):
    """They share the repository `tmp_path / "repo"`."""
    return [Machine(tmp_path / name, tmp_path / "repo") for name in "abcde"[:count]]


def in_step(tmp_path, files, count=2, **options):
    """Machines that have all synced a wiki with these files."""
    first, *others = machines(tmp_path, count)
    first.write(files)
    first.push(**options)
    for machine in others:
        machine.push()
    return first, *others


def snapshot_files(repo):
    """Oldest first, if no clock was wrong."""
    return sorted(Path(repo).glob("*/2*.hmpack"), key=lambda path: path.name)


def unpacked(folder):
    """Every byte below a folder, with each zstd frame in any file also decompressed."""
    found = bytearray()
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        found += os.fsencode(path.name) + (data := path.read_bytes())
        start = -1
        while (start := data.find(b"\x28\xb5\x2f\xfd", start + 1)) >= 0:
            try:
                found += zstandard.ZstdDecompressor().decompressobj().decompress(data[start:])
            except zstandard.ZstdError:
                continue
    return bytes(found)


def deliver(sender, receiver, name):
    """One file from one machine's copy of a repository to another's, as Dropbox would."""
    target = Path(receiver.repo, name)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(Path(sender.repo, name), target)
