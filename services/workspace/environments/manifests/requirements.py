"""What Python's many kinds of manifest and lock file declare."""

import ast
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from wakeline.services.kit.manifests import load_ini, value_at
from wakeline.services.workspace.environments.manifests.ecosystem import PARSE_ERRORS, picked, significant_lines
from wakeline.services.workspace.inside.virtualenv import Groups, read_groups

MAIN = "main:"
_OTHER_DECLARATIONS = (
    "tool.uv.sources tool.uv.workspace tool.uv.override-dependencies tool.uv.constraint-dependencies "
    "tool.poetry.dependencies tool.poetry.dev-dependencies tool.poetry.group tool.poetry.extras"
)


@dataclass(frozen=True)
class EntryPoints:
    project: str | None
    groups: Groups
    computed: str = ""
    """The source text that declares the entry points, if only a build can evaluate it."""


@dataclass(frozen=True)
class Declared:
    groups: Mapping[str, list[str]] = field(default_factory=dict)
    """Requirements as pip takes them, under `main:`, `extra:NAME`, `group:NAME` or `env:NAME`."""
    locked: Mapping[str, list[str]] = field(default_factory=dict)
    """A lock file's versions, by name."""
    rest: Any = None
    entry_points: EntryPoints | None = None

    def __bool__(self) -> bool:
        return any((*self.groups.values(), self.locked, self.rest, self.entry_points))

    @property
    def names(self) -> set[str]:
        return {*self.locked, *(name for each in self.groups.values() for name in map(name_of, each) if name)}


def name_of(requirement: str) -> str | None:
    found = re.match(r"([A-Za-z0-9][\w.-]*)\s*([\[(<>=!~;@ ]|$)", requirement)
    return re.sub(r"[-_.]+", "-", found[1]).lower() if found else None


def requirements_file(text: str) -> Declared:
    return Declared({MAIN: sorted(significant_lines(text.replace("\\\n", " ")))})


def pyproject(text: str) -> Declared:
    table = tomllib.loads(text)

    def under(key: str, kind: str) -> dict[str, Any]:
        return {f"{kind}:{name}": value for name, value in (value_at(table, key) or {}).items()}

    listed = [
        {MAIN: value_at(table, "project.dependencies"), "group:dev": value_at(table, "tool.uv.dev-dependencies")},
        under("project.optional-dependencies", "extra"),
        under("dependency-groups", "group"),
        under("tool.pdm.dev-dependencies", "group"),
        {MAIN: _from_poetry(value_at(table, "tool.poetry.dependencies"))},
        {"group:dev": _from_poetry(value_at(table, "tool.poetry.dev-dependencies"))},
        {name: _from_poetry(each.get("dependencies")) for name, each in under("tool.poetry.group", "group").items()},
        {f"env:{name}": _of_hatch(table, name) for name in ("default", "test", "hatch-test")},
    ]
    groups: dict[str, list[str]] = {}
    for name, entries in (pair for each in listed for pair in each.items() if pair[1]):
        groups[name] = [*groups.get(name, ()), *(entry for entry in entries if isinstance(entry, str))]
    own = name_of(value_at(table, "project.name") or "")
    points = _pyproject_entry_points(table, own or name_of(value_at(table, "tool.poetry.name") or ""))
    return Declared(_without_own_name(groups, own), rest=picked(table, _OTHER_DECLARATIONS), entry_points=points)


def _of_hatch(table: Any, name: str) -> list[str]:
    lists = picked(value_at(table, f"tool.hatch.envs.{name}"), "dependencies extra-dependencies")
    return [entry for each in lists.values() for entry in each]


def _without_own_name(groups: Mapping[str, list[str]], own: str | None) -> dict[str, list[str]]:
    """Expands `project[extra]` into that extra's requirements. pip would fetch a release of the project for it."""

    def expanded(entries: list[str], seen: frozenset[str]) -> Iterator[str]:
        for entry in entries:
            if own is None or name_of(entry) != own:
                yield entry
                continue
            for extra in set(re.findall(r"[\w.-]+", entry.partition("[")[2].partition("]")[0])) - seen:
                yield from expanded(groups.get(f"extra:{extra}", []), seen | {extra})

    return {name: sorted(set(expanded(entries, frozenset()))) for name, entries in groups.items()}


def _from_poetry(table: Any) -> list[str]:
    """Converts Poetry's table into pip's requirements. A range such as `^1.2` keeps only its lower bound."""
    found = []
    for name, wanted in (table or {}).items():
        version = re.fullmatch(r"(\^|~|>=|==)?\s*(\d[\w.]*)(,.*)?", wanted) if isinstance(wanted, str) else None
        if name != "python" and not (isinstance(wanted, dict) and wanted.keys() & {"path", "git", "url"}):
            found.append(f"{name}{'==' if version[1] in (None, '==') else '>='}{version[2]}" if version else name)
    return found


