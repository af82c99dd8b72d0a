"""Masks secrets, so that they stay out of the log. A model sees only what the log holds.

A secret is known by its value, which a variable gave, or else it is found by its pattern.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from wakeline.contracts.base import Event
from wakeline.contracts.cuts import ELLIPSIS, cut_between_words
from wakeline.contracts.masks import MASK, MASKS
from wakeline.event_store.secret_names import is_distinctive, is_secret
from wakeline.event_store.secret_patterns import find_secrets
from wakeline.event_store.secret_patterns.shapes import Found

SHORTEST_SECRET_LINE = 16
SHORT_TEXT = 100
"""Most texts in an event are keys, names and ids, which come again at every step."""
_LINE = re.compile(r"[^\r\n]+")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_QUERY_PASSWORD = re.compile(r"[?&](?:ssl)?password=([^&\s]+)")


class Secrets:
    def __init__(self, values: Iterable[str] = (), mask: str = MASK) -> None:
        self.replacement = mask
        self.values: tuple[str, ...] = ()
        """The user's own secrets, longest first. A file that gains one is not stored."""
        self._masks: dict[str, str] = {}
        self._know(values)

    @classmethod
    def from_environment(cls, environ: Mapping[str, str], *others: str) -> "Secrets":
        named = [value.strip() for name, value in environ.items() if is_secret(name, value.strip())]
        in_urls = [password for value in environ.values() for password in passwords_in(value)]
        return cls([*named, *filter(is_distinctive, (*in_urls, *others))])

    def add(self, values: Iterable[str]) -> None:
        self._know(filter(is_distinctive, values))

    def hide(self, masks: Mapping[str, str]) -> None:
        """Show each of these values as the mask that it is given. Files may still hold them."""
        self._masks = {**self._masks, **masks}

    def including(self, values: Iterable[str]) -> "Secrets":
        more = Secrets([*self.values, *values], self.replacement)
        more.hide(self._masks)
        return more

    def _know(self, values: Iterable[str]) -> None:
        self.values = tuple(sorted({*self.values, *values}, key=len, reverse=True))
        # Line numbers and diff signs split a secret of several lines, such as a private key.
        lines = [line.strip() for value in self.values for line in value.splitlines()]
        pieces = [*self.values, *(line for line in lines if len(line) >= SHORTEST_SECRET_LINE)]
        self._masks = dict.fromkeys(pieces, self.replacement) | self._masks

    @property
    def hidden(self) -> Mapping[str, str]:
        """Every text that is masked for its value, and its mask."""
        return self._masks

    def find(self, text: str) -> list[Found]:
        """The text's secrets, in order. None overlaps another or spans lines."""
        masks = self._masks | self._masks_of_cut() if ELLIPSIS in text else self._masks
        by_value = [
            Found(*found.span(), mask)
            for value, mask in masks.items()
            if value in text
            for found in re.finditer(re.escape(value), text)
        ]
        every = [*by_value, *find_secrets(text)]
        if every and "[secret" in text:
            masked = {place for mask in MASKS.finditer(text) for place in range(*mask.span())}
            every = [each for each in every if masked.isdisjoint(range(each.start, each.end))]
        return [part for each in _joined(every) for part in _by_line(text, each)]

    def _masks_of_cut(self) -> dict[str, str]:
        """A passphrase has several words, so even a cut between words can split it."""
        parts = ((part, mask) for value, mask in self._masks.items() for part in cut_between_words(value))
        return {part: mask for part, mask in parts if is_distinctive(part.strip(ELLIPSIS))}

    def mask(self, text: str) -> str:
        """The text keeps its number of lines."""
        is_plain = len(text) <= SHORT_TEXT and ELLIPSIS not in text
        if is_plain and not any(value in text for value in self._masks) and _has_no_pattern(text):
            return text
        pieces, end = [], 0
        for found in self.find(text):
            pieces += [text[end : found.start], found.mask]
            end = found.end
        return "".join([*pieces, text[end:]])

    def mask_known(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, self.replacement)
        return text

    def mask_data(self, data: Any) -> Any:
        return each_text(data, self.mask)

    def mask_event(self, event: Event, data: Any) -> Any:
        return each_text(data, self.mask_known if event.AS_A_MODEL_WROTE else self.mask)

    def spans(self, content: bytes) -> Iterator[tuple[int, int]]:
        """The offset and length of each of the user's own secrets in a file."""
        if self.values:
            for found in re.finditer(b"|".join(re.escape(value.encode()) for value in self.values), content):
                yield found.start(), found.end() - found.start()


@lru_cache(maxsize=4096)
def _has_no_pattern(text: str) -> bool:
    return not any(find_secrets(text))


def passwords_in(url: str) -> list[str]:
    written = [*_URL_PASSWORD.findall(url), *_QUERY_PASSWORD.findall(url)]
    return [*written, *map(unquote, written)]


def each_text(data: Any, change: Callable[[str], str]) -> Any:
    """JSON data, with every string in it changed."""
    match data:
        case str():
            return change(data)
        case list():
            return [each_text(item, change) for item in data]
        case dict():
            return {change(key): each_text(value, change) for key, value in data.items()}
        case _:
            return data


def _joined(every: Iterable[Found]) -> list[Found]:
    """Secrets that overlap become one, under the mask of the first and longest."""
    joined: list[Found] = []
    for each in sorted(every, key=lambda each: (each.start, -each.end)):
        if joined and each.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(each.end, joined[-1].end))
        else:
            joined.append(each)
    return joined


def _by_line(text: str, found: Found) -> Iterator[Found]:
    return (Found(*line.span(), found.mask) for line in _LINE.finditer(text, found.start, found.end))


class StreamMask:
    """Masks a reply that comes in pieces. What it has given out is always the start of `mask_known` of the whole."""

    def __init__(self, secrets: Secrets) -> None:
        self._replacement = secrets.replacement
        self._held = dict.fromkeys(secrets.values, "")
        """For each secret, the end of the text that may yet turn out to be it."""

    def feed(self, text: str) -> str:
        for value, held in self._held.items():
            *before, rest = (held + text).split(value)
            cut = _start_of_unfinished(value, rest)
            text, self._held[value] = self._replacement.join([*before, rest[:cut]]), rest[cut:]
        return text


def _start_of_unfinished(value: str, text: str) -> int:
    """Where the longest end of `text` starts that is also a start of `value`."""
    starts = range(max(0, len(text) - len(value) + 1), len(text))
    return next((start for start in starts if value.startswith(text[start:])), len(text))
