"""The Python environments that may serve a folder, and which of them does."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from wakeline.services.workspace.local import distributions, toolchains
from wakeline.services.workspace.local.dependencies import is_conda, is_environment
from wakeline.services.workspace.local.distributions import Distribution
from wakeline.services.workspace.local.pins import Pin
from wakeline.services.workspace.local.python_managers import BY_HATCH, PythonManagers
from wakeline.services.workspace.local.worktree import Worktree, read_text
from wakeline.services.workspace.sandboxes.activation import upwards

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements*.txt", "environment*.y*ml")
_FOR_OTHER_WORK = re.compile(
    r"^\.(pkg|tox|package)|(^|[-_.])(build|docs?|lint\w*|style|format|fmt|typ(e|es|ing)|mypy|pyright|flake8|ruff"
    r"|pre[-_]commit|static-analysis|release|publish)($|[-_.])"
)


class Bond(IntEnum):
    """How an environment is tied to a folder, the weakest first."""

    ACTIVE = 0
    MATRIX = 1
    MANAGED = 2
    INSIDE = 3


@dataclass(frozen=True)
class Python:
    prefix: Path
    """Where its programs expect it to be."""
    source: Path
    """Where its files are, which differs for one that a set-up made."""
    folder: str
    bond: Bond
    why: str

    @cached_property
    def installed(self) -> dict[str, Path]:
        return distributions.installed(self.source)

    @property
    def variables(self) -> dict[str, str]:
        return {"CONDA_PREFIX" if is_conda(self.source) else "VIRTUAL_ENV": str(self.prefix)}


class Pythons:
    def __init__(self, worktree: Worktree, environ: Mapping[str, str]) -> None:
        self._worktree = worktree
        self._environ = environ
        self._names = distributions.project_names(worktree)
        self._manifests: dict[str, list[Path]] = {}
        self._own: dict[Path, list[Distribution]] = {}
        told = (environ.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
        active = [Path(os.path.normpath(each)) for each in told if each.startswith("/")]
        # conda's base is often active behind another Python.
        behind = set(toolchains.search_path(environ)) - {toolchains.python_folder(environ)}
        self._active = [prefix for prefix in active if prefix / "bin" not in behind]

    def own_distributions(self, python: Python) -> list[Distribution]:
        if python.source not in self._own:
            self._own[python.source] = distributions.own_distributions(python.installed, self._worktree, self._names)
        return self._own[python.source]

    def outside(self, pins: Mapping[str, Sequence[Pin]]) -> list[Python]:
        found = [each for each in self._outside(pins) if not each.prefix.is_relative_to(self._worktree.root)]
        return [each for each in found if os.access(each.prefix / "bin", os.R_OK)]

    def _outside(self, pins: Mapping[str, Sequence[Pin]]) -> Iterator[Python]:
        root, managers = self._worktree.root, PythonManagers(self._environ)
        projects = [folder for folder in sorted({"", *self._worktree.projects}) if self.manifests(folder)]
        for folder in projects:
            for prefix, why in managers.environments(root / folder):
                yield Python(prefix, prefix, folder, Bond.MANAGED, why)
        pinned = [(folder, pin) for folder in pins for pin in pins[folder] if pin.tool == "python"]
        for folder, pin in pinned:
            if pin.prefix and is_environment(pin.prefix) and (not folder or pin.file.parent == root / folder):
                yield Python(pin.prefix, pin.prefix, folder, Bond.MANAGED, f"{pin.file.name} names it")
        if (named := Path(self._environ.get("UV_PROJECT_ENVIRONMENT", ""))).is_absolute():
            yield Python(named, named, "", Bond.MANAGED, "UV_PROJECT_ENVIRONMENT names it")
        for prefix in dict.fromkeys([*self._active, *(managers.unattached() if projects else ())]):
            python = Python(prefix, prefix, "", Bond.ACTIVE, "it is active")
            why = python.why if prefix in self._active else "this checkout is installed in it"
            for folder in sorted({each.folder for each in self.own_distributions(python) if each.is_from_here}):
                yield Python(prefix, prefix, folder, Bond.MANAGED, why)
            yield from [python] if prefix in self._active else []

    def inside(self, attached: Mapping[str, Path]) -> Iterator[Python]:
        """Among the dependency folders, each of which is given with the place of its files."""
        root = self._worktree.root
        for path, source in attached.items():
            if is_environment(source):
                tool = Path(path).parent.name
                bond, why = Bond.INSIDE, "it is in the checkout" if source == root / path else "the set-up made it"
                if tool in (".tox", ".nox"):
                    bond, why = Bond.MATRIX, f"{tool[1:]} made it"
                yield Python(root / path, source, self._worktree.owner(path), bond, why)

    def ranked(self, folder: str, candidates: Sequence[Python]) -> list[Python]:
        """The best first. Empty if the Python on PATH is to be used."""
        own = [each for each in candidates if each.bond != Bond.ACTIVE]
        near = next(filter(None, ([each for each in own if each.folder == above] for above in upwards(folder))), [])
        active = [each for each in candidates if each.bond == Bond.ACTIVE][:1]
        lent = (each for above in upwards(folder) for each in self._from_below(above, own))
        found = [
            *(near or [each for each in lent if folder in upwards(each.folder) or not self.manifests(each.folder)]),
            *active,
        ]
        found.sort(key=lambda python: self._merit(python, folder), reverse=True)
        return found if found and self.is_for_tests(found[0]) else []

    def _from_below(self, folder: str, own: Sequence[Python]) -> list[Python]:
        """One subfolder's, such as `tools/venv`, unless the two folders are Python projects of their own."""
        below = [each for each in own if folder in upwards(each.folder) and "pytest" in each.installed]
        if len({each.folder for each in below}) != 1:
            return []
        is_apart = self.manifests(folder) and self.manifests(below[0].folder)
        return [each for each in below if not is_apart or self._has_project(each, folder)]

    def _merit(self, python: Python, folder: str) -> tuple[object, ...]:
        # That some unrelated environment has pytest says nothing for a project that does not use it.
        has_runner = "pytest" in python.installed and (python.bond != Bond.ACTIVE or self._uses_pytest(folder))
        # One that a set-up made may have its pytest from the system's packages.
        has_runner |= python.source != python.prefix and not is_environment(python.prefix)
        is_in_use = python.prefix in self._active and python.bond != Bond.ACTIVE
        name = python.prefix.name
        return (
            self.is_for_tests(python),
            has_runner,
            python.source != python.prefix,
            is_in_use,
            python.bond > Bond.MATRIX,
            self._has_project(python, folder),
            python.bond,
            name == ".venv",
            "test" in name,
            # Of a matrix, the environments for the oldest dependencies or for PyPy have the longer names.
            -len(re.sub(r"\d", "", name)),
            [int(number) for number in re.findall(r"\d+", name)],
        )

    def is_for_tests(self, python: Python) -> bool:
        if python.bond == Bond.MATRIX and not ("pytest" in python.installed or self.own_distributions(python)):
            return False
        # Hatch names its default environment after the project, which may be called anything.
        is_named_for_work = python.why == BY_HATCH and python.prefix.name != python.prefix.parent.parent.name
        return not ((python.bond == Bond.MATRIX or is_named_for_work) and _FOR_OTHER_WORK.search(python.prefix.name))

    def _has_project(self, python: Python, folder: str) -> bool:
        return any(each.folder in upwards(folder) for each in self.own_distributions(python))

    def manifests(self, folder: str) -> list[Path]:
        if folder not in self._manifests:
            found = (path for pattern in _MANIFESTS for path in (self._worktree.root / folder).glob(pattern))
            self._manifests[folder] = list(found)
        return self._manifests[folder]

    def _uses_pytest(self, folder: str) -> bool:
        return any("pytest" in read_text(path) for above in upwards(folder) for path in self.manifests(above))

    def reason(self, python: Python, folder: str) -> str:
        has = ["pytest"] * ("pytest" in python.installed) + ["the project"] * self._has_project(python, folder)
        return f"{python.why}, and it has {' and '.join(has)}" if has else python.why
