"""Tells an agent's own npm packages from the others that are installed beside them. It blocks."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from wakeline.services.workspace.local.user_checkout import read_text

_FOLDER = "node_modules"
_DEPENDENCIES = ("dependencies", "optionalDependencies", "peerDependencies")


class NeededPackages:
    """The packages that hold the `named` real paths, and all that they depend on."""

    def __init__(self, named: Collection[Path]) -> None:
        self._needed: set[Path] = set()
        waiting = list(map(_package_of, named))
        while waiting:
            if (package := waiting.pop()) not in self._needed:
                self._needed.add(package)
                waiting += _dependencies(package)
        self._leading = {folder for package in self._needed for folder in package.parents}

    def leaves_out(self, path: Path, shown: Path) -> bool:
        """Whether a real path in a shown folder is another package's. Links stay, since pnpm finds packages by them."""
        is_nodes_own = shown.name == "lib" and path.is_relative_to(shown / _FOLDER)
        if not (shown.name == _FOLDER or (is_nodes_own and (shown.parent / "bin/node").exists())):
            return False
        return path not in self._leading and self._needed.isdisjoint((path, *path.parents)) and not path.is_symlink()


def _package_of(path: Path) -> Path:
    """A path that is in no package stands for itself."""
    for folder in (path, *path.parents):
        holder = folder.parent.parent if folder.parent.name.startswith("@") else folder.parent
        if holder.name == _FOLDER:
            return folder
    return path


def _dependencies(package: Path) -> Iterator[Path]:
    """Those that are installed, where Node would find them."""
    with suppress(ValueError, TypeError, AttributeError):
        manifest = json.loads(read_text(package / "package.json"))
        for name in (name for kind in _DEPENDENCIES for name in manifest.get(kind) or ()):
            places = (folder / _FOLDER / name for folder in (package, *package.parents))
            if found := next(filter(os.path.isdir, places), None):
                yield found.resolve()
