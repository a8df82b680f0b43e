"""Telling the backups and conflict copies that editors and sync programs leave beside a file."""

import os
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hotmem_pack.folders import File
from hotmem_pack.lifecycle import HIDDEN_STATUSES
from hotmem_pack.source import Source

from ..syntax.fields import stated_limit, stated_status
from ..syntax.pages import NotAPage, parse_page, read_bytes
from .implied import Dialect, implied_fields

_LAST = r"(?=(?:\.\w+)?$)"  # Before the suffix, or after it.
_NUMBER = r" ?\(\d\d?\)"
_CONFLICT = r"(?=[^)/]*(?i:[ck]onfli|конфликт|競合|冲突|충돌))"
_DATED_OR_COPY = r"(?=[^)/]*(?:\d{4}-?\d\d-?\d\d|(?i:[ck]opy|[ck]opi)))"
# What Syncthing, Dropbox, Nextcloud, ownCloud, Seafile, Obsidian Sync, OneDrive, git and editors
# add to a name. These two are compiled only if a name may fit, since that is slow.
_CERTAIN = (
    rf"(?:\.sync-conflict-\d{{8}}-\d{{6}}(?:-\w+)?"
    rf"| ?\({_CONFLICT}{_DATED_OR_COPY}[^()/]*(?:{_NUMBER})?\)(?:{_NUMBER})?"
    r"|[_.]conflict[-_]?\d{8}[\d_-]*|-(?:DESKTOP|LAPTOP)-[A-Z0-9]{7,8}(?:-\d+)?"
    rf"|_(?:BACKUP|BASE|LOCAL|REMOTE)_\d+|\.bak|\.orig){_LAST}"
    r"|(?:\.~\d+)?~$|\.(?:backup|old|tmp|save|rej)$"
)
# iCloud, Google Drive and file managers add these, but so do people: `Python 3.md`.
_POSSIBLE = (
    rf"(?:(?: (?:- )?(?:[Cc]opy|Kopie))?(?: \d\d?|{_NUMBER})| (?:- )?(?:[Cc]opy|Kopie)"
    rf"| ?\({_CONFLICT}[^()/]*\)|\.backup|\.old"
    rf"|-(?:\w+-)?(?:MacBook|iMac|Mac-mini|PC)[\w-]*){_LAST}"
    r"|(?<![^/])Copy of (?=[^/]+$)"
)
_LOGSEQ_BACKUP = re.compile(r"logseq/(?:bak|version-files/\w+)/(.+)/[^/]+(\.\w+)$")
_EMACS_AUTOSAVE = re.compile(r"#([^/]+)#$")
_may_be_copy = re.compile(
    r"[ (~#]|[-_]i?[A-Z]|logseq/|conflict|\.(?:ba[kc]|o[lr]|tmp|save|rej)"
).search
_FRONTMATTER = re.compile(rb"(?s)\A(?:\xef\xbb\xbf)?(---|\+\+\+).*?\n\1")
_COMPARED_BYTES = 1 << 16


def originals(files: Mapping[str, File]) -> dict[str, File]:
    """By the path of each copy, its original. Only of Logseq's backups may that be gone."""
    found = {}
    for path in filter(_may_be_copy, files):
        name = re.sub(_CERTAIN, "", path)
        if name != path or "#" in path or "logseq/" in path:
            name = _EMACS_AUTOSAVE.sub(r"\1", _LOGSEQ_BACKUP.sub(r"\1\2", name))
        if name != path:
            if name not in files and (plain := re.sub(_POSSIBLE, "", name)) in files:
                name = plain
            # An original that is not read still says who may see its copy.
            steps = posixpath.relpath(f"/{name}", posixpath.dirname(f"/{path}"))
            beside = os.path.join(os.path.dirname(files[path].location), steps)
            if name in files or os.path.isfile(beside) or _LOGSEQ_BACKUP.search(path):
                found[path] = files.get(name) or File(name, beside)
        elif (name := re.sub(_POSSIBLE, "", path)) != path and name in files:
            found |= {path: files[name]} if _are_alike(files[path], files[name]) else {}
    return found


def restrictions(source: Source, original: File, dialect: Dialect) -> dict[str, Any]:
    """The implied fields of a copy whose original has been made private, or retired, since."""
    found: dict[str, Any] = {}
    try:
        page = parse_page(original.path, read_bytes(original))
    except (OSError, NotAPage):
        return {} if os.path.exists(original.location) else {"status": "deprecated"}
    implied = implied_fields(source.preview(), page.fields, page.body, dialect)
    if page.audience == "private" or implied.get("private"):
        found["private"] = True
    if (status := stated_status(page.fields | implied)) in HIDDEN_STATUSES:
        found["status"] = status
    if expiry := stated_limit(page.fields | implied, "expires_at"):
        found["expires_at"] = expiry
    return found and found | {"by": original.path}


def _are_alike(copy: File, original: File) -> bool:
    """Whether their bodies share most of their text, line by line."""
    with suppress(OSError):
        bodies = (_FRONTMATTER.sub(b"", read_bytes(f, _COMPARED_BYTES)) for f in (copy, original))
        first, second = (set(body.splitlines()) for body in bodies)
        return 2 * sum(map(len, first & second)) > sum(map(len, first | second))
    return False
