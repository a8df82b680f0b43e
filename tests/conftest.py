import os
import signal

import pytest
from hypothesis import HealthCheck, settings

# Seeded and quick by default; `make faults` runs many more examples.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=500 if os.environ.get("HOTMEM_PACK_LONG") else 40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def own_user_folders(tmp_path_factory):
    """No test reads or writes the state and caches of whoever runs it."""
    folder = tmp_path_factory.mktemp("user")
    os.environ.update(XDG_STATE_HOME=str(folder / "state"), XDG_CACHE_HOME=str(folder / "cache"))
