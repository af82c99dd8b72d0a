"""Signals of an agent that repeats itself: cycles, retries, one error again and again, no progress, undone edits."""

import hashlib
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from wakeline.contracts.guardian import SignalKind
from wakeline.services.guardian.signals.steps import FileEdit, ToolStep, arguments_of, label_of, quoted
from wakeline.services.kit.text import clip

NEARLY_THE_SAME = 0.7
"""The share of their words that two calls must have in common."""
MAX_WORDS = 200

_VOLATILE = re.compile(
    r"(?=[\d/])(?:(?<![\d.])(?:\d{4}-\d\d-\d\d[T ]?|\d\d?:\d\d:\d\d(?:[.,]\d+)?|0x[0-9a-fA-F]{6,}"
    r"|1\d{9}(?:\.\d+|\d{3,9})?\b"
    r"|(?:\d++m)?\d++(?:\.\d++)? ?(?:[mnµu]?s|secs?|seconds?)\b)|/tmp(?:/tmp\w+|/pytest-of-\w+/pytest-\d+)"
    r"|/wakeline-output/\w+)"
)
_WORD = re.compile(r"\w+")
_ERROR_LINE = re.compile(r"error|exception|fail|fatal|panic|not found|no such|denied|cannot|timed out")
_LINE_NUMBER = re.compile(r"(?:line |:)\d+")
LONGEST_CYCLE = 8
WINDOW = 32
FLIPS = 4
"""How often a change must be made or undone to count. Three are ordinary:
a fix, its removal to see the test fail, and the fix again."""


@dataclass(frozen=True)
class StepSummary:
    """Enough of a step to tell whether a later one repeats it."""

    label: str
    call: int
    words: frozenset[int]
    result: int
    error: int | None
    """What went wrong, wherever in the files it now happens. None when nothing did, or nothing says what."""
    error_line: str
    edited: bool
    """It gave new file content."""
    progressed: bool

    def repeats(self, other: "StepSummary") -> bool:
        """Calls that only look alike count when they fail: three searches that find nothing are three searches."""
        if self.result != other.result:
            return False
        shared = len(self.words & other.words) / max(len(self.words), len(other.words), 1)
        return self.call == other.call or (self.error is not None and shared >= NEARLY_THE_SAME)


def fingerprint(*texts: str) -> int:
    """A hash that, unlike `hash`, is the same in every process, so that a replay decides as the session did."""
    return int.from_bytes(hashlib.blake2b("\0".join(texts).encode(errors="replace"), digest_size=8).digest())


def without_volatile(output: str) -> str:
    """Without the times, durations and addresses that differ from run to run."""
    return _VOLATILE.sub("", output)


def summarise(step: ToolStep, output: str, *, edited: bool, progressed: bool) -> StepSummary:
    """`output` is the step's, after `without_volatile`."""
    arguments = arguments_of(step)
    words = _WORD.findall(clip(f"{step.tool} {arguments}", 2000))[:MAX_WORDS]
    error_line = _error_line(step, output)
    return StepSummary(
        label=label_of(step),
        call=fingerprint(step.tool, *arguments.split()),
        words=frozenset(zlib.crc32(word.encode()) for word in words),
        result=fingerprint(output),
        error=fingerprint(_LINE_NUMBER.sub("", output)) if error_line else None,
        error_line=quoted(error_line),
        edited=edited,
        progressed=progressed,
    )


def _error_line(step: ToolStep, output: str) -> str:
    """Empty for a command that only exits with 1, as a search does that finds nothing."""
    if not step.failed:
        return ""
    lines = output.strip().split("\n")
    errors = (line for line in reversed(lines) if _ERROR_LINE.search(line.lower()))
    return next(errors, lines[-1] if step.exit_code is None else "").strip()


@dataclass(frozen=True)
class Thresholds:
    """The counts at which each signal fires."""

    repeats: int = 3
    errors: int = 5
    idle_steps: int = 10


def find_loop(summaries: Sequence[StepSummary], thresholds: Thresholds) -> tuple[SignalKind, str] | None:
    """`summaries` are the steps since the last such signal, of which the last is new."""
    for period in range(2, LONGEST_CYCLE + 1):
        if _is_cycle(summaries, period, thresholds.repeats):
            calls = ", ".join(summary.label for summary in summaries[-period:])
            return "cycle", f"You ran {calls} in a cycle {thresholds.repeats} times with the same results."
    # A cycle that is forming will be named as one, which tells the agent more.
    if any(_is_cycle(summaries, period, 2) for period in range(2, LONGEST_CYCLE + 1)):
        return None
    last = summaries[-1]
    if (tries := _tries(summaries)) >= thresholds.repeats:
        return "retry", f"You ran {last.label}, or nearly that, {tries} times with the same result."
    if (errors := _same_errors(summaries)) >= thresholds.errors:
        evidence = f"You got the same error {errors} times, most recently from {last.label}: {last.error_line}."
        return "same_error", evidence
    idle = len(list(takewhile(lambda summary: not summary.progressed, reversed(summaries))))
    if idle >= thresholds.idle_steps:
        return "no_progress", f"Your last {idle} steps gave no new output and no new file content."
    return None


def _is_cycle(summaries: Sequence[StepSummary], period: int, rounds: int) -> bool:
    if len(summaries) < period * rounds:
        return False
    for back in range(1, period * (rounds - 1) + 1):
        now, before = summaries[-back], summaries[-back - period]
        if now.progressed or not now.repeats(before):
            return False
    return not all(map(summaries[-1].repeats, summaries[-period:]))


def _tries(summaries: Sequence[StepSummary]) -> int:
    """How often the last call was made, with its result, since anything else was learned or written."""
    last, tries = summaries[-1], 0
    for summary in reversed(summaries):
        tries += not summary.edited and last.repeats(summary)
        if summary.progressed:
            break
    return tries


def _same_errors(summaries: Sequence[StepSummary]) -> int:
    """How often the last error came, since the same call last gave anything else."""
    last, count = summaries[-1], 0
    if last.error is None:
        return 0
    for summary in reversed(summaries):
        if summary.error == last.error:
            count += 1
        elif summary.call == last.call:
            break
    return count


@dataclass(frozen=True)
class LineChange:
    path: str
    removed: int
    added: int

    @classmethod
    def of(cls, edit: FileEdit) -> "LineChange":
        return cls(edit.path, fingerprint(*edit.lines("-")), fingerprint(*edit.lines("+")))

    @property
    def inverse(self) -> "LineChange":
        return LineChange(self.path, self.added, self.removed)


def undone(earlier: Sequence[LineChange], change: LineChange) -> str | None:
    expected, flips = change.inverse, 1
    if expected == change:
        return None
    for past in reversed(earlier):
        if past == expected:
            expected, flips = past.inverse, flips + 1
    if flips < FLIPS:
        return None
    return f"You made the same change to {quoted(change.path)} and undid it, {flips // 2} times over."
