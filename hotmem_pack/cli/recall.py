"""The commands that serve a mount to people and agents."""

from typing import TYPE_CHECKING, Annotated

from . import options as opt
from .options import argument, flag, value
from .printing import counted, one_line, out, print_json, say

if TYPE_CHECKING:
    from ..recall.citing import Citation

InNamespace = Annotated[str | None, value("--namespace", "NAME", "Only this namespace.")]


def _label(citation: "Citation", place: str = "") -> str:
    title = "" if citation.title == citation.path else f"  {citation.title}"
    cautions = f"  [{', '.join(citation.cautions)}]" if citation.cautions else ""
    return one_line(f"{citation.path}{place}{title}{cautions}")


def search(
    query: Annotated[list[str], argument("QUERY", "Plain words; not all have to match.")],
    mount: opt.Mount,
    limit: Annotated[int, value("--limit -n", "N", "The most hits to show. Default: 10.")] = 10,
    include_hidden: Annotated[bool, flag("--all", "Hidden and expired records too.")] = False,
    namespace: InNamespace = None,
    tag: Annotated[str | None, value("--tag", "TAG", "Only records with this tag.")] = None,
    kind: Annotated[str | None, value("--kind", "KIND", "Only this type of record.")] = None,
    role: Annotated[str | None, value("--role", "ROLE", "Only page, source, index, ...")] = None,
    trust: Annotated[
        str | None, value("--trust", "TIER", "At least unverified, machine or human.")
    ] = None,
    audience: opt.Audience = None,
    as_json: opt.Json = False,
) -> None:
    """Find records, best first, with citations."""
    from ..recall.searching import search

    report = search(
        " ".join(query),
        mount,
        limit=limit,
        include_hidden=include_hidden,
        namespace=namespace,
        tag=tag,
        kind=kind,
        role=role,
        trust=trust,
        audience=audience and audience.value,
    )
    if as_json:
        print_json(report)
        return
    for number, hit in enumerate(report.results, 1):
        place = f"  (id {hit.id})" * (not hit.source_uri)
        section = f"{hit.heading}, " * bool(hit.heading) + f"line {hit.line}: "
        has_place = hit.line and (hit.source_uri or hit.heading or hit.line > 1)
        out(f"{number}. {_label(hit, one_line(place))}")
        out(one_line(f"   {section if has_place else ''}{hit.snippet}"))
    say(counted(len(report.results), "result"))


def show(
    name: Annotated[str, argument("RECORD", "An id, path or identifier.")],
    mount: opt.Mount,
    namespace: InNamespace = None,
    audience: opt.Audience = None,
    as_json: opt.Json = False,
) -> None:
    """Print one record, with its links and backlinks."""
    from ..recall.showing import show

    report = show(name, mount, namespace=namespace, audience=audience and audience.value)
    if as_json:
        print_json(report)
        return
    record = report.record
    out(_label(report))
    names = ("id", "namespace", "role", "kind", "trust", "audience", "checksum")
    facts = {name: getattr(report, name) for name in names}
    facts |= {"tags": ", ".join(map(str, record.tags)), "description": record.fact_summary}
    for key, fact in facts.items():
        if fact:
            out(one_line(f"{key}: {fact}"))
    out("\n" + record.fact_text.replace("\r\n", "\n").rstrip())
    for heading, links in (("links", report.links), ("backlinks", report.backlinks)):
        if links:
            out(f"\n{heading}:")
        for link in links:
            label = _label(link.record) if link.record else f"{link.target}  [not in the mount]"
            out(one_line(f"  {label}" + f"  ({link.rel})" * bool(link.rel)))
