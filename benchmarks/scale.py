"""Every command, through the CLI and the API, from a hundred records to a million."""

import json

from .harness import WORK, api, ours, publish
from .inputs import edit_one_percent, make

SIZES = (100, 100_000, 1_000_000)
# Name, command, call, and what is deleted first. {0} is the input and {1} its edited copy.
JOBS = [
    ("import", "import {0} -o our.jsonl", "import_jsonl('{0}', 'our.jsonl')", "our.jsonl"),
    ("pack", "pack {0} -o our.hmpack", "pack('{0}', 'our.hmpack')", "our.hmpack"),
    ("verify", "verify our.hmpack", "verify('our.hmpack')", ""),
    ("clone", "clone our.hmpack our-mount", "clone('our.hmpack', 'our-mount')", "our-mount"),
    ("hydrate", "hydrate {0} -m our-mount", "hydrate('{0}', 'our-mount')", "our-mount"),
    ("hydrate again", "hydrate {0} -m our-mount", "hydrate('{0}', 'our-mount')", ""),
    ("pack a mount", "pack our-mount -o our.hmpack", "pack('our-mount', 'our.hmpack')", ""),
    ("diff", "diff our.hmpack {1}", "diff('our.hmpack', '{1}')", ""),
    (
        "export",
        "export our.hmpack --to hotmem-package -o our.pkg",
        "export('our.hmpack', 'hotmem-package', 'our.pkg')",
        "our.pkg",
    ),
    ("inspect", "inspect our-mount", "inspect('our-mount')", ""),
    ("check", "check {0}", "check('{0}')", ""),
    ("list", "list our-mount -n 10", "list_records('our-mount', limit=10)", ""),
    ("search", "search attribute -m our-mount", "search('attribute', 'our-mount')", ""),
    ("context", "context attribute -m our-mount", "context('our-mount', 'attribute')", ""),
]


def main(seed: int, rounds: int) -> None:
    results, selected = {}, {}
    for size in SIZES:
        names = [records := make("records", size, seed), edit_one_percent(records)]
        for name, command, call, old in JOBS:
            by_command = ours(command.format(*names), clear=old, exits=(name == "diff",))
            results[name, size] = by_command, api(call.format(*names), clear=old)
        selected[size] = _selections(records)
    rows = []
    for name, *_ in JOBS:
        times = [" / ".join(f"{run.seconds:.2f}" for run in results[name, size]) for size in SIZES]
        usual, large = (sum(run.seconds for run in results[name, size]) for size in SIZES[1:])
        peak = max(run.megabytes for run in results[name, SIZES[-1]])
        rows.append([name, *times, f"{large / usual / 10:.2f}x", f"{peak:.0f} MB"])
    sizes = [f"{size:,}" for size in SIZES]
    publish("scale", ["Seconds, CLI / API", *sizes, "Growth per record", "Peak"], rows)
    rows = [[name, *(selected[size][name] for size in SIZES)] for name in selected[SIZES[0]]]
    publish("selecting", ["Records selected; seconds, CLI / API", *sizes], rows)


def _selections(records: str) -> dict[str, str]:
    with (WORK / records).open() as lines:
        first = json.loads(next(lines))
    day = first["created_at"][:10]
    selections = {
        "One id": [f"id={first['id']}"],
        "One day": [f"after={day}", f"before={day}T23:59:59.999Z"],
        "One namespace": [f"namespace={first['namespace']}"],
    }
    cells = {}
    for name, terms in selections.items():
        options = " ".join(f"--select {term}" for term in terms)
        run = ours(f"import our-mount {options} -o our.jsonl", clear="our.jsonl")
        call = api(f"import_jsonl('our-mount', 'our.jsonl', select={terms})", clear="our.jsonl")
        cells[name] = f"{run.report['records']:,}; {run.seconds:.2f} / {call.seconds:.2f}"
    return cells
