"""Python's garbage collector, set for a process that imports a million objects and keeps them."""

import atexit
import gc

YOUNG_OBJECTS = 50_000


def collect_less_often() -> None:
    """At its default of 700, a quarter of the start-up goes on searching those objects, and as much again on exit."""
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
