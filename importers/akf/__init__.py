"""AKF: Markdown pages with KDL sidecars, pinned by a BLAKE3 manifest."""

from hotmem_pack.registry import Format, Match
from hotmem_pack.source import Source


def detect(source: Source) -> Match:
    return Match.CERTAIN if source.has("_bundle.kdl") else Match.NO


FORMAT = Format(
    name="akf",
    summary="An Agentic Knowledge Format bundle: pages, KDL sidecars, history and a manifest",
    carries="every field and attachments; signatures only while the bundle is unchanged",
    tested="description",
    detect=detect,
    reader=f"{__name__}.reader:read",
    writer=f"{__name__}.writer:write",
    output="folder",
    files=".*",
    layout="hotmem_pack.importers.markdown.writing.in_place:PageLayout",
    is_sealed=True,
    marks_private=True,
    marks_hidden=True,
    marks_expiry=True,
)
