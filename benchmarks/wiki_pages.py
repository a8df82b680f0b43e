"""Write a seeded wiki with dense wikilinks.

python -m benchmarks.wiki_pages 10000 out_dir [--seed 1]
"""

import argparse
import json
import random
from pathlib import Path

from .workload import Prose

FOLDERS = ["concepts", "entities", "sources", "questions"]
WORDS_PER_LINK = 25


def write_wiki(count: int, out: Path, seed: int = 1) -> None:
    """`count` pages, a tenth of them raw sources that share a name with their summary."""
    rng = random.Random(seed)
    prose = Prose(rng)
    raw_count = count // 10
    names = [f"{prose.name()}-{number}" for number in range(count - raw_count)]
    folders = {name: rng.choice(FOLDERS) for name in names}

    def link() -> str:
        # A few pages are linked from everywhere, as in real wikis.
        name, roll = names[int(len(names) * rng.random() ** 2)], rng.random()
        if roll < 0.15:
            return f"[[{name}|{prose.text(2)}]]"
        if roll < 0.22:
            return f"[[{folders[name]}/{name}]]"
        if roll < 0.29:
            return f"[[{name}#{rng.choice(['Summary', 'History', 'Open questions'])}]]"
        return f"[[{prose.name()}]]" if roll < 0.37 else f"[[{name}]]"

    def section() -> str:
        sentences = (f"{prose.text(WORDS_PER_LINK)} {link()}." for _ in range(rng.randint(2, 6)))
        return f"## {prose.text(3)}\n\n{' '.join(sentences)}\n"

    def write(path: str, lines: list[str]) -> None:
        (out / path).parent.mkdir(parents=True, exist_ok=True)
        (out / path).write_text("\n".join(lines), encoding="utf-8")

    for name in names[:raw_count]:
        write(f"raw/{name}.md", [prose.text(rng.randint(200, 800)), ""])
    for name in names:
        head = [
            f"title: {json.dumps(prose.text(4), ensure_ascii=False)}",
            f"tags: [{prose.name()}, {prose.name()}]",
            f"created: {prose.instant()[:10]}",
            f"updated: {prose.instant()[:10]}",
        ]
        if raw_count:
            head.append(f"sources: [raw/{names[rng.randrange(raw_count)]}.md]")
        body = [section() for _ in range(rng.randint(2, 7))]
        write(f"wiki/{folders[name]}/{name}.md", ["---", *head, "---", "", *body])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a seeded wiki with dense wikilinks.")
    parser.add_argument("count", type=int)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    write_wiki(arguments.count, arguments.out, arguments.seed)
