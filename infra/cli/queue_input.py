"""What people write for the queue: a file of goals, and a deadline."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, time, timedelta
from itertools import groupby
from pathlib import Path

from wakeline.cli import stdin
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import MAX_ITEMS
from wakeline.contracts.validation import not_utf8

MAX_FILE_BYTES = 2_000_000
_LINE = re.compile(
    r"""^(?P<code>[ \t]*(?P<fence>`{3,}+|~{3,}+)[^`\n]*$.*?(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z))
    | ^(?P<separator>---[ \t]*)$
    | ^(?P<layout>\#+(?:[ \t][^\n]*)? | [^\n]+\n={3,}[ \t]* | [-*_][-*_ ]{2,} | <!--(?:(?!<!--|-->).)*?-->[ \t]*)$
    | ^(?P<text>[^\n]*)$""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
"""A line, or a block of Markdown that counts as one."""
_BULLET = re.compile(r"^([-*+•]|\d+[.)])(\s+|$)(\[ \](\s+|$))?")
_TICKED = re.compile(r"([-*+•]|\d+[.)])\s+\[[xX]\]")
_SPAN = re.compile(r"(?:(\d{1,3})d)?(?:(\d{1,4}(?:\.\d+)?)h)?(?:(\d{1,5})m)?(?:(\d{1,6})s)?")
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)")


def read_goals(path: str) -> list[str]:
    try:
        text = stdin.read_text("the file of goals", MAX_FILE_BYTES // 4) if path == "-" else _read_file(path)
    except OSError as error:
        raise Refused("invalid", f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise Refused("invalid", f"{path} is {not_utf8(error)}") from error
    if not (goals := goals_in(text)):
        raise Refused("invalid", f"{path} has no goals")
    if len(goals) > MAX_ITEMS:
        raise Refused("too_large", f"{path} has {len(goals):,} goals, and a queue holds at most {MAX_ITEMS:,}")
    return goals


def _read_file(path: str) -> str:
    with Path(path).open("rb") as file:
        if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise Refused("too_large", f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
    return content.decode("utf-8-sig")


def goals_in(text: str) -> list[str]:
    """With lines of `---`, each part is a goal, as it is written. Otherwise each line is one, as in a to-do list."""
    lines = list(_LINE.finditer(re.sub(r"\r\n?", "\n", text)))
    if any(line["separator"] for line in lines):
        parts = (part for is_separator, part in groupby(lines, lambda line: line["separator"]) if not is_separator)
        return [goal for part in parts if (goal := "\n".join(line[0] for line in part).strip())]
    entries = ("\n".join(entry).strip() for entry in _entries(lines))
    return [goal for entry in entries if not _TICKED.match(entry) and (goal := _BULLET.sub("", entry))]


def _entries(lines: Iterable[re.Match[str]]) -> list[list[str]]:
    """Code, and a line that is indented further than an entry's first, go on with that entry."""
    entries: list[list[str]] = []
    open_indent = None
    for line in lines:
        text, indent = line[0], len(line[0]) - len(line[0].lstrip())
        if line["layout"]:
            open_indent = open_indent if text.startswith("<!--") else None
        elif open_indent is not None and (line["code"] or not text.strip() or indent > open_indent):
            entries[-1].append(text)
        elif text.strip():
            entries.append([text])
            open_indent = indent
    return entries


def deadline_of(text: str, now: datetime) -> datetime:
    """A time of day is its next occurrence. A time with no offset is by this machine's clock."""
    text = text.strip()
    if text and (span := _SPAN.fullmatch(text.lower())):
        days, hours, minutes, seconds = (float(part or 0) for part in span.groups())
        return now + timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    with suppress(ValueError, OverflowError):
        if clock := _CLOCK.fullmatch(text):
            today = datetime.combine(now.astimezone().date(), time(int(clock[1]), int(clock[2])))
            return (today if today.astimezone() > now else today + timedelta(days=1)).astimezone()
        return datetime.fromisoformat(text).astimezone()
    raise Refused("invalid", f"--deadline {text[:100]!r} is not a time; write 7:00, 8h, 1h30m or 2030-01-31T07:00")
