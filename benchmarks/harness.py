"""Timing whole processes, and writing the results into docs/performance.md."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "bench"
PAGE = ROOT / "docs" / "performance.md"
OURS = str(Path(sys.executable).with_name("hotmem-pack"))
Command = list[str | Path]


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str

    @property
    def report(self) -> dict:
        return json.loads(self.output)


def run(command: Command, *, clear: str = "", exits: tuple[int, ...] = (0,)) -> Run:
    """Run a process in the work folder, after deleting what matches `clear`."""
    for path in WORK.glob(clear) if clear else ():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    os.sync()  # Neither tool pays for the other's writes.
    with (WORK / "stdout").open("w+") as out, (WORK / "stderr").open("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=WORK, stdout=out, stderr=err)
        totals, ended = [], threading.Event()
        watcher = threading.Thread(target=_watch_family, args=(process.pid, totals, ended))
        watcher.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        ended.set()
        watcher.join()
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode not in exits:
            raise SystemExit(f"{command} failed:\n{err.read()[-2000:]}")
        kilobytes = max([usage.ru_maxrss, *totals])
        return Run(seconds, kilobytes * 1024 / 1e6, out.read(1 << 22))


def _watch_family(parent: int, totals: list[int], ended: threading.Event) -> None:
    """Sample the kilobytes of a process and the peaks of its children, from Linux's /proc."""

    def kilobytes(process: str | int, key: str) -> int:
        found = re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
        return int(found[1]) if found else 0

    while not ended.wait(0.05):
        with suppress(OSError):
            children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
            totals.append(kilobytes(parent, "VmRSS") + sum(kilobytes(c, "VmHWM") for c in children))


def ours(arguments: str, **options) -> Run:
    return run([OURS, *arguments.split(), "--json"], **options)


def api(call: str, **options) -> Run:
    return run([sys.executable, "-c", f"import hotmem_pack as hp; hp.{call}"], **options)


def typical(runs: list[Run]) -> Run:
    """The median time and the highest peak of memory."""
    peak = max(one.megabytes for one in runs)
    return Run(median(one.seconds for one in runs), peak, runs[-1].output)


def expect_equal(what: str, *counts: object) -> None:
    if len(set(counts)) != 1:
        raise SystemExit(f"{what} differ: {counts}")


def size_of(name: str) -> int:
    path = WORK / name
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def publish(section: str, header: list[str], rows: list[list[str]]) -> None:
    """Print a table, and put it between its markers in the performance page."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    print(f"\n{table}", flush=True)
    pattern = re.compile(rf"(?s)(?<=<!-- {section} -->\n).*?(?=<!-- end -->)")
    PAGE.write_text(pattern.sub(lambda _: table, PAGE.read_text("utf-8"), count=1), "utf-8")
