"""The marks that stand where text was cut, and cuts for text that is not masked yet.

Half of a secret is not recognised. So text is masked before it is cut, or else it is cut only between words.
"""

import re
from collections.abc import Sequence
from typing import Literal

ELLIPSIS = "…"
MARK = rf"\[\.\.\. [\d,]+ [a-z ]+(?:\.\.\.)?\]|{ELLIPSIS}"
"""A pattern for every mark. `purge` looks beside each for a part of a secret."""
_BETWEEN_WORDS = re.compile(r"[^!#-~]")
"""A space, a double quote, or a character outside ASCII, since some scripts have no spaces."""

Omitted = Literal[
    "characters left out", "lines left out", "redraws of this line left out", "unchanged bytes", "more bytes"
]


def gap(count: int, what: Omitted = "characters left out") -> str:
    return f"[... {count:,} {what} ...]"


def rest_of_line(count: int) -> str:
    return f"[... {count:,} more characters]"


def cut_to(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + ELLIPSIS


def first_names(shown: Sequence[str], count: int) -> str:
    """The first of `count` names, and how many more there are."""
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def first_words(text: str, limit: int) -> str:
    """At most `limit` characters, with no word cut in two."""
    if len(text) <= limit:
        return text
    return text[: max((each.start() for each in _BETWEEN_WORDS.finditer(text, 0, limit)), default=0)] + ELLIPSIS


def last_words(text: str, limit: int) -> str:
    return first_words(text[::-1], limit)[::-1]


def error_line(error: object, limit: int) -> str:
    """What an exception or another program said, on one line."""
    return first_words(" ".join(str(error).split()), limit)


def cut_between_words(secret: str) -> list[str]:
    """All that `first_words` and `last_words` can leave of a secret of several words, with the mark."""
    breaks = [each.start() for each in _BETWEEN_WORDS.finditer(secret)]
    return [*(secret[:at] + ELLIPSIS for at in breaks), *(ELLIPSIS + secret[at + 1 :] for at in breaks)]
