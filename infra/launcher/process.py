"""Settings for each of Wakeline's processes, which take effect only before the libraries are imported."""

import atexit
import gc
import os
import sys

YOUNG_OBJECTS = 50_000
"""At Python's default of 700, collections take a quarter of the start-up time, and as much again on exit."""
_VARIABLES = {
    "PYDANTIC_DISABLE_PLUGINS": "__all__",  # To find them, it reads every installed package's metadata.
    "OPENBLAS_NUM_THREADS": "1",  # numpy's threads spin as they start, and our matrices are too small for them.
}


def tune_process() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    for name, value in _VARIABLES.items():
        os.environ.setdefault(name, value)
    # httpx imports its own command line if it can, with click, Pygments and much of Rich.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
