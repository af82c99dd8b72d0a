"""Finds the text that an `old_string` which missed was meant to be, and says how the two differ.

The search ignores white space and folds look-alike characters. It looks for a bounded number of pieces of `old_string`
with `str.find`, so its time grows only with the file's length, however the file is split into lines.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from wakeline.services.workspace.tools.text_files import EXCERPT_CHARS, excerpt, shared_start

LEAST_LIKENESS = 0.45
PIECE_COUNTS = (1, 2, 4, 8, 16)
PLACES_PER_PIECE = 5
MAX_COMPARED_CHARS = 2000
MAX_COMPARED_LINES = 400
MAX_DRIFT_LINES = 10
MAX_SHOWN_LINES = 16
MAX_QUOTED_LINES = 2
_CHUNK = 4096

_LOOK_ALIKES = {
    "curly quotes": {**dict.fromkeys("\u2018\u2019\u201a", "'"), **dict.fromkeys("\u201c\u201d\u201e", '"')},
    "typographic dashes": dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    "non-breaking spaces": dict.fromkeys("\u00a0\u2007\u202f", " "),
    "invisible characters": dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", " "),
}
_NEARLY_THE_SAME: dict[str, Callable[[str], str]] = {
    "upper and lower case": str.lower,
    "single against double quotes": lambda text: text.replace("'", '"'),
    "how accents are composed": partial(unicodedata.normalize, "NFD"),
    "backslashes": lambda text: text.replace("\\", ""),
}
_PLAIN = {char: plain for kind in _LOOK_ALIKES.values() for char, plain in kind.items()}
_LOOK_ALIKE = re.compile(f"[{''.join(_PLAIN)}]")
_LINE_NUMBER = re.compile(r"(?m)^ *\d+(?:\t|$)")


@dataclass(frozen=True)
class Closest:
    likeness: float
    """From 0 to 1."""
    text: str
    old: str
    start: int
    end: int
    has_line_numbers: bool

    def describe(self, first_line: int, where: str) -> str:
        """`first_line` is the number of the text's first line, and `where` follows the match's line numbers."""
        first_line += self.text.count("\n", 0, self.start)
        column = self.start - self.text.rfind("\n", 0, self.start) - 1
        lines = self.text[self.start - column : self.end].split("\n")
        lines[-1] += self.text[self.end :].partition("\n")[0]
        # In a long line, only the part that matched is compared.
        skipped = max(column - len(self.old) + len(self.old.lstrip(" \t")), 0) if len(lines[0]) > EXCERPT_CHARS else 0
        differing = list(_differing_lines([lines[0][skipped:], *lines[1:]], self.old))
        kinds = ["Read's line numbers, which are not in the file"] if self.has_line_numbers else []
        kinds += dict.fromkeys(kind for *_, its in differing for kind in its)
        top = max(min(differing[0][0] - 3, len(lines) - MAX_SHOWN_LINES), 0) if differing else 0
        span = f"lines {first_line}-{first_line + len(lines) - 1}" if len(lines) > 1 else f"line {first_line}"
        rows = [f"The closest match is at {span}{where}:"]
        for index, line in enumerate(lines[top : top + MAX_SHOWN_LINES], top):
            rows.append(f"{first_line + index:6}\t{excerpt(line, 0 if index else column)}")
        rows.append(f"What differs: {'; '.join(kinds) or 'blank lines, or lines that old_string leaves out'}.")
        for index, theirs, ours, _ in differing[:MAX_QUOTED_LINES]:
            at = shared_start(theirs, ours)
            rows.append(f"Line {first_line + index} has {excerpt(theirs, at)!r}, and old_string {excerpt(ours, at)!r}.")
        return "\n".join(rows)


def closest(text: str, old: str) -> Closest | None:
    numbered = [bool(_LINE_NUMBER.match(line)) for line in old.split("\n") if line.strip()]
    # A copy may start after its first line's number.
    if "\t" in old and any(numbered) and all(numbered[1:]):
        found = [_search(text, _LINE_NUMBER.sub("", old), has_line_numbers=True), _search(text, old)]
        return max(filter(None, reversed(found)), key=lambda each: each.likeness, default=None)
    return _search(text, old)


def _search(text: str, old: str, *, has_line_numbers: bool = False) -> Closest | None:
    folded, wanted = _folded(text), _squeezed(old)
    squeezed, sample = "".join(folded.split()), _triples(wanted)
    best, at = 0.0, 0
    for start in dict.fromkeys(_likely_starts(squeezed, wanted)):
        there = squeezed[start : start + len(wanted)]
        likeness = 1 if there == wanted else 0.99 * _likeness(sample, _triples(there))
        if likeness > best:
            best, at = likeness, start
    if best < LEAST_LIKENESS:
        return None
    start, last = (_position(folded, each) for each in (at, min(at + len(wanted), len(squeezed)) - 1))
    return Closest(best, text, old, start, last + 1, has_line_numbers)


def _likely_starts(text: str, wanted: str) -> Iterator[int]:
    """Where `wanted` would start if the whole of it, a half, a quarter and so on were in its place."""
    for size in dict.fromkeys(max(len(wanted) // count, 3) for count in PIECE_COUNTS):
        for offset in range(0, max(len(wanted) - size + 1, bool(wanted)), size):
            at = -1
            for _ in range(PLACES_PER_PIECE):
                if (at := text.find(wanted[offset : offset + size], at + 1)) < 0:
                    break
                yield max(at - offset, 0)


def _position(text: str, count: int) -> int:
    """Where the character is that has `count` others before it, white space aside."""
    start = 0
    while (in_chunk := len("".join(text[start : start + _CHUNK].split()))) <= count:
        start, count = start + _CHUNK, count - in_chunk
    return next(islice((at for at in range(start, len(text)) if not text[at].isspace()), count, None))


def _differing_lines(lines: list[str], old: str) -> Iterator[tuple[int, str, str, list[str]]]:
    """For each line of `old` that is not there: the index of the most similar line, both lines, and how they differ."""
    ours = old.strip("\n").split("\n")
    theirs = [_triples(_squeezed(line[: len(old) + EXCERPT_CHARS])) for line in lines[:MAX_COMPARED_LINES]]
    drift = 0
    for index, line in enumerate(ours[:MAX_COMPARED_LINES]):
        sample, expected = _triples(_squeezed(line)), min(index + drift, len(theirs) - 1)
        near = range(max(expected - MAX_DRIFT_LINES, 0), min(expected + MAX_DRIFT_LINES + 1, len(theirs)))
        likeness, _, at = max((_likeness(sample, theirs[at]), -abs(at - expected), at) for at in near)
        if not line.strip() and lines[at].strip():
            continue
        drift = at - index if likeness >= LEAST_LIKENESS else drift
        starts_line, ends_line = index > 0 or old[0] == "\n", index < len(ours) - 1 or old[-1] == "\n"
        if "\n" * starts_line + line + "\n" * ends_line not in f"\n{lines[at]}\n":
            yield at, lines[at], line, list(_kinds(lines[at], line, starts_line, ends_line)) or ["spacing"]


def _kinds(theirs: str, ours: str, starts_line: bool, ends_line: bool) -> Iterator[str]:
    theirs = theirs if ends_line else theirs[: len(ours) + EXCERPT_CHARS]
    in_only_one = set(theirs) ^ set(ours)
    yield from (kind for kind, chars in _LOOK_ALIKES.items() if not in_only_one.isdisjoint(chars))
    indents = [line[: len(line) - len(line.lstrip(" \t"))] for line in (theirs, ours)]
    is_indented_otherwise = indents[0] != indents[1] if starts_line else not indents[0].endswith(indents[1])
    if "\t" in in_only_one and (is_indented_otherwise or "\t" in theirs.strip() + ours.strip()):
        yield "tabs against spaces " + ("(the file has tabs)" if "\t" in theirs else "(the file has spaces)")
    elif is_indented_otherwise and ours.strip():
        yield "indentation"
    tails = [line[len(line.rstrip(" \t")) :] for line in (theirs, ours)]
    if tails[0] != tails[1] and (ends_line or tails[1]):
        yield "trailing spaces"
    if _squeezed(ours) not in _squeezed(theirs) or (starts_line and ends_line and _squeezed(ours) != _squeezed(theirs)):
        alike = (kind for kind, fold in _NEARLY_THE_SAME.items() if fold(_squeezed(ours)) in fold(_squeezed(theirs)))
        yield "the text itself" if _squeezed(ours) in _squeezed(theirs) else next(alike, "the text itself")


def _folded(text: str) -> str:
    """Each character keeps its position."""
    return text if text.isascii() else _LOOK_ALIKE.sub(lambda found: _PLAIN[found[0]], text)


def _squeezed(text: str) -> str:
    return "".join(_folded(text).split())


def _triples(text: str) -> set[str]:
    if len(text) > MAX_COMPARED_CHARS:
        text = text[: MAX_COMPARED_CHARS // 2] + text[-MAX_COMPARED_CHARS // 2 :]
    text = text.lower()
    return {text[at : at + 3] for at in range(max(len(text) - 2, 1))}


def _likeness(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other))
