"""Files that are made from the code. `make docs` writes them, and a test keeps them current."""

import json
import os
import re

import msgspec
from support import ROOT, run, run_json

import hotmem_pack as hp
from hotmem_pack.cli.app import COMMANDS
from hotmem_pack.package.layout import Manifest
from hotmem_pack.record import PackInfo, Record

REPORTS = {
    "import": hp.RecordsReport,
    "pack": hp.PackageReport,
    "verify": hp.PackageReport,
    "inspect": hp.InspectReport,
    "hydrate": hp.HydrateReport,
    "clone": hp.HydrateReport,
    "export": hp.ExportReport,
    "diff": hp.DiffReport,
    "check": hp.CheckReport,
    "list": hp.ListReport,
    "backup": hp.BackupReport,
    "log": hp.LogReport,
    "restore": hp.RestoreReport,
    "sync": hp.SyncReport,
    "prune": hp.PruneReport,
    "forget": hp.ForgetReport,
}


def _schema(title, root, definitions):
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title}
    return json.dumps(head | root | {"$defs": definitions}, indent=2, ensure_ascii=False) + "\n"


def record_schema():
    (record, pack), definitions = msgspec.json.schema_components([Record, PackInfo])
    definitions["Record"]["required"] = ["content_hash", "id"]
    ours = {"if": {"type": "object", "required": ["v"]}, "then": pack}
    definitions["Record"]["properties"]["metadata"]["properties"] = {"pack": ours}
    return _schema("A line of canonical hotmem-pack JSONL", record, definitions)


def manifest_schema():
    (manifest,), definitions = msgspec.json.schema_components([Manifest])
    return _schema("The manifest of a hotmem-pack package", manifest, definitions)


def report_schema():
    references, definitions = msgspec.json.schema_components(list(REPORTS.values()))
    for name in {kind.__name__ for kind in REPORTS.values()}:
        definitions[name]["required"] = list(definitions[name]["properties"])
    definitions |= dict(zip(REPORTS, references, strict=True))
    choice = {"anyOf": [{"$ref": f"#/$defs/{command}"} for command in REPORTS]}
    return _schema("What a hotmem-pack command prints with --json", choice, definitions)


def cli_reference():
    parts = ["# Command reference\n\nMade from `--help` by `make docs`. See also [cli.md](cli.md)."]
    for name in [*COMMANDS, "hook install", "hook remove"]:
        text = run(*name.split(), "--help", env=os.environ | {"COLUMNS": "100"}).stdout.decode()
        parts.append(f"## {name}\n\n```text\n{text.strip()}\n```")
    return "\n\n".join(parts) + "\n"


def formats_page():
    rows = ["| Format | Read | Write | What it is | Carries | Tested against |", "|---" * 6 + "|"]
    for entry in run_json("formats")["formats"]:
        name = entry["name"]
        page = {"jsonl": "record.md", "hmpack": "package.md", "mount": "mount.md"}.get(name)
        page = "repository.md" if name == "repository" else page
        page = "formats/tables.md" if name in ("csv", "json", "parquet") else page
        page = page or f"formats/{'hotmem' if name.startswith('hotmem-') else name}.md"
        cells = [{True: "yes", False: "no"}.get(cell, cell) for cell in entry.values()]
        rows.append(f"| [`{name}`]({page}) | {' | '.join(cells[1:])} |")
    page = (ROOT / "docs/formats.md").read_text(encoding="utf-8")
    return re.sub(r"(?m)^\| Format .*\n(\|.*\n)*", lambda _: "\n".join(rows) + "\n", page, count=1)


FILES = {
    "schemas/record.schema.json": record_schema,
    "schemas/manifest.schema.json": manifest_schema,
    "schemas/report.schema.json": report_schema,
    "docs/cli-reference.md": cli_reference,
    "docs/formats.md": formats_page,
}

if __name__ == "__main__":
    for name, make in FILES.items():
        (ROOT / name).write_text(make(), encoding="utf-8")
