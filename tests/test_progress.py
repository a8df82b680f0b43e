import os
import pty
import subprocess
import sys
from contextlib import suppress

from support import fact, run, write_jsonl

# The command, showing its bar at once and not only when the work proves long.
IMPATIENT = "from hotmem_pack.cli import main, printing; printing.QUIET_SECONDS = 0; main()"


def test_a_bar_is_drawn_on_a_terminal_only(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", [fact(str(n)) for n in range(5000)])
    arguments = ["hydrate", source, "-m", tmp_path / "mount"]
    screen, terminal = pty.openpty()
    environment = {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen(
        [sys.executable, "-c", IMPATIENT, *arguments], stderr=terminal, env=environment
    ):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert b"Hydrating 5,000 records" in shown
    assert b"Hydrating" not in run(*arguments).stderr
