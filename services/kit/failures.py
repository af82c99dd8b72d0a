"""Cuts a command's output to a size, and keeps the lines that say what failed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from wakeline.contracts.cuts import gap
from wakeline.services.kit.text import clip


class Rank(IntEnum):
    PASSED = 0
    FAILED = 1
    SUSPECT = 2
    """A log's error or a linter's remark. A run that passes can have thousands."""


SIGNS = (
    (
        Rank.PASSED,
        r"^\s*(?:ok\s|PASS\b|(?:✓|√|✔) |--- (?:PASS|SKIP)|=== (?:RUN|PAUSE|CONT|NAME)|# Subtest:|test result: ok"
        r"|\[ +(?:OK|RUN) +\])",
    ),
    (Rank.PASSED, r" \.\.\. (?:ok|skipped|ignored)\b"),
    (
        Rank.FAILED,
        r"^(?:E   |_{3,} \S.* _{3,}$|ERROR(?:: \w+ \(| \S+\.py\b)|panic: |---- \S+ stdout ----|\S+\.go:\d+:\d+: "
        r"|FAIL(?:ED)?\b|\S+:\d+:\d+: [A-Z]+\d+ |g?make\S*: \*\*\*|(?:fatal )?error(?:\[\w+\])?: )",
    ),
    (
        Rank.FAILED,
        r"^\s*(?:(?:✕|✗|✖|×|✘|●) (?!Console)|not ok\b|Failure(?:/Error)?:|\d+:\d+ +error "  # noqa: RUF001
        r'|(?:Uncaught |Caused by: |Exception in thread "[^"]*" )?[\w.$]*(?:Error|Exception)(?: \[\w+\])?(?::|$))',
    ),
    (Rank.PASSED, r"PASSED\b|SKIPPED\b|XFAIL\b|Passed +[\d.]+ sec"),
    (
        Rank.FAILED,
        r"FAIL(?<!\wFAIL)(?:ED|URES?)?\b| ERROR(?: +\[ *\d+%\])?$|Traceback \(most recent|panicked at |\*\*\*Failed"
        r"|: (?:fatal )?error(?: \w+)?: | error TS\d|Segmentation fault|Assertion .{0,200} failed|undefined reference"
        r"|Sanitizer: | fail(?<=[1-9] fail)(?:ed|ing|ures?)\b",
    ),
    (Rank.SUSPECT, r"^(?:npm (?:ERR!|error) |\s+\d+\) \S|\s*(?:--> )?\S+\.\w+:\d+(?::\d+$|(?::\d+)?: ))"),
    (
        Rank.SUSPECT,
        r"ERROR\b|FATAL\b|CRITICAL\b|Error\b|error: |error\"?[=\]]|fatal: |Exception\b|Failed\b| failed\b|not found",
    ),
)
"""The first pattern that a line has gives its rank. Alternatives start with a literal where they can, for speed."""
HINTS = (
    *("fail", "err", "exception", "panic", "fatal", "critical", "traceback", "not ok", "not found", "segmentation"),
    *("undefined", "sanitizer", "___", "e   ", "----", "***", "1: ", "1) ", "--> "),
    *"✕✗✖×✘●",  # noqa: RUF001
)
"""A failure's line has one of these, in lower case and with each digit as 1. Text that has none is not searched."""
SAVED = "[More of this output is in "
"""Starts the line that names the file with the rest, which every later cut keeps."""
SAVED_FOLDER = "wakeline-output"

_SIGNS = [(rank, re.compile(pattern)) for rank, pattern in SIGNS]
_LINE = re.compile(r".+")
_NUMBER = re.compile(r"\d+")
_GAP = re.compile(r"\[\.\.\. (\d[\d,]{0,20}) characters left out \.\.\.\]")
_SAVED_LINE = re.compile(rf"{re.escape(SAVED)}.{{0,500}}")
_DIGITS_AS_ONES = str.maketrans("023456789", "1" * 9)
BLOCK_CHARS = 2**16
GAP_CHARS = 48
LINE_CHARS = 400
"""How much of a longer line is kept, around the words that mark it as a failure."""
LEAST_CHARS = 300
MAX_CANDIDATES = 300
FIRST_FEW = 3


class _Failure(NamedTuple):
    repeat: int
    """How many earlier lines differ from this one only in their numbers."""
    start: int
    end: int
    rank: Rank


