"""What of a setting's value may reach a sandbox."""

import re

from wakeline.event_store.secrets import Secrets

_URL = re.compile(r"""https?://(?:(?![,|]https?://)[^\s<>])*@[^\s"',|<>]+|https?://[^\s"',|<>]+""")
_OTHER_LOGIN = re.compile(r"(?<=://)[^/@\s:]*:[^/@\s]*@")
_TOKEN = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[A-Za-z0-9_=-]{16,}|(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9_]{16,}")
_SWITCH = re.compile(r"(?i)true|false|yes|no|on|off|\d{1,2}|(~> ?|[<>]?= ?)?\d{1,2}(\.(\d{1,2}|x)){1,2}(-SNAPSHOT)?")


def is_switch(name: str, value: str) -> bool:
    """A truth value, a small number or a version, which says too little to be a credential."""
    return bool(re.fullmatch(r"[\w.-]+", name) and _SWITCH.fullmatch(value))


def without_credentials(text: str, secrets: Secrets) -> str:
    """An address that then fails is better than none: a public registry may have a stranger's package of that name."""

    def bare(found: re.Match[str]) -> str:
        scheme, _, rest = found[0].partition("://")
        # An @ after a slash starts a scope's name. Any other ends a login, whose password may hold anything.
        host, *path = re.split(r"[?#]", re.sub(r"^.*[^/]@", "", rest))[0].split("/")
        return "/".join([f"{scheme}://{host}", *("hidden" if _TOKEN.fullmatch(part) else part for part in path)])

    return secrets.mask(_OTHER_LOGIN.sub("", _URL.sub(bare, text)))
