"""What a change does to the dependencies that its manifests declare."""

import posixpath
import re
from typing import Any

from wakeline.services.workspace.sides.sections import JSON, TOML, Notation, set_at, value_at

_TABLES: dict[str, tuple[Notation, str]] = {
    "package.json": (JSON, "dependencies devDependencies"),
    "Cargo.toml": (TOML, "dependencies dev-dependencies build-dependencies workspace.dependencies"),
    "pyproject.toml": (
        TOML,
        "project.dependencies project.optional-dependencies dependency-groups tool.poetry.group "
        "tool.poetry.dependencies",
    ),
}
_REQUIREMENTS = re.compile(r"(^|/)(requirements/[^/]*|[^/]*requirements[^/]*)\.(txt|in)$")
_LISTS = re.compile(rf"{_REQUIREMENTS.pattern}|(^|/)(go\.mod|Gemfile)$")
LOCKS = re.compile(r"(^|/)([^/]*\.lockb?|[^/]*-lock\.(json|yaml)|pylock[^/]*\.toml|go\.sum|vendor/modules\.txt)$")
_NAME = re.compile(r"""^\s*(?:require\s+|gem\s+["'])?([A-Za-z0-9][\w./-]*)""")


def with_added(path: str, old: str, new: str) -> str:
    """`old`, with the dependencies that only `new` has. One that is merely at another version is part of the code."""
    if _LISTS.search(path):
        added = _new_names(old.splitlines(), new.splitlines())
        if added and not _REQUIREMENTS.search(path):
            return new
        return "\n".join([old, *added, ""]) if added else old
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
        found = _NAME.match(str(entry))
        return found[1].lower().replace("_", "-") if found else None

    known = {None, *map(name, old)}
    return [entry for entry in new if name(entry) not in known]


def declares(path: str) -> bool:
    return posixpath.basename(path) in _TABLES or bool(_LISTS.search(path))
