"""`context`: a packet of whole, cited pages for an agent."""

from ..errors import UsageError
from ..record import Select
from ..retrieval.mount_view import open_view
from ..retrieval.packet import MAX_BYTES, MAX_PAGES, MIN_BYTES, ContextReport, build_packet
from ..system.files import Place


def context(
    mount: Place,
    query: str | None = None,
    *,
    max_bytes: int = MAX_BYTES,
    max_pages: int = MAX_PAGES,
    audience: str = "team",
    select: Select = None,
) -> ContextReport:
    """The pages that best match a query or, without one, a map and the most linked pages."""
    if max_bytes < MIN_BYTES or max_pages < 1:
        raise UsageError(f"a packet needs room for at least {MIN_BYTES} bytes and one page")
    with open_view(mount, audience or "team", select) as view:
        return build_packet(view, (query or "").strip(), max_bytes, max_pages)
