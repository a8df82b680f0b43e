"""The same jobs by hotmem-pack and by HotMem, in turn."""

import sqlite3
from collections.abc import Callable
from contextlib import closing

from peers import hotmem_bin

from . import chart
from .harness import OURS, ROOT, WORK, Run, expect_equal, ours, publish, run, size_of, typical
from .inputs import edit_one_percent, make

Job = Callable[[], Run]
QUESTION = "how is an attribute of a class looked up"


def theirs(*arguments: str, **options) -> Job:
    words = [*arguments[0].split(), *arguments[1:]]
    return lambda: run([hotmem_bin() / "hotmem", *words], **options)


def mine(arguments: str, **options) -> Job:
    return lambda: ours(arguments, **options)


def rows_in(database: str) -> int:
    """The live rows that have a vector and are in the full-text index."""
    with closing(sqlite3.connect(WORK / database)) as connection:
        return connection.execute(
            "SELECT count(*) FROM memories JOIN memories_fts_docsize AS indexed "
            "ON indexed.id = memories.rowid WHERE length(embedding) = 256 "
            "AND promotion_state != 'ARCHIVED'"
        ).fetchone()[0]


class Race:
    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.results: dict[str, tuple[Run, Run]] = {}

    def time(self, name: str, our_job: Job, their_job: Job) -> Run:
        runs = [(our_job(), their_job()) for _ in range(self.rounds)]
        our, their = (typical(list(side)) for side in zip(*runs, strict=True))
        self.results[name] = our, their
        print(f"{name}: {our.seconds:.2f} s against {their.seconds:.2f} s", flush=True)
        return our

    def beside(self, name: str, our_job: Job, other: str) -> None:
        """Time a job that HotMem lacks, against its nearest one."""
        our = typical([our_job() for _ in range(2 * self.rounds - 1)])
        self.results[name] = our, self.results[other][1]

    def load(self, name: str, source: str, their_load: str, tag: str, extra: int = 0) -> None:
        our_job = mine(f"hydrate {source} -m our-{tag}", clear=f"our-{tag}")
        self.time(name, our_job, theirs(f"{their_load} their-{tag}.db", clear=f"their-{tag}.db*"))
        loaded = rows_in(f"our-{tag}/hotmem.sqlite") - extra
        expect_equal(f"the records of {name}", loaded, rows_in(f"their-{tag}.db"))


def main(seed: int, rounds: int) -> None:
    race = Race(rounds)
    (WORK / "records.jsonl").unlink(missing_ok=True)  # HotMem goes by the suffix.
    (WORK / "records.jsonl").symlink_to(records := make("records", 100_000, seed))
    pages, history = make("okf", 10_000, seed), make("mem0", 100_000, seed)
    load_records = "hydrate --file records.jsonl --db"
    load_pages = f"import --from okf --db {pages} --target"

    race.load("100,000 JSONL records to a mount", records, load_records, "records")
    # HotMem does not import index.md.
    race.load("10,000 OKF pages to a mount", pages, load_pages, "pages", extra=1)
    for tag, source, load in (("records", records, load_records), ("pages", pages, load_pages)):
        again = mine(f"hydrate {source} -m our-{tag}")
        result = race.time(f"The same {tag} again", again, theirs(f"{load} their-{tag}.db"))
        expect_equal("records loaded again", result.report["loaded"], 0)
    race.time(
        "Dump 100,000 records",
        mine("pack their-records.db -o our.hmpack", clear="our.hmpack"),
        theirs("snapshot --package --gz --db their-records.db --file their.pkg", clear="their.pkg"),
    )
    race.load("Restore that package", "our.hmpack", "hydrate --file their.pkg --db", "restored")
    race.load(
        "Mem0's history to a mount", history, f"import --from mem0 --db {history} --target", "mem0"
    )
    _recall(race)
    _deltas(race, records)
    race.time("`--help`", lambda: run([OURS, "--help"]), theirs("--help"))
    sample = [OURS, "hydrate", ROOT / "samples/okf", "-m", "our-sample"]
    race.beside(
        "Hydrate the sample, against `--help`", lambda: run(sample, clear="our-sample"), "`--help`"
    )

    header = ["Job", "hotmem-pack", "HotMem", "Speed-up", "Our memory", "HotMem's"]
    rows = [
        [
            name,
            f"{our.seconds:.2f} s",
            f"{their.seconds:.2f} s",
            f"{their.seconds / our.seconds:.2f}x",
        ]
        + [f"{side.megabytes:.0f} MB" for side in (our, their)]
        for name, (our, their) in race.results.items()
    ]
    sizes = size_of("our.hmpack"), size_of("their.pkg")
    sized = [f"{size / 1e6:.2f} MB" for size in sizes]
    publish(
        "versus",
        header,
        [*rows, ["Size of the dump", *sized, f"{sizes[1] / sizes[0]:.2f}x", "", ""]],
    )
    chart.draw(
        {
            name: (our.seconds, their.seconds)
            for name, (our, their) in race.results.items()
            if "--help" not in name
        }
    )


def _recall(race: Race) -> None:
    mount = ["--mount", "our-records"]
    for name, query in (("Search, two words", "class attribute"), ("Search, a question", QUESTION)):
        command = [OURS, "search", query, *mount]
        race.time(
            name,
            lambda command=command: run(command),
            theirs("search --db their-records.db", query),
        )
    for name, words in (("`context`", ["context", QUESTION]), ("The hook", ["hook", "run"])):
        command = [OURS, *words, *mount]
        race.beside(
            f"{name}, against a search", lambda command=command: run(command), "Search, a question"
        )


def _deltas(race: Race, records: str) -> None:
    edited = WORK / edit_one_percent(records)
    edited.replace(WORK / "edited.jsonl")
    theirs("hydrate --file edited.jsonl --db their-edited.db", clear="their-edited.db*")()
    produce = "delta produce --gz --base their.pkg --db their-edited.db --out their.delta"
    result = race.time(
        "Produce a delta of 1%",
        mine("pack their-edited.db --since our.hmpack -o our.delta", clear="our.delta"),
        theirs(produce, clear="their.delta"),
    )
    expect_equal("changed records", result.report["records"], 1000)
