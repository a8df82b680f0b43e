"""Walking a source folder under the file rules: ignore files, credentials, links and limits."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse
from operator import attrgetter
from pathlib import Path
from unicodedata import normalize

from ..errors import UsageError
from ..folders import File, FolderSource, leave_out, mark_private, unreadable
from ..system.credentials import CREDENTIAL, is_credential
from ..system.files import MAX_FOLDER_DEPTH, is_within
from ..system.homes import PERSONAL_FILE, is_home
from ..system.ignoring import IGNORE_FILES, Ignores, matcher
from ..system.signatures import is_repository
from ..system.staging import WORKSPACE_PREFIX
from .memo import Memo
from .own_files import is_of_mount, is_own_output
from .written import WRITTEN_LIST

_OWN_OUTPUT = "it is hotmem-pack's own output, and may hold private records"
_CHROMA_VECTORS = frozenset(
    {"data_level0.bin", "header.bin", "length.bin", "link_lists.bin", "index_metadata.pickle"}
)


class Walk:
    """`destination` is never read. A copy of a folder has no parents whose ignore files apply."""

    def __init__(
        self,
        source: FolderSource,
        include: Sequence[str],
        admit: Callable[[str], bool] | None,
        parsed: tuple[str, ...],
        destination: Path | None,
        is_copy: bool,
        memo: Memo | None = None,
    ) -> None:
        self.memo = memo
        self.source, self.destination, self.is_copy = source, destination, is_copy
        self.admit, self.parsed = admit, ("",) if admit else parsed
        self.own_patterns = include
        self.is_included = matcher(source.options.get("include", ()))
        self.is_excluded = matcher(source.options.get("exclude", ()))
        self.root = os.path.realpath(source.path)
        self.found: list[File] = []
        self.links: list[File] = []

    @cached_property
    def is_own(self) -> Callable[[str], bool]:
        """Most folders have no entry that needs it, and its library is slow to import."""
        return matcher(self.own_patterns)

    def files(self) -> list[File]:
        files: dict[str, File] = {}
        for file in sorted(self._all_files()):
            if files.setdefault(file.path, file) is not file:
                message = "another file has the same name in a different Unicode form; rename one"
                unreadable(self.source, file.path, message, "name-clash")
        return list(files.values())

    def _all_files(self) -> list[File]:
        source = self.source
        ignores = Ignores() if self.is_copy or self.admit else Ignores.above(source.path)
        self._enter(str(source.path), "", ignores, False)
        for path, location in source.elsewhere.items():
            self._take_from(path, os.path.realpath(location))
        files = self.found
        taken = {file.path for file in files} if self.links else set()
        for link in self.links:
            target = os.path.relpath(os.path.realpath(link.location), self.root)
            target = normalize("NFC", target).replace(os.sep, "/")
            # A format that names the files it reads judges the targets of its links itself.
            if target in taken or self.admit or self._is_asked_for(link.path, target):
                files.append(link)
            else:
                leave_out(source, link.path, "it is a link to a file that is not read")
        return files

    def _take_from(self, path: str, location: str) -> None:
        source, is_page = self.source, path.endswith(".md")
        holds_link = is_within((source.path / path).parent, location)
        if self.is_excluded(path if is_page else f"{path}/"):
            return source.leave_out()
        if self.is_copy:
            # An archive must not make us read this machine's files.
            reason = "it lies outside the archive"
        elif not (os.path.isfile(location) if is_page else os.path.isdir(location)):
            reason = f"it is kept in {location}, which is not there"
        elif holds_link or (is_page and not location.endswith(".md")):
            reason = f"it leads to {location}, which is not memory"
        elif is_page:
            return self.found.append(File(path, location))
        else:
            root, self.root = self.root, location
            self._enter(location, f"{path}/", Ignores(), False)
            self.root = root
            return
        # With no id, none of the source's records is taken for deleted.
        source.reject("unreadable", f"{reason}, so it is not read", path)

    def _enter(self, folder: str, prefix: str, ignores: Ignores, is_ignored: bool) -> None:
        entries = self._entries(folder, prefix, is_ignored)
        names, elsewhere = {entry.name for entry in entries}, self.source.elsewhere
        if prefix and not is_ignored and is_repository(Path(folder), names):
            message = "it is a repository of hotmem-pack, so it is left out"
            self.source.warn("left-out", message, prefix)
            return self.source.leave_out()
        if not (is_ignored or self.admit):
            found = (self.source.inside(prefix + name) for name in IGNORE_FILES if name in names)
            if prefix and ".git" in names:
                ignores = ignores.with_repository(prefix, Path(folder) / ".git")
            ignores = ignores.with_files(prefix, found)
        if prefix and is_home(os.path.basename(folder), names.__contains__):
            mark_private(self.source, prefix)
        if PERSONAL_FILE in names:
            mark_private(self.source, prefix + PERSONAL_FILE)
        plain = self._plain_pages(entries, prefix, ignores, is_ignored)
        self.found += [File(prefix + entry.name, entry.path) for entry in plain]
        for entry in filterfalse(set(plain).__contains__, entries):
            name, is_folder = entry.name, entry.is_dir(follow_symlinks=False)
            if name[0] == "." and (name.startswith(WORKSPACE_PREFIX) or name == WRITTEN_LIST):
                continue
            # iCloud puts this in the place of a file that it has taken off the disk.
            is_evicted = name[0] == "." and name.endswith(".icloud") and len(name) > 8
            name = name[1:-7] if is_evicted else name
            path = prefix + (name if name.isascii() else _as_unicode(name)) + "/" * is_folder
            if self._is_destination(entry) or (self.admit and not self.admit(path)):
                continue
            if elsewhere and path.rstrip("/") in elsewhere:
                continue
            is_unwanted = name[0] == "." or name == "node_modules"
            ignore = is_ignored or ignores.match(path) or (is_unwanted and not self.is_own(path))
            if is_folder:
                ignore = ignore or self.is_excluded(path) or is_of_mount(name, names)
                self._enter(entry.path, path, ignores, ignore)
            elif self.is_excluded(path) or (ignore and not self._is_asked_for(path)):
                self.source.leave_out()
            elif is_evicted:
                if name not in names:
                    unreadable(self.source, path, "it is only in iCloud; download it")
            elif not self._is_readable(entry, path):
                continue
            elif name.endswith(self.parsed) or self._is_harmless(entry, path, names):
                (self.links if entry.is_symlink() else self.found).append(File(path, entry.path))

    def _plain_pages(
        self, entries: list[os.DirEntry[str]], prefix: str, ignores: Ignores, is_ignored: bool
    ) -> list[os.DirEntry[str]]:
        """Those that no rule is about, which are most of a large folder. It only saves time."""
        source, destination = self.source, self.destination.name if self.destination else ""
        has_rules = self.admit or source.elsewhere or source.options.get("exclude")
        if is_ignored or has_rules or not prefix.isascii():
            return []
        return [
            entry
            for entry in entries
            if (name := entry.name).endswith(self.parsed)
            and name[0] != "."
            and name.isascii()
            and name != destination
            and entry.is_file(follow_symlinks=False)
            and not ignores.match(prefix + name)
        ]

    def _entries(self, folder: str, prefix: str, is_ignored: bool) -> list[os.DirEntry[str]]:
        try:
            if prefix.count("/") <= MAX_FOLDER_DEPTH:
                return sorted(os.scandir(folder), key=attrgetter("name"))
            reason = f"{prefix.partition('/')[0]} has folders over {MAX_FOLDER_DEPTH} levels deep"
        except OSError as error:
            reason = f"cannot list {folder}: {error.strerror}"
        if is_ignored:
            return []
        # Going on would make every record of this folder look deleted.
        raise UsageError(f"{reason}; mend that, or use --exclude")

    def _is_asked_for(self, path: str, target: str = "") -> bool:
        # A repository's own files hold credentials and all of its deleted text.
        return self.is_included(path) and ".git" not in f"{path}/{target}".split("/")

    def _is_destination(self, entry: os.DirEntry[str]) -> bool:
        target = self.destination
        if target is None or entry.name != target.name:
            return False
        return os.path.realpath(entry.path) == str(target)

    def _is_harmless(self, entry: os.DirEntry[str], path: str, names: set[str]) -> bool:
        is_known = self.memo is not None and self.memo.is_unchanged(path, entry.path)
        reason = _reason_to_leave_out(entry, names, is_known)
        if reason is None or self._is_asked_for(path) or self.is_own(path):
            return True
        leave_out(self.source, path, reason)
        return False

    def _is_readable(self, entry: os.DirEntry[str], path: str) -> bool:
        source = self.source
        if not path.isascii() and (shown := path.encode(errors="replace").decode()) != path:
            unreadable(source, shown, "the file's name is not UTF-8; rename it", "bad-name")
        elif entry.is_symlink() and not is_within(entry.path, self.root):
            unreadable(source, path, "the link leads outside the source", "outside-root")
        elif os.path.isfile(entry.path) if entry.is_symlink() else entry.is_file():
            return True
        elif os.path.isdir(entry.path):
            source.warn("folder-link", "a link to a folder is not followed", path)
            source.leave_out()
        else:
            unreadable(source, path, "not a regular file, or a link to nothing")
        return False


def _as_unicode(name: str) -> str:
    """Under an ASCII locale, Python gives a name's UTF-8 as escaped bytes."""
    return normalize("NFC", name.encode(errors="surrogateescape").decode(errors="surrogateescape"))


def _reason_to_leave_out(
    entry: os.DirEntry[str], neighbours: set[str], is_known: bool
) -> str | None:
    """`is_known` says that its content was found harmless before."""
    if is_of_mount(entry.name, neighbours):
        return _OWN_OUTPUT
    if entry.name.startswith("chroma.sqlite3") or (
        entry.name in _CHROMA_VECTORS and "data_level0.bin" in neighbours
    ):
        return "it is part of a Chroma store, which keeps private and deleted items"
    if is_credential(entry.name, b""):
        return CREDENTIAL
    if is_known:
        return None
    with suppress(OSError), open(entry.path, "rb", buffering=0) as file:
        if is_credential(entry.name, head := file.read(1024)):
            return CREDENTIAL
        if is_own_output(Path(entry.path), head):
            return _OWN_OUTPUT
    return None
