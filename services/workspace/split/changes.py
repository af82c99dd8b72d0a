"""Sorts a change's files into code and tests, and mixes the old and new versions of files that hold both."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from wakeline.contracts.project_commands import Commands
from wakeline.services.kit.manifests import value_at
from wakeline.services.kit.paths import language_of
from wakeline.services.workspace.environments.manifests import requirements
from wakeline.services.workspace.environments.manifests.ecosystem import PARSE_ERRORS
from wakeline.services.workspace.git.tree_files import TreeReader, as_bytes, as_text
from wakeline.services.workspace.split.classifier import test_side
from wakeline.services.workspace.split.mixed_files import JSON, TOML, FileFormat, set_at, splitter_for

_MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod", "pom.xml", "build.gradle")
_BESIDE_A_PACKAGE = re.compile(r"(docs?|examples?|samples?|demos?|scripts|bench(es|marks?)?|tools|ci|hack|\.[^/]+)/")
_NEVER_LOADED = re.compile(r"(^|/)(setup\.py|build\.rs|[^/]*\.config\.\w+|\.[^/]*|[^/]*\.d\.[cm]?ts)$")
_TABLES: dict[str, tuple[FileFormat, str]] = {
    "package.json": (JSON, "dependencies devDependencies optionalDependencies peerDependencies"),
    "Cargo.toml": (TOML, "dependencies dev-dependencies build-dependencies workspace.dependencies target"),
    "Pipfile": (TOML, "packages dev-packages"),
    "pyproject.toml": (
        TOML,
        "project.dependencies project.optional-dependencies dependency-groups tool.poetry.group "
        "tool.poetry.dependencies tool.poetry.dev-dependencies tool.pdm.dev-dependencies tool.uv.dev-dependencies "
        "tool.uv.sources",
    ),
}
_NAMES_IN: dict[str, Callable[[str], Iterable[str]]] = {
    r"go\.mod": re.compile(r"([\w./-]+) v\d").findall,
    r"Gemfile|[^/]*\.gemspec": re.compile(r"""(?:\bgem|_dependency)[ (]+(?:["']|%q<)([\w.-]+)""").findall,
    r"pom\.xml": re.compile(r"(?s)<dependency>.*?<artifactId>(.*?)<").findall,
    r"[^/]*\.gradle(\.kts)?": re.compile(r"""(?<=["'])[\w.-]+:[\w.-]+|\blibs\.[\w.]+""").findall,
    r"setup\.cfg": lambda text: requirements.setup_cfg(text).names,
    r"setup\.py": lambda text: requirements.setup_py(text).names,
}
"""Finds the dependencies in files that cannot be mixed. Such a file is taken whole if it names a new one."""
_REQUIREMENTS = re.compile(r"(^|/)(requirements/[^/]*|[^/]*requirements[^/]*)\.(txt|in)$")
LOCKS = re.compile(
    r"(^|/)([^/]*\.lock(b|file)?|[^/]*-lock\.(json|yaml)|pylock[^/]*\.toml|go\.sum|vendor/modules\.txt"
    r"|npm-shrinkwrap\.json|pnpm-workspace\.yaml|[^/]*\.versions\.toml)$"
)
"""Lock files, and the version catalogues that manifests refer to."""


@dataclass
class ChangeSides:
    tests: set[str]
    """The changed files that are wholly on the test side."""
    in_doubt: set[str]
    """The files in `tests` that could be the product's. The old tests are tried with their new versions too."""
    code: set[str] = field(default_factory=set)
    """The files whose code changed, whether or not they hold tests too."""
    with_old_tests: dict[str, bytes] = field(default_factory=dict)
    """For each file in which both code and tests changed, its new code with its old tests."""
    with_new_tests: dict[str, bytes] = field(default_factory=dict)
    """For the same files, the old code with the new tests."""
    with_new_dependencies: dict[str, bytes] = field(default_factory=dict)
    """The manifests and lock files that the old code needs in order to run the new tests."""


def split(
    changed: Collection[str], before: TreeReader, after: TreeReader, commands: Commands, folder: str
) -> ChangeSides:
    sure, likely = test_side(changed, before, after, commands, folder)
    sides = ChangeSides(sure | likely, likely)
    for path in sorted(set(changed) - sides.tests):
        _divide(sides, path, before, after)
    for path in sorted(sides.code):
        if path in after.paths and declares(path):
            old = as_text(sides.with_new_tests.get(path) or before.read(path))
            if (joined := with_added(path, old, as_text(after.read(path)))) != old:
                sides.with_new_dependencies[path] = as_bytes(joined)
    if sides.with_new_dependencies:
        locks = (path for path in sides.code if LOCKS.search(path) and path in after.paths)
        sides.with_new_dependencies |= {path: after.read(path) for path in locks}
    return sides


def _divide(sides: ChangeSides, path: str, before: TreeReader, after: TreeReader) -> None:
    kind = splitter_for(path) if path in after.paths else None
    old, new = (as_text(tree.read(path)) if kind else "" for tree in (before, after))
    try:
        if kind is None or kind.test_part(old) == kind.test_part(new):
            sides.code.add(path)
        elif path in before.paths and _lines(path, kind.mix(new, old)) == _lines(path, kind.mix(old, old)):
            sides.tests.add(path)
        else:
            old_tests, new_tests = kind.mix(new, old), kind.mix(old, new)
            sides.code.add(path)
            sides.with_old_tests[path] = as_bytes(old_tests)
            # Tests in a source file that is new have nothing to be put into.
            if path in before.paths or not language_of(path):
                sides.with_new_tests[path] = as_bytes(new_tests)
    except (ValueError, RecursionError):
        sides.tests.add(path)  # It may hold anything, so the old tests do not run with it.


def _lines(path: str, text: str) -> list[str]:
    """The non-blank lines, without the white space that moving a test leaves. Indentation is ignored only in Rust."""
    return [line.strip() if path.endswith(".rs") else line.rstrip() for line in text.split("\n") if line.strip()]


def packages(sides: ChangeSides, after: TreeReader) -> Mapping[str, list[str]]:
    """The changed source that a suite could load, by the name of its package."""
    found: dict[str, list[str]] = defaultdict(list)
    for path in sorted(sides.code):
        if (language := language_of(path)) and path in after.paths and not _NEVER_LOADED.search(path):
            place = posixpath.dirname(path)
            while place and not any(f"{place}/{name}" in after.paths for name in _MANIFESTS):
                place = posixpath.dirname(place)
            family = {"C++": "C", "other": posixpath.splitext(path)[1]}.get(language, language)
            if not (_BESIDE_A_PACKAGE.match(path) or _BESIDE_A_PACKAGE.match(path.removeprefix(f"{place}/"))):
                found[f"{place or 'the top folder'} ({family})"].append(path)
    return found


def with_added(path: str, old: str, new: str) -> str:
    """`old`, plus the dependencies that only `new` has. A changed version counts as code, so it is not taken over."""
    if _REQUIREMENTS.search(path):
        added = _new_names(*(re.sub(r"\\\r?\n", " ", text).splitlines() for text in (old, new)))
        return "\n".join([old, *added, ""]) if added else old
    if names := _names_in(path):
        with suppress(*PARSE_ERRORS):
            return new if set(names(new)) - set(names(old)) else old
    if (name := posixpath.basename(path)) not in _TABLES:
        return old
    file_format, keys = _TABLES[name]
    try:
        table, theirs = file_format.load(old), file_format.load(new)
    except ValueError:
        return old
    for key in keys.split():
        set_at(table, key, _joined(value_at(table, key), value_at(theirs, key)))
    return old if table == file_format.load(old) else file_format.dump(table)


def _joined(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _joined(old.get(name), value) for name, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [*old, *_new_names(old, new)]
    return new if old is None else old


def _new_names(old: list[Any], new: list[Any]) -> list[Any]:
    def name(entry: Any) -> str | None:
        return requirements.name_of(str(entry).strip())

    known = {None, *map(name, old)}
    return [entry for entry in new if name(entry) not in known]


def _names_in(path: str) -> Callable[[str], Iterable[str]] | None:
    return next((names for each, names in _NAMES_IN.items() if re.fullmatch(each, posixpath.basename(path))), None)


def declares(path: str) -> bool:
    return posixpath.basename(path) in _TABLES or bool(_REQUIREMENTS.search(path) or _names_in(path))
