"""Finds private keys line by line, so that a fragment is found too and masking keeps the line numbers."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from wakeline.event_store.secret_patterns.shapes import Found, Span, found, is_random_base64, is_wordy

PEM_WIDTH = 64
MAX_KEY_CHARS = 40_000
MAX_HEADERS = 5
_MARKER = re.compile(r"-- ?(BEGIN|END) ([A-Za-z0-9 ]{3,40}?) ?--+")
_IS_PRIVATE = re.compile(r"PRIVATE KEY|SECRET KEY|Static key")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_WORD = re.compile(r"\S+")
_PAYLOAD = re.compile(r"(?<![A-Za-z0-9+/])([A-Za-z0-9+/]++={0,2})[\s\"'`\\,;+)]*+(?:-{4,5} ?END .*\s*)?$")
_MARGIN = re.compile(
    r"(\S{0,300}[:-]\d+[:-]|\s*+\d+\t|\S{1,300}:|\^?[0-9a-f]{7}.{1,300} \d+\))?[\s\"'`#*>|+\\,;-]*(b[\"'])?"
)
"""What Grep, `cat -n`, `git blame`, a diff or a string literal puts before a line."""
_FULL_LINE = re.compile(
    r"(?<![A-Za-z0-9+/_])(?<!sha384-)(?:(?<![^\n])\+)?([A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?)(?![^\s\"'`\\<])"
)
"""PEM, PGP and PuTTY write 64 characters to a line, and OpenSSH writes 70."""
_ENCODED_PEM = base64.b64encode(b"-----BEGI").decode()
_JWK_PART = re.compile(r"""["'](?:d|p|q|dp|dq|qi|k)\\?["']: ?\\?["']([\w=-]{32,})""", re.ASCII)


class _Line(NamedTuple):
    """The base64 that ends a line, which may be none."""

    span: Span
    value: str
    is_bare: bool

    @property
    def is_random(self) -> bool:
        return is_random_base64(self.value)

    @property
    def is_of_a_key(self) -> bool:
        is_no_name = len(self.value) >= 32 or not self.value.isalpha()
        return len(self.value) >= 16 and (self.is_random or (self.is_bare and is_no_name))


def find_private_keys(text: str, words: Sequence[Span]) -> Iterator[Found]:
    markers = list(_MARKER.finditer(text)) if "BEGIN " in text or "END " in text else []
    spans: set[Span] = set()
    public: set[Span] = set()
    for index, marker in enumerate(markers):
        (spans if _IS_PRIVATE.search(marker[2]) else public).update(line.span for line in _body(text, markers, index))
    for start, end in words:
        if end - start >= PEM_WIDTH:
            spans.update(span for span in _unmarked(text, start, end) if span not in public)
    if "kty" in text:
        spans.update(part.span(1) for part in _JWK_PART.finditer(text))
    return (found(text, *span) for span in spans)


def _body(text: str, markers: Sequence[re.Match[str]], index: int) -> list[_Line]:
    """The lines after a BEGIN or before an END, for as long as they look like a key's. The last may be short."""
    marker = markers[index]
    if marker[1] == "BEGIN":
        end = markers[index + 1].start() if index + 1 < len(markers) else len(text)
        lines = list(_read(text, _lines(text, marker.end(), min(end, marker.end() + MAX_KEY_CHARS))))
        first = next((at for at, line in enumerate(lines[:MAX_HEADERS]) if line.is_of_a_key), len(lines))
        body = list(takewhile(lambda line: line.is_of_a_key, lines[first:]))
        return body + [line for line in lines[first + len(body) :][:1] if line.is_bare and not is_wordy(line.value)]
    start = max(markers[index - 1].end() if index else 0, marker.start() - MAX_KEY_CHARS)
    backwards = _read(text, reversed(list(_lines(text, start, marker.start()))))
    last, body = next(backwards, None), list(takewhile(lambda line: line.is_of_a_key, backwards))
    is_last = last and (last.is_of_a_key or (last.is_bare and (body or last.is_random or last.value.endswith("="))))
    return [last, *body] if last and is_last else []


def _lines(text: str, start: int, end: int) -> Iterator[Span]:
    """A shell that expands a key without quotes turns its line ends into spaces."""
    pieces = _LINE if text.find("\n", start, end) >= 0 else _WORD
    return (line.span() for line in pieces.finditer(text, start, end))


def _read(text: str, lines: Iterable[Span]) -> Iterator[_Line]:
    """Blank lines are passed over, and so is a PGP key's checksum."""
    for start, end in lines:
        if _MARGIN.fullmatch(re.sub(r"(?<![\w+/=])=[\w+/]{4}\s*$", "", text[start:end])):
            continue
        payload = _PAYLOAD.search(text, start, end)
        first, last = payload.span(1) if payload else (end, end)
        if payload and first == start and text[first] == "+" and (last - first) % 2:
            first += 1  # A diff's sign.
        yield _Line((first, last), text[first:last], bool(payload and _MARGIN.fullmatch(text, start, first)))


def _unmarked(text: str, start: int, end: int) -> Iterator[Span]:
    """Without its BEGIN and END, a key is known by the width of its lines."""
    if (at := text.find(_ENCODED_PEM, start, end)) >= 0 and _encodes_a_key(text[at:end]):
        yield at, end
    line = _FULL_LINE.search(text, start, end + 1) if end - start < 1000 else None
    if line and is_random_base64(line[1]) and "ABCDEFGH" not in line[1]:  # The alphabet of base64 has 64 letters.
        yield line.span(1)
        following = _read(text, islice(_lines(text, line.end(), line.end() + 1000), 3))
        yield from (last.span for last in islice(following, 1) if last.is_bare and last.is_random)


def _encodes_a_key(encoded: str) -> bool:
    """As a kubeconfig or a Kubernetes secret holds one."""
    return b"PRIVATE KEY" in base64.b64decode(re.sub(r"[_-]", "A", encoded[:60]).ljust(60, "A"))
