"""The commands that serve a mount to people and agents."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import hotmem_pack as api

from . import options as opt
from .options import Json, argument, flag, option, takes, value
from .printing import counted, one_line, out, print_json, say

if TYPE_CHECKING:
    from ..retrieval.citations import Citation


_NAMESPACE = value("--namespace", "NAME", "Only this namespace.")
_SERVED = Annotated[opt.AudienceName | None, typer.Option(help="Whom to serve. Default: team.")]
_PROJECT = value("--project", "DIR", "Default: the current folder.")
_Provider = Annotated[str, option("--provider", "NAME", "claude or codex.")]
_Query = Annotated[list[str], argument("QUERY", "Plain words; not all have to match.")]
_Topic = Annotated[list[str] | None, argument("[QUERY]", "Default: the most linked pages.")]
_Record = Annotated[str, argument("RECORD", "An id, path or identifier.")]


def label(citation: "Citation", place: str = "") -> str:
    title = "" if citation.title == citation.path else f"  {citation.title}"
    cautions = f"  [{', '.join(citation.cautions)}]" if citation.cautions else ""
    return one_line(f"{citation.path}{place}{title}{cautions}")


@takes(
    "audience",
    "select",
    limit=value("--limit -n", "N", "The most hits to show. Default: 10.", int),
    include_hidden=flag("--all", "Hidden and expired records too."),
    namespace=_NAMESPACE,
    tag=value("--tag", "TAG", "Only records with this tag."),
    kind=value("--kind", "KIND", "Only this type of record."),
    role=value("--role", "ROLE", "Only page, source, index, ..."),
    trust=value("--trust", "TIER", "At least unverified, machine or human."),
)
def search(query: _Query, mount: opt.Mount, as_json: Json = False, **options: Any) -> None:
    """Find records, best first, with citations."""
    report = api.search(" ".join(query), mount, **options)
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


@takes("audience", "select", namespace=_NAMESPACE)
def show(name: _Record, mount: opt.Mount, as_json: Json = False, **options: Any) -> None:
    """Print one record, with its links and backlinks."""
    report = api.show(name, mount, **options)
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


@takes(
    "select",
    max_bytes=value("--max-bytes", "N", "The budget. Default: 16384.", int),
    max_pages=value("--max-pages", "N", "The most pages. Default: 20.", int),
    audience=_SERVED,
)
def context(mount: opt.Mount, query: _Topic = None, as_json: Json = False, **options: Any) -> None:
    """Print a packet of whole, cited pages for an agent."""
    report = api.context(mount, " ".join(query or ()), **options)
    if as_json:
        print_json(report)
    elif sys.stdout.isatty():
        out(report.text.removesuffix("\n"))
    else:
        sys.stdout.buffer.write(report.text.encode())
        sys.stdout.flush()


@takes("select", audience=_SERVED)
def mcp(mount: opt.Mount, **options: Any) -> None:
    """Serve a mount, read-only, over MCP on stdin and stdout."""
    api.serve_mcp(mount, **options)


hook = typer.Typer(help="Start agents' sessions with a packet.", no_args_is_help=True)


@hook.command()
@takes("select", project=_PROJECT, audience=_SERVED)
def install(provider: _Provider, mount: opt.Mount, as_json: Json = False, **options: Any) -> None:
    """Add a SessionStart hook to a project's settings."""
    report = api.install_hook(provider, mount, **options)
    if as_json:
        print_json(report)
        return
    say(f"{'installed the hook' if report.changed else 'the hook is already'} in {report.settings}")
    if report.changed and provider == "codex":
        say("Codex runs it once you approve it in /hooks")


@hook.command()
@takes(project=_PROJECT)
def remove(provider: _Provider, as_json: Json = False, **options: Any) -> None:
    """Take the hook out again, and leave all else as it is."""
    report = api.remove_hook(provider, **options)
    if as_json:
        print_json(report)
    else:
        say(f"{'removed the hook from' if report.changed else 'no hook in'} {report.settings}")


@hook.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@takes("select", audience=value("--audience", "NAME", "Default: team."))
def run(mount: opt.Mount = ".", **options: Any) -> None:
    """Print the hook's reply. This is what the installed hook calls; it always exits with 0."""
    from ..agents.session_start import reply

    print_json(reply(mount, **options))
