"""The shared scripts, each of which exits with 1 while a known leak or loss is there."""

import os
import subprocess
import sys
from pathlib import Path

import peers
import pytest

CASES = sorted(path for path in (peers.SHARED / "cases").glob("*.sh") if path.name != "common.sh")


def test_there_are_cases():
    assert CASES


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_the_fault_is_gone(case, tmp_path):
    for program, package in (("git", "git"), ("curl", "curl"), ("ssh-keygen", "openssh-client")):
        peers.debian_peer(program, package)
    programs = {
        "HP": Path(sys.executable).with_name("hotmem-pack"),
        "HM": peers.hotmem_bin() / "hotmem",
    }
    cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")  # Has the scanner's rules.
    environment = os.environ | programs | {"HOME": tmp_path, "XDG_CACHE_HOME": cache}
    result = subprocess.run(["bash", case], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
