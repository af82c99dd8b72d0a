"""The environments that Poetry, PDM, Hatch, Pipenv and conda keep for a folder, outside it. None of them is run."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from wakeline.services.workspace.local import toolchains
from wakeline.services.workspace.local.dependencies import is_conda, is_environment, is_virtualenv
from wakeline.services.workspace.local.worktree import children, read_table, read_text, table

Found = Iterator[tuple[Path, str]]
"""Each prefix, and why it is the folder's."""
BY_HATCH = "Hatch keeps it for this folder"
_CONDA_ROOTS = ("miniconda3", "miniconda", "anaconda3", "miniforge3", "mambaforge", "micromamba", ".conda")
_CONDA_NAME = re.compile(r"""(?m)^name:\s*["']?([\w.+-]+)""")


class PythonManagers:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._home = toolchains.user_home(environ)
        self._data = toolchains.data_home(environ)
        self._config = toolchains.user_config(environ)

    def environments(self, folder: Path) -> list[tuple[Path, str]]:
        finders = (self._poetry, self._pdm, self._hatch, self._pipenv, self._conda)
        found = (each for finder in finders for each in finder(folder))
        return [(prefix, why) for prefix, why in found if prefix.is_absolute() and is_environment(prefix)]

    def unattached(self) -> list[Path]:
        """Those that the user has made by name, of which only what is installed says whose they are."""
        stores = [self._moved("WORKON_HOME", self._home / ".virtualenvs"), self._home / ".venvs"]
        stores += [self._moved("PYENV_ROOT", self._home / ".pyenv") / "versions"]
        found = (path for store in stores if store.is_absolute() for path in children(store))
        return [*filter(is_virtualenv, found), *self._conda_environments]

    @cached_property
    def _conda_environments(self) -> list[Path]:
        """Without the base, which is nobody's."""
        roots = [*(self._home / name for name in _CONDA_ROOTS), self._data / "mamba", Path("/opt/conda")]
        roots += [Path(self._environ[name]) for name in ("MAMBA_ROOT_PREFIX", "CONDA_ROOT") if self._environ.get(name)]
        roots += [Path(self._environ["CONDA_EXE"]).parent.parent] if self._environ.get("CONDA_EXE") else []
        stores = [*(root / "envs" for root in roots), *map(Path, self._environ.get("CONDA_ENVS_PATH", "").split(":"))]
        listed = map(Path, read_text(self._home / ".conda/environments.txt").splitlines())
        found = [*(path for store in stores if store.is_absolute() for path in children(store)), *listed]
        return [path for path in dict.fromkeys(found) if path.is_absolute() and is_conda(path) and path not in roots]

    def _moved(self, variable: str, usual: Path | str) -> Path:
        return Path(re.sub(r"^~(?=/)", lambda _: str(self._home), self._environ.get(variable) or str(usual)))

    def _poetry(self, folder: Path) -> Found:
        config = read_table(self._moved("POETRY_CONFIG_DIR", self._config / "pypoetry") / "config.toml")
        usual = self._moved("XDG_CACHE_HOME", self._home / ".cache") / "pypoetry"
        cache = self._moved("POETRY_CACHE_DIR", config.get("cache-dir") or usual)
        chosen = str(table(config, "virtualenvs").get("path", "{cache-dir}/virtualenvs"))
        store = self._moved("POETRY_VIRTUALENVS_PATH", chosen.replace("{cache-dir}", str(cache)))
        mark = f"-{_short_hash('sha256', folder)}-py"
        for prefix in (path for path in children(store) if mark in path.name):
            name, _, version = prefix.name.rpartition("-py")
            # `poetry env use` notes its choice.
            if read_table(store / "envs.toml", name).get("minor", version) == version:
                yield prefix, "Poetry keeps it for this folder"

    def _pdm(self, folder: Path) -> Found:
        chosen = read_table(self._config / "pdm/config.toml", "venv").get("location")
        store = self._moved("PDM_VENV_LOCATION", chosen or self._data / "pdm/venvs")
        own = [path for path in children(store) if path.name.startswith(f"{folder.name}-{_short_hash('md5', folder)}-")]
        in_use = Path(read_text(folder / ".pdm-python").strip()).parent.parent
        yield from ((prefix, "PDM keeps it for this folder") for prefix in ([in_use] if in_use in own else own))

    def _hatch(self, folder: Path) -> Found:
        dirs = read_table(self._moved("HATCH_CONFIG", self._config / "hatch/config.toml"), "dirs")
        data = self._moved("HATCH_DATA_DIR", dirs.get("data") or self._data / "hatch")
        store = self._moved("", table(dirs, "env").get("virtual") or data / "env/virtual")
        for project in children(store) if store.is_absolute() else ():
            for prefix in children(project / _short_hash("sha256", folder)):
                yield prefix, BY_HATCH

    def _pipenv(self, folder: Path) -> Found:
        for store in (self._moved("WORKON_HOME", self._data / "virtualenvs"), self._home / ".virtualenvs"):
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
