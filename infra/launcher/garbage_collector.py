"""Python's garbage collector, set for a process that imports a million objects and keeps them."""

import atexit
import gc

YOUNG_OBJECTS = 50_000


def collect_less_often() -> None:
    """At the default threshold of 700, collections take a quarter of the start-up time, and as much again on exit."""
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
