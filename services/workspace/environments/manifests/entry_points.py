"""A Python project's entry points, which its installed metadata has only as they were when it was built."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wakeline.services.workspace.environments.manifests.packages import MISREADINGS, significant_lines
from wakeline.services.workspace.inside.virtualenv import Groups, read_groups
from wakeline.services.workspace.sides.sections import value_at


@dataclass(frozen=True)
class EntryPoints:
    project: str | None
    groups: Groups
    computed: str = ""
    """What declares them, where only a build can say what that comes to."""


def of_pyproject(table: Any, project: str | None) -> EntryPoints | None:
    groups: Groups = {}
    for key in ("project.entry-points", "tool.poetry.plugins"):
        groups |= value_at(table, key) or {}
    for group, keys in {"console": "project.scripts tool.poetry.scripts", "gui": "project.gui-scripts"}.items():
        scripts = {name: each for key in keys.split() for name, each in (value_at(table, key) or {}).items()}
        groups |= {f"{group}_scripts": scripts} if scripts else {}
    if not all(isinstance(each, str) for points in groups.values() for each in points.values()):
        return EntryPoints(project, {}, str(groups))
    return EntryPoints(project, groups) if groups else None


def of_setup(given: Any, project: str | None) -> EntryPoints | None:
    """`given` is what setuptools takes as `entry_points`, or the code that makes it."""
    if not given:
        return None
    try:
        value = ast.literal_eval(given) if isinstance(given, ast.AST) else given
        if isinstance(value, Mapping):
            lists = {group: [each] if isinstance(each, str) else each for group, each in value.items()}
            value = "\n".join(line for group, lines in lists.items() for line in (f"[{group}]", *lines))
        return EntryPoints(project, read_groups("\n".join(significant_lines(value))))
    except MISREADINGS:
        return EntryPoints(project, {}, ast.unparse(given) if isinstance(given, ast.AST) else str(given))


def change(before: EntryPoints | None, after: EntryPoints | None) -> EntryPoints | None:
    """What to lay over the installed ones, if they differ. One that is gone has an empty value."""
    project = next((each.project for each in (before, after) if each), None)
    old, new = (each or EntryPoints(project, {}) for each in (before, after))
    if (old.groups, old.computed) == (new.groups, new.computed):
        return None
    gone = {group: dict.fromkeys(points, "") for group, points in old.groups.items()}
    groups = {group: gone.get(group, {}) | new.groups.get(group, {}) for group in sorted({*gone, *new.groups})}
    return EntryPoints(project, groups, old.computed or new.computed)
