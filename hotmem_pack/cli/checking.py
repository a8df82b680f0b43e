"""The command that lints a source."""

from collections import Counter
from dataclasses import replace

import hotmem_pack as api

from . import options as opt
from .options import read_options
from .printing import counted, finish, one_line, out, progress


def check(
    source: opt.Source,
    format: opt.From = None,
    namespace: opt.Namespace = None,
    audience: opt.Audience = None,
    include: opt.Include = None,
    exclude: opt.Exclude = None,
    allow_secrets: opt.AllowSecrets = None,
    identity: opt.Identity = None,
    force: opt.Force = False,
    as_json: opt.Json = False,
) -> None:
    """List a source's faults; exit 1 if any is an error."""
    options = read_options(locals())
    with progress("Checking") as options["progress"]:
        report = api.check(source, force=force, **options)
    findings = report.findings
    if not as_json:
        if findings:
            lines = (f"{f.where}: {f.severity}: {f.message} [{f.code}]" for f in findings)
            out("\n".join(map(one_line, lines)))
        report = replace(report, problems=[], warnings=[])  # They are among the findings.
    warnings = sum(finding.severity == "warning" for finding in findings)
    summary = (
        f"{report.format}: {counted(report.records, 'record')}, "
        f"{counted(report.errors, 'error')}, {counted(warnings, 'warning')}"
    )
    if codes := Counter(finding.code for finding in findings):
        summary += "\n" + ", ".join(f"{code} {count:,}" for code, count in codes.most_common())
    finish(report, summary, as_json=as_json, failed=bool(report.errors))
