"""The install commands for uv, Poetry, PDM, Pipenv and pip, which run in a writable virtualenv.

The shell function `wakeline_pip` in those commands runs `inside/virtualenv.py`.
"""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from wakeline.services.workspace.environments.manifests import requirements
from wakeline.services.workspace.environments.manifests.ecosystem import (
    Ecosystem,
    Installer,
    PackageChange,
    Unreadable,
    failing_command,
    strings_at,
    text_of,
    workspace_of,
)
from wakeline.services.workspace.environments.manifests.requirements import (
    MAIN,
    Declared,
    changed_entry_points,
    name_of,
)
from wakeline.services.workspace.git.tree_files import TreeReader

_REQUIREMENT_FILES = r"requirements/[^/]*\.(txt|in)|[^/]*(requirements|constraints)[^/]*\.(txt|in)"
_LOCKS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile.lock": "pipenv"}
_NOT_FOR_CHECKS = re.compile(
    r"(?i)(?<![a-z])(docs?|documentation|rtd|examples?|bench[a-z]*|release|publish|build|min(imal|imum)?|lowest"
    r"|oldest|py\d+|win(dows)?|macos|gpu|cuda)(?![a-z])"
)
_ALWAYS = re.compile(r"(extra|group):(tests?|testing|dev)")
_INCLUDE = re.compile(r"(?:-[rc]\s*|--(?:requirement|constraint)[= ]\s*)(\S+)")
_FOLDER = re.compile(r"\.\.?(/[^\s;\[]*)?(?<!\.whl)(?<!\.gz)(?=[\s;\[]|$)")
_COPIED_FOLDER = re.compile(
    r"\{(?![^{}]*'(editable|develop)': True)[^{}]*'(path|directory)':|(?<!-e )\bfile:(?![^']*\.(whl|gz)')"
)
_NOT_FROM_AN_INDEX = re.compile(r"'(git|directory|path|file)'")
_NEVER_REMOVED = {"pip", "setuptools", "wheel"}


def _install_root(path: str, tree: TreeReader) -> str:
    def members(folder: str) -> list[str]:
        text = text_of(tree, posixpath.join(folder, "pyproject.toml"))
        excluded = strings_at(tomllib.loads, text, "tool.uv.workspace.exclude")
        return [*strings_at(tomllib.loads, text, "tool.uv.workspace.members"), *(f"!{each}" for each in excluded)]

    if re.search(rf"({_REQUIREMENT_FILES})$", path):
        return re.sub(r"((^|/)(requirements|tests?|\.?ci|\.github))+$", "", posixpath.dirname(path))
    return workspace_of(path, members)


def _installer(package: PackageChange) -> Installer | None:
    for name, declared in package.after.items():
        if isinstance(declared, Unreadable) and name in package.changed and name != "setup.py":
            refused = failing_command(f"{name} cannot be read: {declared.why}")
            return Installer(refused, refused)
    before, after = (
        {name: each for name, each in side.items() if isinstance(each, Declared)}
        for side in (package.before, package.after)
    )
    rest = [*_requirement_files(package, after), *_removal(package, before, after), *_entry_points(before, after)]
    before, after = (
        {name: needs for name, each in side.items() if (needs := replace(each, entry_points=None))}
        for side in (before, after)
    )
    strict, lenient = (
        " && ".join([*_from_project(package, before, after, is_strict=is_strict), *rest]) for is_strict in (True, False)
    )
    copies = any(_COPIED_FOLDER.search(str([each.groups, each.rest])) for each in after.values())
    return Installer(strict, lenient or "true", in_virtualenv=True, copies_sources=copies) if strict else None


