"""Shortens a patch's very long lines to their changes. git's diff of one byte in a minified file has the file twice."""

from collections.abc import Iterator
from itertools import groupby, zip_longest

from wakeline.contracts.cuts import gap
from wakeline.contracts.workspace import CopiedRange
from wakeline.services.workspace.snapshots.deltas import end_of_change, own_pieces, shared_ranges

LONG_LINE = 10_000
"""A line of up to this many characters stays whole."""


def with_short_lines(patch: str, *, is_judged: bool) -> str:
    """`patch` is one file's. It must be masked already, since a part of a secret could not be found afterwards.

    One that is judged keeps every change. In any other, a line shows about `LONG_LINE` bytes at most.
    """
    if len(patch) <= LONG_LINE:
        return patch
    blocks = groupby(patch.split("\n"), key=lambda line: line.startswith(("-", "+", "\\")))
    return "\n".join(line for _, block in blocks for line in _shortened(list(block), is_judged))


def _shortened(lines: list[str], is_judged: bool) -> list[str]:
    """A line is compared only with one whose place it took, so a line that moved is shown as new."""
    long = {place: line[1:].encode() for place, line in enumerate(lines) if len(line) > LONG_LINE}
    removed, added = ([place for place in long if lines[place][0] == sign] for sign in "-+")
    counterparts = dict(zip(removed, added, strict=False)) | dict(zip(added, removed, strict=False))
    for place, text in long.items():
        sign, other = lines[place][0], long.get(counterparts.get(place, -1), b"")
        shown = _start(text, 0) if sign == " " else _changes(text, other)
        lines[place] = sign + (shown if is_judged else _start(shown, LONG_LINE)).decode(errors="ignore")
    return lines


def _changes(text: bytes, other: bytes) -> bytes:
    same = list(_in_order(shared_ranges(text, other)))
    marks = (gap(span.length, "unchanged bytes").encode() for span in same)
    return b"".join(piece + mark for piece, mark in zip_longest(own_pieces(text, same), marks, fillvalue=b""))


def _in_order(ranges: list[CopiedRange]) -> Iterator[CopiedRange]:
    """Bytes that were moved or copied are a change."""
    reached = 0
    for span in ranges:
        if span.source_offset >= reached:
            reached = span.source_offset + span.length
            yield span


def _start(text: bytes, size: int) -> bytes:
    end = size + end_of_change(text[size:])
    return text if end >= len(text) else text[:end] + gap(len(text) - end, "more bytes").encode()
