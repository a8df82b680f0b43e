"""Walking a source folder under the file rules, and the record that stands for a file."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import file_digest
from typing import IO, NamedTuple
from unicodedata import normalize

from .errors import UsageError
from .record import Record, derive_id
from .source import Attachment, Source, is_within
from .staging import WORKSPACE_PREFIX

IGNORE_FILES = (".gitignore", ".hotmemignore")


class File(NamedTuple):
    path: str  # Relative, POSIX and NFC: the record's `source_uri`.
    location: str  # Where it is on disk.

    def open(self) -> IO[bytes]:
        return open(self.location, "rb")


def walk(
    source: Source,
    *,
    include: Sequence[str] = (),
    admit: Callable[[str], bool] | None = None,
) -> list[File]:
    """The files to read, sorted by path. The rest are counted, or reported as invalid.

    `include` adds the format's own patterns to `--include`. With `admit`, only the paths that it
    accepts are looked at; those of folders end in a slash.
    """
    if not source.path.is_dir():
        raise UsageError(f"{source.name} is not a folder or an archive of one")
    files: dict[str, File] = {}
    for file in sorted(_Walk(source, include, admit).below(str(source.path), "")):
        if files.setdefault(file.path, file) is not file:
            message = "another file has the same name in a different Unicode form; rename one"
            source.reject("name-clash", message, file.path)
    source.total = len(files)
    return list(files.values())


class _Walk:
    def __init__(
        self, source: Source, include: Sequence[str], admit: Callable[[str], bool] | None
    ) -> None:
        self.source = source
        self.admit = admit
        self.is_own = _matcher(include)
        self.is_included = _matcher(source.options.get("include", ()))
        self.is_excluded = _matcher(source.options.get("exclude", ()))
        self.is_ignored = _matcher([] if admit else list(_ignore_lines(source)))
        self.root = os.path.realpath(source.path)

    def below(self, folder: str, prefix: str, shunned: bool = False) -> Iterator[File]:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if not shunned:
                # Going on would make every record of this folder look deleted.
                raise UsageError(
                    f"cannot list {folder}: {error.strerror}; mend that, or use --exclude"
                ) from error
            return
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            path = prefix + normalize("NFC", entry.name) + ("/" if is_folder else "")
            if entry.name.startswith(WORKSPACE_PREFIX) or self._is_destination(entry):
                continue
            if self.admit and not self.admit(path):
                continue
            is_unwanted = entry.name[0] == "." or entry.name == "node_modules"
            shun = shunned or self.is_ignored(path) or (is_unwanted and not self.is_own(path))
            if is_folder:
                yield from self.below(entry.path, path, shun or self.is_excluded(path))
            elif self.is_excluded(path) or (shun and not self._is_asked_for(path)):
                self.source.report.left_out += 1
            elif self._is_readable(entry, path):
                yield File(path, entry.path)

    def _is_asked_for(self, path: str) -> bool:
        # A repository's own files hold credentials and all of its deleted text.
        return self.is_included(path) and ".git" not in path.split("/")

    def _is_destination(self, entry: os.DirEntry[str]) -> bool:
        target = self.source.destination
        if target is None or entry.name != target.name:
            return False
        return os.path.realpath(entry.path) == str(target)

    def _is_readable(self, entry: os.DirEntry[str], path: str) -> bool:
        source = self.source
        if not path.isascii() and (shown := path.encode(errors="replace").decode()) != path:
            source.reject("bad-name", "the file's name is not UTF-8; rename it", shown)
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


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """A test of paths against patterns in the syntax of .gitignore."""
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    lines = [patterns] if isinstance(patterns, str) else patterns
    try:
        return GitIgnoreSpec.from_lines(normalize("NFC", line) for line in lines).match_file
    except ValueError as error:
        raise UsageError(
            f"bad pattern in --include, --exclude or an ignore file: {error}"
        ) from None


def _ignore_lines(source: Source) -> Iterator[str]:
    for name in IGNORE_FILES:
        if (source.path / name).is_file():
            try:
                yield from source.inside(name).read_text("utf-8-sig").splitlines()
            except UnicodeDecodeError:
                raise UsageError(f"{name} in {source.name} is not UTF-8; save it so") from None


def unreadable(source: Source, path: str, reason: str, code: str = "unreadable") -> None:
    """Report a file as invalid, and keep a mount from taking its record for deleted."""
    source.reject(code, reason, path)
    source.unread.add(file_id(source.namespace, path))


def file_id(namespace: str, path: str) -> str:
    return derive_id(namespace, path)


def file_record(namespace: str, path: str, checksum: str) -> Record:
    """The fields that follow from a file's place. Its id survives edits."""
    return Record(
        id=file_id(namespace, path),
        identifier=f"{namespace}/{path}",
        namespace=namespace,
        source_uri=path,
        source_format=os.path.splitext(path)[1][1:].lower(),
        source_checksum=checksum,
    )


def attach(source: Source, file: File, checksum: str, size: int) -> None:
    """Have the file's bytes travel with the record whose `source_checksum` this is."""
    opener = partial(File.open, file)
    source.attachments[checksum] = Attachment(checksum, size, opener, file.path)


def asset_record(source: Source, file: File) -> Record:
    """A file-backed record whose bytes travel with it. The caller adds `metadata.pack`."""
    with open(file.location, "rb") as stream:
        checksum, size = file_digest(stream, "sha256").hexdigest(), stream.tell()
    attach(source, file, checksum, size)
    record = file_record(source.namespace, file.path, checksum)
    record.memory_type, record.byte_offset, record.byte_length = "file", 0, size
    record.fact_summary = file.path
    return record