def clip_output(text: str, limit: int) -> str:
    """At most `limit` characters: the two ends, and as many failures as fit, with the lines around them."""
    if len(text) <= limit:
        return text
    if limit < LEAST_CHARS:
        return clip(text, limit)
    kept = _Selection(text, limit)
    for note in _SAVED_LINE.finditer(text):
        kept.take(*note.span(), limit // 2)
    kept.widen_ends(limit // 12, limit // 6)
    kept.take_failures()
    # Ends that grow over what is already kept leave room unused, so they grow again.
    for _ in range(3):
        kept.widen_ends(kept.room // 3, kept.room - kept.room // 3)
    return kept.joined()


def with_note(clipped: str, note: str) -> str:
    """Puts the note on a line of its own, after the first gap."""
    return _GAP.sub(lambda found: f"{found[0]}\n{note}", clipped, count=1)


def without_note(text: str) -> str:
    """For a reader in another sandbox, who does not have the file with the rest."""
    return re.sub(rf"\n{_SAVED_LINE.pattern}", "", text)


def name_of_check_output(digest: str) -> str:
    return f"check-{digest[:8]}.log"


def clip_check_output(text: str, limit: int, whole_output: str | None) -> str:
    """Names the file with the rest, which is written in any agent's sandbox when a call names it."""
    if whole_output is None:
        return clip_output(text, limit)
    note = f"{SAVED}/tmp/{SAVED_FOLDER}/{name_of_check_output(whole_output)} (as the check printed it).]"
    return with_note(clip_output(text, limit), note)


def failures_in(text: str, limit: int) -> str:
    """Only the failures and the lines around them, in at most `limit` characters. Empty if there are none."""
    kept = _Selection(text, limit)
    kept.take_failures()
    return kept.joined() if 1 in kept.marks else ""


def _sign_in(line: str) -> tuple[Rank, int] | None:
    return next(((rank, found.start()) for rank, sign in _SIGNS if (found := sign.search(line))), None)


def _failures(text: str) -> list[_Failure]:
    """Lines that say something new come first, so that a flood of one message cannot hide another."""
    seen, found = Counter[str](), []
    for line in _lines_near_hints(text):
        if (sign := _sign_in(line[0])) and sign[0] != Rank.PASSED:
            start = line.start() if len(line[0]) <= LINE_CHARS else line.start() + max(sign[1] - LINE_CHARS // 4, 0)
            shape = _NUMBER.sub("1", text[start : (end := min(start + LINE_CHARS, line.end()))])
            found.append(_Failure(seen[shape], start, end, sign[0]))
            seen[shape] += 1
    return sorted(found)


def _lines_near_hints(text: str) -> Iterator[re.Match[str]]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + BLOCK_CHARS) + 1 or len(text)
        block = text[start:end].lower().translate(_DIGITS_AS_ONES)
        if any(hint in block for hint in HINTS):
            yield from _LINE.finditer(text, start, end)
        start = end


class _Selection:
    def __init__(self, text: str, limit: int) -> None:
        self._text = text
        self.marks = bytearray(len(text))
        """1 for each character that is kept."""
        self.room = limit - GAP_CHARS
        self._head, self._tail = 0, len(text)

    def take(self, start: int, end: int, most: int) -> bool:
        """Keeps that stretch, unless it costs more than `most` or than the room that is left."""
        is_joined = start == 0 or end >= len(self._text) or 1 in self.marks[max(start - 2, 0) : end + 2]
        cost = self.marks.count(0, start, end) + (2 if is_joined else GAP_CHARS)
        if fits := cost <= min(most, self.room):
            self.marks[start:end] = b"\1" * (end - start)
            self.room -= cost
        return fits

    def widen_ends(self, at_head: int, at_tail: int) -> None:
        """Each end stops between lines, unless the line there is a long one."""
        text = self._text
        end, start = min(self._head + max(at_head - 2, 0), len(text)), max(self._tail - max(at_tail - 2, 0), 0)
        if (newline := text.rfind("\n", max(end - LINE_CHARS, 0), end + 1)) >= 0:
            end = newline
        if (newline := text.find("\n", max(start - 1, 0), min(start + LINE_CHARS, len(text) - 1))) >= 0:
            start = newline + 1
        if start < self._tail and self.take(start, len(text), at_tail):
            self._tail = start
        if end > self._head and self.take(0, end, at_head):
            self._head = end

    def take_failures(self) -> None:
        found, room = _failures(self._text), self.room
        failed, suspect = (
            [each for each in found if each.rank == rank][:MAX_CANDIDATES] for rank in (Rank.FAILED, Rank.SUSPECT)
        )
        self._take_each(failed[:1], 0, 0, room)
        self._take_each(failed[:FIRST_FEW], 6, 25, room // 3)
        self._take_each([each for each in failed if not each.repeat], 0, 0, room // 3)
        self._take_each([each for each in suspect if not each.repeat][:FIRST_FEW], 1, 2, room // 8)
        self._take_each(failed, 1, 3, self.room)
        self._take_each(failed, 6, 25, self.room)
        self._take_each([each for each in suspect if each.repeat < FIRST_FEW], 1, 3, room // 3)

    def _take_each(self, failures: Iterable[_Failure], before: int, after: int, budget: int) -> None:
        floor = self.room - budget
        for each in failures:
            start = min([each.start, *self._starts_before(each.start, before)])
            end = max([each.end, *self._ends_after(each.end, after)])
            if not self.take(start, end, self.room - floor):
                self.take(each.start, each.end, self.room - floor)

    def _starts_before(self, start: int, lines: int) -> Iterator[int]:
        for _ in range(lines if start else 0):
            above = self._text.rfind("\n", max(start - LINE_CHARS, 0), start - 1) + 1
            if not start or (not above and start > LINE_CHARS) or _is_noise(self._text[above : start - 1]):
                return
            yield (start := above)

    def _ends_after(self, end: int, lines: int) -> Iterator[int]:
        for _ in range(lines):
            below = self._text.find("\n", end + 1, end + LINE_CHARS)
            if below < 0 or _is_noise(self._text[end + 1 : below]):
                return
            yield (end := below)

    def joined(self) -> str:
        """An earlier cut's count is added to that of the gap which it falls in."""
        pieces = []
        for run in re.finditer(rb"\x00+|\x01+", self.marks):
            piece = self._text[run.start() : run.end()]
            if not self.marks[run.start()] and len(piece) > len(gap(0)):
                earlier = sum(int(found[1].replace(",", "")) - len(found[0]) for found in _GAP.finditer(piece))
                piece = "\n" * bool(run.start()) + gap(len(piece) + earlier) + "\n" * (run.end() < len(self._text))
            pieces.append(piece)
        return "".join(pieces)


def _is_noise(line: str) -> bool:
    sign = _sign_in(line)
    return bool(_GAP.match(line)) or (sign is not None and sign[0] == Rank.PASSED)
