"""Does search find the page? Ours beside HotMem's, on the same mounts of public corpora.

    PYTHONPATH=tests python -m benchmarks.retrieval  # every corpus and kind of query

Queries are made mechanically from a page: its title, its description, a few words in a row from
its body, or the text of a link to it. Where pages share a title, description or link text, any
of them is right, for both tools.
"""

import json
import random
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import peers

import hotmem_pack
from hotmem_pack.lifecycle import is_live
from hotmem_pack.record import Record

from . import harness

# Ranking is tuned on the first half only.
SPLITS = {
    "tuning": ["acme_retail", "awesome-okf", "ga4", "obsidian-vault", "steuerrecht"],
    "held out": ["21ideas", "crypto_bitcoin", "deutsches-recht", "openwiki", "stackoverflow"],
}
SAMPLE = 60
BODY_WORDS = 4
_WORD = re.compile(r"[^\W_]{1,20}")
_LINK = re.compile(r"\[\[([^\]|\n]+?)(?:\\?\|([^\]\n]+))?\]\]|\[([^\]\n]+)\]\(<?([^)>\n]+)>?\)")

Case = tuple[str, set[str]]


def cases(records: list[Record], seed: str) -> dict[str, list[Case]]:
    """By kind, a sample of queries, each with the ids of its right pages."""
    rng, now = random.Random(seed), datetime.now(UTC)
    pages = {r.id: r for r in records if r.pack.get("role") == "page" and is_live(r, now)}
    kinds: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for page in pages.values():
        kinds["title"][page.pack.get("title", "")].add(page.id)
        kinds["description"][page.fact_summary or ""].add(page.id)
        kinds["body"][_body_words(page, rng)].add(page.id)
    for record in records:
        for text, target in _link_texts(record):
            if target in pages and target != record.id:
                kinds["link text"][text].add(target)
    samples = {}
    for kind, queries in kinds.items():
        usable = sorted(query for query in queries if _WORD.search(query))
        chosen = rng.sample(usable, min(SAMPLE, len(usable)))
        samples[kind] = [(query, queries[query]) for query in chosen]
    return {kind: sample for kind, sample in samples.items() if sample}


def _body_words(page: Record, rng: random.Random) -> str:
    words = _WORD.findall(page.fact_text)
    start = rng.randrange(max(1, len(words) - BODY_WORDS + 1))
    return " ".join(words[start : start + BODY_WORDS])


def _link_texts(record: Record) -> Iterator[tuple[str, str | None]]:
    links = record.pack.get("links", ())
    ids = {link.get("target", "").partition("#")[0]: link.get("id") for link in links}
    for wiki_target, alias, text, target in _LINK.findall(record.fact_text):
        yield alias or wiki_target or text, ids.get((wiki_target or target).partition("#")[0])


def ours(mount: Path) -> Callable[[str], list[str]]:
    return lambda query: [hit.id for hit in hotmem_pack.search(query, mount, limit=5).results]


def hotmems(url: str) -> Callable[[str], list[str]]:
    opener = build_opener(ProxyHandler({}))

    def search(query: str) -> list[str]:
        body = json.dumps({"query": query, "top_k": 5}).encode()
        request = Request(f"{url}/v1/search", body, {"Content-Type": "application/json"})
        with opener.open(request, timeout=60) as response:
            return [hit["memory_id"] for hit in json.load(response)["memories"]]

    return search


def rates(search: Callable[[str], list[str]], sample: list[Case]) -> tuple[float, float]:
    """The shares of queries with a right page first, and with one in the top five."""
    answers = [(search(query), right) for query, right in sample]
    first = sum(not right.isdisjoint(found[:1]) for found, right in answers)
    top_five = sum(not right.isdisjoint(found[:5]) for found, right in answers)
    return first / len(sample), top_five / len(sample)


def run(scratch: Path, seed: int = 7) -> list[dict[str, Any]]:
    """A row for each corpus and kind of query. Rates are from 0 to 1."""
    rows = []
    for split, corpora in SPLITS.items():
        for corpus in corpora:
            mount = scratch / f"retrieval-{corpus}"
            hotmem_pack.clone(peers.SHARED / "corpora" / f"{corpus}.tar.gz", mount)
            samples = cases(list(hotmem_pack.read(mount)), f"{seed} {corpus}")
            with peers.hotmem_server("--mount", mount) as url:
                for kind, sample in samples.items():
                    row = {"split": split, "corpus": corpus, "kind": kind, "queries": len(sample)}
                    for tool, search in (("ours", ours(mount)), ("hotmem", hotmems(url))):
                        row[f"{tool}_first"], row[f"{tool}_top5"] = rates(search, sample)
                    rows.append(row)
    return rows


HEADER = ["Half", "Corpus", "Query", "Count", "First", "Top 5", "HotMem first", "HotMem top 5"]
_RATES = ("ours_first", "ours_top5", "hotmem_first", "hotmem_top5")


def totals(rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """For each half of the corpora, a row for each kind and one for all queries."""
    for split in SPLITS:
        for kind in [*dict.fromkeys(row["kind"] for row in rows), "all"]:
            part = [r for r in rows if r["split"] == split and kind in (r["kind"], "all")]
            if count := sum(row["queries"] for row in part):
                means = {key: sum(r[key] * r["queries"] for r in part) / count for key in _RATES}
                yield {"split": split, "corpus": "all", "kind": kind, "queries": count, **means}


def table_cells(row: dict[str, Any]) -> list[str]:
    labels = [str(row[key]) for key in ("split", "corpus", "kind", "queries")]
    return labels + [f"{row[key]:.1%}" for key in _RATES]


def main(seed: int, rounds: int) -> None:
    """Publish the totals and the worst corpus for titles. One round says all."""
    with tempfile.TemporaryDirectory() as folder:
        rows = run(Path(folder), seed)
    titles = [row for row in rows if row["kind"] == "title"]
    worst = min(titles, key=lambda row: row["ours_first"])
    shown = [*totals(rows), worst | {"kind": "title, in the worst corpus"}]
    harness.publish("retrieval", HEADER, list(map(table_cells, shown)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measured = run(Path(scratch))
    for line in [HEADER, *map(table_cells, [*measured, *totals(measured)])]:
        print("{:9} {:16} {:12} {:>6} {:>7} {:>7} {:>13} {:>13}".format(*line))
