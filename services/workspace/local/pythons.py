"""Finds the Python environments that could serve a folder, and ranks them."""

import base64
import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from pathlib import Path

from wakeline.services.kit.manifests import table
from wakeline.services.kit.paths import upwards
from wakeline.services.workspace.local import distributions, toolchains
from wakeline.services.workspace.local.dependencies import is_conda, is_environment, is_virtualenv
from wakeline.services.workspace.local.distributions import Distribution
from wakeline.services.workspace.local.pins import Pin
from wakeline.services.workspace.local.user_checkout import UserCheckout, children, read_table, read_text

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements*.txt", "environment*.y*ml")
_FOR_OTHER_WORK = re.compile(
    r"^\.(pkg|tox|package)|(^|[-_.])(build|docs?|lint\w*|style|format|fmt|typ(e|es|ing)|mypy|pyright|flake8|ruff"
    r"|pre[-_]commit|static-analysis|release|publish)($|[-_.])"
)
Found = Iterator[tuple[Path, str]]
"""Each environment's prefix, with the reason why it belongs to the folder."""
BY_HATCH = "Hatch keeps it for this folder"
_CONDA_ROOTS = ("miniconda3", "miniconda", "anaconda3", "miniforge3", "mambaforge", "micromamba", ".conda")
_CONDA_NAME = re.compile(r"""(?m)^name:\s*["']?([\w.+-]+)""")


class Affinity(IntEnum):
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
    affinity: Affinity
    why: str

    @cached_property
    def installed(self) -> dict[str, Path]:
        return distributions.installed(self.source)

    @property
    def variables(self) -> dict[str, str]:
        return {"CONDA_PREFIX" if is_conda(self.source) else "VIRTUAL_ENV": str(self.prefix)}


