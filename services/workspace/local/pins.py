"""The versions of tools that a folder pins, and where pyenv, nvm, fnm, rbenv, mise or asdf has installed them."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from wakeline.services.workspace.local import toolchains
from wakeline.services.workspace.local.user_checkout import children, read_table, read_text

_MISE_FILES = (
    *("mise.local.toml", ".mise.local.toml", "mise.toml", ".mise.toml", "mise/config.toml", ".mise/config.toml"),
    *(".config/mise.toml", ".config/mise/config.toml"),
)
_ONE_TOOL = {".python-version": "python", ".nvmrc": "node", ".node-version": "node", ".ruby-version": "ruby"}
FILES = (*_MISE_FILES, ".tool-versions", *_ONE_TOOL)
_IN_ASDF = {"node": "nodejs", "go": "golang"}
_CHOSEN_BY = {"python": "PYENV_VERSION", "ruby": "RBENV_VERSION"}
_MAX_ALIASES = 5


@dataclass(frozen=True)
class Pin:
    tool: str
    version: str
    file: Path
    prefix: Path | None
    """Where that version is installed, or None if no version manager has it."""

    @property
    def programs(self) -> Path | None:
        if not (prefix := self.prefix):
            return None
        places = (prefix / "bin", *prefix.glob("*/bin"), *(path.parent for path in prefix.glob(f"*/{self.tool}")))
        return next((place for place in places if place.is_dir()), prefix)

    @property
    def variables(self) -> dict[str, str]:
        if self.tool == "rust" and self.prefix and self.prefix.is_symlink():
            # mise leaves Rust to rustup.
            return {"RUSTUP_TOOLCHAIN": self.prefix.name}
        name = {"java": "JAVA_HOME", "go": "GOROOT"}.get(self.tool)
        return {name: str(self.programs.parent)} if name and self.programs else {}


class Pins:
    def __init__(self, environ: Mapping[str, str], checkout: Path) -> None:
        self._root = checkout
        self._environ = environ
        self._home = toolchains.user_home(environ)
        self._folder = partial(toolchains.configured_folder, environ)
        self._nvm = self._folder("NVM_DIR", "~/.nvm")
        self._in_folder = cache(self._read_folder)
        self._read_file = cache(self._pins_in)

    def of(self, folder: Path) -> list[Pin]:
        """The nearest pin of each tool. As for the managers themselves, the folders above the repository count."""
        found: dict[str, Pin] = {}
        near = (pin for place in (folder, *folder.parents, self._home) for pin in self._in_folder(place))
        for pin in (*near, *self._read_file(toolchains.user_config(self._environ) / "mise/config.toml")):
            if pin.file.is_relative_to(self._root) or self._has_shims(pin):
                found.setdefault(pin.tool, pin)
        return [pin for pin in found.values() if not self._environ.get(_CHOSEN_BY.get(pin.tool, ""))]

    def _has_shims(self, pin: Pin) -> bool:
        """Whether its manager's shims are on PATH. If not, a pin from outside the repository is unused or on PATH."""
        path = self._environ.get("PATH", "").split(os.pathsep)
        return any(str(folder / "shims") in path for folder in (pin.prefix.parents if pin.prefix else ()))

    def _read_folder(self, folder: Path) -> list[Pin]:
        return [pin for name in FILES for pin in self._read_file(folder / name)]

    def _pins_in(self, file: Path) -> list[Pin]:
        if file.is_relative_to(self._root) and file.is_symlink() and Path(os.path.realpath(file)).name not in FILES:
            # What a pin says is shown, so a repository's link to `.env` or `~/.netrc` would give that away.
            return []
        return [Pin(tool, version, file, self._installed(tool, version)) for tool, version in _versions(file)]

    def _installed(self, tool: str, version: str) -> Path | None:
        """A version is only ever compared with the names in a manager's folder, so it cannot name another place."""
        installs = [path for store in self._stores(tool) for path in children(store) if path.is_dir()]
        wanted = _bare(self._unaliased(version) if tool == "node" else version)
        is_any = wanted in ("latest", "node", "stable")
        fitting = [path for path in installs if is_any or f"{_bare(path.name)}.".startswith(f"{wanted}.")]
        on_path = toolchains.search_path(self._environ)
        best = max(fitting, key=lambda path: (path / "bin" in on_path, _numbers(path.name)), default=None)
        return best / "installation" if best and (best / "installation").is_dir() else best

    def _stores(self, tool: str) -> list[Path]:
        home, data = self._home, toolchains.data_home(self._environ)
        own = {
            "python": [self._folder("PYENV_ROOT", home / ".pyenv") / "versions"],
            "node": [self._nvm / "versions/node", self._folder("FNM_DIR", data / "fnm") / "node-versions"],
            "ruby": [self._folder("RBENV_ROOT", home / ".rbenv") / "versions", home / ".rubies"],
        }
        name = re.sub(r"[^\w-]+", "-", tool)
        shared = [toolchains.mise_home(self._environ) / "installs" / name]
        shared += [self._folder("ASDF_DATA_DIR", home / ".asdf") / "installs" / _IN_ASDF.get(name, name)]
        return [store for store in (*own.get(tool, ()), *shared) if store.is_absolute()]

    def _unaliased(self, version: str) -> str:
        """nvm keeps `lts/*` and `default` as files that name another alias or a version."""
        for _ in range(_MAX_ALIASES):
            if re.fullmatch(r"(lts/)?[\w*-]+", version):
                version = read_text(self._nvm / "alias" / version).strip() or version
        return version


def _versions(file: Path) -> Iterator[tuple[str, str]]:
    usual = {theirs: ours for ours, theirs in _IN_ASDF.items()}
    if file.suffix == ".toml":
        for tool, declared in read_table(file, "tools").items():
            first = declared[0] if isinstance(declared, list) and declared else declared
            if isinstance(version := first.get("version") if isinstance(first, dict) else first, str):
                yield usual.get(tool, tool), version
        return
    lines = [words for line in read_text(file).splitlines() if (words := line.partition("#")[0].split())]
    if file.name in _ONE_TOOL:
        yield from ((_ONE_TOOL[file.name], words[0]) for words in lines[:1])
    else:
        yield from ((usual.get(words[0], words[0]), words[1]) for words in lines if len(words) > 1)


def _bare(version: str) -> str:
    return re.sub(r"^(v|ruby-)(?=\d)", "", version)


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]
