"""The little that is kept of each step: enough to tell whether a later one repeats it."""

import hashlib
import re
import zlib
from dataclasses import dataclass

from wakeline.services.guardian.signals.calls import arguments_of, label_of, quoted
from wakeline.services.guardian.signals.steps import Step
from wakeline.services.kit.text import clip

NEARLY_THE_SAME = 0.7
"""The share of their words that two calls must have in common."""
MAX_WORDS = 200

_VOLATILE = re.compile(
    r"(?=[\d/])(?:(?<![\d.])(?:\d{4}-\d\d-\d\d[T ]?|\d\d?:\d\d:\d\d(?:[.,]\d+)?|0x[0-9a-fA-F]{6,}"
    r"|1\d{9}(?:\.\d+|\d{3,9})?\b"
    r"|(?:\d++m)?\d++(?:\.\d++)? ?(?:[mnµu]?s|secs?|seconds?)\b)|/tmp(?:/tmp\w+|/pytest-of-\w+/pytest-\d+))"
)
_WORD = re.compile(r"\w+")
_ERROR_LINE = re.compile(r"error|exception|fail|fatal|panic|not found|no such|denied|cannot|timed out")
_LINE_NUMBER = re.compile(r"(?:line |:)\d+")


@dataclass(frozen=True)
class Mark:
    label: str
    call: int
    words: frozenset[int]
    result: int
    error: int | None
    """What went wrong, wherever in the files it now happens. None when nothing did, or nothing says what."""
    complaint: str
    edited: bool
    """It gave new file content."""
    progressed: bool

    def repeats(self, other: "Mark") -> bool:
        """Calls that only look alike count when they fail: three searches that find nothing are three searches."""
        if self.result != other.result:
            return False
        shared = len(self.words & other.words) / max(len(self.words), len(other.words), 1)
        return self.call == other.call or (self.error is not None and shared >= NEARLY_THE_SAME)


def fingerprint(*texts: str) -> int:
    """The same in every process, so that a replay decides as the session did."""
    return int.from_bytes(hashlib.blake2b("\0".join(texts).encode(errors="replace"), digest_size=8).digest())


def steady(output: str) -> str:
    """Without the times, durations and addresses that differ from run to run."""
    return _VOLATILE.sub("", output)


def mark(step: Step, output: str, *, edited: bool, progressed: bool) -> Mark:
    """`output` is the step's, made steady."""
    arguments = arguments_of(step)
    words = _WORD.findall(clip(f"{step.tool} {arguments}", 2000))[:MAX_WORDS]
    complaint = _complaint(step, clip(output, 8000))
    return Mark(
        label=label_of(step),
        call=fingerprint(step.tool, *arguments.split()),
        words=frozenset(zlib.crc32(word.encode()) for word in words),
        result=fingerprint(output),
        error=fingerprint(_LINE_NUMBER.sub("", output)) if complaint else None,
        complaint=quoted(complaint),
        edited=edited,
        progressed=progressed,
    )


def _complaint(step: Step, output: str) -> str:
    """Empty for a command that only exits with 1, as a search does that finds nothing."""
    if not step.failed:
        return ""
    lines = output.strip().split("\n")
    errors = (line for line in reversed(lines) if _ERROR_LINE.search(line.lower()))
    return next(errors, lines[-1] if step.exit_code is None else "").strip()
