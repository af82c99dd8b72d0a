"""What a path says about a file: its language, and whether it is a test. `workspace/split` also reads content."""

import posixpath
import re
from collections.abc import Sized
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The code parser's process imports this module, and would take three times as long to start.
    from wakeline.contracts.model.session import Session

LARGE_TREE = 10_000
LANGUAGES = {
    suffix: language
    for language, suffixes in {
        "Python": ".py",
        "JavaScript": ".js .jsx .mjs .cjs .ts .tsx .mts .cts",
        "Go": ".go",
        "Rust": ".rs",
        "Java": ".java",
        "C": ".c .h",
        "C++": ".cc .cpp .cxx .hh .hpp .hxx",
        "C#": ".cs",
        "Ruby": ".rb",
        "PHP": ".php",
        "shell": ".sh .bash",
        "other": ".kt .scala .swift .dart .ex .erl .hs .ml .lua .pl .r .jl .zig .pyx .f90 .vue .svelte .clj .m",
    }.items()
    for suffix in suffixes.split()
}
IN_A_NAME = r"(?:[\w.-]|\[\[[\w.-]+\]\]|\[[\w.-]+\]|\([\w.-]+\)(?=/))"
"""A character of a file's or a folder's name, or a part in brackets, as in `app/[locale]/(shop)/page.tsx`."""
PATH_IN_TEXT = re.compile(rf"(?:{IN_A_NAME}|/)*(?<=[\w\]])\.[A-Za-z]\w*")
_TEST_FILE = re.compile(
    r"(^|/)(test[_-][^/]*|tests?\.\w+|test(Util|Helper|util|helper)s?\.\w+|conftest\.py|[^/]*\.(snap|ambr|golden|bats)"
    r"|[^/]*([._-](tests?|spec|test-d|cy)|\.(fixture|mock)s?)\.\w+|[^/]*[a-z0-9]Tests?\.(java|kt|cs|php|swift))$"
)
_TEST_FOLDER = re.compile(
    r"(^|/)([Tt]ests|__(test|mock|snapshot|fixture)s?__|test[_-]?([Dd]ata|[Uu]tils?|[Hh]elpers?|[Ff]ixtures|[Ss]upport)"
    r"|(integration|unit)[_-]tests|src/test)/|^testing/"
)
_OFTEN_OF_TESTS = r"([Tt]est|specs?|e2e|fixtures|mocks|golden|snapshots)/"
_TEST_DATA = re.compile(r"(^|/)(_*fixtures?_*|test[-_]?data|tests?/(data|resources))/")
_TEST_CASES = {
    "Python": r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$",
    "Go": r"_test\.go$",
    "Ruby": r"(_spec|_test|/test_\w+)\.rb$",
    None: r"(^|/)(tests?|(test_[^/]*|[^/]*([._](test|spec)|Tests?)|tests?)"
    r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|php|cs|sh))$",
}
_RUNNER_SETTINGS = re.compile(
    r"(^|/)(\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc|(site|user)customize\.py|\.npmrc|\.rspec"
    r"|(jest|vitest|vite|karma|playwright|cypress|ava)[.\w-]*\.(conf|config|setup|workspace)\.\w+|setup[Tt]ests?\.\w+"
    r"|\.(mocharc|nycrc|c8rc|taprc)[.\w]*|phpunit\.xml[.\w]*|\.cargo/config(\.toml)?|nextest\.toml|\.mvn/\w+\.config"
    r"|[Jj]ustfile|Rakefile|Taskfile\.ya?ml|[^/]*\.(dist|egg)-info/entry_points\.txt)$"
    r"|(^|/)((site|user)customize|node_modules/\.bin)/|^(src/)?(pytest|unittest)\.py$|^(pytest|unittest)/[^/]*\.py$"
)
_VENDORED = re.compile(r"(^|/)(node_modules|_?vendor(ed)?|(third|3rd)[_-]?party|testdata|site-packages|\.venv|\.tox)/")
_DOCUMENTATION = re.compile(
    r"(?i)\.(md|mdx|markdown|rst|adoc)$|(^|/)docs?/.*\.(txt|png|jpe?g|gif|svg|webp)$"
    r"|(^|/)(readme|license|licence|copying|notice|authors|contributors|change(s|log)|history|news|notes|todo)(\.txt)?$"
)


def is_test(path: str) -> bool:
    """Whether it belongs to the tests: a test, a helper, a fixture or a snapshot."""
    return is_surely_test(path) or bool(re.search(f"/{_OFTEN_OF_TESTS}", path))


def is_surely_test(path: str) -> bool:
    """Inside a package, a folder such as `snapshots` may as well be the product's."""
    return bool(_TEST_FILE.search(path) or _TEST_FOLDER.search(path) or re.match(_OFTEN_OF_TESTS, path))


def holds_test_cases(path: str, language: str | None = None) -> bool:
    """Whether that language's runners take it for tests by its name. Without a language, whether any runner may."""
    may_be = "est" in path or "spec" in path  # This is asked of every path of a tree, and the regex is slow.
    return may_be and bool(re.search(_TEST_CASES[language], path))


def is_test_data(path: str) -> bool:
    return bool(_TEST_DATA.search(path))


def is_runner_setting(path: str) -> bool:
    return bool(_RUNNER_SETTINGS.search(path))


def is_documentation(path: str) -> bool:
    return bool(_DOCUMENTATION.search(path))


def is_vendored(path: str) -> bool:
    return bool(_VENDORED.search(path))


def language_of(path: str) -> str | None:
    """None for a file that is not source."""
    return LANGUAGES.get(PurePosixPath(path).suffix.lower())


def is_large(files: Sized) -> bool:
    """Whether a tree has so many files that writing or parsing them all would keep an agent waiting for seconds."""
    return len(files) >= LARGE_TREE


def parent(path: str) -> str:
    """The folder of a path in a repository, whose root is the empty string."""
    return path.rpartition("/")[0]


def upwards(folder: str) -> list[str]:
    """The folder and each one above it, the nearest first, ending with the repository's root."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:length]) for length in range(len(parts), -1, -1)]


def relative_to(path: str, folder: str) -> str:
    """A path of the repository, as it is written in `folder`."""
    return posixpath.relpath(f"/{path}", f"/{folder}")


def matches(path: str, pattern: str) -> bool:
    """Brackets are a set of characters, or part of a name such as `app/[locale]`."""
    return fnmatchcase(path, pattern) or fnmatchcase(path, pattern.replace("[", "[[]"))


def covers(pattern: str, path: str) -> bool:
    """`*` also matches `/`, and a folder's name covers what is in it."""
    return matches(path, pattern.replace("**/", "*")) or path.startswith(pattern.rstrip("/") + "/")


@dataclass(frozen=True)
class PathClassifier:
    """Tells tests from code by their paths, as a project's `test_paths` has it."""

    patterns: tuple[str, ...] = ()
    folder: str = ""
    """What the patterns are relative to."""

    @classmethod
    def of(cls, session: "Session") -> "PathClassifier":
        """For paths from the repository's root."""
        return cls(session.commands.test_paths, session.start.repository.folder)

    def said_to_be_test(self, path: str) -> bool | None:
        """By the last pattern that covers it, where a leading `!` says that it is code."""
        within = relative_to(path, self.folder) if self.folder else path
        return next((each[0] != "!" for each in self.patterns[::-1] if covers(each.removeprefix("!"), within)), None)

    def is_test(self, path: str) -> bool:
        said = self.said_to_be_test(path)
        return is_test(path) if said is None else said


DEFAULT_CLASSIFIER = PathClassifier()
