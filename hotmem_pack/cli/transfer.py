"""The commands that move records."""

from typing import Annotated, Any

import hotmem_pack as api

from ..errors import UsageError
from . import options as opt
from .options import SOURCE, Json, argument, flag, option, takes, values
from .printing import counted, finish, one_line, out, progress, signature_line


def _check_stdout_is_free(output: str, as_json: bool) -> None:
    if output == "-" and as_json:
        raise UsageError("--json and the data cannot both go to stdout; use -o FILE")


_JsonlFile = Annotated[str, option("--output -o", "FILE", "Default: stdout. May be .gz or .zst.")]


@takes(*SOURCE)
def import_(
    sources: opt.Sources, output: _JsonlFile = "-", as_json: Json = False, **options: Any
) -> None:
    """Write any source as deterministic JSONL."""
    _check_stdout_is_free(output, as_json)
    with progress("Importing") as options["progress"]:
        report = api.import_jsonl(sources, output, **options)
    summary = f"imported {counted(report.records, 'record')}, {report.invalid:,} invalid"
    finish(report, f"{summary}\ndigest {report.digest}", as_json=as_json)


_PackageFile = Annotated[str, option("--output -o", "FILE", "A file, a URL, or - for stdout.")]


@takes("since", *SOURCE, "sign", "encrypt_to")
def pack(sources: opt.Sources, output: _PackageFile, as_json: Json = False, **options: Any) -> None:
    """Write a compressed, checksummed package, or a delta."""
    _check_stdout_is_free(output, as_json)
    with progress("Packing") as options["progress"]:
        report = api.pack(sources, output, **options)
    finish(report, f"packed {package_summary(report)}", as_json=as_json)


def package_summary(report: "api.PackageReport") -> str:
    parts = [counted(report.records, "record"), counted(report.attachments, "attachment")]
    if report.removals is not None:
        parts.append(counted(report.removals, "removal"))
    if report.snapshots is not None:
        parts.insert(0, counted(report.snapshots, "snapshot"))
    if report.invalid:
        parts.append(f"{report.invalid:,} invalid")
    if report.size:
        parts.append(counted(report.size, "byte"))
    if report.encrypted:
        parts.append("encrypted")
    return f"{', '.join(parts)}\ndigest {report.digest}{signature_line(report.signature)}"


@takes("trust", "identity")
def verify(
    package: Annotated[str, argument("PACKAGE", "A package or a repository; - for stdin.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Check every byte and record of a package or a repository."""
    with progress("Verifying") as options["progress"]:
        report = api.verify(package, **options)
    finish(report, f"verified {package_summary(report)}", as_json=as_json)


_SourcesOrNone = Annotated[
    list[str] | None,
    argument("[SOURCE]...", "Any source, or - for stdin. Default: those that the mount remembers."),
]


@takes(
    *("dry_run", "strict", "rewind", *SOURCE, "trust"),
    keep=flag("--keep", "Add and update only; remove nothing."),
    mirror=flag("--mirror", "Make the mount equal to the input."),
    re_embed=flag("--re-embed", "Replace other models' vectors with HotMem's hash vectors."),
)
def hydrate(
    mount: opt.Mount, sources: _SourcesOrNone = None, as_json: Json = False, **options: Any
) -> None:
    """Load sources or a delta into a mount, idempotently."""
    with progress("Hydrating") as options["progress"]:
        report = api.hydrate(sources or None, mount, **options)
    if report.dry_run and not as_json:
        for change in report.changes:
            out(one_line(f"{change.action:8} {change.name}  (id {change.id})"))
        if unlisted := max(0, report.loaded + report.removed - len(report.changes)):
            out(f"and {unlisted:,} more")
    finish(report, _hydrate_summary(report), as_json=as_json)


def _hydrate_summary(report: "api.HydrateReport") -> str:
    vectors = report.vectors
    return (
        f"{'dry run: ' if report.dry_run else ''}"
        f"loaded {report.loaded:,}, skipped {report.skipped:,}, invalid {report.invalid:,}; "
        f"updated {report.updated:,}, removed {report.removed:,}, conflicts {report.conflicts:,}\n"
        f"vectors: {vectors.computed:,} computed, {vectors.reused:,} reused, "
        f"{vectors.kept:,} kept\n"
        f"digest {report.digest}{signature_line(report.signature)}"
    )


_NewMount = Annotated[str, argument("DIR", "The folder for the new mount.")]


@takes("strict", *SOURCE, "trust")
def clone(source: opt.Source, mount: _NewMount, as_json: Json = False, **options: Any) -> None:
    """Build a new mount, and prove that it equals the source."""
    with progress("Cloning") as options["progress"]:
        report = api.clone(source, mount, **options)
    proof = "\nread back: the mount has the source's digest"
    finish(report, _hydrate_summary(report) + proof, as_json=as_json)


_SETTINGS = values("--set", "KEY=VALUE", "A setting of the format's writer.")


@takes("dry_run", "rewind", "since", *SOURCE, settings=_SETTINGS)
def export(
    sources: opt.Sources,
    to: Annotated[str, option("--to", "FORMAT", "The format to write; see `formats`.")],
    output: Annotated[str, option("--output -o", "DEST", "A file, folder or URL; - for stdout.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write any source in another format, and report any loss."""
    dry_run, settings = options.get("dry_run"), options.get("settings", ())
    _check_stdout_is_free(output, as_json and not dry_run)
    if bad := [setting for setting in settings if "=" not in setting]:
        raise UsageError(f"--set takes KEY=VALUE, not {bad[0]!r}")
    options["settings"] = dict(setting.split("=", 1) for setting in settings)
    with progress("Exporting") as options["progress"]:
        report = api.export(sources, to, output, **options)
    for change in report.files if dry_run and not as_json else ():
        out(one_line(f"{change.action:8} {change.path}"))
    lines = [f"{'would write' if dry_run else 'wrote'} {counted(report.written, 'record')} as {to}"]
    details = {"changes": report.changes, "withheld": report.withheld_for, "lost": report.losses}
    for label, counts in details.items():
        if counts:
            lines.append(f"{label}: " + ", ".join(f"{key} {n:,}" for key, n in counts.items()))
    finish(report, "\n".join(lines), as_json=as_json)
