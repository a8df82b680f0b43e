"""Unpacking a zip file or tarball into a scratch folder, and nowhere else."""

import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from ..errors import RefusedError
from ..report import Notice
from .compression import MAX_EXPANSION
from .files import CHUNK_BYTES, MAX_FOLDER_DEPTH, is_within
from .machine import timestamp

_ALLOWANCE = 64 << 20
MAX_MEMBERS = 2_000_000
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


class Unpacked(NamedTuple):
    root: Path  # The archive's only folder, or else a folder named after the archive.
    as_of: str  # A copy is as old as its file, or as its newest member if that can tell.
    left_out: int
    problems: list[Notice]


def unpack(archive: Path, name: str, kind: Literal["zip", "tar"], scratch: Path) -> Unpacked:
    import lzma
    import tarfile
    import zipfile

    stem = _SUFFIX.sub("", archive.name).strip(".") or "archive"
    root = scratch / "archive" / stem
    root.mkdir(parents=True)
    members = _zip_members(archive) if kind == "zip" else _tar_members(archive)
    damage = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
    try:
        unpacked = _extract(archive, name, members, root)
    except (*damage, KeyError, RuntimeError, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise RefusedError(f"{name} cannot be unpacked: {error}") from error
    entries = [entry for entry in root.iterdir() if entry.name != ".DS_Store"]
    if len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
        return unpacked._replace(root=entries[0])
    return unpacked


def _extract(archive: Path, name: str, members: Iterator[_Member], root: Path) -> Unpacked:
    room = _ALLOWANCE + MAX_EXPANSION * archive.stat().st_size
    links, problems, newest, has_folders, left_out = [], [], 0.0, False, 0
    for count, member in enumerate(members, 1):
        room -= member.size
        if room < 0 or count > MAX_MEMBERS:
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
        where = f"{name}:{member.name}"
        if relative.is_absolute() or ".." in relative.parts or not is_within(root / relative, root):
            problems.append(Notice(where, "outside-root", "its path leads outside the archive"))
        elif "__MACOSX" in relative.parts or relative.name.startswith("._"):
            left_out += 1
        elif member.link is not None:
            links.append((root / relative, member.link))
        elif member.open is None or (stream := member.open()) is None:
            problems.append(Notice(where, "unreadable", "the member is not a regular file"))
        else:
            (root / relative).parent.mkdir(parents=True, exist_ok=True)
            with stream, (root / relative).open("wb") as file:
                while chunk := stream.read(CHUNK_BYTES):
                    file.write(chunk)
    # Only folders' times show deletions, and a reproducible archive has times from long ago.
    made = archive.stat().st_mtime
    as_of = timestamp(min(made, newest) if has_folders and newest > 1e9 else made)
    # Links come last, so that no file is written through one. Readers judge where they lead.
    for path, target in links:
        if is_within(path.parent, root):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(target)
        else:
            problems.append(Notice(path.name, "outside-root", "the link lies outside the archive"))
    return Unpacked(root, as_of, left_out, problems)


def _zip_members(path: Path) -> Iterator[_Member]:
    import zipfile
    from calendar import timegm

    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            name = info.filename
            if not info.flag_bits & 0x800:
                # macOS and Info-ZIP write UTF-8 names without saying so.
                with suppress(UnicodeError):
                    name = name.encode("cp437").decode()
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
