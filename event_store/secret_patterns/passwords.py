"""Finds values that are secret by their position, in a URL or after a secret's name."""

import re
import string
from collections.abc import Iterator

from wakeline.contracts.masks import tagged_mask
from wakeline.event_store.secret_names import is_a_dummy, is_distinctive, is_mixed, is_secret
from wakeline.event_store.secret_patterns.shapes import LONG, Found, found, holds_hex, is_generated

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


def find_passwords(text: str) -> Iterator[Found]:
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
