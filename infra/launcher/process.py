"""Settings for each of Wakeline's processes, which take effect only before the libraries are imported."""

import atexit
import ctypes
import gc
import os
import sys
from contextlib import suppress

YOUNG_OBJECTS = 50_000
"""At Python's default of 700, collections take a quarter of the start-up time, and as much again on exit."""
OLDER_AFTER = (3, 2)
"""A model call outlives a young collection, and leaves its whole request in a cycle."""
_M_ARENA_MAX = -8
_VARIABLES = {
    "PYDANTIC_DISABLE_PLUGINS": "__all__",  # To find them, it reads every installed package's metadata.
    "OPENBLAS_NUM_THREADS": "1",  # numpy's threads spin as they start, and our matrices are too small for them.
}


def tune_process() -> None:
    gc.set_threshold(YOUNG_OBJECTS, *OLDER_AFTER)
    atexit.register(gc.freeze)
    with suppress(AttributeError, OSError):
        # glibc gives each thread a heap that keeps what it frees, though only one of Python's threads runs at a time.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    for name, value in _VARIABLES.items():
        os.environ.setdefault(name, value)
    # httpx imports its own command line if it can, with click, Pygments and much of Rich.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
