"""Values that only their place shows to be secret: in an address, or after a secret's name."""

import re
import string
from collections.abc import Iterator

from wakeline.event_store.secret_names import is_distinctive, is_secret
from wakeline.event_store.shapes.text import LONG, Found, found, holds_hex, is_generated

_IN_URL = re.compile(r"://(?P<user>[^/:@\s\"'\\]{0,200}):(?P<value>[^/\s\"'\\]{1,300})@(?P<host>[\w.:-]{1,200})")
_PLACEHOLDER = re.compile(
    r"(?i)^\$|[{}<>\[\]]|%[s(]|^%\w+%$|^[*x.]+$|^(your|my|the)?[_-]?(pass(word)?|secret|token)$|^x-oauth-basic$"
)
_WORD = re.compile(r"key|secret|token|pass|pwd|credential|auth")
_ASSIGNED = re.compile(
    r"""(?P<name>[\w.-]{1,80}+)(?P<sign>\\?["']?\]?[ \t]*(?:=>|:=|=|:)[ \t]*(?:\\?["'])?(?:Bearer\ |Basic\ |token\ )?)
    (?P<value>[^\s"'`\\$(){}<>\[\],;&]{8,2000}+)(?![^\s"'`\\,;&)}])""",
    re.VERBOSE,
)
_NAME_CHARS = string.ascii_letters + string.digits + "_-"
_STRONG_NAME = re.compile(r"(?i)secret|passw|(api|access|private|auth|signing|encryption|master)[_-]?(key|token)")
_TOKEN = re.compile(r"[\w+/=.~-]+", re.ASCII)
_CODE = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+|[A-Z]\w*(Key|Token|Credential)([A-Z]?[a-z]+)*")


def find(text: str) -> Iterator[Found]:
    for url in _IN_URL.finditer(text):
        if _is_a_password(url["value"], url["user"]):
            yield found(text, *url.span("value"), place=f"{url['user']}@{url['host']}")
    passed = 0
    for word in _WORD.finditer(text.encode("ascii", "replace").lower().decode()):
        if word.start() >= passed and (assigned := _ASSIGNED.match(text, word.start())):
            passed = assigned.end("name")
            before = text[max(0, word.start() - 60) : word.start()]
            name = before[len(before.rstrip(_NAME_CHARS)) :] + assigned["name"]
            if _is_assigned_secret(name, assigned["sign"], assigned["value"]):
                yield found(text, *assigned.span("value"), place=name if len(assigned["value"]) < LONG else "")


def _is_a_password(value: str, user: str) -> bool:
    is_short_but_mixed = len(value) >= 6 and not value.isalpha() and not value.isdigit()
    return (is_distinctive(value) or is_short_but_mixed) and value != user and not _PLACEHOLDER.search(value)


def _is_assigned_secret(name: str, sign: str, value: str) -> bool:
    if _CODE.fullmatch(value) or "://" in value or not is_secret(name, value):
        return False
    is_a_variable = name.isupper() and sign.rstrip("\\\"'") == "=" and not name.endswith("_KEY")
    if is_a_variable or (name.isupper() and sign.startswith("=") and _STRONG_NAME.search(name)):
        return _is_a_password(value, name) and any(map(str.isdigit, value))
    if len(value) < LONG or not _TOKEN.fullmatch(value) or not is_generated(value):
        return False
    # A bare `key` or `token` is as often a cache's, a map's or a parser's.
    return bool(_STRONG_NAME.search(name)) or not (holds_hex(value) or name.lower().endswith("key"))
