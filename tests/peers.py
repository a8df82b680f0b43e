"""Real peers, installed on first use under .peers/. One that cannot be installed is a failure."""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".peers"
SHARED = Path(os.environ.get("HOTMEM_PACK_SHARED", ROOT.parent / "shared"))
# No peer may report home or look for updates.
QUIET = {
    "DO_NOT_TRACK": "1",
    "ANONYMIZED_TELEMETRY": "False",
    "MEM0_TELEMETRY": "False",
    "LANGSMITH_TRACING": "false",
    "NO_UPDATE_NOTIFIER": "1",
    "OPENCLAW_NO_AUTO_UPDATE": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_update_notifier": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
}
os.environ.update(QUIET)


def installed(name, *commands):
    """The folder .peers/NAME, after running `commands` in it once."""
    folder, stamp = PEERS / name, repr(commands)
    if str(ROOT) in stamp:  # It has this checkout in it, whose dependencies may change.
        stamp += (ROOT / "pyproject.toml").read_text()
    PEERS.mkdir(exist_ok=True)
    with open(PEERS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "stamp").exists() or (folder / "stamp").read_text() != stamp:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for command in commands:
                subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
            (folder / "stamp").write_text(stamp)
    return folder


def python_peer(name, *requirements):
    """The bin folder of a virtual environment with these pip arguments installed."""
    venv = [os.path.realpath(sys.executable), "-m", "venv", "."]
    return installed(name, venv, ["bin/pip", "install", "-q", *requirements]) / "bin"


def npm_peer(name, *packages):
    command = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund", *packages]
    return installed(name, command) / "node_modules" / ".bin"


def conda_peer(name, *packages, pip=()):
    """The bin folder of an environment with these packages of conda-forge, and then of pip."""
    options = "--yes --quiet --prefix ./env --override-channels --channel conda-forge"
    commands = [["micromamba", "create", *options.split(), *packages]]
    commands += [["env/bin/python", "-m", "pip", "install", "-q", *pip]] if pip else []
    return installed(name, *commands) / "env" / "bin"


def debian_peer(program, package):
    if not shutil.which(program):
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-y", "-qq", package], check=True)
    return shutil.which(program)


def hotmem_bin():
    return python_peer("hotmem", "hotmem[okf]==0.2.6")


def hotmem(*arguments, check=True):
    """Run the real HotMem."""
    command = [hotmem_bin() / "hotmem", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """Run a server on loopback until the block ends."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command)], **(quiet | options)) as server:
        try:
            deadline = time.monotonic() + 90
            while not _is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, command
                time.sleep(0.05)
            yield server
        finally:
            server.terminate()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def hotmem_server(*arguments):
    """The URL of a real `hotmem serve`."""
    port = free_port()
    address = ["--host", "127.0.0.1", "--port", port]
    with serving([hotmem_bin() / "hotmem", "serve", *arguments, *address], port):
        yield f"http://127.0.0.1:{port}"
