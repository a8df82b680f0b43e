"""Walking a source folder under the file rules, and the record that stands for a file."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from unicodedata import normalize

from .errors import UsageError
from .homes import is_home
from .ignoring import IGNORE_FILES, Ignores, matcher
from .labels import json_says_private, written_audience
from .lifecycle import annotate
from .record import Audience, Record, derive_id
from .sensitive import is_of_mount, reason_to_leave_out
from .source import CHUNK_BYTES, MAX_FOLDER_DEPTH, Attachment, Source, is_within
from .source import File as File
from .staging import WORKSPACE_PREFIX

# In a folder that an export wrote: the veiled ids of the records that were written into it.
WRITTEN_LIST = ".hotmem-pack-written"
_LABEL_BYTES = 1 << 16


def walk(
    source: Source,
    *,
    include: Sequence[str] = (),
    admit: Callable[[str], bool] | None = None,
    parsed: tuple[str, ...] = (),
) -> list[File]:
    """The files to read, sorted by path. The rest are counted, or reported as invalid.

    `include` adds the format's own patterns to `--include`. With `admit`, only the paths that it
    accepts are looked at; those of folders end in a slash. Files with a suffix in `parsed` are
    not opened here to look for a private key, as the reader opens them anyway.
    """
    if not source.path.is_dir():
        raise UsageError(f"{source.name} is not a folder or an archive of one")
    files: dict[str, File] = {}
    for file in sorted(_Walk(source, include, admit, parsed).files()):
        if files.setdefault(file.path, file) is not file:
            message = "another file has the same name in a different Unicode form; rename one"
            unreadable(source, file.path, message, "name-clash")
    source.total, source.walked = len(files), list(files.values())
    return list(source.walked)


class _Walk:
    def __init__(
        self,
        source: Source,
        include: Sequence[str],
        admit: Callable[[str], bool] | None,
        parsed: tuple[str, ...],
    ) -> None:
        self.source = source
        self.admit = admit
        self.parsed = ("",) if admit else parsed
        self.is_own = matcher(include)
        self.is_included = matcher(source.options.get("include", ()))
        self.is_excluded = matcher(source.options.get("exclude", ()))
        self.root = os.path.realpath(source.path)
        self.found: list[File] = []
        self.links: list[File] = []

    def files(self) -> list[File]:
        source = self.source
        has_parents = source.copy_of is False and not self.admit
        ignores = Ignores.above(source.path) if has_parents else Ignores()
        self._enter(str(source.path), "", ignores, False)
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

    def _enter(self, folder: str, prefix: str, ignores: Ignores, shunned: bool) -> None:
        entries = self._entries(folder, prefix, shunned)
        names = {entry.name for entry in entries}
        if not (shunned or self.admit):
            found = (self.source.inside(prefix + name) for name in IGNORE_FILES if name in names)
            if prefix and ".git" in names:
                ignores = ignores.with_repository(prefix, Path(folder) / ".git")
            ignores = ignores.with_files(prefix, found)
        if prefix and is_home(os.path.basename(folder), names.__contains__):
            self.source.homes += (prefix,)
        for entry in entries:
            name, is_folder = entry.name, entry.is_dir(follow_symlinks=False)
            if name[0] == "." and (name.startswith(WORKSPACE_PREFIX) or name == WRITTEN_LIST):
                continue
            # iCloud puts this in the place of a file that it has taken off the disk.
            is_evicted = name[0] == "." and name.endswith(".icloud") and len(name) > 8
            name = name[1:-7] if is_evicted else name
            path = prefix + normalize("NFC", name) + ("/" if is_folder else "")
            if self._is_destination(entry) or (self.admit and not self.admit(path)):
                continue
            is_unwanted = name[0] == "." or name == "node_modules"
            shun = shunned or ignores.match(path) or (is_unwanted and not self.is_own(path))
            if is_folder:
                shun = shun or self.is_excluded(path) or is_of_mount(name, names)
                self._enter(entry.path, path, ignores, shun)
            elif self.is_excluded(path) or (shun and not self._is_asked_for(path)):
                self.source.report.left_out += 1
            elif is_evicted:
                if name not in names:
                    unreadable(self.source, path, "it is only in iCloud; download it")
            elif not self._is_readable(entry, path):
                continue
            elif name.endswith(self.parsed) or self._is_harmless(entry, path, names):
                (self.links if entry.is_symlink() else self.found).append(File(path, entry.path))

    def _entries(self, folder: str, prefix: str, shunned: bool) -> list[os.DirEntry[str]]:
        try:
            if prefix.count("/") <= MAX_FOLDER_DEPTH:
                return sorted(os.scandir(folder), key=attrgetter("name"))
            reason = f"{prefix.partition('/')[0]} has folders over {MAX_FOLDER_DEPTH} levels deep"
        except OSError as error:
            reason = f"cannot list {folder}: {error.strerror}"
        if shunned:
            return []
        # Going on would make every record of this folder look deleted.
        raise UsageError(f"{reason}; mend that, or use --exclude")

    def _is_asked_for(self, path: str, target: str = "") -> bool:
        # A repository's own files hold credentials and all of its deleted text.
        return self.is_included(path) and ".git" not in f"{path}/{target}".split("/")

    def _is_destination(self, entry: os.DirEntry[str]) -> bool:
        target = self.source.destination
        if target is None or entry.name != target.name:
            return False
        return os.path.realpath(entry.path) == str(target)

    def _is_harmless(self, entry: os.DirEntry[str], path: str, names: set[str]) -> bool:
        reason = reason_to_leave_out(entry.name, entry.path, names)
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
            source.report.left_out += 1
        else:
            unreadable(source, path, "not a regular file, or a link to nothing")
        return False


def leave_out(source: Source, path: str, reason: str) -> None:
    source.warn("left-out", f"{reason}, so it is left out; --include reads it", path)
    source.report.left_out += 1


def unreadable(source: Source, path: str, reason: str, code: str = "unreadable") -> None:
    """Report a file as invalid, and keep a mount from taking its record for deleted."""
    source.reject(code, reason, path, id=file_id(source.namespace, path))


def file_id(namespace: str, path: str) -> str:
    return derive_id(namespace, path)


def file_record(namespace: str, path: str, checksum: str, id: str = "") -> Record:
    """The fields that follow from a file's place. Its id survives edits."""
    return Record(
        id=id or file_id(namespace, path),
        identifier=f"{namespace}/{path}",
        namespace=namespace,
        source_uri=path,
        source_format="md" if path[-3:] == ".md" and path[-4:-3].isalnum() else _suffix(path),
        source_checksum=checksum,
    )


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def attach(source: Source, file: File, checksum: str, size: int) -> None:
    """Have the file's bytes travel with the record whose `source_checksum` this is."""
    opener = partial(File.open, file)
    source.attachments[checksum] = Attachment(checksum, size, opener, file.path)


