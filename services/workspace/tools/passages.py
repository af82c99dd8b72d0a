"""Text while Edit changes it. It is masked throughout, so nothing that is quoted from it can hold a secret."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.snapshots.unmasking import MaskedFile, cuts_a_mask
from wakeline.services.workspace.tools.text_files import (
    NOT_UTF8,
    UNKNOWN,
    ToolError,
    as_read,
    excerpt,
    shared_start,
    uses_crlf,
)

MAX_PLACES = 20
"""How many changed places are remembered for each replacement. More could not be shown."""
CONTEXT_LINES = 2
EDGE_LINES = 6
"""Of a longer change, so many lines are shown at each end."""
GAP = "   ..."


class Passage:
    """A whole file, or the source of one cell. Every byte outside a change stays as it is."""

    def __init__(self, content: bytes, secrets: Secrets, first_line: int = 1, cell: str = "") -> None:
        self._file = MaskedFile(content, secrets)
        self.original = self.text = self._file.text
        self.first_line = first_line
        self.cell = cell
        self._changed: list[tuple[int, int]] = []

    @property
    def is_changed(self) -> bool:
        return self.text != self.original

    def content(self) -> bytes:
        return self._file.unmasked(self.text.encode(errors="surrogateescape"))

    def as_shown(self, old: str) -> str:
        return self._file.as_shown(old).replace("\r\n", "\n")

    def find(self, old: str, new: str) -> list[re.Match[str]]:
        """Groups 1 and 2 of a match are the text that `new` leaves as it is, at its start and at its end."""
        old = self.as_shown(old)
        if old.removeprefix("\ufeff") not in as_read(self.text):
            return []  # The pattern would find that out much more slowly.
        before, removed, _, after = map(_pattern_for, _difference(old, new))
        return list(re.finditer(f"({before}){removed}({after})", self.text))

    def replace(self, matches: Sequence[re.Match[str]], old: str, new: str) -> None:
        text, added = self.text, _difference(self.as_shown(old), new)[2]
        if not added.isascii() and NOT_UTF8.search(text):
            raise ToolError("This file is not UTF-8, so Edit can add only ASCII. Make a smaller edit, or use Bash.")
        if "[secret" in text and any(cuts_a_mask(text, found) for found in matches):
            raise ToolError("old_string matches a part of a secret's mask. Take in the whole mask, or none of it.")
        pieces, ends, growth, places = [], [0], [0], []
        for found, line_end in zip(matches, _line_ends(text, matches), strict=True):
            start, end, piece = found.end(1), found.start(2), added.replace("\n", line_end)
            pieces += [text[ends[-1] : start], piece]
            places.append((start + growth[-1], start + growth[-1] + len(piece)))
            ends.append(end)
            growth.append(growth[-1] + len(piece) - (end - start))

        def moved(at: int) -> int:
            return at + growth[bisect_right(ends, at) - 1]

        self.text = "".join([*pieces, text[ends[-1] :]])
        self._changed = sorted([*((moved(start), moved(end)) for start, end in self._changed), *places[:MAX_PLACES]])

    def rewrite(self, new: str) -> None:
        if uses_crlf(self.text.encode()):
            new = re.sub(r"\r?\n", "\r\n", new)
        before, _, added, _ = _difference(self.text, new)
        self.text, self._changed = new, [(len(before), len(before) + len(added))]

    def line_at(self, position: int) -> int:
        return self.first_line + self.text.count("\n", 0, position)

    def changed_lines(self) -> Iterator[str]:
        """Numbered as Read numbers them, with the lines around them."""
        lines, previous = as_read(self.text).removesuffix("\n").split("\n"), -1
        for start, end in self._changed:
            first, last = (self.text.count("\n", 0, at) for at in (start, max(start, end - 1)))
            column = start - self.text.rfind("\n", 0, start) - 1
            for index in range(max(first - CONTEXT_LINES, previous + 1), min(last + CONTEXT_LINES + 1, len(lines))):
                if not first + EDGE_LINES <= index <= last - EDGE_LINES:
                    yield from [GAP] if 0 <= previous < index - 1 else []
                    yield f"{self.first_line + index:6}\t{excerpt(lines[index], column if index == first else 0)}"
                    previous = index


def _line_ends(text: str, matches: Sequence[re.Match[str]]) -> Iterator[str]:
    """New lines end as the line that they go into does."""
    end, usual = -1, "\r\n" if uses_crlf(text.encode(errors="replace")) else "\n"
    for found in matches:
        if end < found.end(1) and (end := text.find("\n", found.end(1))) < 0:
            end = len(text)
        yield usual if end == len(text) else "\r\n" if text[end - 1 : end] == "\r" else "\n"


def _difference(old: str, new: str) -> tuple[str, str, str, str]:
    """What both start with, what is removed, what is added, and what both end with."""
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    return old[:start], old[start : len(old) - end], new[start : len(new) - end], old[len(old) - end :]


def _pattern_for(text: str) -> str:
    """Match what Read showed: either line end, and any undecodable byte for the character that stood for it."""
    patterns = {"\n": r"(?:\r\n|(?<!\r)\n)", UNKNOWN: f"[{UNKNOWN}\udc80-\udcff]"}
    return "".join(patterns.get(char) or re.escape(char) for char in text)
