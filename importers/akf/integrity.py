"""Checking a bundle against its manifest, before any of it is loaded."""

import os
import posixpath
from collections.abc import Iterator, Mapping

from blake3 import blake3

from hotmem_pack.errors import RefusedError
from hotmem_pack.folders import File
from hotmem_pack.report import Notice
from hotmem_pack.source import Source, is_within

from ..markdown import is_markdown
from ..markdown.syntax.pages import read_bytes, read_into
from . import manifest
from .layout import BUNDLE, EVIDENCE, HISTORY, INTEGRITY, MANIFEST, is_page, role_of

_MAX_NAMED = 5


def checksum_of(location: str) -> str:
    hasher = blake3()
    read_into(hasher.update, location)
    return hasher.hexdigest()


def check(source: Source, files: Mapping[str, File]) -> dict[str, str]:
    """Each file's checksum. A mismatch raises `RefusedError`, unless forced or under `check`."""
    checksums = {path: checksum_of(file.location) for path, file in files.items()}
    if any(path.startswith(f"{INTEGRITY}signatures/") for path in files):
        message = "the signatures are carried along, but not checked"
        source.warn("signatures-unchecked", message, f"{INTEGRITY}signatures")
    try:
        listed = _listed(files, checksums)
    except ValueError as reason:
        source.warn("manifest-unchecked", f"the pages are unchecked: {reason}", MANIFEST)
        return checksums
    faults = sorted(_faults(source, listed, checksums), key=lambda fault: fault.where)
    if faults and not source.force and not source.is_checked:
        named = "; ".join(f"{fault.where} {fault.message}" for fault in faults[:_MAX_NAMED])
        more = f", and {len(faults) - _MAX_NAMED:,} more" if len(faults) > _MAX_NAMED else ""
        if source.is_for_others:
            named, more, faults = "run this without --audience to see in which files", "", []
        raise RefusedError(
            f"{source.name} is not as its manifest says: {named}{more}. Restore it from a good "
            "copy or, if the change is yours, use --force to load the files as they are",
            faults,
        )
    for fault in faults:
        if not source.is_checked:
            source.warn(fault.code, fault.message, fault.where)
        source.lint(fault.code, fault.message, f"{fault.where}:1", error=True)
    return checksums


def _listed(files: Mapping[str, File], checksums: Mapping[str, str]) -> dict[str, str]:
    if MANIFEST not in files:
        raise ValueError("there is no manifest")
    listed = manifest.parse(read_bytes(files[MANIFEST]))
    # One match shows that these are plain BLAKE3 checksums of files, and not of something else.
    if not any(checksums.get(path) == checksum for path, checksum in listed.items()):
        raise ValueError("the manifest matches no page, so it may be made in another way")
    return {path: checksum for path, checksum in listed.items() if not path.startswith(INTEGRITY)}


def _faults(
    source: Source, listed: Mapping[str, str], checksums: Mapping[str, str]
) -> Iterator[Notice]:
    for path, checksum in listed.items():
        if path not in checksums and not _is_left_out(source, path):
            yield Notice(path, "page-missing", "is in the manifest but not in the bundle")
        elif checksums.get(path, checksum) != checksum:
            yield Notice(path, "page-changed", "does not match its checksum in the manifest")
    # A file other than a page counts as unlisted only if the manifest lists others of its kind.
    covered = {"page", *map(_kind_of, listed)}
    for path in checksums.keys() - listed.keys():
        if not path.startswith(INTEGRITY) and _kind_of(path) in covered:
            yield Notice(path, "page-unlisted", "is not in the manifest")


def _is_left_out(source: Source, path: str) -> bool:
    place = source.path / path
    return "\0" not in path and is_within(place, source.path) and os.path.isfile(place)


def _kind_of(path: str) -> str:
    if is_page(path):
        return "page"
    area = next((folder for folder in (HISTORY, EVIDENCE) if path.startswith(folder)), "")
    if is_markdown(path):
        return area + role_of(path)
    return BUNDLE if path == BUNDLE else area + posixpath.splitext(path)[1]
