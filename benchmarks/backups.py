"""Backups by hotmem-pack and by restic in turn, a year of snapshots, and a million records."""

import os
import random
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from filecmp import cmp

from peers import conda_peer

import hotmem_pack

from .harness import WORK, Run, api, expect_equal, ours, publish, run, size_of, typical
from .inputs import make

FOLDER = WORK / "backups"
DAYS = 365
Change = Callable[[int], None]


def restic(arguments: str, **options) -> Run:
    program = conda_peer("restic", "restic=0.18") / "restic"
    return run([program, "--quiet", "--repo", "backups/theirs", *arguments.split()], **options)


def clear(*names: str) -> None:
    for name in names:
        shutil.rmtree(FOLDER / name, ignore_errors=True)


def edit_pages(name: str, seed: int) -> Change:
    pages = sorted((FOLDER / name).rglob("*.md"))

    def edit(number: int) -> None:
        for page in random.Random(f"{seed} {number}").sample(pages, max(1, len(pages) // 100)):
            with page.open("a", encoding="utf-8") as file:
                file.write(f"\nRevised in round {number}.\n")

    return edit


def edit_rows(name: str) -> Change:
    """As another program would, so the mount has not fingerprinted them."""

    def edit(number: int) -> None:
        with closing(sqlite3.connect(FOLDER / name / "hotmem.sqlite")) as database, database:
            change = "UPDATE memories SET fact_text = 'Revised: ' || fact_text, content_hash = ''"
            database.execute(f"{change} WHERE rowid % 100 = ?", (number % 100,))

    return edit


def race(label: str, name: str, change: Change, rounds: int) -> list[list[str]]:
    source, rows = f"backups/{name}", []
    backup = f"backup {source} --repo backups/ours"

    def row(job: str, pairs: list[tuple[Run, Run]]) -> None:
        our, their = (typical(list(side)) for side in zip(*pairs, strict=True))
        times = f"{our.seconds:.2f} s", f"{their.seconds:.2f} s"
        rows.append([f"{label}: {job}", *times, f"{their.seconds / our.seconds:.1f}x"])
        print(rows[-1], flush=True)

    def sizes(job: str, our: int, their: int) -> None:
        amounts = (f"{size / 1000:,.0f} kB" for size in (our, their))
        rows.append([f"{label}: {job}", *amounts, f"{their / our:.1f}x"])

    def stored() -> tuple[int, int]:
        return size_of("backups/ours"), size_of("backups/theirs")

    def first() -> tuple[Run, Run]:
        clear("ours", "theirs", "state", "cache")
        restic("init")
        return ours(backup), restic(f"backup {source}")

    def changed(number: int) -> tuple[Run, Run]:
        change(number)
        return ours(backup), restic(f"backup {source}")

    def restored() -> tuple[Run, Run]:
        our = ours("restore backups/ours backups/our-copy", clear="backups/our-copy")
        target = "backups/their-copy"
        return our, restic(f"restore latest --target {target}", clear=target)

    row("first backup", [first() for _ in range(rounds)])
    sizes("its size", *stored())
    unchanged = [(ours(backup), restic(f"backup {source}")) for _ in range(rounds)]
    expect_equal("snapshots of no change", None, *(our.report["snapshot"] for our, _ in unchanged))
    row("unchanged", unchanged)
    call = f"backup({source!r}, 'backups/ours')"
    row("unchanged, from Python", [(api(call), their) for _, their in unchanged])
    before = stored()
    row("after a 1% change", [changed(number) for number in range(rounds)])
    sizes(
        "bytes added for that",
        *((now - was) // rounds for now, was in zip(stored(), before, strict=True)),
    )
    row("restore", [restored() for _ in range(rounds)])
    _expect_copy(name)
    return rows


def _expect_copy(name: str) -> None:
    source, copy = FOLDER / name, FOLDER / "our-copy"
    if (source / "hotmem.sqlite").exists():
        expect_equal("digests", *(hotmem_pack.inspect(one).digest for one in (source, copy)))
    else:
        pages = source.rglob("*.md")
        expect_equal("pages", True, *(cmp(p, copy / p.relative_to(source), False) for p in pages))


def a_year(name: str, seed: int, rounds: int) -> list[list[str]]:
    """Each day changes 1% of the pages. The restore is of the snapshot with the longest chain."""
    source, repository = f"backups/{name}", FOLDER / "ours"
    clear("ours", "state", "cache")

    def times(snapshot: str) -> list[float]:
        time.sleep(0.1)
        jobs = "log --repo backups/ours", f"sync {source} --repo backups/ours"
        restore = f"restore backups/ours{snapshot} backups/our-copy"
        runs = [[ours(job) for _ in range(rounds + 1)] for job in jobs]
        runs.append([ours(restore, clear="backups/our-copy") for _ in range(rounds)])
        return [typical(one).seconds for one in runs]

    hotmem_pack.sync(FOLDER / name, repository)
    one, change = times(""), edit_pages(name, seed)
    for day in range(1, DAYS):
        change(day)
        hotmem_pack.sync(FOLDER / name, repository)
    files = sorted(path.name for path in repository.glob("*/*.hmpack"))
    expect_equal("snapshots", DAYS, len(files))
    depths = [0]
    for file in files[1:]:
        depths.append(0 if "_whole_" in file else depths[-1] + 1)
    deepest = files[depths.index(max(depths))].split("_")[1]
    jobs = "`log`", "`sync`, unchanged", f"`restore`, at worst ({max(depths)} deltas)"
    rows = zip(jobs, one, times(f"@{deepest}"), strict=True)
    print(f"a year of snapshots takes {size_of('backups/ours') / 1e6:.0f} MB")
    return [[job, f"{a:.2f} s", f"{b:.2f} s", f"{b / a:.1f}x"] for job, a, b in rows]


def a_million(seed: int) -> list[list[str]]:
    clear("ours", "state", "cache", "large", "other", "our-copy")
    ours(f"hydrate {make('records', 1_000_000, seed)} -m backups/large")
    rows, repository = [], "--repo backups/ours"

    def step(job: str, arguments: str) -> None:
        result = ours(arguments)
        rows.append([job, f"{result.seconds:.1f} s", f"{result.megabytes:.0f} MB"])
        print(rows[-1], flush=True)

    step("First `backup`", f"backup backups/large {repository}")
    edit_rows("large")(0)
    step("`backup` after a 1% change", f"backup backups/large {repository}")
    step("`restore` into a new mount", "restore backups/ours backups/our-copy")
    clear("our-copy")
    step("First `sync`, which fills a mount", f"sync backups/other {repository}")
    edit_rows("large")(1)
    edit_rows("other")(2)
    ours(f"sync backups/large {repository}")
    step("`sync` that sends 1% and receives 1%", f"sync backups/other {repository}")
    step("`verify`", "verify backups/ours")
    step("`prune --keep-last 1`", f"prune {repository} --keep-last 1")
    clear("large", "other", "ours", "state")
    return rows


def main(seed: int, rounds: int) -> None:
    clear("")
    before = dict(os.environ)
    os.environ.update(
        XDG_STATE_HOME=str(FOLDER / "state"),
        XDG_CACHE_HOME=str(FOLDER / "cache"),
        RESTIC_PASSWORD="benchmark",
    )
    shutil.copytree(WORK / make("okf", 10_000, seed), FOLDER / "pages")
    ours(f"hydrate {make('records', 100_000, seed)} -m backups/mount")
    rows = race("10,000 pages", "pages", edit_pages("pages", seed), rounds)
    rows += race("A mount of 100,000", "mount", edit_rows("mount"), rounds)
    publish("restic", ["Job", "hotmem-pack", "restic", "Ratio"], rows)
    header = ["10,000 pages", "1 snapshot", f"{DAYS} snapshots", "Ratio"]
    publish("year", header, a_year("pages", seed, rounds))
    publish("million", ["A mount of a million", "Time", "Memory"], a_million(seed))
    clear("")
    os.environ.clear()
    os.environ.update(before)
