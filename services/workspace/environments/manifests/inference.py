"""Infers the set-up for a project that names none: an install wherever a tree's dependencies differ from the base's."""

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
from wakeline.contracts.project_commands import Commands
from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.checks.parts import programs_by_folder
from wakeline.services.workspace.environments.manifests.ecosystem import (
    PARSE_ERRORS,
    Ecosystem,
    Installer,
    PackageChange,
    failing_command,
    picked,
    text_of,
)
from wakeline.services.workspace.environments.manifests.node import NODE
from wakeline.services.workspace.environments.manifests.other_tools import BUNDLER, CARGO, GO, GRADLE, MAVEN
from wakeline.services.workspace.environments.manifests.python import PYTHON
from wakeline.services.workspace.git.tree_files import TreeReader

ECOSYSTEMS = (PYTHON, NODE, CARGO, GO, BUNDLER, MAVEN, GRADLE)
_LOCKS = {"Cargo.toml": "Cargo.lock", "pyproject.toml": "uv.lock"}
_CD = re.compile(r"""\bcd\s+(?:'([^']+)'|"([^"]+)"|([^\s;&|)'"]+))""")
_NOT_INSTALLED = re.compile(
    r"(?i)(^|/)_*(docs?|website|examples?|samples?|demos?|bench(es|marks?)?|fuzz|templates?|fixtures?|test_?data"
    r"|tests?|spec|vendor|third_party|node_modules|\.[^/]+)_*(/|$)"
)


@dataclass(frozen=True)
class Install:
    folder: str
    checked_from: str
    """The folder in which the checks that use this install start."""
    installer: Installer
    changed: tuple[str, ...]
    """The manifests and lock files whose declarations differ."""
    digest: str
    """A cache key that is equal for all trees that declare the same dependencies."""


def is_manifest(path: str) -> bool:
    return any(each.reader(path) for each in ECOSYSTEMS)


def infer(changed: Collection[str], base: TreeReader, tree: TreeReader, commands: Commands, here: str) -> list[Install]:
    """`changed` are the paths at which `base` and `tree` differ, and `here` is the session's working folder."""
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
            start = next((each for each in upwards(package.folder) if each in checked), here)
            is_aside = _NOT_INSTALLED.search(package.folder.removeprefix(start))
            is_unused = package.folder != start and not _is_reached(ecosystem, package.folder, tree, checks)
            if not (is_aside or is_unused) and (installer := ecosystem.installer(package)):
                names = {*package.changed, *(package.before.keys() - package.after.keys())}
                paths = tuple(sorted(posixpath.join(package.folder, name) for name in names))
                fields = json.dumps([package.folder, start, installer, package.after], sort_keys=True, default=_as_data)
                installs.append(Install(package.folder, start, installer, paths, digest_of(fields.encode())))
    return installs


def _from(here: str, folder: str) -> str:
    return posixpath.normpath(f"/{here}/{folder}").lstrip("/")


def _refusing_old_lock(manifest: str, base: TreeReader, tree: TreeReader, here: str) -> Install | None:
    if _NOT_INSTALLED.search(manifest.removeprefix(here)) or (lock := stale_lock_file(manifest, base, tree)) is None:
        return None
    why = f"{manifest} has a new version, and {lock} still has the old one. Update it."
    installer = Installer(failing_command(why), "true")
    return Install(posixpath.dirname(manifest), here, installer, (manifest,), digest_of(installer.strict.encode()))


def _is_reached(ecosystem: Ecosystem, folder: str, tree: TreeReader, checks: Sequence[tuple[str, str]]) -> bool:
    """Whether the checks may use this package: one names it, starts in it or may import it, or a manifest names it."""
    is_named = any(posixpath.relpath(f"/{folder}", f"/{start}") in program for start, program in checks)
    if not checks or is_named or any(folder in upwards(start) for start, _ in checks):
        return True
    above = [program for start, program in checks if start in upwards(parent(folder))]
    if above and not (ecosystem.bounded_runner and any(re.search(ecosystem.bounded_runner, each) for each in above)):
        return True
    if ecosystem in (PYTHON, NODE) and any(_may_run(ecosystem, start, tree) for start in {each for each, _ in checks}):
        # Their code can import another package that no manifest names, and would get its old dependencies.
        return True
    others = (path for path in tree.paths if ecosystem.reader(path) and not path.startswith(f"{folder}/"))
    return any(posixpath.basename(folder) in text_of(tree, path) for path in others)


def _may_run(ecosystem: Ecosystem, start: str, tree: TreeReader) -> bool:
    """Whether checks in the folder `start` may run this language. False if all its manifests are of other languages."""
    manifests = [path for path in tree.paths if posixpath.dirname(path) == start and is_manifest(path)]
    return not manifests or any(map(ecosystem.reader, manifests))


def _as_data(value: Any) -> Any:
    return getattr(value, "__dict__", None) or str(value)


def _packages(
    ecosystem: Ecosystem, changed: Collection[str], base: TreeReader, tree: TreeReader
) -> Iterator[PackageChange]:
    differing = (path for path in changed if ecosystem.declared(path, base) != ecosystem.declared(path, tree))
    for folder in sorted({ecosystem.install_root(path, tree) for path in differing}):
        yield PackageChange(folder, _declared(ecosystem, folder, base), _declared(ecosystem, folder, tree), tree)


def _declared(ecosystem: Ecosystem, folder: str, tree: TreeReader) -> dict[str, Any]:
    start = f"{folder}/" if folder else ""
    own = (path for path in tree.paths if path.startswith(start) and ecosystem.reader(path))
    found = {path: ecosystem.declared(path, tree) for path in own if ecosystem.install_root(path, tree) == folder}
    return {path.removeprefix(start): declared for path, declared in found.items() if declared}


def stale_lock_file(manifest: str, base: TreeReader, tree: TreeReader) -> str | None:
    """The path of the lock file, if the manifest's own version changed and the lock file still has the old one."""
    if (name := _LOCKS.get(posixpath.basename(manifest))) is None or manifest not in base.paths:
        return None
    places = (posixpath.join(folder, name) for folder in upwards(parent(manifest)))
    if manifest not in tree.paths or (lock := next((each for each in places if each in tree.paths), None)) is None:
        return None
    with suppress(*PARSE_ERRORS):
        (_, old), (package, new) = (_name_and_version(text_of(each, manifest)) for each in (base, tree))
        entries = tomllib.loads(text_of(tree, lock))["package"]
        own = (each for each in entries if "registry" not in str(each.get("source")))
        locked = {each.get("version") for each in own if package in (None, canonicalize_name(each["name"]))}
        return lock if old and new and old in locked and new not in locked else None
    return None


def _name_and_version(text: str) -> tuple[str | None, str | None]:
    """The name is None where the version is one that a workspace's members share."""
    for table in picked(tomllib.loads(text), "project package workspace.package").values():
        if isinstance(version := table.get("version"), str):
            return canonicalize_name(table["name"]) if "name" in table else None, version
    return None, None
