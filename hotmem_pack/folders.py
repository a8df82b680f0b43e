"""For formats that are folders: the files to read, and the record that stands for a file."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import IO, NamedTuple, Protocol, TypeVar, cast

from .errors import UsageError
from .lifecycle import annotate, json_says_private, says_private, stated_audience
from .record import Audience, Record, derive_id
from .source import Attachment, Source
from .system.credentials import CREDENTIAL as CREDENTIAL, is_private_key as is_private_key
from .system.files import CHUNK_BYTES, file_checksum as file_checksum
from .system.homes import HOME_NAMES as HOME_NAMES, PERSONAL_FILE as PERSONAL_FILE
from .system.ignoring import matcher as matcher
from .system.labels import labels_in
from .system.references import FileNames as FileNames

_LABEL_BYTES = 1 << 16
Notes = TypeVar("Notes")


class File(NamedTuple):
    path: str  # Relative, POSIX and NFC: the record's `source_uri`.
    location: str  # Where it is on disk.

    def open(self) -> IO[bytes]:
        return open(self.location, "rb")


class Recall(Protocol[Notes]):
    """What a reader noted when it last read a folder in which each file has one record."""

    # By path. It starts with those of the unchanged files, and is saved as the reader leaves it.
    notes: dict[str, Notes]
    # Add a path before its record is yielded, to have the file read again next time.
    troubled: set[str]

    def has_changed(self, name: str, value: object) -> bool:
        """Mark a plain value under a name, and say whether the last reading marked another."""

    def was_marked(self, name: str) -> bool: ...

    def pass_over(self, path: str, id: str) -> bool:
        """Say that the record is as it was if the file is. If false, it must still be read."""

    def finish(self, read_again: Callable[[str], Record]) -> None:
        """Give a way to the record of a file that was passed over, should a filter need it."""


class FolderSource(Source, Protocol):
    """The side of a source that only the functions below use."""

    homes: tuple[str, ...] = ()
    elsewhere: Mapping[str, Path] = {}

    def list_files(
        self, include: Sequence[str], admit: Callable[[str], bool] | None, parsed: tuple[str, ...]
    ) -> list[File]: ...

    def cover_exported(self, origin: str, present: Iterable[str]) -> None: ...

    def recall(
        self, files: Sequence[File], shape: type[Notes], setting: object
    ) -> Recall[Notes] | None: ...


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
    return cast(FolderSource, source).list_files(include, admit, parsed)


def recall(
    source: Source, files: Sequence[File], shape: type[Notes], setting: object = None
) -> Recall[Notes] | None:
    """None unless the command is a refresh. Nothing is recalled once `setting` has changed.

    Call it once, after `walk` and `mark_private`, and set `source.file` for each record.
    """
    return cast(FolderSource, source).recall(files, shape, setting)


def mark_private(source: Source, prefix: str) -> None:
    """Have the records of the files whose paths start so be private, as in an agent's home."""
    cast(FolderSource, source).homes += (prefix,)


def read_from(source: Source, path: str, location: Path) -> None:
    """Have `walk` take a folder or page that may lie outside the source for the one at `path`."""
    folder = cast(FolderSource, source)
    folder.elsewhere = {**folder.elsewhere, path: location}


def saw_exported(source: Source, origin: str, ids: Iterable[str]) -> None:
    """Give the ids of all pages, by which one that an export wrote here is known to be deleted."""
    cast(FolderSource, source).cover_exported(origin, ids)


def leave_out(source: Source, path: str, reason: str) -> None:
    source.warn("left-out", f"{reason}, so it is left out; --include reads it", path)
    source.leave_out()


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
    source.attach(Attachment(checksum, size, file.open, file.path))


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


def written_audience(text: str, *, is_page: bool = True) -> Audience | None:
    """The audience that a text with LF line ends states.

    In a page, a label counts in the opening lines and in any block of frontmatter: YAML or TOML,
    broken, repeated or misplaced. In any other file it counts on any line. Fenced code has none.
    """
    own: dict[str, list[str]] = {}
    for key, value, is_own in labels_in(text, is_page):
        if says_private(key, value):
            return "private"
        if is_own:
            own.setdefault(key, []).append(value)
    return stated_audience(own)[0] if own else None