class Pythons:
    def __init__(self, checkout: UserCheckout, environ: Mapping[str, str]) -> None:
        self._checkout = checkout
        self._environ = environ
        self._names = distributions.project_names(checkout)
        self._manifests: dict[str, list[Path]] = {}
        self._own: dict[Path, list[Distribution]] = {}
        declared = (environ.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX"))
        active = [Path(os.path.normpath(each)) for each in declared if each.startswith("/")]
        # conda's base is often active behind another Python.
        behind = set(toolchains.search_path(environ)) - {toolchains.python_folder(environ)}
        self._active = [prefix for prefix in active if prefix / "bin" not in behind]

    def own_distributions(self, python: Python) -> list[Distribution]:
        if python.source not in self._own:
            self._own[python.source] = distributions.own_distributions(python.installed, self._checkout, self._names)
        return self._own[python.source]

    def outside(self, pins: Mapping[str, Sequence[Pin]]) -> list[Python]:
        found = [each for each in self._outside(pins) if not each.prefix.is_relative_to(self._checkout.root)]
        return [each for each in found if os.access(each.prefix / "bin", os.R_OK)]

    def _outside(self, pins: Mapping[str, Sequence[Pin]]) -> Iterator[Python]:
        root, managers = self._checkout.root, PythonManagers(self._environ)
        projects = [folder for folder in sorted({"", *self._checkout.projects}) if self.manifests(folder)]
        for folder in projects:
            for prefix, why in managers.environments(root / folder):
                yield Python(prefix, prefix, folder, Affinity.MANAGED, why)
        pinned = [(folder, pin) for folder in pins for pin in pins[folder] if pin.tool == "python"]
        for folder, pin in pinned:
            if pin.prefix and is_environment(pin.prefix) and (not folder or pin.file.parent == root / folder):
                yield Python(pin.prefix, pin.prefix, folder, Affinity.MANAGED, f"{pin.file.name} names it")
        if (named := Path(self._environ.get("UV_PROJECT_ENVIRONMENT", ""))).is_absolute():
            yield Python(named, named, "", Affinity.MANAGED, "UV_PROJECT_ENVIRONMENT names it")
        for prefix in dict.fromkeys([*self._active, *(managers.unattached() if projects else ())]):
            python = Python(prefix, prefix, "", Affinity.ACTIVE, "it is active")
            why = python.why if prefix in self._active else "this checkout is installed in it"
            for folder in sorted({each.folder for each in self.own_distributions(python) if each.is_from_here}):
                yield Python(prefix, prefix, folder, Affinity.MANAGED, why)
            yield from [python] if prefix in self._active else []

    def inside(self, attached: Mapping[str, Path]) -> Iterator[Python]:
        """The environments among the dependency folders. `attached` maps each folder to its source."""
        root = self._checkout.root
        for path, source in attached.items():
            if is_environment(source):
                tool = Path(path).parent.name
                affinity, why = (
                    Affinity.INSIDE,
                    "it is in the checkout" if source == root / path else "the set-up made it",
                )
                if tool in (".tox", ".nox"):
                    affinity, why = Affinity.MATRIX, f"{tool[1:]} made it"
                yield Python(root / path, source, self._checkout.owner(path), affinity, why)

    def ranked(self, folder: str, candidates: Sequence[Python]) -> list[Python]:
        """The best first. Empty if the Python on PATH is to be used."""
        own = [each for each in candidates if each.affinity != Affinity.ACTIVE]
        near = next(filter(None, ([each for each in own if each.folder == above] for above in upwards(folder))), [])
        active = [each for each in candidates if each.affinity == Affinity.ACTIVE][:1]
        from_below = (each for above in upwards(folder) for each in self._from_below(above, own))
        found = [
            *(
                near
                or [each for each in from_below if folder in upwards(each.folder) or not self.manifests(each.folder)]
            ),
            *active,
        ]
        found.sort(key=lambda python: self._rank(python, folder), reverse=True)
        return found if found and self.is_for_tests(found[0]) else []

    def _from_below(self, folder: str, own: Sequence[Python]) -> list[Python]:
        """The environments of a single subfolder, such as `tools/venv`, unless both folders are Python projects."""
        below = [each for each in own if folder in upwards(each.folder) and "pytest" in each.installed]
        if len({each.folder for each in below}) != 1:
            return []
        is_apart = self.manifests(folder) and self.manifests(below[0].folder)
        return [each for each in below if not is_apart or self._has_project(each, folder)]

    def _rank(self, python: Python, folder: str) -> tuple[object, ...]:
        # That some unrelated environment has pytest says nothing for a project that does not use it.
        has_runner = "pytest" in python.installed and (python.affinity != Affinity.ACTIVE or self._uses_pytest(folder))
        # One that a set-up made may have its pytest from the system's packages.
        has_runner |= python.source != python.prefix and not is_environment(python.prefix)
        is_in_use = python.prefix in self._active and python.affinity != Affinity.ACTIVE
        name = python.prefix.name
        return (
            self.is_for_tests(python),
            has_runner,
            python.source != python.prefix,
            is_in_use,
            python.affinity > Affinity.MATRIX,
            self._has_project(python, folder),
            python.affinity,
            name == ".venv",
            "test" in name,
            # Of a matrix, the environments for the oldest dependencies or for PyPy have the longer names.
            -len(re.sub(r"\d", "", name)),
            [int(number) for number in re.findall(r"\d+", name)],
        )

    def is_for_tests(self, python: Python) -> bool:
        if python.affinity == Affinity.MATRIX and not ("pytest" in python.installed or self.own_distributions(python)):
            return False
        # Hatch names its default environment after the project, which may be called anything.
        is_named_for_work = python.why == BY_HATCH and python.prefix.name != python.prefix.parent.parent.name
        return not (
            (python.affinity == Affinity.MATRIX or is_named_for_work) and _FOR_OTHER_WORK.search(python.prefix.name)
        )

    def _has_project(self, python: Python, folder: str) -> bool:
        return any(each.folder in upwards(folder) for each in self.own_distributions(python))

    def manifests(self, folder: str) -> list[Path]:
        if folder not in self._manifests:
            found = (path for pattern in _MANIFESTS for path in (self._checkout.root / folder).glob(pattern))
            self._manifests[folder] = list(found)
        return self._manifests[folder]

    def _uses_pytest(self, folder: str) -> bool:
        return any("pytest" in read_text(path) for above in upwards(folder) for path in self.manifests(above))

    def reason(self, python: Python, folder: str) -> str:
        has = ["pytest"] * ("pytest" in python.installed) + ["the project"] * self._has_project(python, folder)
        return f"{python.why}, and it has {' and '.join(has)}" if has else python.why


class PythonManagers:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._home = toolchains.user_home(environ)
        self._folder = partial(toolchains.configured_folder, environ)
        self._data = toolchains.data_home(environ)
        self._config = toolchains.user_config(environ)

    def environments(self, folder: Path) -> list[tuple[Path, str]]:
        finders = (self._poetry, self._pdm, self._hatch, self._pipenv, self._conda)
        found = (each for finder in finders for each in finder(folder))
        return [(prefix, why) for prefix, why in found if prefix.is_absolute() and is_environment(prefix)]

    def unattached(self) -> list[Path]:
        """The environments that the user made by name. Only what is installed in one says which project it is for."""
        stores = [self._folder("WORKON_HOME", self._home / ".virtualenvs"), self._home / ".venvs"]
        stores += [self._folder("PYENV_ROOT", self._home / ".pyenv") / "versions"]
        found = (path for store in stores if store.is_absolute() for path in children(store))
        return [*filter(is_virtualenv, found), *self._conda_environments]

    @cached_property
    def _conda_environments(self) -> list[Path]:
        """Every conda environment but the base, which belongs to no project."""
        roots = [*(self._home / name for name in _CONDA_ROOTS), self._data / "mamba", Path("/opt/conda")]
        roots += [Path(self._environ[name]) for name in ("MAMBA_ROOT_PREFIX", "CONDA_ROOT") if self._environ.get(name)]
        roots += [Path(self._environ["CONDA_EXE"]).parent.parent] if self._environ.get("CONDA_EXE") else []
        stores = [*(root / "envs" for root in roots), *map(Path, self._environ.get("CONDA_ENVS_PATH", "").split(":"))]
        listed = map(Path, read_text(self._home / ".conda/environments.txt").splitlines())
        found = [*(path for store in stores if store.is_absolute() for path in children(store)), *listed]
        return [path for path in dict.fromkeys(found) if path.is_absolute() and is_conda(path) and path not in roots]

    def _poetry(self, folder: Path) -> Found:
        config = read_table(self._folder("POETRY_CONFIG_DIR", self._config / "pypoetry") / "config.toml")
        usual = self._folder("XDG_CACHE_HOME", self._home / ".cache") / "pypoetry"
        cache = self._folder("POETRY_CACHE_DIR", config.get("cache-dir") or usual)
        chosen = str(table(config, "virtualenvs").get("path", "{cache-dir}/virtualenvs"))
        store = self._folder("POETRY_VIRTUALENVS_PATH", chosen.replace("{cache-dir}", str(cache)))
        mark = f"-{_short_hash('sha256', folder)}-py"
        for prefix in (path for path in children(store) if mark in path.name):
            name, _, version = prefix.name.rpartition("-py")
            # `poetry env use` notes its choice.
            if read_table(store / "envs.toml", name).get("minor", version) == version:
                yield prefix, "Poetry keeps it for this folder"

    def _pdm(self, folder: Path) -> Found:
        chosen = read_table(self._config / "pdm/config.toml", "venv").get("location")
        store = self._folder("PDM_VENV_LOCATION", chosen or self._data / "pdm/venvs")
        own = [path for path in children(store) if path.name.startswith(f"{folder.name}-{_short_hash('md5', folder)}-")]
        in_use = Path(read_text(folder / ".pdm-python").strip()).parent.parent
        yield from ((prefix, "PDM keeps it for this folder") for prefix in ([in_use] if in_use in own else own))

    def _hatch(self, folder: Path) -> Found:
        dirs = read_table(self._folder("HATCH_CONFIG", self._config / "hatch/config.toml"), "dirs")
        data = self._folder("HATCH_DATA_DIR", dirs.get("data") or self._data / "hatch")
        store = self._folder("", table(dirs, "env").get("virtual") or data / "env/virtual")
        for project in children(store) if store.is_absolute() else ():
            for prefix in children(project / _short_hash("sha256", folder)):
                yield prefix, BY_HATCH

    def _pipenv(self, folder: Path) -> Found:
        for store in (self._folder("WORKON_HOME", self._data / "virtualenvs"), self._home / ".virtualenvs"):
            for prefix in children(store):
                if read_text(prefix / ".project").strip() == str(folder):
                    yield prefix, "Pipenv or virtualenvwrapper keeps it for this folder"

    def _conda(self, folder: Path) -> Found:
        for file in sorted(folder.glob("environment*.y*ml")):
            if named := _CONDA_NAME.search(read_text(file)):
                found = (prefix for prefix in self._conda_environments if prefix.name == named[1])
                yield from ((prefix, f"{file.name} names it") for prefix in found)


def _short_hash(algorithm: str, folder: Path) -> str:
    return base64.urlsafe_b64encode(hashlib.new(algorithm, bytes(folder), usedforsecurity=False).digest()).decode()[:8]
