"""Which variables hold a secret, going by their names, and which values can be masked without garbling other text."""

import re

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"""\w*(PASSWORD|PASSWD|PASSPHRASE|PASSCODE|SECRET(?!AR)|CREDENTIAL|APIKEY|TOKEN(?!I[SZ]))\w*
    | (?!(BY|COM|ASK|SUR)PASS$)\w*PASS | \w*PWD | (ACCESS|PRIVATE|PRIV|AUTH|APP|MASTER|LICENSE|SSH)?KEYS?
    | PW | PAT | AUTH | AUTHORIZATION | CREDS""",
    re.VERBOSE,
)
_NOT_SECRET = re.compile(r"(OLD)?PWD|GIT_CONFIG_KEY_\d+|.*(PUBLIC|PUBLISHABLE|PUB)_?KEY.*", re.IGNORECASE)
_ABOUT_A_SECRET = re.compile(
    r"""FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|DOMAIN|PORT|SOCK|NAME|USER|USERNAME|EMAIL|HINT|TYPE|MODE|METHOD|FORMAT
    |ALGORITHM|ALG|BACKEND|PROVIDER|HELPER|STORE|COMMAND|CMD|HEADER|PREFIX|REGION|SCOPES?|ISSUER|AUDIENCE|MODEL|CLASS
    |LENGTH|SIZE|LIMIT|TTL|TIMEOUT|EXPIRY|EXPIRES|LIFETIME|SECONDS|VERSION|ENABLED|TOKENS""",
    re.VERBOSE,
)
_PLACEHOLDERS = ("password", "postgres", "secret", "changeme", "example", "testing", "default", "disabled", "enabled")
_PATH = re.compile(r"(~|\.\.?)?/")


def is_secret_name(name: str) -> bool:
    return any(map(_SECRET_WORD.fullmatch, _words(name))) and not _NOT_SECRET.fullmatch(name)


def is_secret(name: str, value: str) -> bool:
    """`TOKEN_URL` and `MAX_TOKENS` only say something about one, unless their values look like one."""
    if not is_secret_name(name) or not is_distinctive(value):
        return False
    return not _ABOUT_A_SECRET.fullmatch(_words(name)[-1]) or _is_jumbled(value)


def is_distinctive(value: str) -> bool:
    """Masking a placeholder such as "postgres", or the path of a key file, would garble the code that agents read."""
    is_word = value.isalpha() and (value.islower() or value.istitle()) and len(value) < 16
    return len(value) >= 8 and not is_word and (not _PATH.match(value) or _is_jumbled(value))


def can_be_masked(name: str, value: str) -> bool:
    """A password that a user hands to the sandbox is masked even if it is short or a word, unless everyone uses it."""
    value = value.strip()
    return is_distinctive(value) or (is_secret_name(name) and len(value) >= 6 and value.lower() not in _PLACEHOLDERS)


def _words(name: str) -> list[str]:
    return [word.upper() for word in _WORDS.findall(name)]


def _is_jumbled(value: str) -> bool:
    """Letters, capitals and digits take turns more often than in anything that a person would type."""
    return (
        bool(re.fullmatch(r"[\w+/=-]{16,}", value))
        and len(re.findall(r"[a-z][A-Z\d]|\d[A-Za-z]", value)) > len(value) / 6
    )
