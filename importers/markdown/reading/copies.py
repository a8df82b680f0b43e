"""Telling the backups and conflict copies that editors and sync programs leave beside a file."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hotmem_pack.folders import File
from hotmem_pack.lifecycle import HIDDEN_STATUSES

from ..syntax.fields import stated_status
from ..syntax.pages import NotAPage, parse_page, read_bytes

_BEFORE_SUFFIX = r"(?=(?:\.\w+)?$)"
# What Syncthing, Dropbox, Nextcloud, ownCloud, Seafile, Obsidian Sync, OneDrive, git and editors
# add to a name.
_COPY_ENDING = re.compile(
    r"(?:\.sync-conflict-\d{8}-\d{6}(?:-\w+)?| ?\([^()/]*(?i:conflict|konflikt|conflit)[^()/]*\)"
    r"|[_.]conflict[-_]?\d[\d_-]*|-(?:DESKTOP|LAPTOP)-[A-Z0-9]{7,8}(?:-\d+)?"
    rf"|_(?:BACKUP|BASE|LOCAL|REMOTE)_\d+|\.(?:bak|backup|orig|old)){_BEFORE_SUFFIX}"
    r"|(?:\.~\d+)?~$|\.(?:tmp|save|rej)$"
)
# iCloud, Google Drive and file managers add these, but so do people: `Python 3.md`.
_NUMBERED = re.compile(rf"(?: (?:- )?(?:[Cc]opy|Kopie))?(?: \d\d?| ?\(\d\d?\))?{_BEFORE_SUFFIX}")
_LOGSEQ_BACKUP = re.compile(r"logseq/(?:bak|version-files/\w+)/(.+)/[^/]+(\.\w+)$")
_EMACS_AUTOSAVE = re.compile(r"#([^/]+)#$")
_may_be_copy = re.compile(
    r"[ (~#]|[A-Z]{4}|logseq/|conflict|\.(?:ba[kc]|o[lr]|tmp|save|rej)"
).search
_COMPARED_BYTES = 1 << 16


def originals(files: Mapping[str, File]) -> dict[str, File]:
    """By the path of each copy, the file that it is a copy of."""
    found = {}
    for path in filter(_may_be_copy, files):
        name = _EMACS_AUTOSAVE.sub(r"\1", _LOGSEQ_BACKUP.sub(r"\1\2", _COPY_ENDING.sub("", path)))
        is_certain = name != path
        name = name if is_certain else _NUMBERED.sub("", path, count=1)
        original = files.get(name) if name != path else None
        if original and (is_certain or _are_alike(files[path], original)):
            found[path] = original
    return found


def restrictions(original: File) -> dict[str, Any]:
    """The implied fields of a copy whose original has been made private, or retired, since."""
    found: dict[str, Any] = {}
    with suppress(OSError, NotAPage):
        page = parse_page(original.path, read_bytes(original))
        if page.audience == "private":
            found["private"] = True
        if (status := stated_status(page.fields)) in HIDDEN_STATUSES:
            found["status"] = status
    return found and found | {"by": original.path}


def _are_alike(copy: File, original: File) -> bool:
    """Whether they share most of their text, line by line."""
    with suppress(OSError):
        first, second = (set(read_bytes(f, _COMPARED_BYTES).splitlines()) for f in (copy, original))
        return 2 * sum(map(len, first & second)) > sum(map(len, first | second))
    return False
