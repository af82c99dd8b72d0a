"""Which variables hold a secret, going by their names, and which values can be masked without garbling other text."""

import re

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"""\w*(PASSWORD|PASSWD|PASSPHRASE|PASSCODE|SECRET(?!AR)|CREDENTIAL|APIKEY|TOKEN(?!I[SZ]))\w*
    | \w*(?<!BY)(?<!COM|ASK|SUR)PASS(?!ENGER|IVE|ED$|ES$|ING|THR|PORT|AGE)\w* | \w*PWD\w* | \w*PW
    | \w*(?<!MON|DON|TUR|HOT|HOC|JOC)KEYS? | PAT | AUTH | AUTHORIZATION | CREDS""",
    re.VERBOSE,
)
_NOT_SECRET = re.compile(r"(OLD)?PWD|GIT_CONFIG_KEY_\d+|.*(PUBLIC|PUBLISHABLE|PUB)_?KEY.*", re.IGNORECASE)
_ABOUT_A_SECRET = re.compile(
    r"""FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|DOMAIN|PORT|SOCK|NAME|USER|USERNAME|EMAIL|HINT|TYPE|MODE|METHOD|FORMAT
    |ALGORITHM|ALG|BACKEND|PROVIDER|HELPER|STORE|COMMAND|CMD|HEADER|PREFIX|REGION|SCOPES?|ISSUER|AUDIENCE|MODEL|CLASS
    |LENGTH|SIZE|LIMIT|TTL|TIMEOUT|EXPIRY|EXPIRES|LIFETIME|SECONDS|VERSION|ENABLED|TOKENS|SCHEME|PATTERN|RATE|COUNT""",
    re.VERBOSE,
)
_STOCK_WORDS = re.compile(
    r"""(test(ing)?|dummy|fake|mock|example|placeholder|default|dev|local(stack)?|ci|django|insecure|unused|not|no|needed
    |required|real|a|my|your|the|change|me|sk|api|access|auth|jwt|key|token|secret|pass(word|wd)?|user|root|admin
    |postgres|mysql|redis|minio|abc|disabled|enabled|[ ._-])+""",
    re.VERBOSE | re.IGNORECASE,
)
_COUNTING = re.compile(r"(?<!\d)(1|12|123|1234|12345|123456)$")
_PASSWORD_NAME = re.compile(r"PASS|PWD|SECRET", re.IGNORECASE)
_PATH = re.compile(r"(~|\.\.?)?/")


def is_secret_name(name: str) -> bool:
    return any(map(_SECRET_WORD.fullmatch, _words(name))) and not _NOT_SECRET.fullmatch(name)


def is_secret(name: str, value: str) -> bool:
    """`TOKEN_URL` and `MAX_TOKENS` only say something about one, unless their values look like one."""
    is_short_password = _PASSWORD_NAME.search(name) and is_mixed(value) and not is_a_dummy(value)
    if not is_secret_name(name) or not (is_distinctive(value) or is_short_password):
        return False
    return not _ABOUT_A_SECRET.fullmatch(_words(name)[-1]) or _is_jumbled(value)


def is_distinctive(value: str) -> bool:
    """Masking a placeholder such as "postgres" or "test_password", or a key file's path, would garble code."""
    is_word = value.isalpha() and (value.islower() or value.istitle())
    is_plain = len(value) < 16 and (is_word or _is_stock_words(value))
    return len(value) >= 8 and not is_plain and (not _PATH.match(value) or _is_jumbled(value))


def is_mixed(value: str) -> bool:
    """Letters and digits, which seldom turn up by chance even when they are few."""
    return len(value) >= 6 and any(map(str.isalpha, value)) and any(map(str.isdigit, value)) and not _PATH.match(value)


def is_a_dummy(value: str) -> bool:
    """What everyone gives a test, such as "not-a-secret" or "test123"."""
    return _is_stock_words(_COUNTING.sub("", value))


def can_be_masked(name: str, value: str) -> bool:
    """A password that a user hands to the sandbox is masked even if it is short or a word, unless everyone uses it."""
    value = value.strip()
    return is_distinctive(value) or (is_secret_name(name) and len(value) >= 6 and not _is_stock_words(value))


def _is_stock_words(value: str) -> bool:
    return len(value) <= 32 and bool(_STOCK_WORDS.fullmatch(value))


def _words(name: str) -> list[str]:
    return [word.upper() for word in _WORDS.findall(name)]


def _is_jumbled(value: str) -> bool:
    """Letters, capitals and digits take turns more often than in anything that a person would type."""
    return (
        bool(re.fullmatch(r"[\w+/=-]{16,}", value))
        and len(re.findall(r"[a-z][A-Z\d]|\d[A-Za-z]", value)) > len(value) / 6
    )
