"""The commands that move records."""

from typing import TYPE_CHECKING, Annotated

import hotmem_pack as api

from ..errors import UsageError
from . import options as opt
from .options import argument, flag, reads_source, value
from .printing import counted, finish, one_line, out, progress, signature_line

if TYPE_CHECKING:
    from ..source import ReadOptions


def _check_stdout_is_free(output: str, as_json: bool) -> None:
    if output == "-" and as_json:
        raise UsageError("--json and the data cannot both go to stdout; use -o FILE")


@reads_source()
def import_(
    sources: opt.Sources,
    output: Annotated[
        str, value("--output -o", "FILE", "Default: stdout. Compressed if .gz or .zst.")
    ] = "-",
    *,
    options: "ReadOptions",
    force: opt.Force = False,
    as_json: opt.Json = False,
) -> None:
    """Write any source as deterministic JSONL."""
    _check_stdout_is_free(output, as_json)
    with progress("Importing") as options["progress"]:
        report = api.import_jsonl(sources, output, force=force, **options)
    summary = f"imported {counted(report.records, 'record')}, {report.invalid:,} invalid"
    finish(report, f"{summary}\ndigest {report.digest}", as_json=as_json)


@reads_source()
def pack(
    sources: opt.Sources,
    output: Annotated[str, value("--output -o", "FILE", "A file, a URL, or - for stdout.")],
    since: opt.Since = None,
    sign: Annotated[str | None, value("--sign", "KEY", "Sign with this SSH key file.")] = None,
    encrypt_to: Annotated[
        list[str] | None,
        value("--encrypt-to", "RECIPIENT", "An age or SSH public key, or a file of them."),
    ] = None,
    *,
    options: "ReadOptions",
    force: opt.Force = False,
    as_json: opt.Json = False,
) -> None:
    """Write a compressed, checksummed package, or a delta."""
    _check_stdout_is_free(output, as_json)
    with progress("Packing") as options["progress"]:
        keys = encrypt_to or ()
        report = api.pack(
            sources, output, since=since, sign=sign, encrypt_to=keys, force=force, **options
        )
    finish(report, f"packed {package_summary(report)}", as_json=as_json)


def package_summary(report: "api.PackageReport") -> str:
    parts = [counted(report.records, "record"), counted(report.attachments, "attachment")]
    if report.removals is not None:
        parts.append(counted(report.removals, "removal"))
    if report.invalid:
        parts.append(f"{report.invalid:,} invalid")
    if report.size:
        parts.append(counted(report.size, "byte"))
    if report.encrypted:
        parts.append("encrypted")
    return f"{', '.join(parts)}\ndigest {report.digest}{signature_line(report.signature)}"


@reads_source(only=("trust", "identity"))
def verify(
    package: Annotated[str, argument("PACKAGE", "A file, a URL, or - for stdin.")],
    *,
    options: "ReadOptions",
    as_json: opt.Json = False,
) -> None:
    """Check every byte and record of a package."""
    with progress("Verifying") as options["progress"]:
        report = api.verify(package, **options)
    finish(report, f"verified {package_summary(report)}", as_json=as_json)


@reads_source(without=())
def hydrate(
    sources: opt.Sources,
    mount: opt.Mount,
    dry_run: opt.DryRun = False,
    strict: opt.Strict = False,
    keep: Annotated[bool, flag("--keep", "Add and update only; remove nothing.")] = False,
    mirror: Annotated[bool, flag("--mirror", "Make the mount equal to the input.")] = False,
    rewind: opt.Rewind = False,
    re_embed: Annotated[
        bool, flag("--re-embed", "Replace other models' vectors with HotMem's hash vectors.")
    ] = False,
    *,
    options: "ReadOptions",
    force: opt.Force = False,
    as_json: opt.Json = False,
) -> None:
    """Load sources or a delta into a mount, idempotently."""
    with progress("Hydrating") as options["progress"]:
        report = api.hydrate(
            sources,
            mount,
            dry_run=dry_run,
            strict=strict,
            keep=keep,
            mirror=mirror,
            rewind=rewind,
            force=force,
            re_embed=re_embed,
            **options,
        )
    if dry_run and not as_json:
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


@reads_source(without=())
def clone(
    source: opt.Source,
    mount: Annotated[str, argument("DIR", "The folder for the new mount.")],
    strict: opt.Strict = False,
    *,
    options: "ReadOptions",
    force: opt.Force = False,
    as_json: opt.Json = False,
) -> None:
    """Build a new mount, and prove that it equals the source."""
    with progress("Cloning") as options["progress"]:
        report = api.clone(source, mount, strict=strict, force=force, **options)
    proof = "\nread back: the mount has the source's digest"
    finish(report, _hydrate_summary(report) + proof, as_json=as_json)


@reads_source()
def export(
    sources: opt.Sources,
    to: Annotated[str, value("--to", "FORMAT", "The format to write; see `formats`.")],
    output: Annotated[str, value("--output -o", "DEST", "A file, folder or URL; - for stdout.")],
    dry_run: opt.DryRun = False,
    rewind: opt.Rewind = False,
    since: opt.Since = None,
    settings: Annotated[
        list[str] | None, value("--set", "KEY=VALUE", "A setting of the format's writer.")
    ] = None,
    *,
    options: "ReadOptions",
    force: opt.Force = False,
    as_json: opt.Json = False,
) -> None:
    """Write any source in another format, and report any loss."""
    _check_stdout_is_free(output, as_json and not dry_run)
    if bad := [setting for setting in settings or () if "=" not in setting]:
        raise UsageError(f"--set takes KEY=VALUE, not {bad[0]!r}")
    with progress("Exporting") as options["progress"]:
        report = api.export(
            sources,
            to,
            output,
            dry_run=dry_run,
            force=force,
            rewind=rewind,
            since=since,
            settings=dict(setting.split("=", 1) for setting in settings or ()),
            **options,
        )
    for change in report.files if dry_run and not as_json else ():
        out(one_line(f"{change.action:8} {change.path}"))
    lines = [f"{'would write' if dry_run else 'wrote'} {counted(report.written, 'record')} as {to}"]
    details = {"changes": report.changes, "withheld": report.withheld_for, "lost": report.losses}
    for label, counts in details.items():
        if counts:
            lines.append(f"{label}: " + ", ".join(f"{key} {n:,}" for key, n in counts.items()))
    finish(report, "\n".join(lines), as_json=as_json)
