"""The commands that serve a mount to people and agents."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

import hotmem_pack as api

from . import options as opt
from .options import argument, flag, value
from .printing import counted, one_line, out, print_json, say

if TYPE_CHECKING:
    from ..retrieval.citations import Citation

InNamespace = Annotated[str | None, value("--namespace", "NAME", "Only this namespace.")]
Served = Annotated[opt.AudienceName, flag("--audience", "Serve what this audience may see.")]
Provider = Annotated[str, value("--provider", "NAME", "claude or codex.")]
Project = Annotated[str, value("--project", "DIR", "Default: the current folder.")]


def label(citation: "Citation", place: str = "") -> str:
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
    select: opt.Select = None,
    as_json: opt.Json = False,
) -> None:
    """Find records, best first, with citations."""
    report = api.search(
        " ".join(query),
        mount,
        limit=limit,
        include_hidden=include_hidden,
        namespace=namespace,
        tag=tag,
        kind=kind,
        role=role,
        trust=trust,
        audience=audience,
        select=select,
    )
    if as_json:
        print_json(report)
        return
    for number, hit in enumerate(report.results, 1):
        place = f"  (id {hit.id})" * (not hit.source_uri)
        section = f"{hit.heading}, " * bool(hit.heading) + f"line {hit.line}: "
        has_place = hit.line and (hit.source_uri or hit.heading or hit.line > 1)
        out(f"{number}. {label(hit, one_line(place))}")
        out(one_line(f"   {section if has_place else ''}{hit.snippet}"))
    say(counted(len(report.results), "result"))


def show(
    name: Annotated[str, argument("RECORD", "An id, path or identifier.")],
    mount: opt.Mount,
    namespace: InNamespace = None,
    audience: opt.Audience = None,
    select: opt.Select = None,
    as_json: opt.Json = False,
) -> None:
    """Print one record, with its links and backlinks."""
    report = api.show(name, mount, namespace=namespace, audience=audience, select=select)
    if as_json:
        print_json(report)
        return
    record = report.record
    out(label(report))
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
            shown = label(link.record) if link.record else f"{link.target}  [not in the mount]"
            out(one_line(f"  {shown}" + f"  ({link.rel})" * bool(link.rel)))


def context(
    mount: opt.Mount,
    query: Annotated[
        list[str] | None, argument("[QUERY]", "Default: a map and the most linked pages.")
    ] = None,
    max_bytes: Annotated[int, value("--max-bytes", "N", "The budget. Default: 16384.")] = 16 << 10,
    max_pages: Annotated[int, value("--max-pages", "N", "The most pages. Default: 20.")] = 20,
    audience: Served = opt.AudienceName.team,
    select: opt.Select = None,
    as_json: opt.Json = False,
) -> None:
    """Print a packet of whole, cited pages for an agent."""
    words = " ".join(query or ())
    report = api.context(
        mount, words, max_bytes=max_bytes, max_pages=max_pages, audience=audience, select=select
    )
    if as_json:
        print_json(report)
    elif sys.stdout.isatty():
        out(report.text.removesuffix("\n"))
    else:
        sys.stdout.buffer.write(report.text.encode())
        sys.stdout.flush()


def mcp(
    mount: opt.Mount, audience: Served = opt.AudienceName.team, select: opt.Select = None
) -> None:
    """Serve a mount, read-only, over MCP on stdin and stdout."""
    api.serve_mcp(mount, audience=audience, select=select)


hook = typer.Typer(help="Start agents' sessions with a packet.", no_args_is_help=True)


@hook.command()
def install(
    provider: Provider,
    mount: opt.Mount,
    project: Project = ".",
    audience: Served = opt.AudienceName.team,
    select: opt.Select = None,
    as_json: opt.Json = False,
) -> None:
    """Add a SessionStart hook to a project's settings."""
    report = api.install_hook(provider, mount, project=project, audience=audience, select=select)
    if as_json:
        print_json(report)
        return
    say(f"{'installed the hook' if report.changed else 'the hook is already'} in {report.settings}")
    if report.changed and provider == "codex":
        say("Codex runs it once you approve it in /hooks")


@hook.command()
def remove(provider: Provider, project: Project = ".", as_json: opt.Json = False) -> None:
    """Take the hook out again, and leave all else as it is."""
    report = api.remove_hook(provider, project=project)
    if as_json:
        print_json(report)
    else:
        say(f"{'removed the hook from' if report.changed else 'no hook in'} {report.settings}")


@hook.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
def run(
    mount: opt.Mount = ".",
    audience: Annotated[str, value("--audience", "NAME", "Default: team.")] = "team",
    select: opt.Select = None,
) -> None:
    """Print the hook's reply. This is what the installed hook calls; it always exits with 0."""
    from ..agents.session_start import reply

    print_json(reply(mount, audience, select=select))
