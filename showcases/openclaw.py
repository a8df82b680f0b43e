"""The real OpenClaw finds an exported page, imports an OKF export and probes the MCP server."""

import json
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import peers
from support import COMMAND, SAMPLES, read_tree

from .installs import openclaw_path
from .steps import confirm, heading, hotmem_pack

# Each of these is on by default, or can be, and reaches beyond this machine.
OFFLINE = {
    "update": {"checkOnStart": False},
    "telemetry": {"enabled": False},
    "models": {"catalogRefresh": {"enabled": False}},
    "memory": {"search": {"provider": "none"}},
    "discovery": {"mdns": {"mode": "off"}},
    "plugins": {
        "entries": {
            "memory-core": {"config": {"dreaming": {"enabled": False}}},
            "memory-wiki": {"enabled": True},
        }
    },
}


class OpenClaw:
    """An OpenClaw with a home of its own, no keys and no Gateway."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = folder / ".openclaw"
        shutil.copytree(SAMPLES / "openclaw", self.state / "workspace")
        server = {
            "command": COMMAND[0],
            "args": [*COMMAND[1:], "mcp", "--mount", f"{folder}/mount"],
        }
        config = {**OFFLINE, "mcp": {"servers": {"brain": server}}}
        (self.state / "openclaw.json").write_text(json.dumps(config))
        self.environment = {
            **peers.QUIET,
            "CI": "1",
            "PATH": openclaw_path(),
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "OPENCLAW_STATE_DIR": str(self.state),
        }

    def run(self, *arguments: str) -> str:
        print(f"$ openclaw {shlex.join(arguments)}", flush=True)
        result = subprocess.run(
            ["openclaw", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        if result.returncode:
            raise SystemExit(f"FAILED with {result.returncode}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def ask(self, *arguments: str) -> Any:
        return json.loads(self.run(*arguments, "--json"))


def workspace_export(claw: OpenClaw) -> None:
    heading("OpenClaw finds a page that was exported into its workspace")
    workspace = claw.state / "workspace"
    before = read_tree(workspace)
    hotmem_pack(claw.folder, "clone", "okf", "mount")
    hotmem_pack(claw.folder, "export", "mount", "--to", "openclaw", "-o", ".openclaw")
    confirm(
        before.items() <= read_tree(workspace).items(), "the workspace's own files are unchanged"
    )
    claw.run("memory", "index", "--force")
    for query, wanted in [
        ("customer keeps the tea", "memory/imports/hotmem/okf/playbooks/late-order.md"),
        ("allotment east gate", "MEMORY.md"),
    ]:
        found = [hit["path"] for hit in claw.ask("memory", "search", query)["results"]]
        confirm(found[:1] == [wanted], f"the first hit is {wanted}", found)


def okf_import(claw: OpenClaw) -> None:
    heading("OpenClaw's wiki imports an OKF export")
    hotmem_pack(claw.folder, "export", "wiki", "--to", "okf", "-o", "bundle", "--audience", "team")
    pages = [page for page in (claw.folder / "bundle").rglob("*.md") if page.name != "index.md"]
    claw.run("wiki", "init")
    report = claw.ask("wiki", "okf", "import", "bundle")
    is_whole = report["importedCount"] == len(pages) and not report["warnings"]
    confirm(is_whole, f"all {len(pages)} pages are imported, with no warning", report)
    found = claw.run("wiki", "search", "biennial bearing")
    confirm("biennial-bearing" in found, "the wiki's search finds one of them", found)


def mcp_probe(claw: OpenClaw) -> None:
    heading("OpenClaw starts `hotmem-pack mcp` and lists its tools")
    probe = claw.ask("mcp", "probe", "brain")
    tools = [f"brain__{name}" for name in ("search", "read", "links", "context")]
    is_served = set(tools) <= set(probe["tools"]) and not probe["diagnostics"]
    confirm(is_served, f"it sees {', '.join(tools)}", probe)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        claw = OpenClaw(Path(scratch))
        for name in ("okf", "wiki"):
            shutil.copytree(SAMPLES / name, claw.folder / name)
        heading("OpenClaw is offline")
        status = claw.run("telemetry", "show")
        confirm("Request: none" in status, "it says that it makes no request", status)
        workspace_export(claw)
        okf_import(claw)
        mcp_probe(claw)


if __name__ == "__main__":
    main()
