"""What people write for the queue: a file of goals, and a deadline."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path

from wakeline.cli import stdin
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import MAX_ITEMS
from wakeline.contracts.validation import not_utf8

MAX_FILE_BYTES = 2_000_000
_SEPARATOR = re.compile(r"(?m)^---[ \t]*$")
_BULLET = re.compile(r"^([-*]|\d+[.)])(\s+|$)(\[ \](\s+|$))?")
_TICKED = re.compile(r"([-*]|\d+[.)])\s+\[[xX]\]")
_COMMENT = re.compile(r"#+(\s|$)")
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
    text = re.sub(r"\r\n?", "\n", text)
    if _SEPARATOR.search(text):
        return [goal for part in _SEPARATOR.split(text) if (goal := part.strip())]
    entries = re.split(r"\n(?=\S)", text)  # An indented line goes on with the one above.
    wanted = (each.strip() for each in entries if not (_COMMENT.match(each) or _TICKED.match(each)))
    return [goal for each in wanted if (goal := _BULLET.sub("", each))]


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
