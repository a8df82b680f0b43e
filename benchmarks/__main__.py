import argparse
import compileall
import sys
from importlib import import_module

from .harness import ROOT, WORK

SECTIONS = ["versus", "backups", "travel", "formats", "scale", "shapes", "retrieval"]

parser = argparse.ArgumentParser(description="Measure, and rewrite docs/performance.md.")
parser.add_argument("sections", nargs="*", help=f"default: {' '.join(SECTIONS)}")
parser.add_argument("--seed", type=int, default=7)
parser.add_argument("--rounds", type=int, default=3)
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(SECTIONS):
    parser.error(f"no section {min(unknown)}")
sys.path.append(str(ROOT / "tests"))  # For `peers`.
WORK.mkdir(parents=True, exist_ok=True)
# As pip does on installing, so that neither tool compiles its modules on each run.
for folder in ("hotmem_pack", "importers"):
    compileall.compile_dir(ROOT / folder, quiet=1)
for section in arguments.sections or SECTIONS:
    import_module(f"benchmarks.{section}").main(arguments.seed, arguments.rounds)