def asset_record(source: Source, file: File) -> Record:
    """A file-backed record whose bytes travel with it, and the audience that its text states.

    The caller adds the rest of `metadata.pack`.
    """
    checksum, size, audience = _examined(file)
    attach(source, file, checksum, size)
    record = file_record(source.namespace, file.path, checksum)
    record.memory_type, record.byte_offset, record.byte_length = "file", 0, size
    record.fact_summary = file.path
    return annotate(record, audience=audience) if audience else record


def _examined(file: File) -> tuple[str, int, Audience | None]:
    """The checksum, the size and the label of a file, in one pass."""
    hasher, audience = sha256(), None
    with file.open() as stream:
        chunk = stream.read(_LABEL_BYTES)
        # npm's `"private": true` says only that the package is not for its registry.
        text = "" if file.path.rpartition("/")[2] == "package.json" else _letters(chunk)
        is_page = ".md" in file.path.rpartition("/")[2].lower()
        audience = written_audience(text.replace("\r\n", "\n").replace("\r", "\n"), is_page=is_page)
        # Records that were saved as JSON have their labels anywhere.
        is_json = text.lstrip().startswith(("{", "["))
        while chunk:
            hasher.update(chunk)
            if is_json and audience != "private":
                text = text[-100:] + _letters(chunk)
                audience = "private" if json_says_private(text) else audience
            chunk = stream.read(CHUNK_BYTES)
        return hasher.hexdigest(), stream.tell(), audience


def _letters(data: bytes) -> str:
    """The ASCII of a text in any encoding, which is all that a label needs."""
    return data.replace(b"\0", b"").decode("ascii", "ignore")
