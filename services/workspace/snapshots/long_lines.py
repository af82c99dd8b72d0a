"""Shortens a patch's very long lines to their changes. git's diff of one byte in a minified file has the file twice."""

from itertools import zip_longest

from wakeline.services.workspace.snapshots.deltas import end_of_change, own_pieces, shared_ranges

LONG_LINE = 10_000
"""A line of up to this many characters stays whole, and a longer one shows about as many at most."""


def with_short_lines(patch: str) -> str:
    """`patch` is one file's. It must be masked already, since a part of a secret could not be found afterwards."""
    if len(patch) <= LONG_LINE:
        return patch
    lines = patch.split("\n")
    long = {place: line[1:].encode() for place, line in enumerate(lines) if len(line) > LONG_LINE}
    removed, added = ([place for place in long if lines[place][0] == sign] for sign in "-+")
    counterparts = dict(zip(removed, added, strict=False)) | dict(zip(added, removed, strict=False))
    for place, text in long.items():
        sign, other = lines[place][0], long.get(counterparts.get(place, -1), b"")
        shown = _start(text, 0) if sign == " " else _start(_changes(text, other), LONG_LINE)
        lines[place] = sign + shown.decode(errors="ignore")
    return "\n".join(lines)


def _changes(text: bytes, other: bytes) -> bytes:
    same = shared_ranges(text, other)
    marks = (b"[... %s unchanged bytes ...]" % _counted(span.length) for span in same)
    return b"".join(piece + mark for piece, mark in zip_longest(own_pieces(text, same), marks, fillvalue=b""))


def _start(text: bytes, size: int) -> bytes:
    end = size + end_of_change(text[size:])
    return text if end >= len(text) else b"%s[... %s more bytes ...]" % (text[:end], _counted(len(text) - end))


def _counted(number: int) -> bytes:
    return f"{number:,}".encode()
