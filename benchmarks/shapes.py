"""Inputs unlike the usual workload."""

from .harness import expect_equal, ours, publish, size_of
from .inputs import make

SHAPES = {
    "The usual 100,000 records": ("records", 100_000),
    "100,000 Chinese records": ("chinese", 100_000),
    "20,000 records with 768-dimension vectors": ("vectors", 20_000),
    "30 pages of 2 MB": ("large_pages", 30),
    "60,000 small pages": ("small_pages", 60_000),
    "200 pages of 3,000 links": ("linked_pages", 200),
    "10,000 wiki pages": ("wiki", 10_000),
    "A 1 GB attachment": ("attachment", 1000),
}


def main(seed: int, rounds: int) -> None:
    rows = []
    for label, (kind, count) in SHAPES.items():
        source = make(kind, count, seed)
        runs = [
            ours(f"pack {source} -o our.hmpack", clear="our.hmpack"),
            ours("verify our.hmpack"),
            ours(f"hydrate {source} -m our-mount", clear="our-mount"),
            ours("pack our-mount -o our.hmpack"),
        ]
        expect_equal(f"the digests of {label}", *(run.report["digest"] for run in runs))
        peak = max(run.megabytes for run in runs)
        times = [f"{run.seconds:.2f} s" for run in runs]
        rows.append([label, f"{size_of(source) / 1e6:.0f} MB", *times, f"{peak:.0f} MB"])
    ours(f"hydrate {make('records', 1_000_000, seed)} -m our-mount", clear="our-mount")
    more = make("records", 100_000, seed + 1)
    run = ours(f"hydrate {more} -m our-mount")
    expect_equal("loaded records", run.report["loaded"], 100_000)
    cells = [f"{size_of(more) / 1e6:.0f} MB", "", "", f"{run.seconds:.2f} s", ""]
    rows.append(["100,000 more into a mount of a million", *cells, f"{run.megabytes:.0f} MB"])
    publish("shapes", ["Input", "Size", "Pack", "Verify", "Hydrate", "Dump", "Peak"], rows)
