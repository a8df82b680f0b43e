"""The real agents, installed on first use under .peers/."""

import os
from pathlib import Path

import peers


def hermes_bin() -> Path:
    return peers.python_peer("hermes", "hermes-agent==0.19.0")


def openclaw_path() -> str:
    """A value for PATH under which `openclaw` runs, on a Node that is new enough for it."""
    create = ["micromamba", "create", "-qy", "-p", "./env", "-c", "conda-forge", "nodejs=24.16"]
    node = peers.installed("node24", create) / "env" / "bin"
    path = f"{node}{os.pathsep}{os.environ['PATH']}"
    # Install scripts may download programs, and nothing shown here needs one.
    options = ["--prefix", ".", "--no-audit", "--no-fund", "--ignore-scripts"]
    install = ["env", f"PATH={node}{os.pathsep}{os.defpath}", "npm", "install", *options]
    folder = peers.installed("openclaw", [*install, "openclaw@2026.9.6"])
    return f"{folder / 'node_modules' / '.bin'}{os.pathsep}{path}"
