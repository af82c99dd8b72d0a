"""Which of the project's variables a command takes along."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping

from wakeline.services.planner.detection.steps import is_unknown

SECRET_NAME = re.compile(r"(?i)secret|token|passw|credential|(^|_)(api_?key|key|pass|auth|dsn|cert)(_|$)")
_OF_THE_MACHINE = re.compile(
    r"(?i)^(GITHUB|GH|GIT|RUNNER|ACTIONS|CI|PIP|PIPX|UV|POETRY|PDM|HATCH|TOX|NOX|CONDA|CARGO|RUSTUP|NPM|YARN|PNPM|BUNDLE"
    r"|COREPACK|TURBO|NX|HUSKY|MAVEN|GRADLE|DOCKER|AWS|AZURE|GOOGLE|COVERALLS|CODECOV|CC|SCCACHE|PYTEST|PRE_COMMIT)_"
    r"|^(RUST\w*FLAGS|RUST_BACKTRACE|RUSTC\w*|GO(FLAGS|PATH|BIN|ROOT|OS|ARCH|TOOLCHAIN|111MODULE)|CC|CXX|PATH|TERM|DISPLAY"
    r"|TOXENV|DEBIAN_FRONTEND|PYTHONUNBUFFERED|SKIP|UNKNOWN)$|_OPTS$|_SHA$|^RUNS_ON$|^PLAYWRIGHT_|DONTWRITEBYTECODE|COLOR|CACHE|PROXY|COVERAGE|REGISTRY|(^|_)(VERSIONS?|HOME)$"
)
_OF_A_SERVICE = re.compile(
    r"(?i)(^|_)(HOST(NAME)?|PORT|URL|URI|ENDPOINT|ADDR(ESS)?|SERVER|USER(NAME)?|DB|DATABASE|BROKER)(_|$)"
    r"|^PG|POSTGRES|MYSQL|MARIADB|REDIS|MONGO|RABBIT|KAFKA|ELASTIC|MEMCACHE|INTEGRATION|E2E|NETWORK"
)
_ELSEWHERE = re.compile(r"(^|[\s:=])[/~]|localhost|127\.0\.0\.1")
_HEAP_SIZE = re.compile(r"--max[-_]old[-_]space[-_]size=\d+")
_EARLIER_PATH = re.compile(r"(^|:)\$(PYTHONPATH|\{PYTHONPATH\})(?=:|$)")
_IN_PROCESS = re.compile(r"sqlite[\w+]*:(//)?/?(:memory:|[\w.-]*)")
_READ_BY_LINTERS = re.compile(r"(PYTHON|MYPY)PATH|DJANGO_SETTINGS_MODULE|NODE_(OPTIONS|ENV)|ESLINT_\w+|CGO_ENABLED")
_SHARED_WITH_REPORTS = ("NODE_OPTIONS", "RUBYOPT")


def portable(env: Mapping[str, str]) -> dict[str, str]:
    """Those that mean the same on a contributor's machine."""
    values = {name: _HEAP_SIZE.sub("", value).strip() for name, value in env.items()}
    if entries := values.get("PYTHONPATH"):
        values["PYTHONPATH"] = _EARLIER_PATH.sub("", entries).strip(":")
    return {name: value for name, value in values.items() if _is_portable(name, value)}


def secret_among(texts: Iterable[str]) -> str | None:
    """The name of a secret that one of them reads."""
    return next(filter(SECRET_NAME.search, re.findall(r"\$\{?(\w+)", " ".join(texts))), None)


def for_a_linter(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in portable(env).items() if _READ_BY_LINTERS.fullmatch(name)}


def _is_portable(name: str, value: str) -> bool:
    if (
        not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        or not (value and value.isprintable())
        or is_unknown(value)
        or "$" in value
    ):
        return False
    if SECRET_NAME.search(name) or _OF_THE_MACHINE.search(name):
        return False
    return bool(_IN_PROCESS.fullmatch(value)) or not (_OF_A_SERVICE.search(name) or _ELSEWHERE.search(value))


def assignments(env: Mapping[str, str], overridden: Collection[str]) -> list[str]:
    return [
        f'{name}="${name} "{shlex.quote(value)}' if name in _SHARED_WITH_REPORTS else f"{name}={shlex.quote(value)}"
        for name, value in env.items()
        if name not in overridden
    ]
