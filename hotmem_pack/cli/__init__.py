"""The `hotmem-pack` command. Each subcommand parses, makes one call of the API, and prints."""

import gc
import os
import sys


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":  # No name or argument outside ASCII would work.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Records have no cycles, and collecting would be a tenth of the time of the imports.
    gc.set_threshold(100_000, 50)
    from .app import run

    try:
        run()
    finally:
        gc.freeze()  # Spares a last collection of everything on the way out.
