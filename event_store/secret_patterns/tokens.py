"""Finds services' tokens, by Kingfisher's rules."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from threading import Lock
from typing import TYPE_CHECKING

from wakeline.contracts.masks import tagged_mask
from wakeline.event_store.secret_patterns.shapes import (
    Found,
    Span,
    found,
    holds_hex,
    is_generated,
    is_wordy,
    line_around,
)

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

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


def find_tokens(text: str, words: Sequence[Span]) -> Iterator[Found]:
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
    findings = load_scanner().scan(line.encode(errors="replace"))
    secrets = (each.secret for each in findings if each.visible and not _FOUND_OTHERWISE.search(each.rule_id))
    # Some rules take in the quote after a token, and masking that would break the code or the JSON around it.
    return [max(re.split(r"[\s\"'`\\]", secret), key=len) for secret in secrets]


def load_scanner() -> "Scanner":
    with _loading:  # The rules take 0.4 s to load, and a session's first threads all want them at once.
        return _scanner()


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)