def _entry_points(before: Mapping[str, Declared], after: Mapping[str, Declared]) -> Iterator[str]:
    """Writes changed entry points, if possible without a build, which needs an index. Removals go first."""
    for name in sorted({*before, *after}, key=lambda name: (bool(after.get(name, Declared()).entry_points), name)):
        if points := changed_entry_points(before.get(name), after.get(name)):
            if points.project and not points.computed:
                yield shlex.join(["wakeline_pip", "enter", points.project, json.dumps(points.groups)])
            else:
                yield shlex.join(["wakeline_pip", "install", "--no-deps", "-e", f"./{posixpath.dirname(name)}"])


def _is_requirement_file(name: str) -> bool:
    return name.endswith((".txt", ".in"))


def _from_project(
    package: PackageChange, before: Mapping[str, Declared], after: Mapping[str, Declared], *, is_strict: bool
) -> Iterator[str]:
    if all(_is_requirement_file(name) or before.get(name) == after.get(name) for name in {*before, *after}):
        return
    manifests = {name: each for name, each in after.items() if not _is_requirement_file(name)}
    added = [
        (group, entry)
        for name, declared in manifests.items()
        for group, entries in declared.groups.items()
        for entry in entries
        if entry not in before.get(name, Declared()).groups.get(group, ()) and not _NOT_FOR_CHECKS.search(group)
    ]
    # The others come along so that a new package cannot move one of them to a version that the project rules out.
    main = [entry for each in manifests.values() for entry in each.groups.get(MAIN, ())]
    wanted = sorted({*main, *(entry for _, entry in added)}) if added else []
    lock = next((name for name in _LOCKS if package.has(name)), None)
    by_pip = _by_pip(wanted, lock if is_strict else None, after.get(lock or "", Declared()))
    if (tool := _LOCKS[lock] if lock else _unlocked_tool(package)) is None:
        yield from [by_pip] if wanted else []
        return
    groups = {group for group, _ in added}
    groups |= {group for each in manifests.values() for group in each.groups if _ALWAYS.fullmatch(group)}
    has_new_member = any("/" in name and name not in before for name in manifests)
    own = _by_tool(tool, sorted(groups), is_frozen=is_strict and lock is not None, with_members=has_new_member)
    following = (
        _lock_update(before.get(lock, Declared()), after.get(lock, Declared())) if tool != "pipenv" and lock else []
    )
    otherwise = " && ".join([by_pip] * bool(wanted) + following)
    yield f"if command -v {tool} >/dev/null; then {own}; else {otherwise}; fi" if otherwise else own


def _lock_update(old: Declared, new: Declared) -> list[str]:
    """The pip command that moves installed packages to a changed lock file's versions. Empty if pip cannot do so."""
    entries = [entry for entry in new.rest or () if entry not in (old.rest or ())]
    if old == new or any(_NOT_FROM_AN_INDEX.search(str(entry.get("source"))) for entry in entries):
        return []
    pins = [f"{name}=={its[0]}" for name, its in new.locked.items() if len(its) == 1 and its != old.locked.get(name)]
    return [shlex.join(["wakeline_pip", "move", *pins])]


def _unlocked_tool(package: PackageChange) -> str | None:
    text = package.text("pyproject.toml")
    if re.search(r"(?m)^\[+tool\.uv\.(sources|workspace|index)\b", text):
        return "uv"
    return "poetry" if "[tool.poetry.dependencies]" in text else "pipenv" if package.has("Pipfile") else None


def _by_tool(tool: str, groups: list[str], *, is_frozen: bool, with_members: bool) -> str:
    def options(**flags: str) -> str:
        pairs = (group.partition(":") for group in groups)
        return "".join(f" {flags[kind]} {shlex.quote(name)}" for kind, _, name in pairs if kind in flags)

    if tool == "uv":
        flags = " --locked" * is_frozen + " --no-install-workspace" * (not with_members)
        place = 'UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" UV_PYTHON="$VIRTUAL_ENV/bin/python"'
        return f"{place} uv sync --inexact --all-packages{flags}{options(extra='--extra', group='--group')}"
    if tool == "poetry":
        install = f"poetry install --no-interaction --no-root{options(extra='--extras', group='--with')}"
        return install if is_frozen else f"poetry lock --no-interaction && {install}"
    if tool == "pdm":
        chosen = f"--no-self{options(extra='-G', group='-G')}"
        return f"pdm lock --check && pdm sync {chosen}" if is_frozen else f"pdm install {chosen}"
    return "pipenv verify && pipenv sync --dev" if is_frozen else "pipenv install --dev"


