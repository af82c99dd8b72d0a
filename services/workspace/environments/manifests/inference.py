"""The set-up of a project that names none: what to install where a tree declares other dependencies than the base."""

import json
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name

from wakeline.contracts.base import digest_of
from wakeline.contracts.settings import Commands
from wakeline.services.workspace.checks.parts import programs_by_folder
from wakeline.services.workspace.environments.manifests.ecosystem import (
    MISREADINGS,
    Ecosystem,
    Package,
    Recipe,
    folders_above,
    picked,
    refusal,
    text_of,
)
from wakeline.services.workspace.environments.manifests.node import NODE
from wakeline.services.workspace.environments.manifests.other_tools import BUNDLER, CARGO, GO, GRADLE, MAVEN
from wakeline.services.workspace.environments.manifests.python import PYTHON
from wakeline.services.workspace.git.tree_files import Version

ECOSYSTEMS = (PYTHON, NODE, CARGO, GO, BUNDLER, MAVEN, GRADLE)
_CD = re.compile(r"""\bcd\s+(?:'([^']+)'|"([^"]+)"|([^\s;&|)'"]+))""")
_ASIDE = re.compile(
    r"(?i)(^|/)_*(docs?|website|examples?|samples?|demos?|bench(es|marks?)?|fuzz|templates?|fixtures?|test_?data"
    r"|tests?|spec|vendor|third_party|node_modules|\.[^/]+)_*(/|$)"
)


@dataclass(frozen=True)
class Install:
    folder: str
    checked_from: str
    """The folder in which this one's checks start."""
    recipe: Recipe
    changed: tuple[str, ...]
    """The manifests and lock files whose declarations differ."""
    digest: str
    """The same for every tree that declares the same."""


def is_manifest(path: str) -> bool:
    return any(each.reader(path) for each in ECOSYSTEMS)


def infer(changed: Collection[str], base: Version, tree: Version, commands: Commands, here: str) -> list[Install]:
    """`changed` are the paths at which the two differ, and `here` is the working directory."""
    checks = [
        (_from(here, folder), program)
        for command in (commands.test, commands.lint)
        for folder, program in programs_by_folder(command or "")
    ]
    # A command that is no plain chain can still enter a folder.
    entered = ("".join(each) for each in _CD.findall(f"{commands.test} {commands.lint}"))
    checked = {here, *(folder for folder, _ in checks), *(_from(here, folder) for folder in entered)}
    installs = [install for path in sorted(changed) if (install := _refusing_old_lock(path, base, tree, here))]
    for ecosystem in ECOSYSTEMS:
        for package in _packages(ecosystem, changed, base, tree):
            start = next((each for each in (package.folder, *folders_above(package.folder)) if each in checked), here)
            is_aside = _ASIDE.search(package.folder.removeprefix(start))
            is_unused = package.folder != start and not _is_reached(ecosystem, package.folder, tree, checks)
            if not (is_aside or is_unused) and (recipe := ecosystem.recipe(package)):
                names = [name for name in {*package.before, *package.after} if _differs(package, name)]
                paths = tuple(sorted(posixpath.join(package.folder, name) for name in names))
                told = json.dumps([package.folder, start, recipe, package.after], sort_keys=True, default=_as_data)
                installs.append(Install(package.folder, start, recipe, paths, digest_of(told.encode())))
    return installs


def _from(here: str, folder: str) -> str:
    return posixpath.normpath(f"/{here}/{folder}").lstrip("/")


def _refusing_old_lock(manifest: str, base: Version, tree: Version, here: str) -> Install | None:
    if _ASIDE.search(manifest.removeprefix(here)) or (lock := lock_left_behind(manifest, base, tree)) is None:
        return None
    recipe = Recipe(refusal(f"{manifest} has a new version, and {lock} still has the old one. Update it."), "true")
    return Install(posixpath.dirname(manifest), here, recipe, (manifest,), digest_of(recipe.strict.encode()))


def _is_reached(ecosystem: Ecosystem, folder: str, tree: Version, checks: Sequence[tuple[str, str]]) -> bool:
    """By a check that names it or starts in it, by another manifest, or by a check that may load it from afar."""
    is_named = any(posixpath.relpath(f"/{folder}", f"/{start}") in program for start, program in checks)
    if not checks or is_named or any(folder in (start, *folders_above(start)) for start, _ in checks):
        return True
    above = [program for start, program in checks if start in folders_above(folder)]
    if above and not (ecosystem.bounded_runner and any(re.search(ecosystem.bounded_runner, each) for each in above)):
        return True
    if ecosystem in (PYTHON, NODE) and any(_may_run(ecosystem, start, tree) for start in {each for each, _ in checks}):
        # Their code can import a neighbour that no manifest names, and would get its old dependencies.
        return True
    others = (path for path in tree.paths if ecosystem.reader(path) and not path.startswith(f"{folder}/"))
    return any(posixpath.basename(folder) in text_of(tree, path) for path in others)


def _may_run(ecosystem: Ecosystem, start: str, tree: Version) -> bool:
    """False for a folder whose manifests are all of other languages."""
    manifests = [path for path in tree.paths if posixpath.dirname(path) == start and is_manifest(path)]
    return not manifests or any(map(ecosystem.reader, manifests))


def _differs(package: Package, name: str) -> bool:
    return package.before.get(name) != package.after.get(name)


def _as_data(value: Any) -> Any:
    return getattr(value, "__dict__", None) or str(value)


def _packages(ecosystem: Ecosystem, changed: Collection[str], base: Version, tree: Version) -> Iterator[Package]:
    differing = (path for path in changed if ecosystem.declared(path, base) != ecosystem.declared(path, tree))
    for folder in sorted({ecosystem.home(path, tree) for path in differing}):
        yield Package(folder, _declared(ecosystem, folder, base), _declared(ecosystem, folder, tree), tree)


def _declared(ecosystem: Ecosystem, folder: str, tree: Version) -> dict[str, Any]:
    start = f"{folder}/" if folder else ""
    own = (path for path in tree.paths if path.startswith(start) and ecosystem.reader(path))
    found = {path: ecosystem.declared(path, tree) for path in own if ecosystem.home(path, tree) == folder}
    return {path.removeprefix(start): declared for path, declared in found.items() if declared}


_LOCKS = {"Cargo.toml": "Cargo.lock", "pyproject.toml": "uv.lock"}


def lock_left_behind(manifest: str, base: Version, tree: Version) -> str | None:
    """The lock file that still has the version which this manifest had in the base, and not its new one."""
    if (name := _LOCKS.get(posixpath.basename(manifest))) is None or manifest not in base.paths:
        return None
    places = (posixpath.join(folder, name) for folder in folders_above(manifest))
    if manifest not in tree.paths or (lock := next((each for each in places if each in tree.paths), None)) is None:
        return None
    with suppress(*MISREADINGS):
        (_, old), (package, new) = (_name_and_version(text_of(each, manifest)) for each in (base, tree))
        entries = tomllib.loads(text_of(tree, lock))["package"]
        own = (each for each in entries if "registry" not in str(each.get("source")))
        locked = {each.get("version") for each in own if package in (None, canonicalize_name(each["name"]))}
        return lock if old and new and old in locked and new not in locked else None
    return None


def _name_and_version(text: str) -> tuple[str | None, str | None]:
    """No name, for the version that a workspace's members share."""
    for table in picked(tomllib.loads(text), "project package workspace.package").values():
        if isinstance(version := table.get("version"), str):
            return canonicalize_name(table["name"]) if "name" in table else None, version
    return None, None
