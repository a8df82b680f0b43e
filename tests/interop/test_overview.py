"""The report page, as headless Chromium lays it out."""

import html
import json
import os
import random
import re
import runpy
import subprocess

import peers
import pytest

import hotmem_pack as api

CORPORA = sorted(path.name for path in (peers.SHARED / "corpora").glob("*.tar.gz"))
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1160,1400",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# The report allows no script, so the page that frames it takes the measurements.
FRAME = """<!doctype html><meta charset="utf-8"><pre></pre>
<iframe width="1120" height="1300" srcdoc="%s" onload="
  const page = this.contentDocument, edges = node => node.getBoundingClientRect();
  const boxes = [...page.querySelectorAll('.box')];
  const part = (box, name) => edges(box.querySelector(name));
  document.querySelector('pre').textContent = JSON.stringify({
    boxes: boxes.length,
    lines: page.querySelectorAll('path:not(.weak)').length,
    crowded: boxes.filter(b => part(b, '.label').right > part(b, '.count').left).length,
    smallest: Math.min(...boxes.map(b => part(b, '.label').height)),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    fetched: this.contentWindow.performance.getEntriesByType('resource').length,
  })"></iframe>"""


def assert_readable(source, folder):
    api.write_overview(source, folder / "report.html")
    report = (folder / "report.html").read_text("utf-8")
    (folder / "frame.html").write_text(FRAME % html.escape(report), "utf-8")
    command = [peers.debian_peer("chromium", "chromium"), *FLAGS, "--dump-dom"]
    command += [f"--user-data-dir={folder / 'profile'}", (folder / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(re.search("<pre>(.*?)</pre>", dom)[1])
    assert 2 <= seen["boxes"] <= 36 and 1 <= seen["lines"] <= 80
    assert seen["smallest"] >= 12
    assert (seen["crowded"], seen["overflow"], seen["fetched"]) == (0, 0, 0)
    assert len(report) < 200_000


def test_the_corpora_are_there():
    assert CORPORA


@pytest.mark.parametrize("name", CORPORA)
def test_a_public_corpus_is_readable(name, tmp_path):
    assert_readable(peers.SHARED / "corpora" / name, tmp_path)


def test_ten_thousand_pages_are_readable(tmp_path):
    workload = runpy.run_path(str(peers.ROOT / "benchmarks" / "workload.py"))
    workload["write_okf"](10_000, tmp_path / "okf", workload["Prose"](random.Random(1)))
    assert_readable(tmp_path / "okf", tmp_path)
