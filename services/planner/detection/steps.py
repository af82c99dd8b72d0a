"""Shell commands as the project wrote them and as we would run them, and which of their variables to keep."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from wakeline.contracts.masks import MASKS
from wakeline.services.planner.detection.files import resolve

UNKNOWN = "${UNKNOWN}"
"""Stands for what only another program could fill in, such as a workflow's expression."""
TOO_INVOLVED = "(too-involved)"
"""Stands for the programs that lie deeper than we follow."""

_ANCHOR = re.compile(r"/__folder_((?:[0-9a-f]{2})*)__(/[\w./-]*)?")
_EXPANSION = re.compile(r"[$`]")
_SINGLE_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*")|'[^']*'""")
_INSTALLED = re.compile(r"^(.*(node_modules/|\.?bin/)|\$\{\w+\}/?|\$\w+/)")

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


@dataclass(frozen=True)
class ShellStep:
    """One simple command."""

    source: str
    """The path of the file that the command is written in."""
    folder: str = ""
    words: tuple[str, ...] = ()
    """The words as written, with their quotes."""
    env: Mapping[str, str] = field(default_factory=dict)
    conditional: bool = False
    """The command runs only sometimes, or its failure is ignored."""
    has_services: bool = False
    """Its CI job starts a database or another service."""
    exact: bool = True
    """The words and the folder describe the command fully, so it could run alone."""

    @cached_property
    def argv(self) -> tuple[str, ...]:
        return tuple(map(unquote, self.words))

    @cached_property
    def program(self) -> str:
        """`pytest` also for `$VENV/bin/pytest`, and `eslint` for `node_modules/eslint/bin/eslint.js`."""
        name = posixpath.basename(_INSTALLED.sub("", self.argv[0])) if self.words else ""
        return re.sub(r"(?<=^python)[\d.]+$|(?<=^pip)[\d.]+$|(?<=.)@.*|\.[cm]?js$", "", name) or "".join(self.argv[:1])

    @cached_property
    def line(self) -> str:
        """The unquoted command, for matching against patterns. It is not safe to run."""
        return " ".join([self.program, *self.argv[1:]])

    @property
    def is_plain(self) -> bool:
        return self.exact and not any(map(is_unknown, self.words[1:]))

    def running(self, words: Sequence[str]) -> "ShellStep":
        return replace(self, words=tuple(words))

    def moved(self, path: str) -> "ShellStep":
        folder = None if is_unknown(path) else resolve(self.folder, _from_folder(self.folder, path))
        return replace(self, folder=UNKNOWN, exact=False) if folder is None else replace(self, folder=folder)

    def with_relative_paths(self) -> "ShellStep":
        words = tuple(_from_folder(self.folder, word) for word in self.words)
        return replace(self, words=words, env={name: _from_folder(self.folder, its) for name, its in self.env.items()})


@dataclass(frozen=True)
class CallTree:
    """A step, with the tree of the steps that it starts."""

    step: ShellStep
    inner: tuple["CallTree", ...] | None = None
    """None for a program that cannot be followed further."""
    name: str = ""
    """The name of the package script, Make target or recipe. Only a named call can be run as it is."""

    def walk(self) -> Iterator["CallTree"]:
        yield self
        for call in self.inner or ():
            yield from call.walk()

    @cached_property
    def programs(self) -> list[ShellStep]:
        return [call.step for call in self.walk() if call.inner is None]


@dataclass(frozen=True)
class CommandChoice:
    """One group of the test or the lint command."""

    folder: str
    command: str
    source: str
    env: Mapping[str, str] = field(default_factory=dict)


def anchor(folder: str) -> str:
    """A placeholder for a folder's absolute path, as `$PWD` gives it. It later becomes a relative path."""
    return f"/__folder_{folder.encode(errors='replace').hex()}__"


def _from_folder(folder: str, text: str) -> str:
    def relative(found: re.Match[str]) -> str:
        place = bytes.fromhex(found[1]).decode(errors="replace")
        path = posixpath.relpath(f"/{place}{found[2] or ''}", f"/{folder}")
        if not re.fullmatch(r"[\w./-]+", path):
            return UNKNOWN
        return (path if path.split("/")[0] in (".", "..") else f"./{path}") + "/" * found[0].endswith("/")

    return _ANCHOR.sub(relative, text)


def unquote(word: str) -> str:
    if not re.search(r"""['"\\]""", word):
        return word
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def is_unknown(word: str) -> bool:
    """Whether the word holds a shell expansion or a masked secret, so that its value is not known."""
    return bool(_EXPANSION.search(_SINGLE_QUOTED.sub(r"\1", word)) or MASKS.search(word)) or UNKNOWN in word


def options(argv: Sequence[str], *names: str) -> list[str]:
    """The values of an option, given as `--name value` or `--name=value`."""
    apart = [value for name, value in pairwise(argv) if name in names]
    return apart + [word.partition("=")[2] for word in argv if "=" in word and word.partition("=")[0] in names]


def skip_options(argv: Sequence[str], start: int, with_value: re.Pattern[str]) -> int:
    """The index of the first word from `start` that is neither an option nor an option's value."""
    while start < len(argv) and argv[start].startswith("-"):
        start += 2 if with_value.fullmatch(argv[start]) else 1
    return start


def portable(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that mean the same on a contributor's machine as in CI."""
    values = {name: _HEAP_SIZE.sub("", value).strip() for name, value in env.items()}
    if entries := values.get("PYTHONPATH"):
        values["PYTHONPATH"] = _EARLIER_PATH.sub("", entries).strip(":")
    return {name: value for name, value in values.items() if _is_portable(name, value)}


def secret_among(texts: Iterable[str]) -> str | None:
    """The name of a secret variable that one of the texts expands, or None."""
    return next(filter(SECRET_NAME.search, re.findall(r"\$\{?(\w+)", " ".join(texts))), None)


def for_a_linter(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in portable(env).items() if _READ_BY_LINTERS.fullmatch(name)}


def _is_portable(name: str, value: str) -> bool:
    is_literal = value and value.isprintable() and "$" not in value and not is_unknown(value)
    if not (is_literal and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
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
