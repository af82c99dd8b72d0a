"""Finds secrets by pattern: tokens, passwords and private keys. Nothing is ever checked over the network."""

import base64
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice, takewhile
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from wakeline.contracts.base import digest_of
from wakeline.contracts.masks import tagged_mask
from wakeline.event_store.secret_names import is_a_dummy, is_distinctive, is_mixed, is_secret

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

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


def line_around(text: str, start: int, end: int, reach: int) -> Span:
    """The span of the line around a match, up to `reach` characters to either side."""
    first, last = max(0, start - reach), min(len(text), end + reach)
    line_end = text.find("\n", end, last)
    return max(first, text.rfind("\n", first, start) + 1), last if line_end < 0 else line_end


SHORTEST = 12
_ESCAPES = re.compile(r"\\{1,8}[nrt]|\x1b\[[0-9;]*m")
_WORD_DIFF = re.compile(r"\[-|-\]|\{\+|\+\}")


def find_secrets(text: str) -> Iterator[Found]:
    """The secrets that patterns find in a text, in no order. Some may overlap."""
    if len(text) < SHORTEST:
        return
    # In a JSON string or in coloured output, the letter that ends an escape would pass for the start of a word.
    text = _ESCAPES.sub(_blank, text) if "\\" in text or "\x1b" in text else text
    text = _WORD_DIFF.sub("  ", text) if "-]" in text or "+}" in text else text
    words = long_words(text)
    yield from _find_private_keys(text, words)
    yield from _find_tokens(text, words)
    yield from _find_passwords(text)


def _blank(escape: re.Match[str]) -> str:
    return ("\n" if escape[0].endswith("n") else " ").rjust(len(escape[0]))


# Services' tokens, by Kingfisher's rules.

