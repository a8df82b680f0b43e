import argparse
import sys
from importlib import import_module

from .harness import ROOT, WORK

SECTIONS = ["versus", "travel", "formats", "scale", "shapes", "retrieval"]

parser = argparse.ArgumentParser(description="Measure, and rewrite docs/performance.md.")
parser.add_argument("sections", nargs="*", help=f"default: {' '.join(SECTIONS)}")
parser.add_argument("--seed", type=int, default=7)
parser.add_argument("--rounds", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(SECTIONS):
    parser.error(f"no section {min(unknown)}")
sys.path.append(str(ROOT / "tests"))  # For `peers`.
WORK.mkdir(parents=True, exist_ok=True)
for section in arguments.sections or SECTIONS:
    import_module(f"benchmarks.{section}").main(arguments.seed, arguments.rounds)
