"""What the patterns share: a find with its mask, and how random text is told from names and paths."""

import re
import string
from typing import NamedTuple

from wakeline.contracts.base import digest_of
from wakeline.contracts.masks import tagged_mask

LONG = 20
_WORD_BYTES = (string.ascii_letters + string.digits + "+/_-").encode()
_AS_X = bytes(ord("x" if byte in _WORD_BYTES else " ") for byte in range(256))
_LONG_WORD = re.compile(b"x" * LONG + b"x*")
_SYLLABLES = re.compile(r"[a-z]{3,}|(?<![A-Za-z0-9])[A-Z]{3,}(?![A-Za-z0-9])")
_INNER_DIGITS = re.compile(r"[a-z]\d+(?=[a-z])")
_HEX = re.compile(r"[0-9a-f]{16}|[0-9A-F]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}")

Span = tuple[int, int]


class Found(NamedTuple):
    start: int
    end: int
    mask: str


def found(text: str, start: int, end: int) -> Found:
    """Tags a random secret by its hash. A short one could be worked out from that, so it gets only 8 bits."""
    value = text[start:end]
    identity = digest_of(value.encode(errors="replace"))[:2] if len(value) < LONG else value
    return Found(start, end, tagged_mask(identity))


def long_words(text: str) -> list[Span]:
    """Translating first is several times quicker than a regex with a character class."""
    return [word.span() for word in _LONG_WORD.finditer(text.encode("ascii", "replace").translate(_AS_X))]


def is_wordy(value: str) -> bool:
    """Mostly syllables, as a name or a path is. Of random base64, about a seventh is."""
    return 2 * sum(map(len, _SYLLABLES.findall(value))) > len(value)


def holds_hex(value: str) -> bool:
    """A hash or a UUID."""
    return bool(_HEX.search(value))


def is_generated(value: str) -> bool:
    """Without capitals, random letters pass for syllables, but a name has few digits in the middle of its words."""
    has_both = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return has_both and (holds_hex(value) or not is_wordy(value) or len(_INNER_DIGITS.findall(value)) >= 3)


def is_random_base64(value: str) -> bool:
    return value not in (value.lower(), value.upper()) and not is_wordy(value) and not holds_hex(value)


def line_around(text: str, start: int, end: int, reach: int) -> Span:
    """The span of the line around a match, up to `reach` characters to either side."""
    first, last = max(0, start - reach), min(len(text), end + reach)
    line_end = text.find("\n", end, last)
    return max(first, text.rfind("\n", first, start) + 1), last if line_end < 0 else line_end
