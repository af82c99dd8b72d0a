"""Splits work into groups of a bounded size."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def in_groups(items: Iterable[Item], size: int) -> Iterator[tuple[Item, ...]]:
    """`itertools.batched`, which Python 3.11 lacks."""
    remaining = iter(items)
    while group := tuple(islice(remaining, size)):
        yield group
