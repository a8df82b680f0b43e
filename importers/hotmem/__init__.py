"""HotMem's own artifacts: packages, snapshots, deltas, handoffs and memory bundles."""

from functools import partial

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source

from ..markdown.reading.sampling import ends_of
from . import layout
from .layout import ATTACHMENTS, BUNDLE_BODIES, BUNDLE_DATA, MANIFEST, stated_format

_KNOWN = (layout.PACKAGE_V1, layout.SNAPSHOT_V2, layout.DELTA_V1, layout.HANDOFF_V1)


def _detect(format_id: str, payload: str | None, source: Source) -> Match:
    stated = stated_format(source)
    if stated == format_id:
        return Match.CERTAIN
    if stated in _KNOWN or payload is None:
        return Match.NO
    # Match even if the manifest is damaged, missing or newer, so that the reader can refuse it.
    spellings = {payload, f"{payload}.gz"}
    if not any(map(source.has, spellings)):
        return Match.NO
    is_alone = _entries(source) <= {*spellings, ATTACHMENTS, "metadata.json"}
    return Match.LIKELY if source.has(MANIFEST) or is_alone else Match.NO


def _detect_bundle(source: Source) -> Match:
    """A bundle is one page and at least one data file, with no unrelated file beside them."""
    if not any(map(source.has, BUNDLE_DATA)):
        return Match.NO
    entries = _entries(source)
    pages = entries - {*BUNDLE_DATA, ATTACHMENTS, MANIFEST}
    if len(pages) != 1 or (name := pages.pop()) not in BUNDLE_BODIES:
        return Match.NO
    page = source.path / name
    is_okf = page.is_file() and not page.is_symlink() and b"okf_version" in ends_of(str(page))[0]
    return Match.NO if is_okf else Match.LIKELY


def _entries(source: Source) -> set[str]:
    return {entry.name for entry in source.path.iterdir() if not entry.name.startswith(".")}


_checked = partial(Format, tested="real program", has_checksums=True)
_writable = partial(
    _checked,
    output="folder",
    files=r"(manifest|metadata)\.json|(memories|operations)\.jsonl(\.gz)?|attachments/([0-9a-f]{64})?",
    is_sealed=True,
    marks_hidden=True,
    marks_expiry=True,
)

PACKAGE = _writable(
    name="hotmem-package",
    summary="HotMem's interchange package, plain or gzip",
    carries="every field and attachments",
    detect=partial(_detect, layout.PACKAGE_V1, layout.MEMORIES),
    reader=f"{__name__}.package:read",
    writer=f"{__name__}.package:write",
    settings=("compress",),
)
SNAPSHOT = _writable(
    name="hotmem-snapshot",
    summary="HotMem's Snapshot v2",
    carries="every field and attachments",
    detect=partial(_detect, layout.SNAPSHOT_V2, None),
    reader=f"{__name__}.snapshot:read",
    writer=f"{__name__}.snapshot:write",
)
DELTA = _writable(
    name="hotmem-delta",
    summary="HotMem's delta; written with --since",
    carries="added and changed records, and attachments; a removed record is archived",
    detect=partial(_detect, layout.DELTA_V1, layout.OPERATIONS),
    reader=f"{__name__}.delta:read",
    writer=f"{__name__}.delta:write",
    settings=("compress",),
    writes_changes=True,
)
HANDOFF = _checked(
    name="hotmem-handoff",
    summary="HotMem's session handoff package",
    carries="its memories and resume brief; the transcript stays behind",
    detect=partial(_detect, layout.HANDOFF_V1, None),
    reader=f"{__name__}.handoff:read",
)
BUNDLE = Format(
    name="hotmem-bundle",
    summary="HotMem's memory bundle: one page, with facts, events and attachments",
    carries="the page, facts, events, metadata and attachments",
    tested="real program",
    detect=_detect_bundle,
    reader=f"{__name__}.bundle:read",
)
