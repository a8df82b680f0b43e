"""A sample of every format that can be read from a file or folder, by `format` or `format:form`."""

from support import SAMPLES


def _sample(folder):
    """A folder in samples/ is named after its format. If it has one file, that is the sample."""
    first, *others = folder.iterdir()
    return first if first.is_file() and not others else folder


SOURCES = {folder.name: _sample(folder) for folder in sorted(SAMPLES.iterdir())} | {
    "mem0:history": SAMPLES / "mem0/history.db",
    "mem0:saved": SAMPLES / "mem0/get_all.json",
    "ump": next((SAMPLES / "ump").glob("*.ump.json")),
}
del SOURCES["hotmem-delta"]  # It needs an earlier state.