CONTEXT_CHARS = 120
MAX_TOKEN_CHARS = 4000
_COMMON = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        gh[pousr]_[A-Za-z0-9]{16,} | github_pat_\w{20,} | glpat-[\w-]{20,} | xox[abeprs]-\d[\w-]{16,}
        | [rs]k_live_[A-Za-z0-9]{16,} | sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,} | sk-[A-Za-z0-9]{32,}
        | A[KS]IA[A-Z0-9]{16}\b | AIza[\w-]{35} | npm_[A-Za-z0-9]{36} | pypi-Ag[\w-]{20,} | hf_[A-Za-z0-9]{34}
        | wlt_[A-Za-z0-9]{16,}
    )""",
    re.VERBOSE | re.ASCII,
)
"""Kingfisher wants a token whole, and some only beside their other half. These are masked even when cut short."""
_ELIDED = re.compile(
    r"(?<![\w-])(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|[rs]k_live_|sk-|AIza|npm_|pypi-Ag|hf_|wlt_)[\w-]{0,200}+"
    r"\.\.\.([\w-]{8,})",
    re.ASCII,
)
"""pytest shows a long string by its two ends."""
_UNBROKEN = re.compile(r"[A-Za-z0-9]{12,}")
_PREFIXED_HEX = re.compile(r"^[^/]*?(?:[G-Zg-z][-_]?|_|\d-)[0-9A-Fa-f]{24}|[0-9a-f]{32}-us\d")
_HINT = re.compile(r"(?i)key|token|secret|passw|auth|hook|dsn")
_CHECKSUM = re.compile(r"sha(1|256|384|512)-")
_WITH_DOTS = re.compile(r"[\w.+/=-]*", re.ASCII)
_CUT_HEADING = re.compile(r"@@ [-+\d, ]+ @@ .{80}")
_FOUND_OTHERWISE = re.compile(r"\.(private-key|generic-credential-uri|mongodb-connection-string)$")
_loading = Lock()


def _find_tokens(text: str, words: Sequence[Span]) -> Iterator[Found]:
    if "..." in text:
        yield from (found(text, *ends.span()) for ends in _ELIDED.finditer(text) if not ends[1].islower())
    scanned = 0
    for start, end in words:
        word = text[start:end]
        if common := [found(text, *token.span()) for token in _COMMON.finditer(text, start, end)]:
            yield from common
        elif end > scanned and end - start <= MAX_TOKEN_CHARS and _may_be_a_token(text, word, start):
            scanned = _WITH_DOTS.match(text, end, end + MAX_TOKEN_CHARS).end()  # type: ignore[union-attr]
            first, last = line_around(text, start, scanned, CONTEXT_CHARS)
            # git heads a hunk with the first 80 bytes of an earlier line, which may end inside a token.
            if end == last and not holds_hex(word) and _CUT_HEADING.fullmatch(text, first, last):
                yield found(text, start, end)
            for secret in _secrets_in(text[first:last]):
                at = text.find(secret, first, last)
                if at >= 0 and at < scanned and at + len(secret) > start:
                    user, colon, _ = secret.partition(":")  # What follows may be a password, which no tag may hint at.
                    yield Found(at, at + len(secret), tagged_mask(user)) if colon else found(text, at, at + len(secret))


def _may_be_a_token(text: str, word: str, start: int) -> bool:
    """Names, paths and hashes are ruled out first, so that most processes never load the rules."""
    if _CHECKSUM.match(word):
        return False
    if holds_hex(word):
        return bool(_PREFIXED_HEX.search(word) or _HINT.search(text, *line_around(text, start, start, CONTEXT_CHARS)))
    if "/" not in word and is_generated(word) and _HINT.search(text, *line_around(text, start, start, CONTEXT_CHARS)):
        return True
    return any(map(_is_no_name, _UNBROKEN.findall(word)))


def _is_no_name(part: str) -> bool:
    is_one_case = part.islower() or part.isupper()
    return not part.isdigit() and (is_generated(part) or not is_wordy(part) or (is_one_case and len(part) >= 24))


@lru_cache(maxsize=1024)
def _secrets_in(line: str) -> list[str]:
    with _loading:  # The rules take 0.4 s to load, and a session's first threads all want them at once.
        scanner = _scanner()
    findings = scanner.scan(line.encode(errors="replace"))
    secrets = (each.secret for each in findings if each.visible and not _FOUND_OTHERWISE.search(each.rule_id))
    # Some rules take in the quote after a token, and masking that would break the code or the JSON around it.
    return [max(re.split(r"[\s\"'`\\]", secret), key=len) for secret in secrets]


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)


# Passwords: values that are secret by their position, in a URL or after a secret's name.

_IN_URL = re.compile(r"://(?P<user>[^/:@\s\"'\\]{0,200}):(?P<value>[^/\s\"'\\]{1,300})@(?P<host>[\w.:-]{1,200})")
_PLACEHOLDER = re.compile(r"(?i)^\$|[{}<>\[\]]|%[s(]|^%\w+%$|^[*x.]+$|^\d+[?#]|^x-oauth-basic$")
_SECRET_WORD = re.compile(r"key|secret|token|pass|pwd|credential|auth")
_ASSIGNED = re.compile(
    r"""(?P<name>[\w.-]{1,80}+)(?P<sign>\\?["']?\]?[ \t]*(?:=>|:=|=|:)[ \t]*(?:\\?["'])?(?:Bearer\ |Basic\ |token\ )?)
    (?P<value>(?<=["'])[^\s"'`\\(){}<>\[\]]{8,2000}+(?=\\?["']) | [^\s"'`\\$(){}<>\[\],;&]{8,2000}+)
    (?![^\s"'`\\,;&)}])""",
    re.VERBOSE,
)
_NAME_CHARS = string.ascii_letters + string.digits + "_-"
_STRONG_NAME = re.compile(r"(?i)secret|passw|(api|access|private|auth|signing|encryption|master)[_-]?(key|token)")
_WEAK_NAME = re.compile(r"KEYS?(_|$)|^AUTH$")
_TOKEN = re.compile(r"[\w+/=.~-]+", re.ASCII)
_CODE = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+|[A-Z]\w*(Key|Token|Credential)([A-Z]?[a-z]+)*")


def _find_passwords(text: str) -> Iterator[Found]:
    for url in _IN_URL.finditer(text):
        if _is_a_password(url["value"], url["user"]):
            yield _password(url, f"{url['user']}@{url['host']}")
    passed = 0
    for word in _SECRET_WORD.finditer(text.encode("ascii", "replace").lower().decode()):
        if word.start() >= passed and (assigned := _ASSIGNED.match(text, word.start())):
            passed = assigned.end("name")
            before = text[max(0, word.start() - 60) : word.start()]
            name = before[len(before.rstrip(_NAME_CHARS)) :] + assigned["name"]
            if _is_assigned_secret(name, assigned["sign"], assigned["value"]):
                yield _password(assigned, name)


def _password(match: re.Match[str], place: str) -> Found:
    """Any part of a hash would help to guess a value that a person chose, so its tag rests on its place alone."""
    span = match.span("value")
    return found(match.string, *span) if _is_random_token(match["value"]) else Found(*span, tagged_mask(place))


def _is_random_token(value: str) -> bool:
    return len(value) >= LONG and bool(_TOKEN.fullmatch(value)) and is_generated(value)


def _is_a_password(value: str, user: str) -> bool:
    is_made_up = value == user or is_a_dummy(value) or _PLACEHOLDER.search(value)
    return (is_distinctive(value) or is_mixed(value)) and not is_made_up


def _is_assigned_secret(name: str, sign: str, value: str) -> bool:
    if _CODE.fullmatch(value) or "://" in value or not is_secret(name, value):
        return False
    is_a_variable = name.isupper() and sign.rstrip("\\\"'") == "=" and not _WEAK_NAME.search(name)
    if is_a_variable or (name.isupper() and sign.startswith("=") and _STRONG_NAME.search(name)):
        return _is_a_password(value, name) and any(map(str.isdigit, value))
    if not _is_random_token(value):
        return False
    # A bare `key` or `token` is as often a cache's, a map's or a parser's.
    return bool(_STRONG_NAME.search(name)) or not (holds_hex(value) or name.lower().endswith("key"))


# Private keys, line by line, so that a fragment is found too and masking keeps the line numbers.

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
        return _is_random_base64(self.value)

    @property
    def is_of_a_key(self) -> bool:
        is_no_name = len(self.value) >= 32 or not self.value.isalpha()
        return len(self.value) >= 16 and (self.is_random or (self.is_bare and is_no_name))


def _find_private_keys(text: str, words: Sequence[Span]) -> Iterator[Found]:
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
    if line and _is_random_base64(line[1]) and "ABCDEFGH" not in line[1]:  # The alphabet of base64 has 64 letters.
        yield line.span(1)
        following = _read(text, islice(_lines(text, line.end(), line.end() + 1000), 3))
        yield from (last.span for last in islice(following, 1) if last.is_bare and last.is_random)


def _encodes_a_key(encoded: str) -> bool:
    """As a kubeconfig or a Kubernetes secret holds one."""
    return b"PRIVATE KEY" in base64.b64decode(re.sub(r"[_-]", "A", encoded[:60]).ljust(60, "A"))


def _is_random_base64(value: str) -> bool:
    return value not in (value.lower(), value.upper()) and not is_wordy(value) and not holds_hex(value)
