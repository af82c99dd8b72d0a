"""What a change does to the dependencies that its manifests declare."""

import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from wakeline.services.workspace.environments.manifests import requirements
from wakeline.services.workspace.environments.manifests.packages import MISREADINGS
from wakeline.services.workspace.sides.sections import JSON, TOML, Notation, set_at, value_at

_TABLES: dict[str, tuple[Notation, str]] = {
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
"""For the files that cannot be mixed, and are taken whole if they name a new dependency."""
_REQUIREMENTS = re.compile(r"(^|/)(requirements/[^/]*|[^/]*requirements[^/]*)\.(txt|in)$")
LOCKS = re.compile(
    r"(^|/)([^/]*\.lock(b|file)?|[^/]*-lock\.(json|yaml)|pylock[^/]*\.toml|go\.sum|vendor/modules\.txt"
    r"|npm-shrinkwrap\.json|pnpm-workspace\.yaml|[^/]*\.versions\.toml)$"
)
"""With the catalogues, which give the versions of what a manifest names."""


def with_added(path: str, old: str, new: str) -> str:
    """`old`, with the dependencies that only `new` has. One that is merely at another version is part of the code."""
    if _REQUIREMENTS.search(path):
        added = _new_names(*(re.sub(r"\\\r?\n", " ", text).splitlines() for text in (old, new)))
        return "\n".join([old, *added, ""]) if added else old
    if names := _names_in(path):
        with suppress(*MISREADINGS):
            return new if set(names(new)) - set(names(old)) else old
    if (name := posixpath.basename(path)) not in _TABLES:
        return old
    notation, keys = _TABLES[name]
    try:
        table, theirs = notation.load(old), notation.load(new)
    except ValueError:
        return old
    for key in keys.split():
        set_at(table, key, _joined(value_at(table, key), value_at(theirs, key)))
    return old if table == notation.load(old) else notation.dump(table)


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
