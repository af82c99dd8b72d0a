"""What a change did to its test side, piece by piece, with the tests that each piece falls in."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from wakeline.contracts.split import TestHunk
from wakeline.services.kit.text import clip

MAX_HUNK_CHARS = 3000
MAX_LINES = 20_000
_DECLARATION = re.compile(
    r"""\b(?:def|func|fn|void|function)\s+(\w+)|\b(?:it|test|specify)\b[.\w]*\s*\(?\s*(["'`])(.+?)\2"""
)


def hunks(path: str, old: str, new: str) -> Iterator[TestHunk]:
    before, after = old.splitlines(), new.splitlines()
    if "\0" in old + new or len(before) + len(after) > MAX_LINES:
        yield TestHunk(path=path, tests=(), diff="(It is not text, or too long to compare.)", removes=bool(old))
        return
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes():
        lines, tests = [f"@@ -{group[0][1] + 1} +{group[0][3] + 1} @@"], []
        for tag, start, end, new_start, new_end in group:
            if tag == "equal":
                lines += [f" {line}" for line in before[start:end]]
                continue
            lines += [*(f"-{line}" for line in before[start:end]), *(f"+{line}" for line in after[new_start:new_end])]
            tests += [*_tests_at(before, start, end), *_tests_at(after, new_start, new_end)]
        removes = any(tag in ("replace", "delete") for tag, *_ in group)
        named = tuple(dict.fromkeys(tests))[:50]
        yield TestHunk(path=path, tests=named, diff=clip("\n".join(lines), MAX_HUNK_CHARS), removes=removes)


def _tests_at(lines: list[str], start: int, end: int) -> Iterator[str]:
    """Those that these lines declare, the one that they lie in, and the one that a decorator among them is for."""
    written = [number for number in range(start, end) if lines[number].strip()]
    if not written:
        return
    yield from filter(None, (_declared(lines[number]) for number in written))
    if re.match(r"\s*(@|#\[)", lines[written[-1]]):
        yield from list(filter(None, map(_declared, lines[end : end + 5])))[:1]
    elif not _declared(lines[written[0]]):
        above = (_declared(lines[number]) for number in reversed(range(max(start - 200, 0), start)))
        yield from filter(None, [next(filter(None, above), None)])


def _declared(line: str) -> str | None:
    found = _DECLARATION.search(line[:500])
    return (found[1] or found[3]) if found else None