def _by_pip(wanted: list[str], lock: str | None, declared: Declared) -> str:
    """Installs with pip, pinned to the lock file's versions. It also stands in where the project's tool is missing."""
    names = sorted(filter(None, set(map(name_of, wanted)))) if lock else []
    if missing := [name for name in names if name not in declared.locked]:
        return failing_command(f"{lock} has no entry for {', '.join(missing)}")
    pins = [f"{name}=={declared.locked[name][0]}" for name in names if len(declared.locked[name]) == 1]
    unconditional = {name_of(entry) for entry in wanted if ";" not in entry}
    return f"wakeline_pip install {shlex.join([*wanted, *(pin for pin in pins if name_of(pin) in unconditional)])}"


def _requirement_files(package: PackageChange, after: Mapping[str, Declared]) -> Iterator[str]:
    """Installs each requirements file that has changed, or that includes one that has."""
    lines = {name: each.groups[MAIN] for name, each in after.items() if _is_requirement_file(name)}
    changed = set(package.changed)
    for name in sorted(lines):
        compiled, source = (f"{posixpath.splitext(name)[0]}.{suffix}" for suffix in ("txt", "in"))
        if _NOT_FOR_CHECKS.search(name) or "constraints" in name or (name == source and compiled in lines):
            continue
        reached = _included(name, lines)
        if changed & {*reached, source}:
            yield f"wakeline_pip install -r {shlex.quote(name)}"
            if source != name and source in lines:
                yield f"wakeline_pip install --no-index --no-build-isolation -r {shlex.quote(source)}"
            # Installed as it is written, a folder would be a copy of this one tree's code.
            folders = (_FOLDER.match(line) for each in reached for line in lines.get(each, ()))
            yield from (f"wakeline_pip install --no-deps -e {shlex.quote(found[0])}" for found in folders if found)


def _included(name: str, lines: Mapping[str, list[str]]) -> list[str]:
    reached = [name]
    for each in reached:
        named = (found[1] for line in lines.get(each, ()) if (found := _INCLUDE.match(line)))
        paths = {posixpath.normpath(posixpath.join(posixpath.dirname(each), path)) for path in named}
        reached += sorted(paths - set(reached))
    return reached


def _removal(package: PackageChange, before: Mapping[str, Declared], after: Mapping[str, Declared]) -> Iterator[str]:
    """Uninstalls dropped dependencies. In a shared virtualenv, those that another package declares stay."""
    old, new = ({name for each in side.values() for name in each.names} for side in (before, after))
    gone = old - new - _NEVER_REMOVED
    others = (PYTHON.declared(path, package.tree) for path in package.tree.paths if gone and package.folder)
    shared = gone & {name for each in others if isinstance(each, Declared) for name in each.names}
    if gone:
        every, own = (shlex.join(["wakeline_pip", "drop", *sorted(names)]) for names in (gone, gone - shared))
        yield f'if [[ $VIRTUAL_ENV == "$PWD"/* ]]; then {every}; else {own}; fi' if shared else every


PYTHON = Ecosystem(
    {
        r"pyproject\.toml": requirements.pyproject,
        r"setup\.cfg": requirements.setup_cfg,
        r"setup\.py": requirements.setup_py,
        r"Pipfile": requirements.pipfile,
        r"Pipfile\.lock": requirements.pipfile_lock,
        r"(uv|poetry|pdm)\.lock": requirements.toml_lock,
        _REQUIREMENT_FILES: requirements.requirements_file,
    },
    _install_root,
    _installer,
)
