"""Unpacking a zip file or tarball into a scratch folder, and nowhere else."""

import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from ..errors import RefusedError
from ..report import Notice
from .compression import MAX_EXPANSION
from .files import CHUNK_BYTES, MAX_FOLDER_DEPTH, is_within
from .machine import timestamp
from .zip_names import member_names

_ALLOWANCE = 64 << 20
MAX_MEMBERS = 2_000_000
MAX_NESTING = 3
_PART = re.compile(r"(.*)[-_ .]part[-_ ]?([0-9]{1,6})", re.IGNORECASE)
_NOTION_EXPORT = re.compile(r"(.*_)?Export(Block)?-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SUFFIX = re.compile(r"(\.zip|\.tgz|\.tar(\.\w+)?)$", re.IGNORECASE)


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None = None
    link: str | None = None
    is_folder: bool = False
    changed_by: float = 0  # The latest instant that its time can stand for.


def archive_kind(head: bytes) -> Literal["zip", "tar"] | None:
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if head.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(head, 512)
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        return "tar"
    return "tar" if re.match(rb"BZh\d1AY|\xfd7zXZ\0", head) else None


def holds_only_parts(folder: Path) -> bool:
    """Whether it is a zip of numbered parts, which a browser has unpacked one level."""
    zips = _only_zips(folder)
    return bool(zips) and all(_PART.fullmatch(path.stem) for path in zips)


def _entries(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if entry.name != ".DS_Store"]


def _only_zips(folder: Path) -> list[Path]:
    """Its files if all are zips. Beside anything else, a zip is an attachment."""
    entries = _entries(folder)
    is_zip = (
        one.suffix.lower() == ".zip" and one.is_file() and not one.is_symlink() for one in entries
    )
    return sorted(entries) if all(is_zip) else []


def _innermost(root: Path) -> Path:
    """The only folder in `root`, or else `root`."""
    entries = _entries(root)
    is_wrapped = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
    return entries[0] if is_wrapped else root


class Unpacker:
    """Unpacks one source's archives, and those inside them, within one limit on their size."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.as_of = ""  # As old as the file, or its newest member if that can tell.
        self.left_out = 0
        self.problems: list[Notice] = []
        self.warnings: list[Notice] = []
        self._room, self._members = _ALLOWANCE, 0
        self._folders = (scratch / f"archive-{number}" for number in count())

    def unpack(self, archive: Path, name: str, kind: Literal["zip", "tar"] | None) -> Path:
        """The only folder, or else one named after the archive. With no `kind`, of a folder."""
        if kind is None:
            return self._unpack_within(archive, name)
        root = next(self._folders) / (_SUFFIX.sub("", archive.name).strip(".") or "archive")
        self._extract(archive, name, kind, root)
        return self._unpack_within(_innermost(root), name)

    def _unpack_within(self, folder: Path, name: str) -> Path:
        """A folder of nothing but zips as what those hold. Any other folder comes back as it is."""
        for depth in count():
            if not (zips := _only_zips(folder)):
                break
            if depth == MAX_NESTING:
                raise RefusedError(f"{name} has zips over {MAX_NESTING} levels deep; unpack it")
            root = next(self._folders) / folder.resolve().name
            parts = [found for path in zips if (found := _PART.fullmatch(path.stem))]
            if len(parts) == len(zips) and len({part[1] for part in parts}) == 1:
                return self._joined(zips, [int(part[2]) for part in parts], name, root)
            for path in zips:
                target = root / (path.stem.strip(".") or "archive")
                self._extract(path, f"{name}:{path.name}", "zip", target)
            folder = _innermost(_innermost(root)) if len(zips) == 1 else root
        return folder

    def _joined(self, parts: list[Path], numbers: list[int], name: str, root: Path) -> Path:
        is_notion = _NOTION_EXPORT.match(parts[0].name)
        # Notion names each export anew, which would give the same pages new ids every time.
        root = root.with_name("notion") if is_notion else root
        for path in parts:
            self._extract(path, f"{name}:{path.name}", "zip", root)
        if missing := set(range(1, len(numbers) + 1)).difference(numbers):
            self.problems.append(Notice(name, "missing-part", f"part {min(missing)} is missing"))
        if not is_notion:
            return _innermost(root)
        for wrapper in _entries(root):
            if _NOTION_EXPORT.match(wrapper.name) and wrapper.is_dir() and not wrapper.is_symlink():
                _move_into(wrapper, root)
        return root

    def _extract(self, archive: Path, name: str, kind: Literal["zip", "tar"], root: Path) -> None:
        import lzma
        import tarfile
        import zipfile

        root.mkdir(parents=True, exist_ok=True)
        status = archive.stat()
        if not is_within(archive, self.scratch):
            self._room += MAX_EXPANSION * status.st_size
        is_zip = kind == "zip"
        members = _zip_members(archive, name, self.warnings) if is_zip else _tar_members(archive)
        damage = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
        try:
            self._write(name, members, root, status.st_mtime)
        except (*damage, KeyError, RuntimeError, UnicodeError, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise RefusedError(f"{name} cannot be unpacked: {error}") from error

    def _write(self, name: str, members: Iterator[_Member], root: Path, made: float) -> None:
        links, problems, newest, has_folders = [], self.problems, 0.0, False
        for member in members:
            self._room, self._members = self._room - member.size, self._members + 1
            if self._room < 0 or self._members > MAX_MEMBERS:
                raise RefusedError(
                    f"{name} unpacks to over {MAX_EXPANSION} times its size or {MAX_MEMBERS:,} "
                    "files; if you trust it, unpack it yourself and name the folder"
                )
            newest, has_folders = max(newest, member.changed_by), has_folders or member.is_folder
            if member.is_folder:
                continue
            relative = PurePosixPath(member.name)
            if len(relative.parts) > MAX_FOLDER_DEPTH:
                raise RefusedError(f"{name} has folders over {MAX_FOLDER_DEPTH} levels deep")
            path, where = root / relative, f"{name}:{member.name}"
            if relative.is_absolute() or ".." in relative.parts or not is_within(path, root):
                problems.append(Notice(where, "outside-root", "its path leads outside the archive"))
            elif "__MACOSX" in relative.parts or relative.name.startswith("._"):
                self.left_out += 1
            elif member.link is not None:
                links.append((path, member.link))
            elif member.open is None or (stream := member.open()) is None:
                problems.append(Notice(where, "unreadable", "the member is not a regular file"))
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                with stream, path.open("wb") as file:
                    while chunk := stream.read(CHUNK_BYTES):
                        file.write(chunk)
                os.utime(path, (made, _earlier(made, member.changed_by)))
        # Only folders' times show deletions.
        self.as_of = self.as_of or timestamp(_earlier(made, newest) if has_folders else made)
        # Links come last, so that no file is written through one. Readers judge where they lead.
        for path, target in links:
            if is_within(path.parent, root):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(target)
            else:
                message = "the link lies outside the archive"
                problems.append(Notice(path.name, "outside-root", message))


def _earlier(made: float, changed_by: float) -> float:
    """A reproducible archive has times from long ago, which say nothing."""
    return min(made, changed_by) if changed_by > 1e9 else made


def _move_into(folder: Path, target: Path) -> None:
    for entry in list(folder.iterdir()):
        moved = target / entry.name
        if moved.is_dir() and entry.is_dir() and not (moved.is_symlink() or entry.is_symlink()):
            _move_into(entry, moved)
        else:
            entry.replace(moved)
    folder.rmdir()


def _zip_members(path: Path, shown: str, warnings: list[Notice]) -> Iterator[_Member]:
    import zipfile
    from calendar import timegm

    with zipfile.ZipFile(path) as archive:
        names = member_names(archive.infolist(), shown, warnings)
        for info, name in zip(archive.infolist(), names, strict=True):
            name = name.replace("\\", "/") if info.create_system == 0 else name
            if stat.S_ISLNK(info.external_attr >> 16) and info.file_size < 4096:
                yield _Member(name, 0, link=os.fsdecode(archive.read(info).partition(b"\0")[0]))
            else:
                # Its time is in a zone that nobody knows.
                year, month, *rest = info.date_time
                latest = timegm((year, min(max(month, 1), 12), *rest)) + 12 * 3600 + 2
                opener = partial(archive.open, info)
                yield _Member(name, info.file_size, opener, None, name.endswith("/"), latest)


def _tar_members(path: Path) -> Iterator[_Member]:
    import tarfile

    with tarfile.open(path, encoding="utf-8") as archive:
        for info in archive:
            if info.issym():
                yield _Member(info.name, 0, link=info.linkname)
            elif info.islnk():
                size = archive.getmember(info.linkname).size
                yield _Member(info.name, size, partial(archive.extractfile, info))
            else:
                opener = partial(archive.extractfile, info)
                yield _Member(info.name, info.size, opener, None, info.isdir(), info.mtime + 1)
        # tarfile takes a cut or damaged header for the end. A whole archive ends in zeros, and
        # reading on to the end of the stream has its checksum compared.
        archive.fileobj.seek(archive.offset)
        padding = archive.fileobj.read(CHUNK_BYTES)
        if len(padding) < tarfile.BLOCKSIZE or padding.strip(b"\0"):
            raise tarfile.ReadError("it is cut short or damaged")
