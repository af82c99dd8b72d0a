"""The store's measurements, for whoever serves its metrics."""

from collections.abc import Callable
from dataclasses import dataclass


def _ignore(_: float) -> None:
    pass


@dataclass(frozen=True)
class Observer:
    """What a store tells about itself. Each is called on the event loop, so it must be quick and must not raise."""

    append_seconds: Callable[[float], None] = _ignore
    """For each append that is stored: the time from its arrival to its commit."""
    relay_lag: Callable[[int], None] = _ignore
    """How many committed events JetStream has not taken yet, whenever that may have changed."""