def setup_cfg(text: str) -> Declared:
    table = load_ini(text)
    extras = {f"extra:{name}": each for name, each in table.get("options.extras_require", {}).items()}
    listed = {MAIN: value_at(table, "options.install_requires") or "", **extras}
    groups = {name: significant_lines(each) for name, each in listed.items() if not each.strip().startswith("file:")}
    own = name_of(value_at(table, "metadata.name") or "")
    return Declared(
        _without_own_name(groups, own), entry_points=_setup_entry_points(table.get("options.entry_points"), own)
    )


def setup_py(text: str) -> Declared:
    """Reads only literal arguments. The file is never run."""
    nodes = list(ast.walk(ast.parse(text)))
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    given: dict[str | None, Any] = {}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg in ("name", "install_requires", "extras_require"):
            with suppress(ValueError):
                given.setdefault(node.arg, ast.literal_eval(assigned.get(ast.unparse(node.value), node.value)))
    extras = {f"extra:{name}": each for name, each in given.get("extras_require", {}).items() if ":" not in name}
    listed = {MAIN: given.get("install_requires", []), **extras}
    groups = {name: significant_lines(each) if isinstance(each, str) else list(each) for name, each in listed.items()}
    own = name_of(given.get("name", ""))
    points = next((node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "entry_points"), None)
    points = points and assigned.get(ast.unparse(points), points)
    return Declared(_without_own_name(groups, own), entry_points=_setup_entry_points(points, own))


def pipfile(text: str) -> Declared:
    return Declared(rest={key: value for key, value in tomllib.loads(text).items() if key.endswith("packages")})


def pipfile_lock(text: str) -> Declared:
    entries = [pair for key, section in json.loads(text).items() if key != "_meta" for pair in section.items()]
    return Declared(
        locked={name_of(name) or name: [each.get("version", "")[2:]] for name, each in entries}, rest=entries
    )


def toml_lock(text: str) -> Declared:
    """Reads a lock file of uv, Poetry or PDM, without the entries for the project itself."""
    entries = [
        entry
        for entry in tomllib.loads(text).get("package", ())
        if not entry.get("source", {}).keys() & {"editable", "virtual"}
    ]
    locked: dict[str, list[str]] = {}
    for entry in entries:
        locked.setdefault(name_of(entry["name"]) or "", []).append(entry.get("version", ""))
    return Declared(locked=locked, rest=entries)


def _pyproject_entry_points(table: Any, project: str | None) -> EntryPoints | None:
    groups: Groups = {}
    for key in ("project.entry-points", "tool.poetry.plugins"):
        groups |= value_at(table, key) or {}
    for group, keys in {"console": "project.scripts tool.poetry.scripts", "gui": "project.gui-scripts"}.items():
        scripts = {name: each for key in keys.split() for name, each in (value_at(table, key) or {}).items()}
        groups |= {f"{group}_scripts": scripts} if scripts else {}
    if not all(isinstance(each, str) for points in groups.values() for each in points.values()):
        return EntryPoints(project, {}, str(groups))
    return EntryPoints(project, groups) if groups else None


def _setup_entry_points(given: Any, project: str | None) -> EntryPoints | None:
    """`given` is the value of setuptools' `entry_points`, or the syntax tree of the expression that computes it."""
    if not given:
        return None
    try:
        value = ast.literal_eval(given) if isinstance(given, ast.AST) else given
        if isinstance(value, Mapping):
            lists = {group: [each] if isinstance(each, str) else each for group, each in value.items()}
            value = "\n".join(line for group, lines in lists.items() for line in (f"[{group}]", *lines))
        return EntryPoints(project, read_groups("\n".join(significant_lines(value))))
    except PARSE_ERRORS:
        return EntryPoints(project, {}, ast.unparse(given) if isinstance(given, ast.AST) else str(given))


def changed_entry_points(before: object, after: object) -> EntryPoints | None:
    """The entry points to write if two versions of a manifest differ in them. A removed one has an empty value."""
    versions = [each.entry_points if isinstance(each, Declared) else None for each in (before, after)]
    project = next((each.project for each in versions if each), None)
    old, new = (each or EntryPoints(project, {}) for each in versions)
    if (old.groups, old.computed) == (new.groups, new.computed):
        return None
    gone = {group: dict.fromkeys(points, "") for group, points in old.groups.items()}
    groups = {group: gone.get(group, {}) | new.groups.get(group, {}) for group in sorted({*gone, *new.groups})}
    return EntryPoints(project, groups, old.computed or new.computed)
