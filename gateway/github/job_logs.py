"""The part of a GitHub Actions job's log that says why a step failed. No I/O."""

import re
from datetime import UTC, datetime

EXCERPT_CHARS = 4000
LINE_CHARS = 500
_STEP_START = re.compile(r"(?m)^(?=\S+Z (?:##\[group\]Run |Post job cleanup\.))")
_ERROR = re.compile(r"(?m)^(?P<time>\S+Z) ##\[error\].*")
_DECORATION = re.compile(r"(?m)^\d{4}-\S+Z |##\[(?:end)?group\]|\x1b\[[0-9;]*[A-Za-z]")


def excerpt(log: str, step_started: datetime | None) -> str:
    """The failed step's first line, which has its command, and as many of its last lines as fit."""
    text = _DECORATION.sub("", _failed_step(log, step_started))
    first, *rest = [_shortened(line) for line in text.splitlines() if line.strip()] or ["(The log is empty.)"]
    room, start = EXCERPT_CHARS - len(first), len(rest)
    while start and (room := room - len(rest[start - 1]) - 1) >= 0:
        start -= 1
    return "\n".join([first, *([f"[... {start:,} lines left out ...]"] if start else []), *rest[start:]])


def _failed_step(log: str, started: datetime | None) -> str:
    """An earlier step that was allowed to fail has errors too. Only the time tells the two apart."""
    since = f"{started.astimezone(UTC):%Y-%m-%dT%H:%M:%S}" if started else ""
    for step in _STEP_START.split(log):
        if ends := [error.end() for error in _ERROR.finditer(step) if error["time"] >= since]:
            return step[: ends[-1]]
    return log


def _shortened(line: str) -> str:
    return line if len(line) <= LINE_CHARS else f"{line[:LINE_CHARS]} [...]"
