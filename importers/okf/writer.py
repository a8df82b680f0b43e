"""Records as an OKF 0.3 bundle."""

from functools import partial
from typing import Any

from hotmem_pack.destination import Export, Spool
from hotmem_pack.lifecycle import audience_of
from hotmem_pack.record import parse_line

from ..markdown.syntax import frontmatter
from ..markdown.writing.folder import Style, write_folder
from ..markdown.writing.indexes import Entry, index_per_folder
from . import RESERVED


def write(export: Export) -> None:
    records = export.spooled()
    style = Style(
        wikilinks=False, is_okf=True, reserved=RESERVED, indexes=partial(_indexes, records)
    )
    write_folder(export, records, style)


def _indexes(records: Spool, entries: list[Entry]) -> list[tuple[str, str]]:
    head = frontmatter.write(_bundle_fields(records) | {"okf_version": "0.3"})
    return list(index_per_folder(entries, "okf", root_head=head))


def _bundle_fields(records: Spool) -> dict[str, Any]:
    """The title, licence and the like from the source's own root index, if it has just one."""
    lines = (line for line in records.lines() if b'"source_uri":"index.md"' in line)
    roots = [one for one in map(parse_line, lines) if one.pack.get("format") == "okf"]
    if len(roots) != 1 or audience_of(roots[0]) == "private":
        return {}
    fields = roots[0].metadata.get("frontmatter")
    return fields if type(fields) is dict else {}
