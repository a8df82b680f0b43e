"""Any record as a page that people can read and edit, and from which the record comes back."""

from collections.abc import Iterable

from hotmem_pack.carry import Replacement, carry, checksum
from hotmem_pack.record import Record, to_json

from ..syntax import frontmatter
from ..syntax.carried import Carried, shown_fields
from ..syntax.links import with_paths
from ..syntax.pages import LINE_END


def carried_page(
    record: Record,
    path: str,
    *,
    links: Iterable[Replacement] = (),
    paths: dict[str, str] | None = None,
    is_expired: bool = False,
    attachment: str = "",
    is_okf: bool = False,
) -> bytes:
    """The page to write at `path`. `links` mends the links of its text, `paths` its fields'."""
    text, changes = record.fact_text, list(links)
    if "\r" in text:
        changes += [(*end.span(), "\n") for end in LINE_END.finditer(text) if end[0] != "\n"]
    body, undo = _replaced(text, sorted(changes))
    fields = with_paths(shown_fields(record, is_expired, is_okf), paths or {})
    carried = Carried(
        **carry(record, body, undo),
        path=path,
        fields=checksum(to_json(fields)),
        padded=bool(body) and not body.endswith("\n"),
        expired=is_expired,
        okf=is_okf,
        paths=paths or {},
        file=attachment,
    )
    key = frontmatter.OKF_CARRY_KEY if is_okf else frontmatter.CARRY_KEY
    head = frontmatter.write(fields, to_json(carried).decode(), key)
    return (head + body + ("\n" if carried.padded else "")).encode()


def _replaced(text: str, changes: Iterable[Replacement]) -> tuple[str, list[Replacement]]:
    """The changed text, and the changes that undo it. One that overlaps another is left out."""
    parts, undo, done, growth = [], [], 0, 0
    for start, end, new in changes:
        if done <= start <= end:
            parts += [text[done:start], new]
            undo.append((start + growth, start + growth + len(new), text[start:end]))
            done, growth = end, growth + len(new) - (end - start)
    return "".join([*parts, text[done:]]), undo
